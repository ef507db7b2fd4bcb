package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

// plugin runs the plugin as kubectl finds it on the PATH.
func (e *env) plugin(args ...string) output {
	e.Helper()
	environment := append(fakeaws.Env(e.aws.URL()), "KUBECONFIG="+e.cluster.Kubeconfig, "PATH="+filepath.Dir(pluginBinary))
	return run(e.T, environment, "", filepath.Join(kubeBin, "kubectl"), slices.Concat([]string{"node-labeler"}, args, e.pluginFlags)...)
}

// squeeze makes one space of a table's padding.
func squeeze(table string) string { return regexp.MustCompile(` +`).ReplaceAllString(table, " ") }

func TestPlanForetellsWhatTheControllerDoes(t *testing.T) {
	e := newEnv(t)
	flags := []string{autoscalerTags, allowRoles, clusterID, "--instance-tagger-labels=" + ns + "team=Team"}
	instance := e.aws.Launch(gpuInstance)
	e.aws.Tag(instance.ID, tags{role + "master": "", caLabel + pciLabel: "true", ns + "bad": "a b", "Name": "x"})
	node := harness.NodeFor(instance, harness.Startup)
	node.Labels[ns+"unbacked"] = "x"
	name := e.register(node).Name

	table := squeeze(e.plugin(append([]string{"plan"}, flags...)...).ok(t))
	contains(t, table, "NODE SOURCE TARGET RESULT\n",
		name+" "+ns+"team=ml label "+ns+"team=ml add\n",
		"taint dedicated=ml:NoSchedule add\n",
		role+"master= protected\n", pciLabel+"=true not allowed\n", "bad=a b invalid value\n",
		"- label "+ns+"unbacked=x remove\n", "tag Team=ml on "+instance.ID+" add\n")
	if strings.Contains(table, "Name=x") {
		t.Errorf("plan shows a tag that nothing selects:\n%s", table)
	}
	e.hasVersions(name, 1)

	e.standalone(append(flags, "--controllers=instance-tagger", "--feature-gates=InstanceTagger=true")...)
	e.opensWith(name, gpuPlan)
	e.waitTags(instance.ID, tags{"Team": "ml"})
	after := e.plugin(append([]string{"plan", name, "-o", "json"}, flags...)...).ok(t)
	if strings.Count(after, `"result": "unchanged"`) != 3 || regexp.MustCompile(`"result": "(add|change|remove)"`).MatchString(after) {
		t.Errorf("the controller left something to do:\n%s", after)
	}
}

func TestExplain(t *testing.T) {
	e := newEnv(t)
	name := e.join(e.launch(tags{caLabel + pciLabel: "true", "Team": "web", role + "gpu": "", ns + "bad": "a b"}), harness.Startup)
	contains(t, squeeze(e.plugin("explain", name, autoscalerTags).ok(t)),
		"Identity: passed", "Held: by the taint "+ns+"pending", "check that the labeler runs",
		"--node-labeler-allowed-prefixes="+pciLabel, "--node-labeler-sanitize-values",
		"Team=web - not selected --node-labeler-import-tags=Team", "--node-labeler-allowed-prefixes="+role+"gpu would copy it")
	contains(t, squeeze(e.plugin("explain", name, "--node-labeler-cluster-id=other").ok(t)), "Identity: FAILED", "kubernetes.io/cluster/other")

	gone := e.launch(nil)
	e.aws.Forget(gone.ID)
	contains(t, e.plugin("explain", e.join(gone, harness.Startup), "-o", "yaml").ok(t), "held: ", "EC2 does not show", "--node-labeler-startup-timeout")
	e.plugin("explain", "nobody").oneLineError(t, `"nobody" not found`)

	completer := filepath.Join(t.TempDir(), "kubectl_complete-node_labeler")
	e.must(os.Symlink(pluginBinary, completer))
	contains(t, run(t, []string{"KUBECONFIG=" + e.cluster.Kubeconfig}, "", completer, "explain", "ip-").ok(t), name+"\n")
}

func TestPluginFailsWithOneLine(t *testing.T) {
	e := newEnv(t)
	e.join(e.launch(nil))
	e.plugin("plan", "--server=https://127.0.0.1:1").oneLineError(t, "connection refused")
	e.plugin("plan", "--kubeconfig=missing").oneLineError(t, "no such file")
	e.plugin("plan", "-f", "missing.json").oneLineError(t, "no such file")
	e.plugin("validate", "missing.yaml").oneLineError(t, "no such file")

	// Without a region too: the Nodes' zones give that.
	anonymous := slices.DeleteFunc(fakeaws.Env(e.aws.URL()), func(setting string) bool {
		return strings.Contains(setting, "ACCESS_KEY") || strings.Contains(setting, "REGION")
	})
	run(t, anonymous, "", pluginBinary, "plan", "--kubeconfig="+e.cluster.Kubeconfig).oneLineError(t, "in us-east-1: ec2:DescribeInstances: no usable AWS credentials")
	e.aws.Set(fakeaws.Knobs{Fail: fakeaws.FailOurs(fakeaws.Unauthorized)})
	e.plugin("plan").oneLineError(t, "UnauthorizedOperation")
}

func TestCleanupRemovesOnlyWhatIsOurs(t *testing.T) {
	e := newEnv(t)
	m := e.standalone(autoscalerTags, allowRoles, clusterID, "--controllers=instance-tagger", "--feature-gates=InstanceTagger=true", "--instance-tagger-labels=kubernetes.io/os=OS")
	instance := e.aws.Launch(gpuInstance)
	original := harness.NodeFor(instance, noSchedule("theirs", ""))
	name := e.register(original).Name
	e.waitTags(instance.ID, tags{"OS": "linux"})
	e.eventually(name, label(role+"gpu", ""))
	m.Kill()
	e.edit(name, addTaint(harness.Startup))
	before := e.get(name).ResourceVersion

	preview := e.plugin("cleanup")
	contains(t, squeeze(preview.ok(t)), "label "+role+"gpu= remove", "taint dedicated=ml:NoSchedule remove", "record "+record+" remove")
	contains(t, preview.stderr, "--confirm")
	if e.get(name).ResourceVersion != before {
		t.Fatal("the preview changed the Node")
	}

	e.plugin("cleanup", "--confirm").ok(t)
	e.now(name, taints("theirs:NoSchedule"), func(node *v1.Node) error {
		if diff := cmp.Diff(original.Labels, node.Labels) + cmp.Diff(original.Annotations, node.Annotations); diff != "" {
			t.Errorf("-as registered +after cleanup:\n%s", diff)
		}
		return nil
	})
	contains(t, e.plugin("cleanup").stderr, "Nothing to remove")
}

func TestGuardGoesByTheRunningLabelerOrRefuses(t *testing.T) {
	e := newEnv(t)
	const refusal = "--guard must know which tags are trusted"
	e.plugin("iam-policy", "--guard").oneLineError(t, refusal)
	e.plugin("iam-policy", "--guard", "--server=https://127.0.0.1:1").oneLineError(t, refusal)
	contains(t, e.plugin("iam-policy", "--guard", "--values", writeFile(t, "")).stderr, "error: the values are empty")

	m := e.standalone("--leader-elect", recipeFlag("isolation"))
	e.waitStatus(0)
	contains(t, e.plugin("iam-policy", "--guard").ok(t), `"Compliance"`, `"kubernetes.io/cluster/demo"`)
	if given := e.plugin("iam-policy", "--guard", "--node-labeler-import-tags=Team").ok(t); strings.Contains(given, "Compliance") || !strings.Contains(given, `"Team"`) {
		t.Errorf("the guard for a configuration that is given is:\n%s", given)
	}
	m.Terminate()
	e.plugin("iam-policy", "--guard").oneLineError(t, refusal)
}
