package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"syscall"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

var faultMistakes = flag.Int("faults.mistakes", 2, "number of mistakes in the limit's fault test")

const (
	limitInFaults = 2
	notes         = ns + "undo"
)

// storedRollout is the part of the status' format that the tests read.
type storedRollout struct {
	Counts  map[string]struct{ Disrupted map[string]int64 }
	Waiting map[string]string
}

func (e *env) rollout(lease string) storedRollout {
	e.Helper()
	var status struct{ Rollout storedRollout }
	e.until(func() error {
		configMap, err := e.cluster.Client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(e.Context(), lease+"-status", metav1.GetOptions{})
		if err != nil {
			return err
		}
		return json.Unmarshal([]byte(configMap.Data["status.json"]), &status)
	})
	return status.Rollout
}

// mishaps makes seeded mistakes on a fleet with a limit, and adds faults during each pause.
type mishaps struct {
	*chaos
	lease string
	names []string
	// team is the value that the operator means.
	team string
	// disrupted has when each running Node was last seen to get a mistake.
	disrupted map[string]time.Time
}

// TestLimitHoldsUnderFaults checks the three invariants of docs/limit.md on two real replicas.
func TestLimitHoldsUnderFaults(t *testing.T) {
	for mode, lease := range map[string]string{"in-process": "cloud-controller-manager", "standalone": "aws-node-labeler"} {
		t.Run(mode, func(t *testing.T) {
			c := &chaos{env: newPrivateEnv(t), rand: rand.New(rand.NewPCG(*faultSeed, uint64(len(mode))))}
			flags := slices.Concat([]string{fastResync, autoscalerTags, fmt.Sprint("--node-labeler-max-disruption=", limitInFaults)}, elect, tuned)
			c.holds, c.flags[0] = []v1.Taint{harness.Uninitialized}, harness.InProcessFlags(flags...)
			if mode == "standalone" {
				c.holds, c.flags[0] = []v1.Taint{harness.Startup}, harness.StandaloneFlags(flags...)
			}
			token, err := c.cluster.WriteToken("dummy")
			c.must(err)
			c.flags[1], c.awsEnv = c.flags[0], [2][]string{fakeaws.WebIdentityEnv(c.aws.URL(), token), fakeaws.ContainerEnv(c.aws.URL(), token)}

			m := &mishaps{chaos: c, lease: lease, team: "right", disrupted: map[string]time.Time{}}
			m.aws.Tag("web", tags{ns + "team": m.team})
			m.supervise()
			for range 8 {
				m.joinGroup()
			}
			for i := range *faultMistakes {
				m.mistake(i)
			}
			t.Logf("seed %d: %d mistakes on %d Nodes", *faultSeed, *faultMistakes, len(m.names))
		})
	}
}

func (m *mishaps) mistake(n int) {
	wrong, running := fmt.Sprint("value-", n), slices.Clone(m.names)
	m.aws.Tag("web", tags{ns + "team": wrong, caTaint + wrong: ":NoSchedule"})
	m.waitUntilWaiting(func(waiting int) bool { return waiting >= len(running)-limitInFaults })
	faults := []func(){m.joinGroup, m.killLeader, m.freezeLeader, m.forge, m.holdAllAgain, m.failAWS}
	for _, i := range m.rand.Perm(len(faults))[:4] {
		faults[i]()
		m.checkBound(running, wrong)
	}

	// The first mistake is undone and the second is approved. After that, the seed decides.
	if n == 1 || n > 1 && m.rand.IntN(3) == 0 {
		m.team = wrong
		m.plugin("approve", "--confirm").ok(m.T)
	} else {
		m.aws.Tag("web", tags{ns + "team": m.team})
		m.aws.Untag("web", caTaint+wrong)
	}
	for _, name := range m.names {
		m.eventually(name, label(ns+"team", m.team), func(node *v1.Node) error {
			if tainted := hasTaint(wrong)(node) == nil; tainted != (m.team == wrong) {
				return fmt.Errorf("has the taints %v", node.Spec.Taints)
			}
			return nil
		})
	}
	m.waitUntilWaiting(func(waiting int) bool { return waiting == 0 })
	if m.team != wrong {
		m.checkBound(running, wrong)
	}
}

func (m *mishaps) waitUntilWaiting(enough func(waiting int) bool) {
	m.Helper()
	m.until(func() error {
		if waiting := len(m.rollout(m.lease).Waiting); !enough(waiting) {
			return fmt.Errorf("%d Nodes wait", waiting)
		}
		return nil
	})
}

func (m *mishaps) checkBound(running []string, wrong string) {
	m.Helper()
	for _, name := range running {
		i := slices.IndexFunc(m.history.Of(name), func(v harness.Version) bool { return v.Labels[ns+"team"] == wrong || hasTaint(wrong)(v.Node) == nil })
		if i >= 0 {
			m.disrupted[name] = m.history.Of(name)[i].Seen
		}
	}
	maps.DeleteFunc(m.disrupted, func(_ string, at time.Time) bool { return time.Since(at) > 10*time.Minute })
	if len(m.disrupted) > limitInFaults {
		m.Fatalf("these Nodes were disrupted: %v", m.disrupted)
	}
}

func (m *mishaps) joinGroup() {
	name := m.join(m.aws.Launch(fakeaws.Instance{Group: "web"}), m.holds...)
	m.names = append(m.names, name)
	m.eventually(name, open)
}

// replaceLeader stops the leader, and waits until the other replica has read the fleet.
func (m *mishaps) replaceLeader(stop func(*harness.Manager)) *harness.Manager {
	i := slices.IndexFunc(m.replicas[:], (*harness.Manager).Leading)
	stop(m.replicas[i])
	m.must(m.replicas[1-i].WaitUntilLeading(m.Context()))
	m.resyncs(3)
	return m.replicas[i]
}

func (m *mishaps) killLeader() {
	m.replaceLeader((*harness.Manager).Kill)
	m.supervise()
}

func (m *mishaps) freezeLeader() {
	frozen := m.replaceLeader(func(leader *harness.Manager) { m.must(syscall.Kill(leader.PID(), syscall.SIGSTOP)) })
	m.must(syscall.Kill(frozen.PID(), syscall.SIGCONT))
	m.until(func() error {
		if !frozen.Exited() {
			return fmt.Errorf("the former leader %d still runs", frozen.PID())
		}
		return nil
	})
	m.supervise()
}

func (m *mishaps) forge() {
	// A Node that counts has changed by now.
	time.Sleep(3 * time.Second)
	before := m.rollout(m.lease)
	for _, name := range m.names {
		had := m.get(name).Labels[ns+"team"]
		m.editAsKubelet(name, func(node *v1.Node) {
			delete(node.Labels, ns+"team")
			metav1.SetMetaDataAnnotation(&node.ObjectMeta, record, `{"version":1,"labels":["own"]}`)
			node.Labels["own"], node.Annotations[notes] = "x", "{}"
		})
		m.eventually(name, label(ns+"team", had), label("own", "x"))
	}
	time.Sleep(3 * time.Second)
	if after := m.rollout(m.lease); !maps.Equal(before.Waiting, after.Waiting) || !reflect.DeepEqual(before.Counts, after.Counts) {
		m.Fatalf("the kubelets took the limit's state from %v to %v", before, after)
	}
}

func (m *mishaps) holdAllAgain() {
	for _, name := range m.names {
		m.edit(name, addTaint(m.holds[0]))
	}
	for _, name := range m.names {
		m.until(func() error { return open(m.get(name)) })
	}
}

func (m *mishaps) failAWS() {
	m.aws.Set(fakeaws.Knobs{Fail: fakeaws.FailOurs([]string{fakeaws.Throttled, fakeaws.Internal}[m.rand.IntN(2)])})
	time.Sleep(2 * time.Second)
	m.aws.Set(fakeaws.Knobs{})
	m.resyncs(2)
}
