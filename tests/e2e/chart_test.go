package e2e

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
	"github.com/aws-node-labeler/aws-node-labeler/tests/golden"
	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

// helm runs a Helm command on the chart, with the values on top of those that it needs.
func helm(t *testing.T, kubeconfig, values string, args ...string) output {
	t.Helper()
	base := "--values=" + filepath.Join(root, "tests/e2e/testdata/base-values.yaml")
	return helmWithOnly(t, kubeconfig, values, slices.Insert(args, 1, base)...)
}

func helmWithOnly(t *testing.T, kubeconfig, values string, args ...string) output {
	t.Helper()
	args = append(args, "aws-node-labeler", filepath.Join(root, harness.Chart), "--namespace=kube-system", "--values=-")
	return run(t, []string{"KUBECONFIG=" + kubeconfig}, values, filepath.Join(helmBin, "helm"), args...)
}

func render(t *testing.T, values string, args ...string) string {
	t.Helper()
	return helm(t, os.DevNull, values, append([]string{"template"}, args...)...).ok(t)
}

func podTemplate(t *testing.T, manifests string) v1.PodTemplateSpec {
	t.Helper()
	template, err := harness.PodTemplate(manifests)
	if err != nil {
		t.Fatal(err)
	}
	return template
}

// stockChart returns the directory of the upstream chart, in its module.
func stockChart(t *testing.T) string {
	dir, err := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "k8s.io/cloud-provider-aws").Output()
	if err != nil {
		t.Fatal(err)
	}
	return filepath.Join(strings.TrimSpace(string(dir)), "charts", "aws-cloud-controller-manager")
}

// install installs or upgrades the chart, and returns its pod template. It leaves out
// the preflight check, since no kubelet runs here.
func (e *env) install(values string, args ...string) v1.PodTemplateSpec {
	e.Helper()
	helm(e.T, e.cluster.Kubeconfig, values, append([]string{"upgrade", "--install", "--no-hooks", e.webhookPortFlag()}, args...)...).ok(e.T)
	e.must(e.cluster.RouteToLoopback(e.Context(), webhookService))
	return podTemplate(e.T, e.installedManifests())
}

func (e *env) webhookPortFlag() string {
	return fmt.Sprint("--set=webhook.port=", e.webhookPort)
}

func (e *env) installedManifests() string {
	e.Helper()
	return e.runHelm("get", "manifest", releaseName, systemPrefix).ok(e.T)
}

// runHelm runs a Helm command against the cluster, with exactly these arguments.
func (e *env) runHelm(args ...string) output {
	return run(e.T, []string{"KUBECONFIG=" + e.cluster.Kubeconfig}, "", filepath.Join(helmBin, "helm"), args...)
}

// runPod runs the binary as the template says, and waits until it leads.
func (e *env) runPod(template v1.PodTemplateSpec) *harness.Manager {
	e.Helper()
	args, err := e.mountVolumes(template.Spec)
	e.must(err)
	m := e.start(managerBinary, append(inPod(e.kubeconfigOf(template.Spec.ServiceAccountName)), args...)...)
	e.Cleanup(func() {
		for line := range strings.Lines(m.Log()) {
			if strings.Contains(line, "is forbidden") {
				e.Errorf("a right is missing: %s", line)
			}
		}
	})
	return m
}

// chartFeatures turns on both controllers, with a policy.
const chartFeatures = `
nodeLabeler:
  clusterID: demo
  allowedPrefixes: [node-role.kubernetes.io/]
  policy:
    clusterAutoscalerTags: true
instanceTagger: {enabled: true, labels: [tags.ec2.aws.amazon.com/team=Team]}
`

func TestChartRunsUnderItsOwnRights(t *testing.T) {
	const inProcessArgs = "args: [--cloud-provider=aws, --cloud-config=cloud.conf"
	for name, values := range map[string]string{
		"in-process":                        inProcessArgs + "]",
		"in-process, with service accounts": inProcessArgs + ", --use-service-account-credentials=true]",
		"standalone":                        "mode: standalone",
		"standalone, with service accounts": "mode: standalone\nargs: [--use-service-account-credentials]",
	} {
		t.Run(name, func(t *testing.T) {
			e := newPrivateEnv(t)
			template := e.install(chartFeatures + values)
			m := e.runPod(template)

			hold := harness.Startup
			if strings.HasPrefix(name, "in-process") {
				hold = harness.Uninitialized
			}
			instance := e.aws.Launch(gpuInstance)
			e.aws.Tag(instance.ID, tags{ns + "bad": "a b"})
			node := e.join(instance, hold)
			e.opensWith(node, gpuPlan)
			e.waitEvent(node, "TagSkipped")
			e.waitStatus(0, "1 labelled")
			e.waitTags(instance.ID, tags{"Team": "ml"})
			e.edit(node, setLabel(ns+"team", "other"))
			e.eventually(node, gpuPlan)
			if _, err := m.Get(t.Context(), "/configz"); err == nil || !strings.Contains(err.Error(), "403") {
				t.Errorf("an anonymous request should be refused after an access review, but got %v", err)
			}

			if hold == harness.Uninitialized {
				t.Log("the stock controllers keep their rights")
				e.eventually(node, hasAddresses)
				gone := harness.NodeFor(fakeaws.Instance{ID: "i-0000000000000dead", Zone: "us-east-1a", PrivateDNSName: "gone"})
				gone.Status.Conditions = nil
				e.register(gone)
				e.until(func() error {
					if _, err := e.admin.Get(t.Context(), gone.Name, metav1.GetOptions{}); err == nil {
						return errors.New("the Node without an instance is still there")
					}
					return nil
				})
			}

			t.Log("the pod can start where every Node is held")
			e.must(e.admin.DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
			m.Kill()
			only := harness.NodeFor(e.launch(nil), harness.Uninitialized, harness.Startup, harness.DefaultHold, harness.KarpenterHold, noSchedule(v1.TaintNodeNotReady, ""))
			e.register(only)
			e.edit(only.Name, setLabel(role+"control-plane", ""))
			e.schedule()
			e.createPod(&v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "labeler", Namespace: metav1.NamespaceDefault}, Spec: template.Spec})
			e.waitPlaced("labeler", only.Name)
			if template.Spec.DNSPolicy != v1.DNSDefault {
				t.Errorf("dnsPolicy is %s, which needs cluster DNS", template.Spec.DNSPolicy)
			}
		})
	}
}

func TestChartUpgradesTheStockChartAndTakesItsValues(t *testing.T) {
	e := newPrivateEnv(t)
	stock := stockChart(t)
	run(t, []string{"KUBECONFIG=" + e.cluster.Kubeconfig}, "", filepath.Join(helmBin, "helm"), "install", "aws-node-labeler", stock, "--namespace=kube-system").ok(t)

	const change = "nodeLabeler: {verifyNodeName: false}"
	contains(t, helm(t, e.cluster.Kubeconfig, change, "upgrade", "--reuse-values", "--no-hooks").stderr, "give --reset-then-reuse-values")
	helm(t, e.cluster.Kubeconfig, change, "upgrade", "--reset-then-reuse-values", "--no-hooks").ok(t)
	contains(t, e.kubectl("", "get", "daemonset", "--namespace=kube-system", "--output=yaml"), "node-labeler-verify-node-name=false", "node-labeler-resync-period=1m")

	template := e.install("args: [--cloud-provider=aws, --cloud-config=cloud.conf, '--controllers=*,-service-lb-controller', --kube-api-qps=77, --v=2]",
		"--values="+filepath.Join(stock, "values.yaml"))
	m := e.runPod(template)
	e.opensWith(e.joinNew(webInstance), webPlan)
	contains(t, m.Log(), "apiQPS=77", `"service-lb-controller" is disabled`)
	if pod, container := template.Spec.SecurityContext, template.Spec.Containers[0]; !*pod.RunAsNonRoot || !*container.SecurityContext.ReadOnlyRootFilesystem || container.LivenessProbe == nil {
		t.Errorf("the stock values weakened the pod: %+v", template.Spec)
	}
}

func TestChartWebhookAndAdmissionPolicy(t *testing.T) {
	e := newPrivateEnv(t)
	const values = "mode: standalone\nwebhook: {enabled: true}\n" + chartFeatures
	certificate := func() string {
		return e.kubectl("", "get", "secret", "aws-node-labeler-webhook", "--namespace=kube-system", "--output=jsonpath={.data}")
	}
	e.install(values)
	first := certificate()
	template := e.install(values)
	if certificate() != first {
		t.Error("an upgrade replaced the certificate")
	}
	e.runPod(template)
	e.must(e.cluster.WaitForHold(t.Context()))
	created := e.register(harness.NodeFor(e.aws.Launch(gpuInstance)))
	e.must(label(ns+"team", "ml")(created))
	e.opensWith(created.Name, gpuPlan)

	e.requireAdmissionPolicies()
	kubelet := e.cluster.Kubelet(created.Name)
	for name, change := range map[string]func(*v1.Node){
		"change a label":    setLabel(ns+"team", "other"),
		"add a label":       setLabel(ns+"new", "x"),
		"remove a label":    dropLabel(ns + "team"),
		"edit the record":   func(node *v1.Node) { node.Annotations[record] = "{}" },
		"remove the record": func(node *v1.Node) { node.Annotations = nil },
	} {
		e.until(func() error {
			node := e.get(created.Name)
			change(node)
			dryRun := metav1.UpdateOptions{DryRun: []string{metav1.DryRunAll}}
			_, err := kubelet.Update(t.Context(), node, dryRun)
			_, statusErr := kubelet.UpdateStatus(t.Context(), node, dryRun)
			if text := fmt.Sprint(err, statusErr); strings.Count(text, "a kubelet may not change") != 2 {
				return fmt.Errorf("a kubelet could %s: %s", name, text)
			}
			return nil
		})
	}
	e.editAsKubelet(created.Name, setLabel("its-own", "x"))
	e.edit(created.Name, setLabel(ns+"team", "an-administrators"))
}

func TestChartValues(t *testing.T) {
	t.Parallel()
	checksum := func(values string, args ...string) string {
		return podTemplate(t, render(t, values, args...)).Annotations["checksum/policy"]
	}
	if a, b, c := checksum(""), checksum(chartFeatures), checksum("", "--set-file=nodeLabeler.policy="+filepath.Join(root, "docs/recipes/spot.yaml")); a == b || b == c || a == c {
		t.Error("a change of policy does not roll the pods")
	}
	contains(t, render(t, "mode: standalone"), "replicas: 2", "kind: PodDisruptionBudget")
	contains(t, render(t, "webhook: {enabled: true, certManager: {enabled: true}}"), "kind: Certificate", "kind: Issuer", "inject-ca-from", "failurePolicy: Ignore")
	if probe := podTemplate(t, render(t, "args: [--secure-port, '9443']")).Spec.Containers[0].LivenessProbe; probe.HTTPGet.Port.IntValue() != 9443 {
		t.Errorf("the probe ignores --secure-port: %v", probe)
	}

	reference, err := os.ReadFile(filepath.Join(root, "docs", "metrics.md"))
	if err != nil {
		t.Fatal(err)
	}
	monitoring := render(t, "metrics: {serviceMonitor: {enabled: true}, alerts: {enabled: true}}")
	contains(t, monitoring, "kind: ServiceMonitor", "kind: PrometheusRule")
	for _, metric := range regexp.MustCompile(`node_labeler_\w+`).FindAllString(monitoring, -1) {
		contains(t, string(reference), "`"+metric+"`")
	}

	for values, want := range map[string]string{
		"nodeLabels: {}":                     `did you mean "nodeLabeler"`,
		"nodeLabeler:":                       "nodeLabeler",
		"nodelabeler: {}":                    `did you mean "nodeLabeler"`,
		"nodeLabeller: {}":                   `did you mean "nodeLabeler"`,
		"instance_tagger: {}":                `did you mean "instanceTagger"`,
		"webhooks: {}":                       `did you mean "webhook"`,
		"standlaone: {}":                     `did you mean "standalone"`,
		"maxDisruption: 10%":                 `belongs under "nodeLabeler"`,
		"nodeLabeler: {maxDisruption: 110%}": "maxDisruption",
		"nodeLabeler: {policy: {rules: [{match: {zon: a}}]}}": "zon",
		"mode: sidecar":                     "mode",
		"nodeLabeler: {allowedPrefix: [a]}": "allowedPrefix",
		"nodeLabeler: {policy: {rules: [{labels: {version: 1.10}}]}}": "version",
		"{nodeLabeler: {enabled: false}, webhook: {enabled: true}}":   "needs nodeLabeler.enabled",
	} {
		if got := helm(t, os.DevNull, values, "template"); got.code == 0 || !strings.Contains(got.stderr, want) {
			t.Errorf("%s: got %q, want a failure that names %q", values, got.stderr, want)
		}
	}
}

func TestChartTakesWhatTheStockChartTakes(t *testing.T) {
	t.Parallel()
	pod := podTemplate(t, render(t, `{hostNetworking: "true", nodeSelector: {node-role.kubernetes.io/control-plane: null, gone: null, a: b}, podSecurityContext: {runAsUser: 0}}`)).Spec
	if !pod.HostNetwork || !maps.Equal(pod.NodeSelector, tags{"a": "b"}) || pod.SecurityContext.RunAsNonRoot != nil || pod.Containers[0].Ports[0].ContainerPort != 10258 {
		t.Errorf("got %+v", pod)
	}
}

func TestChartHasTheUsualValues(t *testing.T) {
	t.Parallel()
	digest := "sha256:" + strings.Repeat("a", 64)
	manifests := render(t, `
image: {repository: example.com/labeler, digest: "`+digest+`", pullPolicy: Always}
podLabels: {team: platform, k8s-app: ignored}
priorityClassName: high
serviceAccount: {create: false, name: existing}
args: [--enable-leader-migration]
nodeLabeler: {maxDisruption: 5, verifyNodeName: false, resyncPeriod: 0, policy: {rules: [{labels: {a: "1.10", b: "010", c: "no"}}]}}`)
	pod := podTemplate(t, manifests)
	if container := pod.Spec.Containers[0]; container.Image != "example.com/labeler@"+digest || container.ImagePullPolicy != v1.PullAlways ||
		pod.Labels["team"] != "platform" || pod.Labels["k8s-app"] == "ignored" || pod.Spec.PriorityClassName != "high" || pod.Spec.ServiceAccountName != "existing" ||
		strings.Contains(manifests, "\nkind: ServiceAccount") {
		t.Errorf("got %s", manifests)
	}
	contains(t, manifests, "cloud-provider-extraction-migration", "max-disruption=5", "verify-node-name=false", "resync-period=0", `a: "1.10"`, `b: "010"`, `c: "no"`)

	if maps.Equal(podTemplate(t, render(t, "")).Annotations, podTemplate(t, render(t, "serviceAccount: {annotations: {eks.amazonaws.com/role-arn: x}}")).Annotations) {
		t.Error("adding the annotation for IRSA does not roll the pods")
	}
	notes := func(values string) string { return helm(t, os.DevNull, values, "install", "--dry-run=client").ok(t) }
	contains(t, notes("{global: {}, enabled: true, labels: {}}"), "does not use these values: enabled, global, labels")
}

func TestPlainManifestsAreCurrent(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"in-process", "standalone"} {
		path := filepath.Join(root, "deploy", mode+".yaml")
		header := "# Generated from the chart by `make generate`. Set the image before you apply it.\n"
		values := "mode: " + mode
		if mode == "standalone" {
			header += "# Also give --node-labeler-cluster-id a value, and set AWS_REGION unless the pods get it from EKS.\n" +
				"# This needs Kubernetes 1.36 or later, because it holds new Nodes with a MutatingAdmissionPolicy.\n" +
				"# On an older cluster, install the chart, which makes a certificate for a webhook.\n" +
				"# With Cilium, let its operator tolerate the hold, or the cluster cannot come back from zero Nodes. See docs/hold.md.\n"
			values += "\nnodeLabeler: {clusterID: UNSET}"
		}
		manifests := helmWithOnly(t, os.DevNull, values, "template", "--no-hooks", "--kube-version="+newestMinor(t)).ok(t)
		if strings.Contains(manifests, "kind: Secret") {
			t.Fatalf("the %s manifest has a private key", mode)
		}
		// With an empty ID, the program refuses to start, and names the flag.
		golden.Check(t, path, header+strings.ReplaceAll(manifests, "=UNSET\n", "=\n"))
	}
}
