package fakeaws

import (
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"strings"
)

const describeNodegroup = "DescribeNodegroup"

// EKS has a REST API that speaks JSON.
var nodegroupPath = regexp.MustCompile(`^/clusters/([^/]+)/node-groups/([^/]+)$`)

// NodegroupID is what Tag and Untag take for a managed node group.
func NodegroupID(name string) string { return "nodegroup/" + ClusterID + "/" + name }

// adaptEKS gives a call to EKS the form of the other APIs' calls.
func (r request) adaptEKS(path string) {
	if match := nodegroupPath.FindStringSubmatch(path); match != nil {
		r.Set("Action", describeNodegroup)
		r.Set("Cluster", match[1])
		r.Set("Nodegroup", match[2])
	}
}

func (s *Server) describeNodegroup(r request, _ Knobs) (response, *apiError) {
	id := NodegroupID(r.Get("Nodegroup"))
	if r.Get("Cluster") != ClusterID || !s.visible(id) {
		return nil, &apiError{"ResourceNotFoundException", "No node group found for name: " + r.Get("Nodegroup")}
	}
	type nodegroup struct {
		Cluster string `json:"clusterName"`
		Name    string `json:"nodegroupName"`
		Tags    Tags   `json:"tags"`
	}
	return struct {
		envelope
		Nodegroup nodegroup `json:"nodegroup"`
	}{envelope{}, nodegroup{ClusterID, r.Get("Nodegroup"), maps.Clone(s.shownTags(id))}}, nil
}

func writeEKSError(w http.ResponseWriter, status int, failure *apiError) {
	w.Header().Set("X-Amzn-ErrorType", strings.NewReplacer(Throttled, "TooManyRequestsException", Unauthorized, "AccessDeniedException").Replace(failure.code))
	w.WriteHeader(status)
	fmt.Fprintf(w, `{"message":%q}`, failure.message)
}
