package e2e

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

// testdata/574b339 has what the release of that commit stored: the Nodes as it left
// them for these instances, its policy file, and the RBAC that its chart rendered.
// The files never change.
const released = "testdata/574b339"

var releasedInstances = []fakeaws.Instance{
	{Group: "gpu", Tags: tags{ns + "team": "ml", pciLabel: "true", "Team": "Data Platform"}},
	{Lifecycle: "spot", Tags: tags{
		// The kubelet registers all of these too.
		caLabel + "rollout-state": "serving", caTaint + "cni.istio.io/not-ready": "true:NoSchedule", caTaint + "node.kubernetes.io/role": "edge:NoSchedule",
	}},
	{Tags: tags{caLabel + "topology.ebs.csi.aws.com/zone": "us-east-1a", caLabel + "tier": "web"}},
	{Tags: tags{ns + "team": "only the namespace"}},
}

var releasedGroup = tags{caLabel + role + "gpu": "", caLabel + "accelerator": "a10g", caTaint + "dedicated": "ml:NoExecute"}

func releasedFlags() []string {
	return []string{
		fastResync, clusterID, "--node-labeler-config=" + filepath.Join(root, "tests/e2e", released, "policy.yaml"),
		"--controllers=instance-tagger", "--feature-gates=InstanceTagger=true",
	}
}

// kubeconfigOf returns one for a ServiceAccount in kube-system.
func (e *env) kubeconfigOf(account string) string {
	e.Helper()
	kubeconfig, err := e.cluster.KubeconfigOf(e.Context(), account)
	e.must(err)
	return kubeconfig
}

func TestUpgradeWritesNothingAndCanRemoveWhatTheReleaseSet(t *testing.T) {
	for mode, test := range map[string]struct {
		flags   []string
		account string
		hold    v1.Taint
	}{
		"standalone": {harness.StandaloneFlags(), "aws-node-labeler", harness.Startup},
		"in-process": {harness.InProcessFlags(), "cloud-controller-manager", harness.Uninitialized},
	} {
		t.Run(mode, func(t *testing.T) {
			e := newPrivateEnv(t)
			e.kubectl("", "apply", "-f", filepath.Join(root, "tests/e2e", released, "rbac-"+mode+".yaml"))
			data, err := os.ReadFile(filepath.Join(released, "nodes.yaml"))
			e.must(err)
			var stored []v1.Node
			e.must(yaml.Unmarshal(data, &stored))
			e.aws.Tag("gpu", releasedGroup)
			var instances []fakeaws.Instance
			for i, template := range releasedInstances {
				instances = append(instances, e.aws.Launch(template))
				e.aws.Tag(instances[i].ID, tags{"OS": "linux"})
				_, err := e.admin.Create(t.Context(), &stored[i], metav1.CreateOptions{})
				e.must(err)
			}

			m := e.start(managerBinary, slices.Concat(test.flags, releasedFlags(), []string{"--leader-elect", "--kubeconfig=" + e.kubeconfigOf(test.account)})...)
			e.waitMetric(m, float64(len(stored)), "node_labeler_nodes", `state="labelled"`)
			e.noMoreWrites()
			for _, node := range stored {
				// In-process, the stock controller adds the addresses.
				e.eventually(node.Name)
				for _, version := range e.history.Of(node.Name) {
					if !maps.Equal(version.Labels, node.Labels) || !maps.Equal(version.Annotations, node.Annotations) || !slices.Equal(version.Spec.Taints, node.Spec.Taints) {
						t.Errorf("%s was written: %v", node.Name, version.Node)
					}
				}
			}
			e.hasEvents("")

			t.Log("what the release set can be removed")
			e.aws.Untag("gpu", slices.Collect(maps.Keys(releasedGroup))...)
			e.aws.Untag(instances[0].ID, ns+"team", pciLabel, "Team")
			e.edit(stored[0].Name, dropLabel("os"))
			e.eventually(stored[0].Name, taints(), noLabel(role+"gpu"), noLabel("accelerator"), noLabel(pciLabel), noLabel(ns+"team"), noLabel(ns+"Team"))
			e.waitTags(instances[0].ID, tags{}, "OS")

			t.Log("its rights are enough for new Nodes")
			for range 2 {
				e.opensWith(e.join(e.launch(tags{caTaint + "a": ":NoExecute"}), test.hold), taints("a:NoExecute"))
			}
			if n := strings.Count(m.Log(), "The right to list pods is missing"); n != 1 {
				t.Errorf("the log names the missing right %d times", n)
			}
		})
	}
}
