package e2e

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

// TestExamples installs each example, and has the scheduler place its pod in a cluster
// whose only Node is still held. It then runs the binary as that pod would.
func TestExamples(t *testing.T) {
	const controlPlane = role + "control-plane"
	for name, first := range map[string]struct {
		labels tags
		taints []v1.Taint
	}{
		"eks":                   {nil, []v1.Taint{harness.DefaultHold}},
		"eks-custom-networking": {nil, []v1.Taint{harness.KarpenterHold, noSchedule(v1.TaintNodeNotReady, "")}},
		"kubeadm":               {tags{controlPlane: ""}, []v1.Taint{harness.Uninitialized, noSchedule(controlPlane, "")}},
		"cluster-api":           {tags{controlPlane: ""}, []v1.Taint{harness.Uninitialized, noSchedule(controlPlane, "")}},
		"talos":                 {tags{controlPlane: ""}, []v1.Taint{harness.Uninitialized, noSchedule(controlPlane, "")}},
		"kops":                  {tags{controlPlane: ""}, []v1.Taint{noSchedule(controlPlane, "")}},
		"rke2":                  {tags{controlPlane: "true"}, []v1.Taint{harness.Uninitialized, noSchedule(controlPlane, ""), noExecute(role+"etcd", ""), noExecute("CriticalAddonsOnly", "true")}},
	} {
		t.Run(name, func(t *testing.T) {
			e := newPrivateEnv(t)
			path := filepath.Join(root, harness.Chart, "examples", name+".yaml")
			values, err := os.ReadFile(path)
			e.must(err)
			e.plugin("validate", path).ok(t)
			template := e.install(string(values), "--set=nodeLabeler.clusterID="+fakeaws.ClusterID)
			if args := strings.Join(template.Spec.Containers[0].Args, " "); strings.Contains(args, "-disruption=") {
				t.Errorf("the example departs from the default limits: %s", args)
			}

			node := harness.NodeFor(e.launch(nil), first.taints...)
			maps.Copy(node.Labels, first.labels)
			_, err = e.admin.Create(t.Context(), node, metav1.CreateOptions{})
			e.must(err)
			e.schedule()
			e.createPod(&v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "labeler", Namespace: metav1.NamespaceDefault}, Spec: template.Spec})
			e.waitPlaced("labeler", node.Name)

			// The harness chooses the secure port and the cloud config, since no instance is here.
			args := &template.Spec.Containers[0].Args
			*args = slices.DeleteFunc(*args, func(arg string) bool { return strings.HasPrefix(arg, "--secure-port") })
			if !strings.Contains(string(values), "mode: standalone") {
				*args = append(*args, "--cloud-config=cloud.conf")
				e.runPod(template)
				e.opensWith(e.joinNew(webInstance), webPlan, taints())
				return
			}
			e.runPod(template)
			e.must(e.cluster.WaitForHold(t.Context()))
			e.opensWith(e.join(e.aws.Launch(webInstance)), webPlan, taints())
			if name == "eks" {
				e.opensWith(e.join(e.aws.Launch(fakeaws.Instance{Nodegroup: "batch"})), label(role+"batch", ""), noLabel(role+"worker"))
				e.opensWith(e.join(e.launch(tags{"karpenter.sh/nodepool": "gpu"})), label(role+"gpu", ""), noLabel(role+"worker"))
				e.opensWith(e.join(e.launch(nil)), label(role+"worker", ""))
			}
		})
	}
}

func TestVersionNamesTheProductAndTheStockControllers(t *testing.T) {
	t.Parallel()
	const build = `v\d+\.\d+\.\d+\S* \(commit ([0-9a-f]{12}|unknown)\)`
	for binary, want := range map[string]string{
		managerBinary: `^aws-node-labeler ` + build + `, with cloud-provider-aws v1\.\d+\.\d+, for Kubernetes 1\.\d+\n$`,
		pluginBinary:  `^kubectl node-labeler version ` + build + `\n$`,
	} {
		if got := run(t, nil, "", binary, "--version").ok(t); !regexp.MustCompile(want).MatchString(got) {
			t.Errorf("got %q", got)
		}
	}
}
