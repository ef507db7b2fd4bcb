package plan

import (
	"errors"
	"strings"
	"testing"
)

var providerIDs = map[string]InstanceID{
	"aws:///us-east-1a/i-0123456789abcdef0": "i-0123456789abcdef0",
	"aws:////i-0123456789abcdef0":           "i-0123456789abcdef0",
	"aws:///i-01234567":                     "i-01234567",
	"i-0123456789abcdef0":                   "i-0123456789abcdef0",
	"":                                      "",
	"aws:///us-east-1a/i-NotARealId":        "",
	"aws:///us-east-1a/i-*":                 "",
	"aws:///us-east-1a/i-01234567\n":        "",
	"aws:///us-east-1a/0123456789abcdef/fargate-ip-10-0-0-1.ec2.internal": "",
	"eks-hybrid:///us-east-1/demo/i-0123456789abcdef0":                    "",
	"kind://docker/x/y": "",
}

func TestProviderIDs(t *testing.T) {
	for providerID, want := range providerIDs {
		if got, ok := ParseProviderID(providerID); got != want || ok != (want != "") {
			t.Errorf("%q: got %q, %t", providerID, got, ok)
		}
	}
}

// What reaches EC2 is the providerID's last segment, and holds no wildcard.
func FuzzProviderID(f *testing.F) {
	for providerID := range providerIDs {
		f.Add(providerID)
	}
	f.Fuzz(func(t *testing.T, providerID string) {
		id, ok := ParseProviderID(providerID)
		digits, prefixed := strings.CutPrefix(string(id), "i-")
		if ok && (!prefixed || strings.Trim(digits, "0123456789abcdef") != "" || providerID[strings.LastIndex(providerID, "/")+1:] != string(id)) {
			t.Errorf("%q gave %q", providerID, id)
		}
	})
}

func TestIdentity(t *testing.T) {
	instance := instanceWith(nil)
	for name, want := range map[string]bool{
		nodeName: true, "ip-10-0-1-10": true, "ip-10-0-1-10.corp.example.com": true, "i-0123456789abcdef0": true, "i-0123456789abcdef0.ec2.internal": true,
		"ip-10-0-1-100.ec2.internal": false, "ip-10-0-1-1": false, "x.ip-10-0-1-10": false, "i-0123456789abcdef0-x": false, "": false,
	} {
		if err := CheckIdentity(policyOf(t), name, instance); (err == nil) != want {
			t.Errorf("%q: %v", name, err)
		}
	}
	if err := CheckIdentity(policyOf(t, "--node-labeler-verify-node-name=false"), "custom", instance); err != nil {
		t.Error(err)
	}
	other := policyOf(t, "--node-labeler-cluster-id=other")
	if CheckIdentity(other, nodeName, instanceWith(tags{"eks:cluster-name": "demo"})) == nil {
		t.Error("another cluster's instance passed")
	}
	for key, value := range (tags{
		"kubernetes.io/cluster/other": "shared", "KubernetesCluster": "other",
		"aws:eks:cluster-name": "other", "eks:cluster-name": "other", "eks:eks-cluster-name": "other",
	}) {
		grouped := instanceWith(nil)
		grouped.GroupTags = tags{key: value}
		if err := errors.Join(CheckIdentity(other, nodeName, instanceWith(tags{key: value})), CheckIdentity(other, nodeName, grouped)); err != nil {
			t.Errorf("%s: %v", key, err)
		}
	}
}

func TestRegions(t *testing.T) {
	for providerID, want := range map[string]string{
		"aws:///us-east-1a/i-01234567": "us-east-1", "aws:///us-west-2-lax-1a/i-01234567": "us-west-2", "aws:////i-01234567": "", "i-01234567": "",
	} {
		if got := RegionOfProviderID(providerID); got != want {
			t.Errorf("%s: got %q, want %q", providerID, got, want)
		}
	}
}
