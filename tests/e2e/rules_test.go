package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

const (
	otherSubnet = "subnet-0bbbbbbbbbbbbbbbb"
	network     = "node-restriction.kubernetes.io/network"
	noScaleDown = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
)

func TestRecipeENIConfigFromSubnetTag(t *testing.T) {
	e := newEnv(t)
	e.inProcess(recipeFlag("eniconfig-subnet-tag"), fastResync)
	e.aws.Tag(otherSubnet, tags{"eniConfig": "pods-b"})
	e.opensWith(e.joinNew(fakeaws.Instance{Subnet: otherSubnet}), label(eniConfig, "pods-b"))
	name := e.joinNew(fakeaws.Instance{})
	e.opensWith(name, noLabel(eniConfig))
	e.aws.Tag(fakeaws.Subnet, tags{"eniConfig": "pods-a"})
	e.waitEvent(name, "NodeChanged", "pods-a", "(eni-config)")
}

func TestRecipePublicAndPrivateSubnets(t *testing.T) {
	e := newEnv(t)
	e.standalone(recipeFlag("public-private"), fastResync)
	e.aws.Tag(otherSubnet, tags{"kubernetes.io/role/elb": "1"})
	untagged := e.join(e.launch(nil), harness.Startup)
	e.opensWith(untagged, noLabel(network))
	e.aws.Tag(fakeaws.Subnet, tags{"kubernetes.io/role/internal-elb": "1"})
	e.eventually(untagged, label(network, "private"))

	t.Log("a Node never opens unlabelled because its subnet cannot be read")
	denied := fakeaws.Knobs{Fail: fakeaws.FailOurs(fakeaws.Unauthorized, "DescribeSubnets")}
	e.aws.Set(denied)
	name := e.join(e.aws.Launch(fakeaws.Instance{Subnet: otherSubnet}), harness.Startup)
	e.waitEvent(name, "LabelsPending", otherSubnet, "ec2:DescribeSubnets")
	e.aws.Set(fakeaws.Knobs{})
	e.eventually(name, open)
	e.aws.Set(denied)
	e.resyncs(2)
	e.opensWith(name, label(network, "public"))
}

func TestRecipeGPU(t *testing.T) {
	e := newEnv(t)
	e.inProcess(recipeFlag("gpu"))
	for instanceType, gpu := range map[string][2]string{"g5.xlarge": {"nvidia", "a10g"}, "p4d.24xlarge": {"nvidia", "a100"}, "g4ad.xlarge": {"amd", "radeon-pro-v520"}} {
		e.opensWith(e.joinNew(fakeaws.Instance{Type: instanceType}), label(role+"gpu", ""), label("example.com/gpu", gpu[1]), taints("example.com/gpu="+gpu[0]+":NoSchedule"))
	}
	name := e.joinNew(fakeaws.Instance{Type: "trn1.32xlarge"})
	e.opensWith(name, noLabel(role+"gpu"), taints())
	contains(t, e.plugin("explain", name, recipeFlag("gpu")).ok(t), "rules[0] (gpu)", `gpu-count must be at least 1, and is "0"`)
}

func TestRecipeEFA(t *testing.T) {
	e := newEnv(t)
	e.inProcess(recipeFlag("efa"))
	e.opensWith(e.joinNew(fakeaws.Instance{Type: "trn1.32xlarge", PlacementGroup: "Run 7"}), label("example.com/efa", "true"), label("example.com/placement-group", "Run-7"))
	e.opensWith(e.joinNew(fakeaws.Instance{PlacementGroup: "Run 7"}), noLabel("example.com/efa"))
}

func TestRecipeKarpenterRole(t *testing.T) {
	e := newEnv(t)
	e.inProcess(recipeFlag("karpenter-role"))
	e.opensWith(e.joinNew(fakeaws.Instance{Tags: tags{"karpenter.sh/nodepool": "batch"}}), label(role+"batch", ""))
}

func TestRecipeNodegroupTags(t *testing.T) {
	e := newEnv(t)
	e.inProcess(recipeFlag("nodegroup-tags"), fastResync)
	pool := fakeaws.NodegroupID("data")
	e.aws.Tag(pool, tags{"Team": "Data Platform", "Environment": "prod", ns + "tier": "gold"})
	name := e.joinNew(fakeaws.Instance{Nodegroup: "data"})
	e.opensWith(name, label("example.com/team", "data-platform"), label(ns+"Environment", "prod"), label(ns+"tier", "gold"))
	e.opensWith(e.joinNew(fakeaws.Instance{}), noLabel("example.com/team"))
	e.aws.Untag(pool, "Team")
	e.eventually(name, noLabel("example.com/team"))
	e.aws.Forget(pool)
	e.waitEvent(name, "LabelsPending", `node group "demo/data"`)
	e.now(name, label(ns+"tier", "gold"))
}

func TestRecipeNoScaleDown(t *testing.T) {
	e := newEnv(t)
	e.inProcess(recipeFlag("no-scale-down"), fastResync, "--node-labeler-max-disruption=0")
	e.aws.Tag("db", tags{"Workload": "stateful", ns + "unasked": "x"})
	name := e.joinNew(fakeaws.Instance{Group: "db"})
	e.opensWith(name, annotation(noScaleDown, "true"), noLabel(ns+"unasked"))
	e.eventually(name, hasAddresses)
	e.resyncs(1)

	t.Log("a repair is no disruption, but a removal is")
	e.kubectl("", "annotate", "--overwrite", "node", name, noScaleDown+"=false")
	e.eventually(name, annotation(noScaleDown, "true"))
	e.aws.Untag("db", "Workload")
	e.waitEvent(name, "RolloutPaused", "remove annotation")
	e.now(name, annotation(noScaleDown, "true"))
	e.until(func() error {
		e.plugin("approve", "--confirm")
		return annotation(noScaleDown, "")(e.get(name))
	})
}

func TestWebhookAndChartTakeEveryPartOfARule(t *testing.T) {
	e := newPrivateEnv(t)
	values := `{mode: standalone, nodeLabeler: {clusterID: demo, nodegroupTags: true, policy: {rules: [{name: big,
  match: {memory-mib: {min: 1000000}, gpu-count: [8], efa: true, "subnet-tag:A": {exists: false}, instance-family: {like: "p*"}},
  labels: {team: "${tag:Team|lower}"}, annotations: {example.com/gpu: "${gpu-count} x ${gpu-name}"}}]}}}`
	e.plugin("validate", writeFile(t, values)).ok(t)
	args, err := e.mountVolumes(e.install(values).Spec)
	e.must(err)
	args = slices.DeleteFunc(args, func(arg string) bool { return !strings.HasPrefix(arg, "--node-labeler-") })
	e.standalone(append(args, e.addWebhook().Flags...)...)
	e.must(e.cluster.WaitForHold(t.Context()))

	e.aws.Tag(fakeaws.NodegroupID("ml"), tags{"Team": "ML"})
	created := e.register(harness.NodeFor(e.aws.Launch(fakeaws.Instance{Type: "p4d.24xlarge", Nodegroup: "ml"})))
	planned := all(label("team", "ml"), annotation("example.com/gpu", "8 x a100"))
	e.must(planned(created))
	e.opensWith(created.Name, planned)
	e.hasEvents(created.Name)
}
