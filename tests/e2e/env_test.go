package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/retry"

	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

const (
	ns       = "tags.ec2.aws.amazon.com/"
	caLabel  = "k8s.io/cluster-autoscaler/node-template/label/"
	caTaint  = "k8s.io/cluster-autoscaler/node-template/taint/"
	role     = "node-role.kubernetes.io/"
	record   = ns + "record"
	seal     = "node-labeler.node-restriction.kubernetes.io/record"
	pciLabel = "node-restriction.kubernetes.io/pci"

	fastResync     = "--node-labeler-resync-period=1s"
	autoscalerTags = "--node-labeler-cluster-autoscaler-tags"
	allowRoles     = "--node-labeler-allowed-prefixes=node-role.kubernetes.io/"
	clusterID      = "--node-labeler-cluster-id=" + fakeaws.ClusterID

	// timeout only ends a test that has failed. No test measures speed.
	timeout = 90 * time.Second
)

// tuned are the stock flags that make a burst fast.
var tuned = []string{"--kube-api-qps=500", "--kube-api-burst=1000", "--concurrent-node-syncs=50"}

type tags = fakeaws.Tags

// env is one test's cluster and AWS account.
type env struct {
	*testing.T
	cluster *harness.Cluster
	admin   corev1client.NodeInterface
	aws     *fakeaws.Server
	history *harness.History
	// eventsBefore has the number of Events that there were when each manager started.
	eventsBefore map[*harness.Manager]int
	// pluginFlags are added to each run of the plugin.
	pluginFlags []string
	// webhookPort is where the API server finds the chart's webhook.
	webhookPort int
}

func newEnv(t *testing.T) *env {
	t.Parallel()
	return envOn(t, borrowCluster(t))
}

// newPrivateEnv is for tests that leave their cluster unfit for others.
func newPrivateEnv(t *testing.T, apiServerFlags ...string) *env {
	t.Parallel()
	cluster := startCluster(t, apiServerFlags...)
	t.Cleanup(cluster.Stop)
	return envOn(t, cluster)
}

// newFullEnv has kube-controller-manager too, so a NoExecute taint really evicts.
func newFullEnv(t *testing.T, apiServerFlags ...string) *env {
	skipIfQuick(t)
	t.Parallel()
	cluster, err := harness.StartFullCluster(t.Context(), kubeBin, apiServerFlags...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cluster.Stop)
	return envOn(t, cluster)
}

func envOn(t *testing.T, cluster *harness.Cluster) *env {
	e := &env{T: t, cluster: cluster, admin: cluster.Client.CoreV1().Nodes(), aws: fakeaws.Start(), eventsBefore: map[*harness.Manager]int{}}
	e.webhookPort = harness.FreePort()
	t.Cleanup(e.aws.Close)
	var err error
	e.history, err = cluster.WatchNodes(t.Context())
	e.must(err)
	return e
}

func (e *env) must(err error) {
	e.Helper()
	if err != nil {
		e.Fatal(err)
	}
}

// serve starts a controller manager that may have to wait for its lease.
func (e *env) serve(binary string, awsEnv []string, flags ...string) *harness.Manager {
	e.Helper()
	before := e.countWarnings()
	m, err := e.cluster.StartManager(e.Context(), binary, awsEnv, append([]string{"--v=2"}, flags...)...)
	e.must(err)
	e.eventsBefore[m] = before
	e.Cleanup(func() {
		m.Kill()
		if log := m.Log(); strings.Contains(log, "DATA RACE") || strings.Contains(log, "panic: ") {
			e.Errorf("the manager raced or panicked:\n%s", log)
		} else if e.Failed() {
			e.Logf("end of the log of %s %v:\n%s", filepath.Base(binary), flags, m.Tail())
		}
	})
	return m
}

func (e *env) start(binary string, flags ...string) *harness.Manager {
	e.Helper()
	m := e.serve(binary, fakeaws.Env(e.aws.URL()), flags...)
	e.must(m.WaitUntilLeading(e.Context()))
	return m
}

func (e *env) inProcess(flags ...string) *harness.Manager {
	e.Helper()
	return e.start(managerBinary, harness.InProcessFlags(flags...)...)
}

func (e *env) standalone(flags ...string) *harness.Manager {
	e.Helper()
	return e.start(managerBinary, harness.StandaloneFlags(flags...)...)
}

func (e *env) stock(flags ...string) {
	e.Helper()
	e.start(stockBinary, harness.StockFlags(flags...)...)
}

func (e *env) launch(t tags) fakeaws.Instance { return e.aws.Launch(fakeaws.Instance{Tags: t}) }

// join registers the instance's Node as its kubelet, and returns its name.
func (e *env) join(instance fakeaws.Instance, taints ...v1.Taint) string {
	e.Helper()
	return e.register(harness.NodeFor(instance, taints...)).Name
}

func (e *env) register(node *v1.Node) *v1.Node {
	e.Helper()
	created, err := e.cluster.Register(e.Context(), node)
	e.must(err)
	return created
}

// fleet launches n like instances, and returns them and their unregistered Nodes.
func (e *env) fleet(n int, template fakeaws.Instance, taints ...v1.Taint) (instances []fakeaws.Instance, nodes []*v1.Node) {
	for range n {
		instance := e.aws.Launch(template)
		instances, nodes = append(instances, instance), append(nodes, harness.NodeFor(instance, taints...))
	}
	return instances, nodes
}

func (e *env) joinAll(nodes []*v1.Node, checks ...check) {
	e.Helper()
	e.must(e.cluster.RegisterAll(e.Context(), nodes, 20))
	e.must(e.history.WaitFor(e.Context(), 3*timeout, nodes, all(checks...)))
}

func (e *env) get(name string) *v1.Node {
	e.Helper()
	node, err := e.admin.Get(e.Context(), name, metav1.GetOptions{})
	e.must(err)
	return node
}

func (e *env) tryEdit(as corev1client.NodeInterface, name string, change func(*v1.Node)) error {
	return retry.RetryOnConflict(wait.Backoff{Steps: 1000, Duration: 20 * time.Millisecond}, func() error {
		node, err := as.Get(e.Context(), name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if node.Annotations == nil {
			node.Annotations = map[string]string{}
		}
		change(node)
		_, err = as.Update(e.Context(), node, metav1.UpdateOptions{})
		// Admission comes before the check for a conflict. To NodeRestriction, a kubelet's
		// stale copy looks like an attempt to undo the labeler's last write.
		if apierrors.IsForbidden(err) && e.get(name).ResourceVersion != node.ResourceVersion {
			return apierrors.NewConflict(v1.Resource("nodes"), name, err)
		}
		return err
	})
}

// edit changes a Node as an administrator.
func (e *env) edit(name string, change func(*v1.Node)) {
	e.Helper()
	e.must(e.tryEdit(e.admin, name, change))
}

func (e *env) editAsKubelet(name string, change func(*v1.Node)) {
	e.Helper()
	e.must(e.tryEdit(e.cluster.Kubelet(name), name, change))
}

func setLabel(key, value string) func(*v1.Node) {
	return func(node *v1.Node) { node.Labels[key] = value }
}

func dropLabel(key string) func(*v1.Node) {
	return func(node *v1.Node) { delete(node.Labels, key) }
}

func addTaint(taint v1.Taint) func(*v1.Node) {
	return func(node *v1.Node) { node.Spec.Taints = append(node.Spec.Taints, taint) }
}

func dropTaint(key string) func(*v1.Node) {
	return func(node *v1.Node) {
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t v1.Taint) bool { return t.Key == key })
	}
}

func noSchedule(key, value string) v1.Taint {
	return v1.Taint{Key: key, Value: value, Effect: v1.TaintEffectNoSchedule}
}

func (e *env) until(condition func() error) {
	e.Helper()
	e.must(harness.Poll(e.Context(), timeout, condition))
}

// resyncs waits until so many whole rounds of reads have passed. It needs fastResync.
func (e *env) resyncs(n int) {
	e.Helper()
	for range n + 1 {
		before := len(e.aws.OurCalls("DescribeInstances"))
		time.Sleep(900 * time.Millisecond)
		e.until(func() error {
			if len(e.aws.OurCalls("DescribeInstances")) == before {
				return errors.New("no resync")
			}
			return nil
		})
	}
}

func (e *env) metric(m *harness.Manager, name string, labels ...string) float64 {
	e.Helper()
	value, err := m.Metric(e.Context(), name, labels...)
	e.must(err)
	return value
}

func (e *env) waitMetric(m *harness.Manager, want float64, name string, labels ...string) {
	e.Helper()
	e.until(func() error {
		if got := e.metric(m, name, labels...); got != want {
			return fmt.Errorf("%s%v = %v, want %v", name, labels, got, want)
		}
		return nil
	})
}

// output is what a finished program printed.
type output struct {
	stdout, stderr string
	code           int
}

func run(t *testing.T, environment []string, stdin, binary string, args ...string) output {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := harness.Command(t.Context(), t.TempDir(), environment, binary, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		t.Fatal(err)
	}
	return output{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// ok returns the standard output of a program that must have succeeded.
func (o output) ok(t *testing.T) string {
	t.Helper()
	if o.code != 0 {
		t.Fatalf("exit code %d:\n%s%s", o.code, o.stdout, o.stderr)
	}
	return o.stdout
}

// oneLineError asserts that the program failed with one line that has the text.
func (o output) oneLineError(t *testing.T, want string) {
	t.Helper()
	if o.code == 0 || strings.Count(o.stderr, "\n") != 1 || !strings.Contains(o.stderr, want) {
		t.Errorf("got exit code %d and:\n%s\nwant a failure and one line with %q", o.code, o.stderr, want)
	}
}

func (e *env) kubectl(stdin string, args ...string) string {
	e.Helper()
	return run(e.T, []string{"KUBECONFIG=" + e.cluster.Kubeconfig}, stdin, filepath.Join(kubeBin, "kubectl"), args...).ok(e.T)
}

func writeFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// policyFlag returns the flag for a policy file with this body.
func policyFlag(t *testing.T, body string) string {
	return "--node-labeler-config=" + writeFile(t, "apiVersion: "+ns+"v1alpha1\nkind: NodeLabelerConfiguration\n"+body)
}

func recipeFlag(name string) string {
	return "--node-labeler-config=" + filepath.Join(root, "docs", "recipes", name+".yaml")
}

func contains(t *testing.T, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
}
