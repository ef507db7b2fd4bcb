package wanted_test

import (
	"errors"
	"testing"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/testbed"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/wanted"
)

type tags = map[string]string

func TestIdentity(t *testing.T) {
	instance := testbed.InstanceWith(nil)
	for name, want := range map[string]bool{
		testbed.NodeName: true, "ip-10-0-1-10": true, "ip-10-0-1-10.corp.example.com": true, "i-0123456789abcdef0": true, "i-0123456789abcdef0.ec2.internal": true,
		"ip-10-0-1-100.ec2.internal": false, "ip-10-0-1-1": false, "x.ip-10-0-1-10": false, "i-0123456789abcdef0-x": false, "": false,
	} {
		if err := wanted.CheckIdentity(testbed.Policy(t), name, instance); (err == nil) != want {
			t.Errorf("%q: %v", name, err)
		}
	}
	if err := wanted.CheckIdentity(testbed.Policy(t, "--node-labeler-verify-node-name=false"), "custom", instance); err != nil {
		t.Error(err)
	}
	other := testbed.Policy(t, "--node-labeler-cluster-id=other")
	if wanted.CheckIdentity(other, testbed.NodeName, testbed.InstanceWith(tags{"eks:cluster-name": "demo"})) == nil {
		t.Error("another cluster's instance passed")
	}
	for key, value := range (tags{
		"kubernetes.io/cluster/other": "shared", "KubernetesCluster": "other",
		"aws:eks:cluster-name": "other", "eks:cluster-name": "other", "eks:eks-cluster-name": "other",
	}) {
		grouped := testbed.InstanceWith(nil)
		grouped.GroupTags = tags{key: value}
		if err := errors.Join(wanted.CheckIdentity(other, testbed.NodeName, testbed.InstanceWith(tags{key: value})), wanted.CheckIdentity(other, testbed.NodeName, grouped)); err != nil {
			t.Errorf("%s: %v", key, err)
		}
	}
}
