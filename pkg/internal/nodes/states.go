package nodes

import (
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-base/metrics"
)

// States keeps a T in memory for each Node. Names are reused, so a T belongs to
// one UID. States guards the set, and the caller guards each T.
type States[T any] struct {
	size metrics.GaugeMetric
	// dropped, if set, is called with each T that is forgotten.
	dropped func(*T)

	mu     sync.Mutex
	byName map[string]uidState[T]
}

type uidState[T any] struct {
	uid   types.UID
	state *T
	since time.Time
}

// NewStates returns an empty set that reports its size. dropped may be nil.
func NewStates[T any](size metrics.GaugeMetric, dropped func(*T)) *States[T] {
	return &States[T]{size: size, dropped: dropped, byName: map[string]uidState[T]{}}
}

// For returns the Node's state, which starts as the zero T.
func (s *States[T]) For(node *v1.Node) *T {
	s.mu.Lock()
	defer s.mu.Unlock()
	if entry, ok := s.byName[node.Name]; ok && entry.uid == node.UID {
		return entry.state
	}
	s.forgetLocked(node.Name)
	state := new(T)
	s.byName[node.Name] = uidState[T]{uid: node.UID, state: state, since: time.Now()}
	s.size.Set(float64(len(s.byName)))
	return state
}

// Peek returns the Node's state, or nil if it has none.
func (s *States[T]) Peek(node *v1.Node) *T {
	s.mu.Lock()
	defer s.mu.Unlock()
	if entry := s.byName[node.Name]; entry.uid == node.UID {
		return entry.state
	}
	return nil
}

// FirstSeen returns when For was first called for the Node, or the present time
// if it never was.
func (s *States[T]) FirstSeen(node *v1.Node) time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	if entry, ok := s.byName[node.Name]; ok && entry.uid == node.UID {
		return entry.since
	}
	return time.Now()
}

// Each visits every state. visit must not call the States.
func (s *States[T]) Each(visit func(nodeName string, state *T)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, entry := range s.byName {
		visit(name, entry.state)
	}
}

// Forget drops the state of a deleted Node.
func (s *States[T]) Forget(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.forgetLocked(name)
	s.size.Set(float64(len(s.byName)))
}

func (s *States[T]) forgetLocked(name string) {
	if entry, ok := s.byName[name]; ok && s.dropped != nil {
		s.dropped(entry.state)
	}
	delete(s.byName, name)
}
