package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

const (
	spotRule       = "{match: {lifecycle: spot}, taints: [{key: spot, effect: NoSchedule}]}"
	spotForAll     = "{taints: [{key: spot, effect: NoSchedule}]}"
	fleetSize      = 20
	releaseName    = "aws-node-labeler"
	webhookService = releaseName + "-webhook"
	systemPrefix   = "--namespace=kube-system"
)

// site is a full cluster on which Helm installs the chart, and whose pods really run.
type site struct {
	*env
	instances []fakeaws.Instance
	nodes     []*v1.Node
}

func newSite(t *testing.T, values string) site {
	f := site{env: newFullEnv(t)}
	f.schedule()
	f.aws.Tag("web", tags{ns + "team": "web"})
	f.instances, f.nodes = f.fleet(fleetSize, fakeaws.Instance{Group: "web"}, harness.Startup)
	f.joinAll(f.nodes)
	f.runPods()
	helm(t, f.cluster.Kubeconfig, values, "install").ok(t)
	f.waitForAll(webPlan, taints())
	return f
}

func standaloneValues(limit, rule string) string {
	return fmt.Sprintf("{mode: standalone, nodeLabeler: {resyncPeriod: 1s, autoscalingGroupTags: true, maxDisruption: %q, maxPoolDisruption: 100%%, policy: {rules: [%s]}}}",
		limit, rule)
}

func (f site) upgrade(values string) output {
	return helm(f.T, f.cluster.Kubeconfig, values, "upgrade", "--timeout=90s")
}

func (f site) rollBack() {
	f.Helper()
	f.runHelm("rollback", releaseName, systemPrefix).ok(f.T)
	f.waitForRollout()
}

func (f site) waitForRollout() {
	f.Helper()
	f.kubectl("", "rollout", "status", "deployment/"+releaseName, systemPrefix, "--timeout=90s")
}

func (f site) waitForAll(checks ...check) {
	f.Helper()
	f.must(f.history.WaitFor(f.Context(), timeout, f.nodes, all(checks...)))
}

// everHad counts the Nodes of which some version passed the check.
func (f site) everHad(c check) (n int) {
	for _, node := range f.nodes {
		if slices.ContainsFunc(f.history.Of(node.Name), func(v harness.Version) bool { return c(v.Node) == nil }) {
			n++
		}
	}
	return n
}

// waitStatus waits until status exits with the code and prints the texts.
func (e *env) waitStatus(code int, texts ...string) (printed string) {
	e.Helper()
	e.until(func() error {
		out := e.plugin("status")
		printed = out.stdout
		if flat := strings.Join(strings.Fields(printed), " "); out.code != code || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(flat, text) }) {
			time.Sleep(500 * time.Millisecond)
			return fmt.Errorf("want exit code %d and %q, got %d and:\n%s%s", code, texts, out.code, out.stdout, out.stderr)
		}
		return nil
	})
	for line := range strings.Lines(printed) {
		if utf8.RuneCountInString(line) > 100 {
			e.Errorf("status has a line of over 100 columns: %s", line)
		}
	}
	return printed
}

func TestADayOfMistakesWithALimit(t *testing.T) {
	f := newSite(t, standaloneValues("10%", spotRule))
	f.waitStatus(0, "20 labelled", "10%", "Nothing needs a person")
	if out := f.plugin("plan", "--changes", "--exit-code"); out.code != 0 || out.stdout != "" || !strings.Contains(out.stderr, "Using the controller's configuration") {
		t.Errorf("on a healthy cluster, plan gave %+v", out)
	}

	t.Log("a taint rule lacks its match")
	mistake := standaloneValues("10%", spotForAll)
	preview := f.plugin("plan", "--changes", "--exit-code", "--values", writeFile(t, mistake))
	if contains(t, preview.stderr, "20 of 20 Nodes would change"); preview.code != 2 {
		t.Errorf("the preview exited with %d", preview.code)
	}
	f.upgrade(mistake).ok(t)
	f.waitForRollout()
	t.Log(f.waitStatus(1, "17 paused", `17 Nodes: add taint "spot:NoSchedule"`, "kubectl node-labeler approve"))
	f.waitEvent("", "RolloutPaused", `add taint "spot:NoSchedule"`, "kubectl node-labeler approve")

	t.Log("a rollback repairs it")
	f.rollBack()
	f.waitForAll(taints())
	f.waitStatus(0, "20 labelled")
	if n := f.everHad(hasTaint("spot")); n != 2 {
		t.Errorf("the mistake reached %d Nodes, want 2", n)
	}

	t.Log("a deliberate change of every Node pauses until it is approved")
	f.aws.Tag("web", tags{ns + "team": "shop"})
	f.waitStatus(1, "18 paused")
	contains(t, f.plugin("approve").ok(t), ns+"team=shop")
	f.resyncs(2)
	if n := f.everHad(label(ns+"team", "shop")); n != 2 {
		t.Errorf("before the approval, %d Nodes have changed", n)
	}
	f.plugin("approve", "--confirm").ok(t)
	f.waitForAll(label(ns+"team", "shop"))
	f.waitStatus(0, "20 labelled")
}

func TestRollbackRepairsATaintOnEveryNode(t *testing.T) {
	f := newSite(t, standaloneValues("100%", spotRule))
	f.upgrade(standaloneValues("100%", spotForAll)).ok(t)
	f.waitEvent("", "TagSkipped", "the labeler's own pods")
	f.waitStatus(1, "could run on no other Node")
	f.until(func() error {
		if n := f.everHad(hasTaint("spot")); n < fleetSize-2 {
			return fmt.Errorf("%d Nodes are tainted", n)
		}
		return nil
	})
	f.rollBack()
	f.waitForAll(webPlan, taints())

	t.Log("what the binary would refuse fails the upgrade before any pod is replaced")
	for _, node := range f.nodes {
		f.edit(node.Name, addTaint(noSchedule("everywhere", "")))
	}
	workloads := func() string {
		return f.kubectl("", "get", "deployment/"+releaseName, "configmap/"+releaseName+"-policy", systemPrefix, "--output=jsonpath={..spec.template}{..data}")
	}
	before := workloads()
	for values, want := range map[string]string{
		standaloneValues("", "{labels: {a: '${zon}'}}"):                `did you mean "zone"`,
		"{mode: standalone, args: [--leader-elect-lease-duration=1s]}": "must be over",
		"{mode: standalone, args: [--controllers=typo]}":               "not in the list of known controllers",
	} {
		if out := f.upgrade(values); out.code == 0 || workloads() != before {
			t.Fatalf("%s: the upgrade went ahead: %+v", values, out)
		}
		contains(t, f.kubectl("", "get", "pods", systemPrefix, "--output=jsonpath={..status.message}"), want)
	}
}

func TestStatusThatIsLostStopsNoJoinAndLetsNothingThrough(t *testing.T) {
	for name, damage := range map[string][]string{
		"missing": {"delete", "configmap", "aws-node-labeler-status", systemPrefix},
		"damaged": {"patch", "configmap", "aws-node-labeler-status", systemPrefix, `--patch={"data":{"status.json":"{"}}`},
		"later":   {"patch", "configmap", "aws-node-labeler-status", systemPrefix, `--patch={"data":{"status.json":"{\"version\":2}"}}`},
	} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			flags := []string{"--leader-elect", fastResync, autoscalerTags, "--node-labeler-max-disruption=1"}
			m := e.standalone(flags...)
			e.aws.Tag("web", tags{ns + "team": "web"})
			f := site{env: e}
			_, f.nodes = e.fleet(3, fakeaws.Instance{Group: "web"}, harness.Startup)
			e.joinAll(f.nodes, open)
			e.aws.Tag("web", tags{ns + "team": "mistake"})
			e.waitStatus(1, "1 labelled, 2 paused")

			m.Terminate()
			contains(t, e.waitStatus(1, "No controller leads"), "Leader:")
			e.kubectl("", damage...)
			e.standalone(flags...)
			e.opensWith(e.join(e.aws.Launch(webInstance), harness.Startup), webPlan)
			e.waitStatus(0, "2 pending", "status was lost")
			if n := f.everHad(label(ns+"team", "mistake")); n != 1 {
				t.Errorf("the mistake reached %d Nodes", n)
			}
		})
	}
}

func TestPluginGoesByTheRunningController(t *testing.T) {
	e := newEnv(t)
	instance := e.launch(tags{"Team": "web"})
	name := e.join(instance)
	contains(t, e.plugin("plan").stderr, "default configuration")
	e.plugin("status").oneLineError(t, "has no status")

	m := e.standalone("--node-labeler-resync-period=0", "--node-labeler-import-tags=Team", clusterID,
		policyFlag(t, "rules: [{match: {instance-family: 'g*'}, labels: {gpu: ''}}, {labels: {owner: '${tag:Owner}'}}]"))
	contains(t, m.Log(), "A rule will not do what it seems to")
	e.waitStatus(0, "1 labelled", "importTags=Team", "rules: 2", "working: ec2:DescribeInstances")
	contains(t, squeeze(e.plugin("explain", name).ok(t)), "Team=web label "+ns+"Team=web unchanged",
		`rules[0] - no match instance-family must be one of ["g*"], and is "m5"`, "rules[1].labels[owner] - no fact the instance has no tag:Owner")
	e.aws.Tag(instance.ID, tags{"Team": "db"})
	contains(t, squeeze(e.plugin("plan").ok(t)), "label "+ns+"Team=db change from "+ns+"Team=web")
	contains(t, squeeze(e.plugin("plan", clusterID).ok(t)), "label "+ns+"Team=web remove")
	contains(t, e.plugin("cleanup").stderr, "would put it all back")

	t.Log("a second release, and a call that fails")
	e.aws.Set(fakeaws.Knobs{Fail: fakeaws.FailOurs(fakeaws.Unauthorized)})
	e.inProcess()
	e.join(e.launch(nil), harness.Startup)
	t.Log(e.waitStatus(1, "A second release", "FAILING: ec2:DescribeInstances: UnauthorizedOperation", "LabelsPending on 1 Node"))
}

// Both answer with 403, but only RBAC is a reason to go on without the status.
func TestStatusThatAPolicyRefusesLetsNothingThrough(t *testing.T) {
	e := newPrivateEnv(t)
	e.standalone(fastResync)
	instance := e.launch(tags{ns + "team": "web"})
	name := e.join(instance, harness.Startup)
	e.waitStatus(0, "1 labelled")
	e.kubectl(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: frozen}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [configmaps]}]}
  validations: [{expression: "false", reason: Forbidden}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: frozen}
spec: {policyName: frozen, validationActions: [Deny]}
`, "apply", "-f", "-")
	e.until(func() error {
		probe := &v1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "probe"}}
		_, err := e.cluster.Client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Create(t.Context(), probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if !apierrors.IsForbidden(err) {
			return errors.New("the policy is not in force yet")
		}
		return nil
	})

	e.aws.Tag(instance.ID, tags{ns + "team": "shop"})
	e.opensWith(e.join(e.aws.Launch(webInstance), harness.Startup), label(ns+"team", "web"))
	e.resyncs(8)
	if got := e.get(name).Labels[ns+"team"]; got != "web" {
		t.Errorf("the Node got %q without being counted", got)
	}
	e.kubectl("", "delete", "validatingadmissionpolicybinding", "frozen")
	e.eventually(name, label(ns+"team", "shop"))
}
