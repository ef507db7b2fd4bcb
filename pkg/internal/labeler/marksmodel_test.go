package labeler

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/testbed"
	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

// marksLimit is the model's disruption limit.
const marksLimit = 2

// markedNode is what the model knows of a Node.
type markedNode struct {
	name, id string
	// retiring is the truth in AWS. outOfDate is set until the labeler has had time to learn it.
	retiring, outOfDate bool
	marked              bool
	markedAt            time.Time
}

// marksModel takes a fleet through scheduled events, failing calls and restarts. Its invariants are:
//
//   - A joining Node opens at once.
//   - A Node never loses its mark while its event is open.
//   - No more Nodes than the limit are marked in 10 minutes.
//   - Once AWS has answered for a while, a Node is marked or waiting if and only if it has an event.
type marksModel struct {
	rig
	random  *rand.Rand
	nodes   []*markedNode
	failing bool
	log     []string
}

func TestMarksFollowTheirFactsInTheModel(t *testing.T) {
	for run := range uint64(sequences(*modelFleets / 2)) {
		t.Run(fmt.Sprint(run), func(t *testing.T) {
			testbed.Run(t, func(b *testbed.Bed) {
				m := &marksModel{random: rand.New(rand.NewPCG(*modelSeed, run))}
				b.AWS.Set(slowStatus)
				m.rig = standalone(b, m.args()...)
				for range 8 {
					m.add(false)
				}
				m.pass(2 * time.Minute)
				for range 25 {
					m.step()
					m.pass([]time.Duration{time.Second, 20 * time.Second, 3 * time.Minute, 11 * time.Minute}[m.random.IntN(4)])
				}
			})
		})
	}
}

func (m *marksModel) args() []string {
	return []string{fmt.Sprint(limit, marksLimit), "rules:" + leavingRule}
}

func (m *marksModel) add(retiring bool) {
	var instance fakeaws.Instance
	if retiring {
		instance.Events = []fakeaws.Event{{Code: retirement, NotBefore: time.Now()}}
	}
	n := &markedNode{retiring: retiring, outOfDate: true}
	n.name, n.id = m.join(instance)
	m.nodes = append(m.nodes, n)
	m.Sleep(time.Second)
	if harness.Held(m.Cluster.Get(n.name)) {
		m.fail("%s is held", n.name)
	}
}

func (m *marksModel) step() {
	switch choice := m.random.IntN(8); choice {
	case 0, 1, 2:
		for _, n := range m.nodes {
			// An event that came back before the labeler saw it go would look like a lost mark.
			if m.random.IntN(3) > 0 || n.outOfDate && !n.retiring && n.marked {
				continue
			}
			n.retiring, n.outOfDate = !n.retiring, true
			m.cancelEvents([]string{n.id})
			if n.retiring {
				m.retire([]string{n.id})
			}
			m.log = append(m.log, fmt.Sprint(n.name, " retiring: ", n.retiring))
		}
	case 3:
		m.log = append(m.log, "join")
		m.add(m.random.IntN(2) == 0)
	case 4, 5:
		m.log = append(m.log, "restart")
		m.rig = m.restart(m.args()...)
	default:
		code := []string{"", "", fakeaws.Unauthorized, fakeaws.Hang, fakeaws.Throttled}[m.random.IntN(5)]
		m.log = append(m.log, "status call: "+code)
		m.failing = code != ""
		m.failStatus(code)
	}
}

func (m *marksModel) pass(d time.Duration) {
	m.log = append(m.log, d.String())
	const tick = 5 * time.Second
	for left := d; left > 0; left -= tick {
		m.Sleep(min(left, tick))
		m.watch(tick)
	}
	if m.failing || d < 3*time.Minute {
		return
	}
	lacking := 0
	for _, n := range m.nodes {
		n.outOfDate = false
		if n.marked && !n.retiring {
			m.fail("%s keeps its mark", n.name)
		}
		if n.retiring && !n.marked {
			lacking++
		}
	}
	if waiting := len(m.status().Rollout.Waiting); waiting != lacking {
		m.fail("%d Nodes lack their mark, and %d wait", lacking, waiting)
	}
}

func (m *marksModel) watch(tick time.Duration) {
	recent := 0
	for _, n := range m.nodes {
		marked := slices.ContainsFunc(m.Cluster.Get(n.name).Spec.Taints, func(t v1.Taint) bool { return t.ToString() == leaving })
		switch {
		case n.marked && !marked && n.retiring:
			m.fail("%s lost its mark", n.name)
		case marked && !n.marked:
			n.markedAt = time.Now()
		}
		n.marked = marked
		if time.Since(n.markedAt) < 10*time.Minute-tick {
			recent++
		}
	}
	if recent > marksLimit {
		m.fail("%d Nodes were marked in 10 minutes", recent)
	}
}

func (m *marksModel) fail(format string, args ...any) {
	m.Helper()
	m.Fatalf("%s, after %q", fmt.Sprintf(format, args...), m.log)
}
