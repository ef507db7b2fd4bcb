// Package testbed runs the controllers under the fake clock of testing/synctest,
// so that minutes of waiting take no time. AWS is the fake one behind the real
// SDK, and the API server is kept in memory. Only tests import it.
package testbed

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/spf13/pflag"
	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	cloudconfig "k8s.io/cloud-provider-aws/pkg/providers/v1/config"
	basemetrics "k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/testutil"
	"k8s.io/klog/v2"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/awsapi"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/config"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/facts"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/instances"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/metrics"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/nodes"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
)

// Bed is a cluster and an AWS account. They outlast the Processes that run on them.
type Bed struct {
	*testing.T
	AWS     *fakeaws.Server
	Cluster *Cluster

	mu     sync.Mutex
	events []Event
}

// Event is one that was raised on a Node.
type Event struct {
	Node, Reason, Message string
}

// Run runs a test under the fake clock.
func Run(t *testing.T, test func(*Bed)) {
	t.Parallel()
	RunInTurn(t, test)
}

// RunInTurn is Run for a test that does not run beside others.
func RunInTurn(t *testing.T, test func(*Bed)) {
	synctest.Test(t, func(t *testing.T) {
		test(&Bed{T: t, AWS: fakeaws.New(), Cluster: newCluster(t)})
	})
}

// Context is the test's, with a logger that discards.
func (b *Bed) Context() context.Context {
	return klog.NewContext(b.T.Context(), klog.Logger{})
}

// Sleep lets time pass, and returns once all that was due by then is done.
func (b *Bed) Sleep(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// TimeUntil returns how long it takes for done to hold. It fails after an hour.
func (b *Bed) TimeUntil(done func() bool) time.Duration {
	b.Helper()
	started := time.Now()
	for synctest.Wait(); !done(); b.Sleep(max(10*time.Millisecond, time.Since(started)/100)) {
		if time.Since(started) > time.Hour {
			b.Fatalf("still waiting after an hour; Events: %v", b.Events(""))
		}
	}
	return time.Since(started)
}

// Events returns those raised so far with this reason, or all for "".
func (b *Bed) Events(reason nodes.Reason) []Event {
	synctest.Wait()
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(b.events), func(e Event) bool { return reason != "" && e.Reason != string(reason) })
}

// HasOneEvent asserts that just one Event has this reason, and that it has the texts.
func (b *Bed) HasOneEvent(reason nodes.Reason, texts ...string) {
	b.Helper()
	events := b.Events(reason)
	if len(events) != 1 || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(events[0].Message, text) }) {
		b.Errorf("want one %s Event with %q, got %v", reason, texts, events)
	}
}

// Gauge returns a gauge's value.
func (b *Bed) Gauge(gauge basemetrics.GaugeMetric) float64 {
	synctest.Wait()
	value, err := testutil.GetGaugeMetricValue(gauge)
	b.must(err)
	return value
}

func (b *Bed) must(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// Record makes the Bed a nodes.Recorder.
func (b *Bed) Record(node *v1.Node, _ string, reason nodes.Reason, message string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.events = append(b.events, Event{Node: node.Name, Reason: string(reason), Message: message})
}

// never is the informers' resync period. With 0, the client-go of 1.34 waits on a channel from
// outside the test, which stops the fake clock for good.
const never = 10 * 365 * 24 * time.Hour

// Process is what the controllers of one controller manager share.
type Process struct {
	Policy  *policy.Policy
	Metrics *metrics.Metrics
	AWS     *awsapi.Client
	Nodes   *nodes.Cache
	Store   *instances.Store
	Events  *nodes.Events

	bed       *Bed
	informers informers.SharedInformerFactory
}

// NewProcess takes flags, and then perhaps the body of a policy file.
func (b *Bed) NewProcess(args ...string) *Process {
	b.Helper()
	p := &Process{Policy: Policy(b.T, args...), Metrics: metrics.New(), bed: b, informers: informers.NewSharedInformerFactory(b.Cluster.fake, never)}
	basemetrics.NewKubeRegistry().MustRegister(p.Metrics.Collectors...)
	var err error
	p.Nodes, err = nodes.NewCache(p.informers.Core().V1().Nodes())
	b.must(err)
	p.AWS = Client(b.AWS, p.Metrics)
	p.Store = instances.NewStore(instances.Config{Policy: p.Policy, AWS: p.AWS, Metrics: p.Metrics, HasNode: p.Nodes.Has})
	p.Events = nodes.NewEvents(b, p.Metrics)
	return p
}

// Start runs the store, the informer and the controllers, until stop is called or
// the test ends.
func (p *Process) Start(controllers ...func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(p.bed.Context())
	var wg sync.WaitGroup
	for _, run := range append(controllers, p.Store.Run, p.Store.Resync) {
		wg.Go(func() { run(ctx) })
	}
	synctest.Wait()
	p.informers.Start(ctx.Done())
	stop = func() {
		cancel()
		wg.Wait()
		p.informers.Shutdown()
	}
	p.bed.Cleanup(stop)
	synctest.Wait()
	return stop
}

// Client returns one that reaches the fake in memory, and nothing else.
func Client(server *fakeaws.Server, m *metrics.Metrics) *awsapi.Client {
	return awsapi.NewClient(aws.Config{
		Region: fakeaws.Region, BaseEndpoint: new("http://127.0.0.1:1"), HTTPClient: server,
		Credentials: credentials.NewStaticCredentialsProvider("dummy", "dummy", ""),
	}, &cloudconfig.CloudConfig{}, m)
}

// Policy takes flags, and then perhaps the body of a policy file.
func Policy(t testing.TB, args ...string) *policy.Policy {
	t.Helper()
	options, flags := config.NewOptions(facts.Specs()), pflag.NewFlagSet("", pflag.ContinueOnError)
	options.AddLabelerFlags(flags)
	options.AddTaggerFlags(flags)
	if err := flags.Parse(args); err != nil {
		t.Fatal(err)
	}
	if flags.NArg() > 0 {
		options.ConfigFile = filepath.Join(t.TempDir(), "policy.yaml")
		content := "apiVersion: " + keys.Namespace + "v1alpha1\nkind: NodeLabelerConfiguration\n" + flags.Arg(0)
		if err := os.WriteFile(options.ConfigFile, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	p, err := options.Load()
	if err != nil {
		t.Fatal(err)
	}
	return p
}
