package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

// rendered returns the object of this kind whose name has the suffix, or the zero T.
func rendered[T batchv1.Job | v1.ConfigMap](t *testing.T, manifests, kind, suffix string) (object T) {
	for document := range strings.SplitSeq(manifests, "\n---\n") {
		if strings.Contains(document, "\nkind: "+kind+"\n") && strings.Contains(document, suffix+"\n") {
			if err := yaml.UnmarshalStrict([]byte(document), &object); err != nil {
				t.Fatal(err)
			}
		}
	}
	return object
}

func offline(t *testing.T, args ...string) output {
	return run(t, fakeaws.Env("http://127.0.0.1:1"), "", pluginBinary, args...)
}

// TestPluginReadsValuesAsHelmDoes compares the guard, which names every key that is read, with
// the one for the flags and the policy that Helm renders.
func TestPluginReadsValuesAsHelmDoes(t *testing.T) {
	t.Parallel()
	const subnet = "nodeLabeler: {importTags: [A], nodegroupTags: true, policy: {importTags: [P], rules: [{labels: {a: '${subnet-tag:S}'}}]}}"
	const anchors = "x: &x {importTags: [X], clusterID: x}\nz: &z {importTags: [Z], nodegroupTags: true}\n"
	for name, files := range map[string][]string{
		"mappings merge":            {subnet, "nodeLabeler: {clusterID: prod, policy: {allowedPrefixes: [b]}}"},
		"lists replace":             {subnet, "nodeLabeler: {importTags: [B], policy: {rules: []}}"},
		"false replaces":            {subnet, "nodeLabeler: {nodegroupTags: false}"},
		"null removes":              {subnet, "nodeLabeler: {importTags: null, policy: null}"},
		"null and then a mapping":   {subnet, "nodeLabeler: {policy: null}", "nodeLabeler: {policy: {importTags: [Q]}}"},
		"text replaces a mapping":   {subnet, `nodeLabeler: {policy: "{apiVersion: tags.ec2.aws.amazon.com/v1alpha1, kind: NodeLabelerConfiguration}"}`},
		"an empty file":             {subnet, "# nothing"},
		"two documents":             {subnet + "\n---\nnodeLabeler: {importTags: [B]}"},
		"args replace":              {"args: [--node-labeler-import-tags=A]", "args: [--node-labeler-import-tags=B]"},
		"a key after a merge":       {anchors + "nodeLabeler: {<<: *x, clusterID: demo}"},
		"a key before a merge":      {anchors + "nodeLabeler: {clusterID: demo, <<: *x}"},
		"a list of merges":          {anchors + "nodeLabeler: {<<: [*x, *z]}"},
		"a merge in a rule":         {"r: &r {a: '${tag:R}'}\nnodeLabeler: {policy: {rules: [{labels: {<<: *r, b: '${tag:B}'}}]}}"},
		"an alias is not disturbed": {"nodeLabeler: {policy: {rules: [{labels: &l {a: '${tag:L}'}}], instanceTags: *l}}", "nodeLabeler: {policy: {instanceTags: {a: x}}}"},
	} {
		t.Run(name, func(t *testing.T) {
			var values []string
			for _, text := range files {
				values = append(values, "--values="+writeFile(t, text))
			}
			manifests := run(t, []string{"KUBECONFIG=" + os.DevNull}, "", filepath.Join(helmBin, "helm"),
				slices.Concat([]string{"template", "--no-hooks", "--set=mode=in-process", filepath.Join(root, harness.Chart)}, values)...).ok(t)
			var flags []string
			for _, arg := range podTemplate(t, manifests).Spec.Containers[0].Args {
				if strings.HasPrefix(arg, "--node-labeler-config=") {
					arg = "--node-labeler-config=" + writeFile(t, rendered[v1.ConfigMap](t, manifests, "ConfigMap", "-policy").Data["policy.yaml"])
				}
				if strings.HasPrefix(arg, "--node-labeler-") {
					flags = append(flags, arg)
				}
			}
			guard := []string{"iam-policy", "--guard"}
			if got, want := offline(t, append(guard, values...)...).ok(t), offline(t, append(guard, flags...)...).ok(t); got != want {
				t.Errorf("the plugin reads:\n%s\nand Helm:\n%s", got, want)
			}
		})
	}
}

func TestBadValuesAreRefusedByTheChartAndThePlugin(t *testing.T) {
	t.Parallel()
	for values, want := range map[string][]string{
		"nodeLabeler: {allowedPrefixes: ['*']}":                                   {"*", "a domain"},
		"nodeLabeler: {policy: {deniedPrefixes: ['*.example.com']}}":              {"deniedPrefixes", "domain"},
		"nodeLabeler: {adopt: [a b]}":                                             {"a b", "write a domain"},
		"nodeLabeler: {approvedChanges: [team]}":                                  {"team", "KEY=VALUE:EFFECT"},
		"nodeLabeler: {approvedChanges: ['a=b:NoSched']}":                         {"a=b:NoSched", "KEY=VALUE:EFFECT"},
		"nodeLabeler: {policy: {rules: [{taints: [{key: a, effect: NoSched}]}]}}": {"NoSched", "NoSchedule"},
		"nodeLabeler:":    {"nodeLabeler", "empty"},
		"mode: standalon": {"mode", "standalone"},
		"{mode: standalone, labeler: {nodeLabeler: {}}}": {"labeler", "umbrella"},
	} {
		for _, out := range []output{helm(t, os.DevNull, values, "template"), offline(t, "validate", writeFile(t, values))} {
			if contains(t, out.stderr, want...); out.code == 0 {
				t.Errorf("%s is taken", values)
			}
		}
	}
}

func TestChartRefusesIncompleteValuesAndNamesWhatToAdd(t *testing.T) {
	t.Parallel()
	for values, want := range map[string][]string{
		"":                                  {"mode is not set", "mode: standalone", "mode: in-process"},
		"nodeLabeler: {maxDisruption: 10%}": {"mode is not set"},
		"mode:":                             {"mode is not set"},
		"mode: standalone":                  {"needs nodeLabeler.clusterID"},
		"{mode: standalone, nodeLabeler: {clusterID: ' '}}":                                  {"needs nodeLabeler.clusterID"},
		"{mode: standalone, args: [--allow-untagged-cloud]}":                                 {"needs nodeLabeler.clusterID"},
		"{mode: standalone, nodeLabeler: {enabled: false}, instanceTagger: {enabled: true}}": {"needs nodeLabeler.clusterID"},
		"{mode: in-process, hold: null}":                                                     {"defaults for hold", "take the empty key out"},
	} {
		out := helmWithOnly(t, os.DevNull, values, "template")
		if contains(t, out.stderr, want...); out.code == 0 {
			t.Errorf("%q is taken", values)
		}
	}
	for _, values := range []string{"mode: in-process", "{mode: standalone, args: [--node-labeler-cluster-id, prod]}"} {
		helmWithOnly(t, os.DevNull, values, "template").ok(t)
	}
}

func TestUmbrellaValuesAreNeverIgnored(t *testing.T) {
	t.Parallel()
	const values = "{global: {mode: x}, alias: {nodeLabeler: {nodegroupTags: true}}}"
	contains(t, helm(t, os.DevNull, values, "template").stderr, `"alias"`, "move them to the top level")
	out := offline(t, "iam-policy", "--values", writeFile(t, values))
	contains(t, out.ok(t)+out.stderr, "eks:DescribeNodegroup", `under "alias"`)
	offline(t, "validate", "--values", filepath.Join(root, "deploy", "gitops", "argocd.yaml")).oneLineError(t, "is a Kubernetes manifest")
}

func TestProblemNamesTheValuesFileThatHasIt(t *testing.T) {
	t.Parallel()
	good, bad := writeFile(t, "nodeLabeler: {policy: {importTags: [A]}}"), writeFile(t, "\nnodeLabeler: {policy: {rules: [{labels: {a: '${zon}'}}]}}")
	for _, order := range [][2]string{{good, bad}, {bad, good}} {
		offline(t, "validate", "--values", order[0], "--values", order[1]).oneLineError(t, bad+":2:")
	}
}

func TestPreflightHasThePodsSettings(t *testing.T) {
	t.Parallel()
	manifests := render(t, `{mode: standalone, nodeLabeler: {maxDisruption: 1000000}, podLabels: {team: a}, podAnnotations: {mesh: "off"},
  resources: {limits: {memory: 1Gi}}, standalone: {affinity: {nodeAffinity: {}, podAntiAffinity: {}}}}`)
	check, pod := rendered[batchv1.Job](t, manifests, "Job", "-preflight").Spec.Template, podTemplate(t, manifests)
	contains(t, strings.Join(pod.Spec.Containers[0].Args, " "), "--node-labeler-max-disruption=1000000")
	if fmt.Sprint(check.Spec.Containers[0].Resources) != fmt.Sprint(pod.Spec.Containers[0].Resources) || check.Spec.Affinity.NodeAffinity == nil || check.Spec.Affinity.PodAntiAffinity != nil ||
		check.Labels["team"] != "a" || check.Annotations["mesh"] != "off" || check.Spec.PriorityClassName != "" {
		t.Errorf("got %+v", check)
	}
}

// Flux's helm-controller crashes when a hook with this annotation fails, and again at each
// restart. It then reconciles no release in the whole cluster.
func TestNoHookAsksHelmToPrintItsLog(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"in-process", "standalone"} {
		manifests := render(t, chartFeatures+"mode: "+mode)
		contains(t, manifests, "helm.sh/hook: ")
		if strings.Contains(manifests, "helm.sh/hook-output-log-policy") {
			t.Errorf("in %s mode, a hook has a log policy", mode)
		}
	}
}

func TestPreflightLandsOnATaintedNodeButNotOnADeadOne(t *testing.T) {
	e := newPrivateEnv(t)
	e.schedule()
	check := v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "preflight", Namespace: metav1.NamespaceDefault},
		Spec:       rendered[batchv1.Job](t, render(t, "mode: standalone"), "Job", "-preflight").Spec.Template.Spec,
	}
	e.join(e.launch(nil), noSchedule(v1.TaintNodeUnreachable, ""), noExecute(v1.TaintNodeUnreachable, ""))
	e.createPod(&check)
	if name := e.placement(check.Name); name != "" {
		t.Fatalf("it landed on %s", name)
	}
	e.waitPlaced(check.Name, e.join(e.launch(nil), noSchedule("everywhere", "")))
}

func TestIAMPolicyWarnsOfItsSize(t *testing.T) {
	t.Parallel()
	var labels []string
	for i := range 40 {
		labels = append(labels, fmt.Sprint("example.com/a-long-name-for-a-label-", i))
	}
	contains(t, offline(t, "iam-policy", clusterID, "--instance-tagger-labels="+strings.Join(labels, ",")).stderr, "IAM takes 6144")
}

func TestValidateAgreesWithHelm(t *testing.T) {
	t.Parallel()
	const base = "mode: in-process\n"
	rule := func(text string) string { return base + "nodeLabeler: {policy: {rules: [" + text + "]}}" }
	taken := 0
	for _, values := range []string{
		"", "mode:", "mode: standalone", "mode: sidecar", base,
		"{mode: standalone, nodeLabeler: {clusterID: a}}", "{mode: standalone, args: [--node-labeler-cluster-id, a]}",
		"{mode: standalone, nodeLabeler: {clusterID: a, enabled: false}}", "{mode: standalone, nodeLabeler: {clusterID: 123}}",
		rule("{labels: {node-role.kubernetes.io/a: }}"), rule("{labels: {a: ''}}"), rule("{match: , labels: {a: b}}"),
		rule("{labels: {a: no}}"), rule("{labels: {a: 2026-01-02}}"), rule("{match: {vcpus: 4}, labels: {a: b}}"), rule("{match: {'tag:A': 4}, labels: {a: b}}"),
		base + "webhook: {enable: true}", base + "webhook: {port: 70000}", base + "webhook: {enabled: yes}", base + "webhook: {enabled: 'true'}",
		base + "image:", base + "metrics: {alerts: }", base + "metrics: {serviceMonitor: }", base + "hold:", base + "metrics: {}", base + "resources:", base + "image: {repository: }", base + "dryRun: true",
		base + "nodeLabeler: {importTags: Team}", base + "nodeLabeler: {importTags: }", base + "nodeLabeler: {resyncPeriod: 0}",
		base + "nodeLabeler: {enabled: false}\nwebhook: {enabled: true}", base + "args: [--node-labeler-hold=none]", base + "global: {a: b}",
	} {
		byHelm, byPlugin := helmWithOnly(t, os.DevNull, values, "template"), offline(t, "validate", "--values", writeFile(t, values))
		if byHelm.code != byPlugin.code {
			t.Errorf("%s\nHelm says: %s\nvalidate says: %s", values, byHelm.stderr, byPlugin.stderr)
		}
		if byHelm.code == 0 {
			taken++
		}
	}
	if taken < 10 {
		t.Errorf("Helm took only %d of the values", taken)
	}
}
