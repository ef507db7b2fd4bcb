package instances

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
)

const (
	sweepPeriod = 10 * time.Second
	// keepWithoutNode is how long an instance is kept although no Node claims it. It covers
	// the time from the webhook's read until the informer shows the Node.
	keepWithoutNode = 2 * headStart
)

// Resync queues the readings in use for another read, once each resync period, until ctx
// ends. Only the leader runs it.
func (s *Store) Resync(ctx context.Context) {
	if s.Policy.ResyncPeriod == 0 {
		return
	}
	wait.NonSlidingUntil(func() {
		for via, keys := range s.markForResync() {
			s.lanes[via].addAll(keys)
		}
	}, s.Policy.ResyncPeriod, ctx.Done())
}

// markForResync marks the readings as due, and returns their keys in the order to read
// them. Those that missed the last resync come first, the longest unread at the front. The
// rest are sorted by zone, so that an impaired zone fails few batches.
func (s *Store) markForResync() map[route][]string {
	s.mu.Lock()
	defer s.mu.Unlock()
	type place struct {
		*reading
		readAt time.Time
		zone   string
	}
	var order []place
	now := time.Now()
	for _, e := range s.entries {
		for _, r := range e.readings {
			if now.Sub(r.began) < r.source.Keeps || r.wanted[running].Equal(now) {
				continue
			}
			r.wanted[running] = now
			p := place{reading: r, readAt: r.began}
			if r.began.After(s.lastResync) {
				p.readAt = s.lastResync
			}
			if e.Current != nil {
				p.zone = e.Current.Zone
			}
			order = append(order, p)
		}
	}
	s.lastResync = now

	slices.SortFunc(order, func(a, b place) int { return cmp.Or(a.readAt.Compare(b.readAt), cmp.Compare(a.zone, b.zone)) })
	keys := map[route][]string{}
	for _, p := range order {
		keys[p.route(running)] = append(keys[p.route(running)], p.key)
	}
	return keys
}

// sweep forgets the instances that have no Node and the readings that no instance
// uses, and updates the gauges.
func (s *Store) sweep() {
	s.mu.Lock()
	defer s.mu.Unlock()
	used, now := sets.New[*reading](), time.Now()
	maps.DeleteFunc(s.entries, func(id machine.InstanceID, e *entry) bool {
		if now.Sub(e.askedAt) > keepWithoutNode && !s.HasNode(string(id)) && (e.Current == nil || !s.HasNode(e.Current.PrivateDNSName)) {
			return true
		}
		used.Insert(e.readings...)
		return false
	})
	maps.DeleteFunc(s.readings, func(_ thing, r *reading) bool { return !used.Has(r) && now.Sub(r.began) >= r.source.Keeps })
	s.Metrics.CacheEntries.WithLabelValues("instances").Set(float64(len(s.entries)))

	if s.lastResync.IsZero() {
		return
	}
	var age time.Duration
	for r := range used {
		age = max(age, now.Sub(r.reached)-r.source.Keeps)
	}
	s.Metrics.ResyncAge.Set(age.Seconds())
}

// ReadAgain asks for one more read of all that the instance's Snapshot was assembled from, apart from
// what has been tried within the given time. It is for when the next resync is too far off.
func (s *Store) ReadAgain(id machine.InstanceID, after time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := s.entries[id]
	if e == nil {
		return
	}
	now := time.Now()
	for _, r := range e.readings {
		if r.source.Keeps == 0 && now.Sub(r.tried) >= after {
			s.wantLocked(r, running, now)
		}
	}
}
