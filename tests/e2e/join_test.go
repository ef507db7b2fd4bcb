package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

var (
	gpuInstance = fakeaws.Instance{Tags: tags{ns + "team": "ml", role + "gpu": "", caTaint + "dedicated": "ml:NoSchedule"}}
	gpuPlan     = all(label(ns+"team", "ml"), label(role+"gpu", ""), taints("dedicated=ml:NoSchedule"))
)

// TestNoGap runs the real stock controller, so it also fails if a new release of
// that lifts its taint in a way that passes the hook by.
func TestNoGap(t *testing.T) {
	e := newEnv(t)
	e.aws.Set(fakeaws.Knobs{Latency: 50 * time.Millisecond})
	e.schedule()
	e.createPod(harness.PodFor("intruder", nil))
	e.createPod(harness.PodFor("training", map[string]string{role + "gpu": ""}, v1.Toleration{Key: "dedicated", Value: "ml"}))
	e.waitPlaced("intruder", "")
	e.inProcess(autoscalerTags, allowRoles)

	_, nodes := e.fleet(20, gpuInstance, harness.Uninitialized)
	e.joinAll(nodes, open, gpuPlan)
	for _, node := range nodes {
		e.opensWith(node.Name, gpuPlan)
	}
	e.until(func() error {
		if e.placement("training") == "" {
			return fmt.Errorf("the pod that asks for the role is still pending")
		}
		return nil
	})
	if node := e.placement("intruder"); node != "" {
		t.Errorf("a pod without the toleration landed on %s", node)
	}
	e.hasEvents("")
}

// Without a hold the gap is real, and the check of TestNoGap sees it.
func TestGapIsSeenWhenNothingHoldsTheNode(t *testing.T) {
	e := newEnv(t)
	e.stock()
	name := e.join(e.aws.Launch(gpuInstance), harness.Uninitialized)
	e.eventually(name, open)
	e.standalone(autoscalerTags, allowRoles)
	e.eventually(name, gpuPlan)
	if findGap(e.history.Of(name), gpuPlan) == nil {
		t.Error("found no gap")
	}
}

func TestBurstCostsNoExtraWrite(t *testing.T) {
	e := newEnv(t)
	e.aws.Set(fakeaws.Knobs{Latency: 50 * time.Millisecond})
	e.inProcess(append([]string{autoscalerTags, allowRoles}, tuned...)...)
	e.aws.Tag("gpu", gpuInstance.Tags)
	_, nodes := e.fleet(500, fakeaws.Instance{Group: "gpu"}, harness.Uninitialized)
	e.joinAll(nodes, open, hasAddresses)

	inOneWrite := 0
	for _, node := range nodes {
		// The versions are the kubelet's, and the stock controller's update and addresses.
		// On a busy machine the hook may give up waiting, which costs one more.
		versions, want := e.history.Of(node.Name), 4
		if !slices.ContainsFunc(versions, func(v harness.Version) bool { return caught(v.Node) == nil }) {
			inOneWrite, want = inOneWrite+1, 3
		}
		if err := findGap(versions, gpuPlan); err != nil || len(versions) != want {
			t.Fatalf("%s had %d versions, want %d; gap: %v", node.Name, len(versions), want, err)
		}
	}
	if inOneWrite == 0 {
		t.Error("no Node was labelled in the stock controller's write")
	}
}

func TestNodeOpensWhenAWSIsSlow(t *testing.T) {
	e := newEnv(t)
	e.inProcess(autoscalerTags, allowRoles)
	e.aws.Set(fakeaws.Knobs{LatencyOf: map[string]time.Duration{"DescribeInstances": 3 * time.Second, "DescribeAutoScalingGroups": 5500 * time.Millisecond}})
	e.aws.Tag("gpu", gpuInstance.Tags)
	e.opensWith(e.joinNew(fakeaws.Instance{Group: "gpu"}), gpuPlan)
}

func hasAddresses(node *v1.Node) error {
	if len(node.Status.Addresses) == 0 {
		return fmt.Errorf("no addresses")
	}
	return nil
}

// kubeadm and Rancher register Nodes without a providerID.
func TestNodesWithoutProviderIDShareCallsToo(t *testing.T) {
	e := newEnv(t)
	instances, nodes := e.fleet(30, gpuInstance, harness.Uninitialized)
	for i, node := range nodes {
		if node.Spec.ProviderID = ""; i%2 == 0 {
			node.Name = instances[i].ID + ".ec2.internal"
		}
	}
	e.joinAll(nodes)
	e.inProcess(autoscalerTags, allowRoles)
	for _, node := range nodes {
		e.opensWith(node.Name, gpuPlan)
	}
	if calls := len(e.aws.OurCalls()); calls >= len(nodes)/2 {
		t.Errorf("made %d AWS calls for %d Nodes", calls, len(nodes))
	}
}

func TestUnreadableTagsHoldOnlyThatNode(t *testing.T) {
	for _, code := range []string{fakeaws.Unauthorized, fakeaws.Hang} {
		t.Run(code, func(t *testing.T) {
			e := newEnv(t)
			e.aws.Set(fakeaws.Knobs{Fail: fakeaws.FailOurs(code, "DescribeAutoScalingGroups")})
			m := e.inProcess(autoscalerTags)
			e.aws.Tag("web", tags{caLabel + "tier": "web", caTaint + "web": ":NoExecute"})
			stuck := e.join(e.aws.Launch(fakeaws.Instance{Group: "web"}), harness.Uninitialized)
			e.eventually(stuck, caught, hasAddresses)
			e.waitEvent(stuck, "LabelsPending", "--node-labeler-startup-timeout")
			e.waitMetric(m, 1, "node_labeler_held_nodes")

			e.opensWith(e.join(e.launch(tags{ns + "team": "db"}), harness.Uninitialized), label(ns+"team", "db"))
			e.now(stuck, caught)

			e.aws.Set(fakeaws.Knobs{})
			e.opensWith(stuck, label("tier", "web"), taints("web:NoExecute"))
			e.waitMetric(m, 0, "node_labeler_held_nodes")
			e.waitMetric(m, 2, "node_labeler_time_to_label_seconds_count")
		})
	}
}

func TestStartupTimeoutReleasesAndLabelsLater(t *testing.T) {
	e := newEnv(t)
	e.aws.Set(fakeaws.Knobs{Fail: fakeaws.FailOurs(fakeaws.Unauthorized)})
	e.inProcess("--node-labeler-startup-timeout=3s", autoscalerTags)
	name := e.join(e.launch(tags{ns + "team": "web", caTaint + "a": ":NoExecute"}), harness.Uninitialized)
	e.waitEvent(name, "StartupTimeout", "ec2:DescribeInstances", "IAM")
	e.now(name, taints(), noLabel(ns+"team"))

	e.aws.Set(fakeaws.Knobs{})
	e.eventually(name, label(ns+"team", "web"), taints())
}

func TestOverdueNodeIsStillLabelledIfAWSAnswers(t *testing.T) {
	e := newEnv(t)
	name := e.join(e.launch(tags{ns + "team": "web"}), harness.Startup)
	time.Sleep(2 * time.Second)
	e.standalone("--node-labeler-startup-timeout=1ms")
	e.opensWith(name, label(ns+"team", "web"))
}

func TestRejectedWriteFallsBackToTheStartupTaint(t *testing.T) {
	e := newPrivateEnv(t)
	e.requireAdmissionPolicies()
	e.kubectl(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: no-banned}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [nodes]}]
  validations:
  - {expression: '!("`+ns+`banned" in object.metadata.labels)', message: that label is banned}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: no-banned}
spec: {policyName: no-banned, validationActions: [Deny]}
`, "apply", "-f", "-")
	instance := e.launch(tags{ns + "banned": "x", ns + "team": "web"})
	probe := harness.NodeFor(instance)
	probe.Labels[ns+"banned"] = "x"
	e.until(func() error {
		if _, err := e.admin.Create(t.Context(), probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}); err == nil {
			return fmt.Errorf("the policy is not in force")
		}
		return nil
	})

	e.inProcess(fastResync)
	name := e.join(instance, harness.Uninitialized)
	e.waitEvent(name, "LabelsPending", "that label is banned")
	e.eventually(name, caught, hasAddresses)
	e.aws.Untag(instance.ID, ns+"banned")
	e.opensWith(name, label(ns+"team", "web"))
}

// requireAdmissionPolicies skips, and says so, before Kubernetes 1.30.
func (e *env) requireAdmissionPolicies() {
	if !e.hasAdmissionPolicies() {
		e.Skip("this API server has no ValidatingAdmissionPolicy v1")
	}
}

func (e *env) hasAdmissionPolicies() bool {
	list, err := e.cluster.Client.Discovery().ServerResourcesForGroupVersion("admissionregistration.k8s.io/v1")
	e.must(err)
	return slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == "validatingadmissionpolicies" })
}

func TestOneBadTagCostsOneLabel(t *testing.T) {
	e := newEnv(t)
	m := e.inProcess(allowRoles, autoscalerTags, fastResync)
	name := e.join(e.launch(tags{
		ns + "team": "Data Platform", ns + "owner": "ops@example.com", ns + "env": "prod",
		role + "control-plane": "", caLabel + pciLabel: "true", "Name": "not selected",
	}), harness.Uninitialized)

	e.opensWith(name, label(ns+"env", "prod"), noLabel(ns+"team"), noLabel(ns+"owner"), noLabel(role+"control-plane"), noLabel(pciLabel))
	e.waitEvent(name, "TagSkipped", ns+"team", ns+"owner", "--node-labeler-sanitize-values")
	e.waitEvent(name, "TagBlocked", role+"control-plane", "--node-labeler-allowed-prefixes="+pciLabel)
	e.resyncs(2)
	e.hasEvents(name, "TagSkipped", "TagBlocked")
	e.waitMetric(m, 2, "node_labeler_skipped_tags", `reason="invalid-value"`)
	e.waitMetric(m, 1, "node_labeler_skipped_tags", `reason="protected"`)

	e.must(e.admin.Delete(t.Context(), name, metav1.DeleteOptions{}))
	e.waitMetric(m, 0, "node_labeler_skipped_tags")
}

func TestImportingSanitizingAndDenying(t *testing.T) {
	e := newEnv(t)
	e.inProcess("--node-labeler-sanitize-values", "--node-labeler-import-tags=Team, Cost Center=cost",
		"--node-labeler-allowed-prefixes=example.com", "--node-labeler-denied-prefixes=example.com/secret-*")
	name := e.join(e.launch(tags{
		"Team": "Data Platform", "Cost Center": "42", "example.com/owner": "ops@example.com", "example.com/secret-x": "1", "example.com.evil.io/x": "1",
	}), harness.Uninitialized)
	e.opensWith(name, label(ns+"Team", "Data-Platform"), label(ns+"cost", "42"), label("example.com/owner", "ops-example.com"),
		noLabel("example.com/secret-x"), noLabel("example.com.evil.io/x"))
	e.waitEvent(name, "TagBlocked", "example.com/secret-x", "--node-labeler-denied-prefixes")
}

func TestKubeletGainsNothingByLyingAboutItsInstance(t *testing.T) {
	e := newEnv(t)
	m := e.inProcess(autoscalerTags, allowRoles)

	liar := harness.NodeFor(e.launch(nil), harness.Uninitialized)
	liar.Spec.ProviderID, liar.Labels[ns+"team"] = e.aws.Launch(gpuInstance).ProviderID(), "ml"
	e.register(liar)
	stranger := e.join(e.aws.Launch(fakeaws.Instance{Tags: gpuInstance.Tags, Foreign: true}), harness.Uninitialized)

	for name, cause := range map[string]string{liar.Name: "--node-labeler-verify-node-name", stranger: "kubernetes.io/cluster/demo"} {
		e.waitEvent(name, "NodeIdentityMismatch", cause)
		e.waitEvent(name, "LabelsPending", "is held", cause)
		e.eventually(name, caught, noLabel(role+"gpu"))
		contains(t, squeeze(e.plugin("explain", name).ok(t)), "the Node stays held", "Held: by the taint "+harness.DefaultHold.Key+", because it fails the identity check")
	}

	t.Log("the startup timeout releases them, with their taints and no label")
	m.Kill()
	e.inProcess(autoscalerTags, allowRoles, "--node-labeler-startup-timeout=1s")
	for _, name := range []string{liar.Name, stranger} {
		e.opensWith(name, noLabel(ns+"team"), noLabel(role+"gpu"), taints("dedicated=ml:NoSchedule"))
		e.waitEvent(name, "StartupTimeout")
	}
}

func TestJoiningNodeGetsItsGroupsCurrentTags(t *testing.T) {
	e := newEnv(t)
	e.inProcess(autoscalerTags, "--node-labeler-resync-period=15s")
	launched := fakeaws.Instance{Group: "web", Tags: tags{caLabel + "rev": "one"}}
	e.aws.Tag("web", launched.Tags)
	a := e.join(e.aws.Launch(launched), harness.Uninitialized)
	e.opensWith(a, label("rev", "one"))

	e.aws.Tag("web", tags{caLabel + "rev": "two"})
	time.Sleep(6 * time.Second)
	e.opensWith(e.join(e.aws.Launch(launched), harness.Uninitialized), label("rev", "two"))
	e.eventually(a, label("rev", "two"))
}
