package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
)

// CheckIdentity returns an error if the Node's name does not match the instance, or if the
// instance is not in the cluster. The check is needed because a kubelet's credential
// proves its Node's name, but not its providerID.
func CheckIdentity(p *policy.Policy, nodeName string, instance *Instance) error {
	if !nameMatches(p, nodeName, instance) {
		return fmt.Errorf("the Node claims to be instance %s, but is not named after that ID or its private DNS name %q; correct the Node's name or providerID, or set --%s=false",
			instance.ID, instance.PrivateDNSName, policy.FlagVerifyNodeName)
	}
	if p.ClusterID == "" || NamesCluster(instance.Tags, p.ClusterID) || NamesCluster(instance.GroupTags, p.ClusterID) {
		return nil
	}
	return fmt.Errorf("instance %s has neither the tag %s%s nor %s=%[3]s; add one, or correct --%[5]s",
		instance.ID, policy.ClusterTagPrefix, p.ClusterID, policy.LegacyClusterTag, policy.FlagClusterID)
}

// NamesCluster reports whether the tags are those of a member of the cluster.
func NamesCluster(tags map[string]string, id string) bool {
	_, tagged := tags[policy.ClusterTagPrefix+id]
	return tagged || slices.ContainsFunc(policy.ClusterNameTags, func(key string) bool { return tags[key] == id })
}

// ClustersIn returns the ID of each cluster that the tags name.
func ClustersIn(tags map[string]string) []string {
	var ids []string
	for key, value := range tags {
		if id, named := strings.CutPrefix(key, policy.ClusterTagPrefix); named {
			ids = append(ids, id)
		} else if slices.Contains(policy.ClusterNameTags, key) {
			ids = append(ids, value)
		}
	}
	return ids
}

func nameMatches(p *policy.Policy, nodeName string, instance *Instance) bool {
	host := firstLabel(nodeName)
	return !p.VerifyNodeName ||
		host == string(instance.ID) ||
		host != "" && strings.EqualFold(host, firstLabel(instance.PrivateDNSName))
}
