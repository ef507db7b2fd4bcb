package e2e

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

// holders has the two ways to hold a Node, each with what status says of it.
var holders = map[string]string{"policy": "Hold: by the MutatingAdmissionPolicy", "webhook": "Hold: by the webhook"}

// flagsForHolder returns the flags of an API server on which the chart holds Nodes in that way.
func flagsForHolder(t *testing.T, holder string) []string {
	skipIfQuick(t)
	flags, err := harness.FlagsForHolder(t.Context(), kubeBin, holder)
	if errors.Is(err, harness.ErrNoMutatingPolicy) {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
	return flags
}

func (e *env) waitUntilNothingHolds() {
	e.Helper()
	e.until(func() error {
		holds, err := e.cluster.HoldsNewNodes(e.Context())
		if holds {
			return errors.New("a new Node would be held")
		}
		return err
	})
}

// isolatedSite has the chart with the fewest values, and the isolation recipe.
type isolatedSite struct {
	site
	pods *podRunner
}

func (f isolatedSite) deploy(settings string, args ...string) output {
	values := "{mode: standalone, image: {repository: example.com/labeler}, standalone: {region: us-east-1}, nodeLabeler: {" + settings + "}}"
	recipe := "--set-file=nodeLabeler.policy=" + filepath.Join(root, "docs/recipes/isolation.yaml")
	out := helmWithOnly(f.T, f.cluster.Kubeconfig, values, append([]string{"upgrade", "--install", "--wait", "--timeout=90s", recipe, f.webhookPortFlag()}, args...)...)
	f.must(f.cluster.RouteToLoopback(f.Context(), webhookService))
	return out
}

// joinIsolated registers a PCI Node with no taint, and returns its first version.
func (f isolatedSite) joinIsolated(pool string) *v1.Node {
	node := harness.NodeFor(f.launch(tags{"Compliance": "pci"}))
	node.Labels["pool"] = pool
	return f.register(node)
}

func (f isolatedSite) waitForReadyPods(want string) {
	f.Helper()
	f.until(func() error {
		if got := f.kubectl("", "get", "deployment", releaseName, systemPrefix, "--output=jsonpath={.status.readyReplicas}"); got != want {
			return fmt.Errorf("%q pods are ready, want %q", got, want)
		}
		return nil
	})
}

func TestDefaultHoldFromInstallToUninstall(t *testing.T) {
	isolated, held := all(label(pciLabel, "true"), hasTaint(pciLabel)), hasTaint(harness.DefaultHold.Key)
	denied := fakeaws.Knobs{Fail: fakeaws.FailOurs(fakeaws.Unauthorized)}
	for holder, described := range holders {
		t.Run(holder, func(t *testing.T) {
			f := isolatedSite{site: site{env: newFullEnv(t, flagsForHolder(t, holder)...)}}
			f.schedule()
			f.pods = f.runPods()
			first := f.join(f.launch(nil))
			f.placePod("old", first)

			t.Log("a first install without AWS rights, or with a wrong cluster ID, fails and holds nothing")
			f.aws.Set(denied)
			if out := f.deploy("clusterID: dmeo", "--no-hooks", "--timeout=6s"); out.code == 0 {
				t.Fatal("helm did not wait for the hold to be armed")
			}
			f.waitStatus(1, "Hold: not armed yet", "The hold cannot be armed", "ec2:DescribeInstances: UnauthorizedOperation")
			f.must(open(f.register(harness.NodeFor(f.launch(nil)))))
			f.aws.Set(fakeaws.Knobs{})
			f.waitStatus(1, "The hold cannot be armed: no Node could be labelled", "kubernetes.io/cluster/dmeo")
			f.must(open(f.register(harness.NodeFor(f.launch(nil)))))
			f.waitForReadyPods("")

			t.Log("the right ID arms it, although a pod with the wrong one still leads")
			f.deploy("clusterID: demo").ok(t)
			f.waitStatus(0, described)
			f.must(f.cluster.WaitForHold(t.Context()))

			t.Log("no ordinary pod lands on an isolated Node")
			f.aws.Set(fakeaws.Knobs{Latency: time.Second})
			f.createPod(harness.PodFor("ordinary", tags{"pool": "guarded"}))
			f.createPod(harness.PodFor("payments", tags{"pool": "guarded", pciLabel: "true"}, v1.Toleration{Key: pciLabel, Value: "true"}))
			f.waitPlaced("ordinary", "")
			guarded := f.joinIsolated("guarded")
			f.must(held(guarded))
			f.opensWith(guarded.Name, isolated)
			f.waitPlaced("payments", guarded.Name)

			t.Log("Nodes register while the labeler is down, and the policy still holds them")
			f.pods.down.Store(true)
			f.waitForReadyPods("")
			var stuck []string
			if holder == "policy" {
				stuck = append(stuck, f.joinIsolated("guarded").Name)
			} else {
				f.must(open(f.joinIsolated("unguarded")))
			}

			t.Log("once armed, it holds also after a restart without AWS rights, but never the control plane")
			f.aws.Set(denied)
			f.pods.down.Store(false)
			f.waitForReadyPods("2")
			f.must(f.cluster.WaitForHold(t.Context()))
			stuck = append(stuck, f.joinIsolated("guarded").Name)
			for _, name := range stuck {
				f.waitEvent(name, "LabelsPending", "UnauthorizedOperation")
				f.now(name, held)
			}
			f.must(open(f.register(harness.NodeFor(f.launch(nil), noSchedule(role+"control-plane", "")))))
			f.waitPlaced("ordinary", "")

			t.Log("a dry run lifts every hold, and adds none")
			f.deploy("clusterID: demo, dryRun: true").ok(t)
			for _, name := range stuck {
				f.now(name, open)
			}
			f.waitUntilNothingHolds()
			f.aws.Set(fakeaws.Knobs{})

			t.Log("the hold works again after that")
			f.deploy("clusterID: demo").ok(t)
			f.waitStatus(0, described)
			f.must(f.cluster.WaitForHold(t.Context()))
			f.opensWith(f.joinIsolated("later").Name, isolated)
			if f.evicted("old") || slices.ContainsFunc(f.history.Of(first), wasHeld) {
				t.Error("the Node that was there first has been held, or has lost its pod")
			}

			t.Log("an uninstall leaves nothing that holds")
			f.pods.down.Store(true)
			f.waitForReadyPods("")
			f.runHelm("uninstall", releaseName, systemPrefix).ok(t)
			f.waitUntilNothingHolds()
			if left := f.kubectl("", "get", "serviceaccounts,mutatingwebhookconfigurations", systemPrefix); strings.Contains(left, releaseName) {
				t.Errorf("these are left:\n%s", left)
			}
		})
	}
}

func wasHeld(version harness.Version) bool { return harness.Held(version.Node) }

// TestPolicyAndWebhookMakeTheSameChoice keeps the chart's expressions in step with the Go code.
func TestPolicyAndWebhookMakeTheSameChoice(t *testing.T) {
	const instance = "aws:///us-east-1a/i-0123456789abcdef0"
	underKarpenter, soft := tags{"karpenter.sh/nodepool": "web"}, v1.Taint{Key: harness.Startup.Key, Effect: v1.TaintEffectPreferNoSchedule}
	cases := map[string]struct {
		providerID string
		labels     tags
		taints     []v1.Taint
		// added is the hold under the default values, if any.
		added v1.Taint
	}{
		"an instance":                     {providerID: instance, added: harness.DefaultHold},
		"a bare instance ID":              {providerID: "i-0123456789abcdef0", taints: []v1.Taint{noExecute("own", "x")}, added: harness.DefaultHold},
		"Karpenter's":                     {providerID: instance, labels: underKarpenter, added: harness.KarpenterHold},
		"no providerID yet":               {taints: []v1.Taint{harness.Uninitialized}, added: harness.DefaultHold},
		"a hold that holds nothing":       {providerID: instance, taints: []v1.Taint{soft}, added: harness.DefaultHold},
		"registered with a hold":          {providerID: instance, labels: underKarpenter, taints: []v1.Taint{noSchedule(harness.Startup.Key, "true")}},
		"with Karpenter's hold":           {providerID: instance, taints: []v1.Taint{harness.KarpenterHold}},
		"the control plane":               {providerID: instance, taints: []v1.Taint{noSchedule(role+"control-plane", "")}},
		"a control plane that takes pods": {providerID: instance, taints: []v1.Taint{{Key: role + "master", Effect: v1.TaintEffectPreferNoSchedule}}, added: harness.DefaultHold},
		"RKE's etcd":                      {providerID: instance, taints: []v1.Taint{noExecute(role+"etcd", "true")}},
		"Fargate":                         {providerID: "aws:///us-east-1a/0123456789abcdef/fargate-ip-10-0-0-1"},
		"hybrid":                          {providerID: "eks-hybrid:///us-east-1/demo/i-0123456789abcdef0", taints: []v1.Taint{harness.Uninitialized}},
		"no cloud at all":                 {},
	}
	for holder := range holders {
		t.Run(holder, func(t *testing.T) {
			e := newPrivateEnv(t, flagsForHolder(t, holder)...)
			for _, key := range []string{"", "example.com/wait"} {
				const rules = "{rules: [{taints: [{key: dedicated, effect: NoExecute}]}]}"
				m := e.runPod(e.install(fmt.Sprintf("{mode: standalone, nodeLabeler: {startupTaint: %q, policy: %s}}", key, rules)))
				e.waitStatus(0, holders[holder], key)
				for name, test := range cases {
					node := &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: "new", Labels: maps.Clone(test.labels)}}
					node.Spec = v1.NodeSpec{ProviderID: test.providerID, Taints: test.taints}
					want := slices.Clone(test.taints)
					if test.added.Key != "" {
						want = append(want, noSchedule(cmp.Or(key, test.added.Key), ""))
					}
					// The API server takes a moment to see a change of the policy.
					e.until(func() error {
						created, err := e.cluster.Kubelet(node.Name).Create(t.Context(), node, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
						if err == nil && fmt.Sprint(created.Spec.Taints) != fmt.Sprint(want) {
							return fmt.Errorf("%s: got the taints %v, want %v", name, created.Spec.Taints, want)
						}
						return err
					})
				}

				t.Log("a Node that is caught gets its NoExecute taint, in one write")
				// A Node's creation time is in whole seconds, and it must be later than a new key.
				time.Sleep(time.Second)
				name := e.join(e.launch(nil))
				e.eventually(name, taints("dedicated:NoExecute"))
				e.hasVersions(name, 2)
				m.Terminate()
			}
		})
	}
}

func TestDefaultWebhookTellsACallerNothing(t *testing.T) {
	e := newPrivateEnv(t, flagsForHolder(t, "webhook")...)
	values, err := os.ReadFile(filepath.Join(root, harness.Chart, "examples", "eks.yaml"))
	e.must(err)
	e.runPod(e.install(string(values), "--set=nodeLabeler.clusterID="+fakeaws.ClusterID))
	e.must(e.cluster.WaitForHold(t.Context()))
	secret, err := e.cluster.Client.CoreV1().Secrets(metav1.NamespaceSystem).Get(t.Context(), webhookService, metav1.GetOptions{})
	e.must(err)
	webhook := &harness.Webhook{
		URL: fmt.Sprintf("https://127.0.0.1:%d/node-labeler", e.webhookPort), CA: secret.Data["ca.crt"], ServerName: webhookService + ".kube-system.svc",
	}

	calls := len(e.aws.Calls())
	known := harness.NodeFor(e.launch(tags{ns + "team": "payments"}))
	unknown := known.DeepCopy()
	unknown.Spec.ProviderID = "i-0000000000000dead"
	_, first, err1 := e.post(webhook, reviewOf(t, known))
	_, second, err2 := e.post(webhook, reviewOf(t, unknown))
	e.must(errors.Join(err1, err2))
	if contains(t, first, `"patch"`); first != second || len(e.aws.Calls()) > calls {
		t.Errorf("after %d AWS calls, the answers are:\n%s\n%s", len(e.aws.Calls())-calls, first, second)
	}
}

// Helm never deletes an object that only a failed upgrade has made.
func TestPolicyFromAFailedUpgradeHoldsNothingOnceItIsNotWanted(t *testing.T) {
	const dryRun = "{mode: standalone, nodeLabeler: {dryRun: true}}"
	e := newPrivateEnv(t, flagsForHolder(t, "policy")...)
	e.install(dryRun)
	if out := helm(t, e.cluster.Kubeconfig, "mode: standalone", "upgrade", "--no-hooks", "--wait", "--timeout=1s", e.webhookPortFlag()); out.code == 0 {
		t.Fatal("the upgrade did not wait for the pods")
	}
	m := e.runPod(podTemplate(t, e.installedManifests()))
	e.must(e.cluster.WaitForHold(t.Context()))
	m.Terminate()

	e.install(dryRun)
	e.waitUntilNothingHolds()
	e.runHelm("uninstall", releaseName, systemPrefix).ok(t)
	if left := e.kubectl("", "get", "serviceaccounts", systemPrefix); left != "" {
		t.Errorf("these are left:\n%s", left)
	}
	e.must(open(e.register(harness.NodeFor(e.launch(nil)))))
}

// A plain manifest keeps its flag and its probe when a dry run is added to it.
func TestDryRunLiftsTheHoldsBeforeItIsReadyOrLeads(t *testing.T) {
	e := newEnv(t)
	e.aws.Set(fakeaws.Knobs{Fail: fakeaws.FailOurs(fakeaws.Unauthorized)})
	e.standalone("--leader-elect")
	name := e.join(e.launch(nil), harness.KarpenterHold)
	e.serve(managerBinary, fakeaws.Env(e.aws.URL()), harness.StandaloneFlags("--leader-elect", "--node-labeler-dry-run",
		"--node-labeler-hold=policy", fmt.Sprint("--webhook-secure-port=", e.webhookPort))...)
	_, err := harness.Fetch(t.Context(), fmt.Sprintf("https://127.0.0.1:%d/readyz", e.webhookPort))
	e.must(err)
	e.now(name, open)
}

func TestPolicyThatTheClusterLacksIsNeverReportedAsArmed(t *testing.T) {
	e := newPrivateEnv(t, flagsForHolder(t, "webhook")...)
	e.kubectl("", "create", "serviceaccount", releaseName+"-hold", systemPrefix)
	e.standalone("--node-labeler-hold=policy", fmt.Sprint("--webhook-secure-port=", e.webhookPort))
	e.waitStatus(1, "Hold: not armed yet", "has no MutatingAdmissionPolicyBinding")
}

func TestPreflightGuardsAFirstInstall(t *testing.T) {
	f := site{env: newFullEnv(t)}
	f.schedule()
	f.runPods()
	install := func(values string) output {
		out := helm(t, f.cluster.Kubeconfig, values, "upgrade", "--install")
		if deployments := f.kubectl("", "get", "deployments", systemPrefix); out.code == 0 || deployments != "" {
			t.Errorf("the install went ahead: %+v\n%s", out, deployments)
		}
		return out
	}
	t.Log("a pod that cannot be scheduled fails at the deadline")
	contains(t, install("{mode: standalone, preflight: {activeDeadlineSeconds: 2}}").stderr, "preflight")
	contains(t, f.kubectl("", "get", "jobs", systemPrefix, "--output=jsonpath={..reason}"), "DeadlineExceeded")

	f.join(f.launch(nil))
	install(standaloneValues("", "{match: {lifecycle: Spot}, labels: {a: b}}"))
	contains(t, f.kubectl("", "get", "pods", systemPrefix, "--output=jsonpath={..status.message}"), `"Spot"`, `"spot"`)
}
