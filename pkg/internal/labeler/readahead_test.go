package labeler

import (
	"fmt"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/instances"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
)

// simulation is a clock and a store for a readAhead.
type simulation struct {
	clock.RealClock
	now, due time.Time
	timer    func()

	calls, asked int
	readAt       map[plan.InstanceID]time.Time
	// reused is the age of the group's tags in each read.
	reused time.Duration
}

func (s *simulation) Now() time.Time                  { return s.now }
func (s *simulation) Since(t time.Time) time.Duration { return s.now.Sub(t) }
func (s *simulation) RequestByName(...string)         {}

func (s *simulation) AfterFunc(d time.Duration, f func()) clock.Timer {
	s.due, s.timer = s.now.Add(d), f
	return nil
}

func (s *simulation) Get(id plan.InstanceID) instances.Snapshot {
	return instances.Snapshot{ReadAt: s.readAt[id]}
}

func (s *simulation) Request(ids ...plan.InstanceID) {
	s.calls, s.asked = s.calls+1, s.asked+len(ids)
	for _, id := range ids {
		s.readAt[id] = s.now.Add(-s.reused)
	}
}

func (s *simulation) pass(d time.Duration) {
	end := s.now.Add(d)
	if timer := s.timer; timer != nil && !s.due.After(end) {
		s.now, s.timer = s.due, nil
		timer()
	}
	s.now = end
}

// burst takes 1,000 Nodes through stock workers that need perNode for each,
// behind a few Nodes that are stuck. No worker may find a stale read.
func (s *simulation) burst(t *testing.T, workers int, perNode time.Duration) {
	t.Helper()
	const nodes, stuck = 1000, 3
	id := func(i int) string { return fmt.Sprintf("i-%08x", i) }
	s.now, s.readAt = time.Now(), map[plan.InstanceID]time.Time{}
	ahead := newReadAhead(s, workers)
	ahead.clock = s
	for i := range stuck + nodes {
		ahead.add(&v1.Node{ObjectMeta: metav1.ObjectMeta{Name: id(i)}, Spec: v1.NodeSpec{ProviderID: id(i)}})
	}
	for i := range nodes {
		if i%workers == 0 {
			s.pass(perNode)
		}
		if age := s.Since(s.readAt[plan.InstanceID(id(stuck+i))]); age > instances.MaxJoinAge {
			t.Fatalf("Node %d would wait for a read: its last is %s old", i, age)
		}
		ahead.reached(id(stuck + i))
	}
	if left := ahead.line.Len() + len(ahead.byName); left > 0 {
		t.Errorf("%d entries are left in line", left)
	}
}

// With default flags, the stock controller takes 166 ms for each Node.
func TestReadAheadKeepsASlowBurstFreshInFewCalls(t *testing.T) {
	for reused, maxCalls := range map[time.Duration]int{0: 36, 2 * time.Second: 60} {
		t.Run(fmt.Sprint("group tags of age ", reused), func(t *testing.T) {
			s := &simulation{reused: reused}
			if s.burst(t, 1, 166*time.Millisecond); s.calls > maxCalls {
				t.Errorf("made %d calls, want at most %d", s.calls, maxCalls)
			}
		})
	}
}

func TestReadAheadReadsEachInstanceOfAFastBurstOnce(t *testing.T) {
	s := &simulation{}
	if s.burst(t, 50, 300*time.Millisecond); s.asked != len(s.readAt) {
		t.Errorf("asked for %d instances %d times in all", len(s.readAt), s.asked)
	}
}
