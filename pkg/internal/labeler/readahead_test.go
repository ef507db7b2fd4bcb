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

	calls  int
	readAt map[plan.InstanceID]time.Time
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
	s.calls++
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

// With default flags, the stock controller takes 166 ms for each Node.
func TestReadAheadKeepsASlowBurstFreshInFewCalls(t *testing.T) {
	const nodes, stuck = 1000, 3
	id := func(i int) string { return fmt.Sprintf("i-%08x", i) }
	for reused, maxCalls := range map[time.Duration]int{0: 36, 2 * time.Second: 60} {
		t.Run(fmt.Sprint("group tags of age ", reused), func(t *testing.T) {
			s := &simulation{now: time.Now(), readAt: map[plan.InstanceID]time.Time{}, reused: reused}
			ahead := newReadAhead(s, 1)
			ahead.clock = s
			for i := range stuck + nodes {
				ahead.add(&v1.Node{ObjectMeta: metav1.ObjectMeta{Name: id(i)}, Spec: v1.NodeSpec{ProviderID: id(i)}})
			}
			for i := stuck; i < stuck+nodes; i++ {
				s.pass(166 * time.Millisecond)
				if age := s.Since(s.readAt[plan.InstanceID(id(i))]); age > instances.MaxJoinAge {
					t.Fatalf("Node %d would wait for a read: its last is %s old", i, age)
				}
				ahead.reached(id(i))
			}
			if s.calls > maxCalls || ahead.line.Len()+len(ahead.byName) > 0 {
				t.Errorf("made %d calls, and left %d Nodes in line", s.calls, ahead.line.Len())
			}
		})
	}
}
