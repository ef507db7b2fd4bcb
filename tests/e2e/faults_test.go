package e2e

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

var (
	faultSeed  = flag.Uint64("faults.seed", 1, "seed of the fault test's steps")
	faultSteps = flag.Int("faults.steps", 240, "length of the fault test")
)

const (
	maxLiveNodes = 60
	// crashEvery is the number of steps between crashes and restarts. A new leader
	// needs most of that time to take over.
	crashEvery = 50
	stepPause  = 150 * time.Millisecond
)

// chaos takes seeded steps. Their order is the seed's; their timing is not.
type chaos struct {
	*env
	rand     *rand.Rand
	flags    [2][]string
	awsEnv   [2][]string
	replicas [2]*harness.Manager
	holds    []v1.Taint

	live map[string]*machine
	// ever has every Node by its UID, deleted ones too.
	ever  map[string]*machine
	freed []string

	// variant has the flags that differ from the usual ones, for a while.
	variant   []string
	pods      int
	stopFlood func()
	// apiRestarts has the times at which the API server was killed.
	apiRestarts []time.Time
}

func TestPromisesHoldUnderFaults(t *testing.T) {
	for _, mode := range []string{"in-process", "standalone"} {
		t.Run(mode, func(t *testing.T) {
			// Without its cache, a restarted API server can resume the history's watch.
			c := newChaos(newFullEnv(t, "--watch-cache=false"), mode)
			idle := c.ownGoroutines(c.replicas[0])
			c.run()

			c.aws.Set(fakeaws.Knobs{})
			c.waitForRevocations()
			c.calmKubelets()
			c.converge()
			histories, err := c.history.All()
			c.must(err)
			versions := 0
			for _, history := range histories {
				versions += len(history)
				m := c.ever[string(history[0].UID)]
				c.must(checkPromises(m, history))
				c.must(checkRevocations(m, history, c.undisturbedReads(m)))
			}
			c.checkNoEviction()
			t.Logf("seed %d, %d steps: checked %d versions of %d Nodes, and %d pods", *faultSeed, *faultSteps, versions, len(histories), c.pods)

			c.must(c.admin.DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
			for _, replica := range c.replicas {
				c.waitMetric(replica, 0, "node_labeler_cache_entries")
				c.waitMetric(replica, 0, "node_labeler_held_nodes")
				c.until(func() error {
					if n := c.ownGoroutines(replica); n > idle {
						return fmt.Errorf("%d goroutines are left, and an idle leader has %d", n, idle)
					}
					return nil
				})
			}
		})
	}
}

func newChaos(e *env, mode string) *chaos {
	c := &chaos{env: e, rand: rand.New(rand.NewPCG(*faultSeed, 0)), live: map[string]*machine{}, ever: map[string]*machine{}, stopFlood: func() {}}
	e.aws.Tag("workers", tags{caLabel + "group": "workers", caLabel + "rev": "0", caTaint + "dedicated": ":NoSchedule"})
	shared := append([]string{
		fastResync, autoscalerTags, clusterID, allowRoles, allowPCI,
		"--controllers=instance-tagger", "--feature-gates=InstanceTagger=true", "--instance-tagger-labels=job=Job",
		// Every disruption is counted, but none waits. TestLimitHoldsUnderFaults has the pauses.
		"--node-labeler-max-disruption=100%", "--node-labeler-max-pool-disruption=100%",
	}, slices.Concat(elect, tuned)...)

	c.holds = []v1.Taint{harness.Uninitialized}
	c.flags[0], c.flags[1] = harness.InProcessFlags(shared...), harness.InProcessFlags(shared...)
	if mode == "standalone" {
		e.stock(tuned...)
		c.holds = append(c.holds, harness.Startup)
		c.flags[0], c.flags[1] = append(harness.StandaloneFlags(shared...), e.addWebhook().Flags...), harness.StandaloneFlags(shared...)
	}
	token, err := e.cluster.WriteToken("dummy")
	e.must(err)
	c.awsEnv = [2][]string{fakeaws.WebIdentityEnv(e.aws.URL(), token), fakeaws.ContainerEnv(e.aws.URL(), token)}
	c.replicas[0] = e.serve(managerBinary, c.awsEnv[0], c.flags[0]...)
	e.must(c.replicas[0].WaitUntilLeading(e.Context()))
	c.supervise()
	return c
}

// supervise starts the replicas that are not running, as a kubelet would.
func (c *chaos) supervise() {
	for i, replica := range c.replicas {
		if replica == nil || replica.Exited() {
			c.replicas[i] = c.serve(managerBinary, c.awsEnv[i], slices.Concat(c.flags[i], c.variant)...)
		}
	}
}

func (c *chaos) run() {
	steps := []func(string, *machine){
		c.editTags, c.editTags, c.revoke, c.revoke, c.editGroup, c.rivalTaint, c.administer, c.relabel, c.delete,
		c.runPod, c.runPod, c.holdAgain, c.registerAgain, c.meddle, c.pad, c.floodStatus,
	}
	for step := 1; step <= *faultSteps; step++ {
		c.supervise()
		switch roll := c.rand.IntN(12); {
		case step%crashEvery == 0:
			c.crash(step / crashEvery)
		case step%crashEvery == crashEvery/2 && c.variant != nil:
			c.restartWith(nil)
		case roll == 0:
			c.breakAWS()
		case len(c.live) == 0 || roll < 3 && len(c.live) < maxLiveNodes:
			c.joinOne()
		default:
			names := slices.Sorted(maps.Keys(c.live))
			name := names[c.rand.IntN(len(names))]
			steps[c.rand.IntN(len(steps))](name, c.live[name])
		}
		time.Sleep(stepPause)
	}
	if c.variant != nil {
		c.restartWith(nil)
	}
}

func (c *chaos) crash(n int) {
	switch n % 4 {
	case 1:
		for _, replica := range c.replicas {
			if replica.Leading() {
				replica.Kill()
			}
		}
	case 2:
		c.restartWith([]string{misspeltCluster})
	case 3:
		c.restartWith([]string{"--node-labeler-denied-prefixes=" + pciLabel})
	default:
		c.apiRestarts = append(c.apiRestarts, time.Now())
		c.must(c.cluster.RestartAPIServer(c.Context()))
	}
}

const misspeltCluster = "--node-labeler-cluster-id=dmeo"

func (c *chaos) restartWith(variant []string) {
	for _, replica := range c.replicas {
		replica.Kill()
	}
	// This spares the wait for the lease to expire.
	lease := map[bool]string{true: "aws-node-labeler", false: "cloud-controller-manager"}[slices.Contains(c.holds, harness.Startup)]
	c.kubectl("", "delete", "lease", lease, "--namespace=kube-system", "--ignore-not-found")
	c.variant = variant
	c.supervise()
}

func (c *chaos) hasOpened(name string) error {
	if !slices.ContainsFunc(c.history.Of(name), func(v harness.Version) bool { return !harness.Held(v.Node) }) {
		return fmt.Errorf("%s has not opened", name)
	}
	return nil
}

// waitForRevocations waits while the kubelets still resist.
func (c *chaos) waitForRevocations() {
	for name, m := range c.live {
		if c.aws.TagsOf(m.instance.ID)[pciLabel] == "" {
			c.until(func() error { c.supervise(); return noLabel(pciLabel)(c.get(name)) })
		}
	}
}

func (c *chaos) calmKubelets() {
	c.stopFlood()
	for name, m := range c.live {
		if m.padded {
			c.editAsKubelet(name, func(node *v1.Node) { delete(node.Annotations, padding) })
		}
	}
}

// undisturbedReads returns the times of the reads of an instance after which the
// labeler could act. No call failed around them, and the API server had been up
// for longer than a client backs off. The pages of one answer are one read.
func (c *chaos) undisturbedReads(m *machine) (times []time.Time) {
	calls := c.aws.OurCalls()
	for _, call := range calls {
		if call.Action == "DescribeInstances" && !call.Continued && slices.Contains(call.IDs, m.instance.ID) &&
			!slices.ContainsFunc(calls, func(other fakeaws.Call) bool { return other.Code != "" && other.At.Sub(call.At).Abs() < time.Second }) &&
			!slices.ContainsFunc(c.apiRestarts, func(at time.Time) bool { return call.At.After(at) && call.At.Sub(at) < time.Minute }) {
			times = append(times, call.At)
		}
	}
	return times
}

func (c *chaos) checkNoEviction() {
	c.flushEvictions()
	for name, m := range c.live {
		for _, pod := range m.pods {
			if c.evicted(pod) {
				c.Errorf("pod %s was evicted from %s", pod, name)
			}
		}
	}
}

func (c *chaos) converge() {
	c.must(harness.Poll(c.Context(), 2*timeout, func() error {
		c.supervise()
		for name, m := range c.live {
			node, err := c.admin.Get(c.Context(), name, metav1.GetOptions{})
			if apierrors.IsNotFound(err) {
				c.Fatalf("Node %s has gone", name)
			}
			if err == nil {
				err = m.converged(c.aws)(node)
			}
			if err != nil {
				time.Sleep(time.Second)
				return fmt.Errorf("%s: %w", name, err)
			}
		}
		if !c.replicas[0].Leading() && !c.replicas[1].Leading() {
			return errors.New("no replica leads")
		}
		return nil
	}))
}

// ownGoroutines counts those that run the product's own packages.
func (c *chaos) ownGoroutines(m *harness.Manager) int {
	// Workers start just after the log says that their controller has.
	time.Sleep(500 * time.Millisecond)
	dump, err := m.Get(c.Context(), "/debug/pprof/goroutine?debug=2")
	c.must(err)
	return len(slices.DeleteFunc(strings.Split(dump, "\n\n"), func(stack string) bool { return !strings.Contains(stack, "/pkg/internal/") }))
}
