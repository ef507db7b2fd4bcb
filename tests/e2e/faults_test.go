package e2e

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

var (
	faultSeed  = flag.Uint64("faults.seed", 1, "seed of the fault test's steps")
	faultSteps = flag.Int("faults.steps", 200, "length of the fault test")
)

const (
	maxLiveNodes = 60
	// crashEvery is the number of steps between crashes. A new leader needs most
	// of that time to take over.
	crashEvery = 80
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
}

func TestPromisesHoldUnderFaults(t *testing.T) {
	for _, mode := range []string{"in-process", "standalone"} {
		t.Run(mode, func(t *testing.T) {
			// Without its cache, a restarted API server can resume the history's watch.
			c := newChaos(newPrivateEnv(t, "--watch-cache=false"), mode)
			idle := c.ownGoroutines(c.replicas[0])
			c.run()

			c.aws.Set(fakeaws.Knobs{})
			c.converge()
			histories, err := c.history.All()
			c.must(err)
			versions := 0
			for _, history := range histories {
				versions += len(history)
				c.must(checkPromises(c.ever[string(history[0].UID)], history))
			}
			t.Logf("seed %d, %d steps: checked %d versions of %d Nodes", *faultSeed, *faultSteps, versions, len(histories))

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
	c := &chaos{env: e, rand: rand.New(rand.NewPCG(*faultSeed, 0)), live: map[string]*machine{}, ever: map[string]*machine{}}
	e.aws.Tag("workers", tags{caLabel + "group": "workers", caLabel + "rev": "0", caTaint + "dedicated": ":NoSchedule"})
	shared := append([]string{
		fastResync, autoscalerTags, clusterID, "--node-labeler-allowed-prefixes=" + role + "," + pciLabel,
		"--controllers=instance-tagger", "--feature-gates=InstanceTagger=true", "--instance-tagger-labels=job=Job",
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
			c.replicas[i] = c.serve(managerBinary, c.awsEnv[i], c.flags[i]...)
		}
	}
}

func (c *chaos) run() {
	steps := []func(string, *machine){c.editTags, c.editTags, c.editGroup, c.rivalTaint, c.administer, c.meddle, c.relabel, c.delete}
	for step := 1; step <= *faultSteps; step++ {
		c.supervise()
		switch roll := c.rand.IntN(10); {
		case step%crashEvery == 0:
			c.crash(step / crashEvery)
		case roll == 0:
			c.breakAWS()
		case len(c.live) == 0 || roll < 4 && len(c.live) < maxLiveNodes:
			c.joinOne()
		default:
			names := slices.Sorted(maps.Keys(c.live))
			name := names[c.rand.IntN(len(names))]
			steps[c.rand.IntN(len(steps))](name, c.live[name])
		}
		time.Sleep(stepPause)
	}
}

func (c *chaos) crash(n int) {
	if n%2 == 0 {
		c.must(c.cluster.RestartAPIServer(c.Context()))
		return
	}
	for _, replica := range c.replicas {
		if replica.Leading() {
			replica.Kill()
		}
	}
}

func (c *chaos) breakAWS() {
	codes := []string{"", "", "", fakeaws.Throttled, fakeaws.Internal, fakeaws.Hang, fakeaws.Expired, fakeaws.Lost}
	code, every, laterPagesOnly := codes[c.rand.IntN(len(codes))], 1+c.rand.Int32N(3), c.rand.IntN(3) == 0
	knobs := fakeaws.Knobs{
		Latency: 20 * time.Millisecond, LatencyPerMiB: time.Second, WriteLag: time.Duration(c.rand.IntN(3)) * 700 * time.Millisecond,
		VagueErrors: c.rand.IntN(2) == 0,
	}
	if laterPagesOnly {
		knobs.PageSize = 8
	}
	var calls atomic.Int32
	knobs.Fail = func(call fakeaws.Call) string {
		if call.Ours && (call.Continued || !laterPagesOnly) && calls.Add(1)%every == 0 {
			return code
		}
		return ""
	}
	c.aws.Set(knobs)
}

func (c *chaos) joinOne() {
	id := fmt.Sprintf("i-%017x", 1+len(c.ever))
	launch := fakeaws.Instance{ID: id, Group: "workers", Tags: tags{ns + "id": id, role + "worker": "", role + "control-plane": "", ns + "bad": "a b"}}
	if n := len(c.freed); n > 0 && c.rand.IntN(2) == 0 {
		launch.PrivateDNSName, c.freed = c.freed[n-1], c.freed[:n-1]
	}
	launch.Age, launch.FullSize = time.Second, c.rand.IntN(4) == 0
	if c.rand.IntN(6) == 0 {
		launch.VisibleAt = time.Now().Add(time.Second)
	}
	m := &machine{instance: c.aws.Launch(launch), impostor: c.rand.IntN(8) == 0, rivals: sets.New[string]()}
	c.aws.Untag(id, fakeaws.FillerTag(49), fakeaws.FillerTag(48), fakeaws.FillerTag(47)) // This makes room for the tags that come later.
	node := harness.NodeFor(m.instance, c.holds...)
	if m.impostor {
		node.Name = "impostor-" + m.instance.ID
	}
	node.Labels[ns+"unbacked"] = "x"
	c.live[node.Name], c.ever[string(c.register(node).UID)] = m, m
}

func (c *chaos) delete(name string, m *machine) {
	c.must(c.admin.Delete(c.Context(), name, metav1.DeleteOptions{}))
	c.aws.Forget(m.instance.ID)
	delete(c.live, name)
	c.freed = append(c.freed, m.instance.PrivateDNSName)
}

func (c *chaos) editTags(_ string, m *machine) {
	choices := [][2]string{{pciLabel, "true"}, {caTaint + "flap", ":NoSchedule"}, {caTaint + "evict", ":NoExecute"}}
	tag := choices[c.rand.IntN(len(choices))]
	if c.aws.TagsOf(m.instance.ID)[tag[0]] == "" {
		c.aws.Tag(m.instance.ID, tags{tag[0]: tag[1]})
	} else {
		c.aws.Untag(m.instance.ID, tag[0])
	}
}

func (c *chaos) editGroup(string, *machine) {
	c.aws.Tag("workers", tags{caLabel + "rev": fmt.Sprint(c.rand.IntN(100))})
}

func (c *chaos) rivalTaint(name string, m *machine) {
	if key := fmt.Sprint("rival-", c.rand.IntN(3)); m.rivals.Has(key) {
		m.rivals.Delete(key)
		c.edit(name, dropTaint(key))
	} else {
		m.rivals.Insert(key)
		c.edit(name, addTaint(noSchedule(key, "")))
	}
}

func (c *chaos) administer(name string, _ *machine) {
	c.edit(name, func(node *v1.Node) { node.Labels[adminLabel], node.Labels[adminRoleLabel] = "", "" })
}

func (c *chaos) meddle(name string, m *machine) {
	m.meddled = true
	lies := []func(*v1.Node){
		setLabel(ns+"id", "forged"),
		setLabel(ns+"unbacked", "x"),
		func(node *v1.Node) { delete(node.Annotations, record) },
		func(node *v1.Node) { node.Annotations[record] = `{"version":9}` },
		func(node *v1.Node) {
			node.Annotations[record] = fmt.Sprintf(`{"version":1,"labels":[%q,%q],"taints":{"rival-0:NoSchedule":"","rival-1:NoSchedule":""}}`, adminLabel, adminRoleLabel)
		},
	}
	c.editAsKubelet(name, lies[c.rand.IntN(len(lies))])
}

func (c *chaos) relabel(name string, _ *machine) {
	job := c.rand.IntN(3)
	c.edit(name, func(node *v1.Node) {
		if node.Labels["job"] = fmt.Sprint("job-", job); job == 0 {
			delete(node.Labels, "job")
		}
	})
}

func (c *chaos) converge() {
	c.must(harness.Poll(c.Context(), 3*timeout, func() error {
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
