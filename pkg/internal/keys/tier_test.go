package keys

import (
	"strings"
	"testing"
)

func TestTiers(t *testing.T) {
	for want, labels := range map[Tier][]string{
		Protected: {
			"node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/Control-Plane", "NODE-ROLE.kubernetes.io/MASTER",
			"node-role.kubernetes.io/controlplane=true", "node-role.kubernetes.io/etcd", "node-role.kubernetes.io/api-server",
			"node-role.kubernetes.io/scheduler", "node-role.kubernetes.io/kube-controller-manager",
			"kops.k8s.io/kops-controller-pki", "node-role.kops.k8s.io/anything", "node.kubernetes.io/microk8s-controlplane",
			"kubernetes.io/role=master", "kubernetes.io/role=Control-Plane", "node.k0sproject.io/role=control-plane", "node.k0sproject.io/role=etcd",
			"kubernetes.io/hostname", "kubernetes.io/os", "beta.kubernetes.io/arch", "node.kubernetes.io/instance-type",
			"topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/region", "topology.k8s.aws/zone-id", "k8s.io/cloud-provider-aws",
			"eks.amazonaws.com/nodegroup", "karpenter.sh/nodepool", "karpenter.k8s.aws/instance-cpu", "compatibility.karpenter.k8s.aws/x",
			SealDomain + "/record",
		},
		Restricted: {
			"node-role.kubernetes.io/gpu", "node-role.kubernetes.io/masterful", "node-restriction.kubernetes.io/pci",
			"kubernetes.io/role=worker", "node.kubernetes.io/lifecycle", "kops.k8s.io/gpu", "k8s.io/x",
		},
		Ordinary: {
			"team", "master", Namespace + "control-plane", "k8s.amazonaws.com/eniConfig", "notkubernetes.io/x", "kubernetes.io.example.com/x",
			"node.k0sproject.io/role=worker", "alpha.eksctl.io/nodegroup-name",
		},
	} {
		for _, label := range labels {
			key, value, _ := strings.Cut(label, "=")
			if got := TierOf(key, value); got != want {
				t.Errorf("TierOf(%s) = %d, want %d", label, got, want)
			}
		}
	}
}
