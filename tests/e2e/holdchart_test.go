package e2e

import (
	"os"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

func TestChartChoosesHowToHold(t *testing.T) {
	t.Parallel()
	const (
		admission  = "--api-versions=admissionregistration.k8s.io/"
		listsKinds = admission + "v1/MutatingWebhookConfiguration"

		byPolicy  = "MutatingAdmissionPolicy, --node-labeler-hold=policy, /readyz"
		byWebhook = "MutatingWebhookConfiguration, --node-labeler-hold=webhook, /readyz"
	)
	for _, test := range []struct{ cluster, values, want string }{
		{"1.36.0", "", byPolicy},
		{"v1.37.1-eks-113cf36", "", byPolicy},
		{"1.35.9", "", byWebhook},
		{"1.29.0", "", byWebhook},
		{"1.34.0 " + listsKinds + " " + admission + "v1beta1/MutatingAdmissionPolicy", "", byPolicy},
		{"1.36.0 " + listsKinds, "", byWebhook},
		{"1.36.0", "webhook: {enabled: true}", "MutatingAdmissionPolicy, MutatingWebhookConfiguration, --node-labeler-hold=policy, --webhooks, /readyz"},
		{"1.36.0", "webhook: {enabled: true}, hold: {enabled: false}", "MutatingWebhookConfiguration, --node-labeler-hold=none, --webhooks"},
		{"1.35.0", "hold: {enabled: false}", ""},
		{"1.35.0", "nodeLabeler: {dryRun: true}", ""},
		{"1.36.0", "args: [--node-labeler-dry-run]", ""},
		{"1.36.0", "nodeLabeler: {enabled: false}, instanceTagger: {enabled: true}", ""},
		{"1.36.0 --set=mode=in-process", "", ""},
	} {
		manifests := render(t, "{mode: standalone, "+test.values+"}", strings.Fields("--no-hooks --kube-version="+test.cluster)...)
		got := slices.DeleteFunc([]string{
			"MutatingAdmissionPolicy", "MutatingWebhookConfiguration",
			"--node-labeler-hold=policy", "--node-labeler-hold=webhook", "--node-labeler-hold=none", "--webhooks", "/readyz",
		}, func(text string) bool { return !strings.Contains(manifests, text) })
		if strings.Join(got, ", ") != test.want {
			t.Errorf("on %s with {%s}: got %v, want %s", test.cluster, test.values, got, test.want)
		}
	}
}

func TestAdmissionPolicyIsOnWhereItIsServed(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		cluster, values string
		want            bool
	}{
		{"1.34.0", "mode: in-process", true},
		{"1.30.0", "mode: standalone", true},
		{"1.29.0", "mode: standalone", false},
		{"1.34.0", "admissionPolicy: {enabled: false}", false},
	} {
		if got := strings.Contains(render(t, test.values, "--kube-version="+test.cluster), "kind: ValidatingAdmissionPolicy\n"); got != test.want {
			t.Errorf("%+v: got %t", test, got)
		}
	}
}

// Cilium's operator does not tolerate the hold, and no pod gets an address until it runs.
func TestLabelerStartsBeforeCilium(t *testing.T) {
	const cilium = "--api-versions=cilium.io/v2"
	e := newPrivateEnv(t)
	for values, want := range map[string]bool{
		"mode: standalone":                           true,
		"{mode: standalone, hostNetworking: null}":   true,
		"{mode: standalone, hostNetworking: false}":  false,
		"{mode: standalone, hold: {enabled: false}}": false,
		"mode: in-process":                           false,
	} {
		if got := podTemplate(t, render(t, values, cilium)).Spec.HostNetwork; got != want || podTemplate(t, render(t, values)).Spec.HostNetwork {
			t.Errorf("with %s, hostNetwork is %t under Cilium, or is true without it", values, got)
		}
	}

	e.schedule()
	only := e.join(e.launch(nil), harness.DefaultHold, noExecute("node.cilium.io/agent-not-ready", "true"),
		noSchedule(v1.TaintNodeNotReady, ""), noSchedule(v1.TaintNodeNetworkUnavailable, ""))
	pod := harness.PodFor("labeler", nil)
	pod.Spec = podTemplate(t, render(t, "mode: standalone", cilium)).Spec
	e.createPod(pod)
	e.waitPlaced(pod.Name, only)
}

func TestArgsCannotLeaveTheProbeOnTheWrongPort(t *testing.T) {
	t.Parallel()
	manifests := render(t, "{mode: standalone, args: [--webhook-secure-port=10260]}", "--kube-version=1.34.0")
	if probe := podTemplate(t, manifests).Spec.Containers[0].ReadinessProbe; probe.HTTPGet.Port.IntValue() != 10260 || strings.Contains(manifests, ": 9443") {
		t.Errorf("the probe or the webhook has another port:\n%s", manifests)
	}
	for arg, want := range map[string]string{"--node-labeler-hold=none": "use hold.enabled", "--webhook-bind-address=127.0.0.1": "take --webhook-bind-address out"} {
		contains(t, helm(t, os.DevNull, "{mode: standalone, args: ["+arg+"]}", "template").stderr, want)
	}
}

// With a rolling update that may take down the only replica, Helm 3's --wait would wait for none.
func TestLoneReplicaOnTheHostNetworkIsRecreated(t *testing.T) {
	const lone, onHost = "{mode: standalone, standalone: {replicas: 1}}", "--set=hostNetworking=true"
	e := newPrivateEnv(t)
	contains(t, render(t, lone, onHost), "type: Recreate")
	e.install(lone)
	for _, want := range []string{"RollingUpdate", "Recreate"} {
		e.install(lone, onHost)
		contains(t, e.kubectl("", "get", "deployment", releaseName, systemPrefix, "--output=jsonpath={.spec.strategy.type}"), want)
	}
	e.install("mode: standalone", onHost)
	e.install(lone)
}
