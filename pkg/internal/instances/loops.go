package instances

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/contain"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
)

const (
	// A lone Node is read after batchWindow. In a burst, the Nodes of each batchGap
	// share a call, and once batchBurst is spent, those of each batchInterval.
	batchWindow   = 10 * time.Millisecond
	batchGap      = 150 * time.Millisecond
	batchInterval = 500 * time.Millisecond
	batchBurst    = 14
	// maxInFlight bounds the instances being read at once. Decoding them sets the
	// peak of memory when a new leader reads a large cluster.
	maxInFlight = 2 * maxBatch
	// throttlePenalty is how many batches a throttled one costs.
	throttlePenalty = 4

	// groupReuse lets the batches of a burst share the reads of their groups.
	groupReuse = MaxJoinAge / 2

	// A failed request is retried after a quarter of the time that it has waited.
	minRetryDelay = 500 * time.Millisecond
	maxRetryDelay = 30 * time.Second

	// unfollowedFor is how long an entry without a Node is kept.
	unfollowedFor = 2 * MaxJoinAge
)

// Run serves requests until ctx ends. Every replica runs it, for the webhook.
func (s *Store) Run(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { s.retryLoop(ctx, &wg) })
	wg.Go(func() { wait.UntilWithContext(ctx, func(context.Context) { s.sweep() }, time.Second) })

	limiter := rate.NewLimiter(rate.Every(batchInterval), batchBurst)
	inFlight := semaphore.NewWeighted(maxInFlight)
	for last := (time.Time{}); ; last = time.Now() {
		select {
		case <-s.wake:
		case <-ctx.Done():
			return
		}
		if !sleep(ctx, max(batchWindow, batchGap-time.Since(last), limiter.Reserve().Delay())) {
			return
		}
		ids, names := s.takeBatch()
		// Batches overlap, so that one call that hangs holds only its own Nodes.
		if inFlight.Acquire(ctx, int64(len(ids))) != nil {
			return
		}
		wg.Go(func() {
			defer inFlight.Release(int64(len(ids)))
			if FailureOf(s.read(ctx, ids, groupReuse, true)) == Throttled && limiter.Tokens() > -throttlePenalty {
				limiter.ReserveN(time.Now(), throttlePenalty)
			}
		})
		if len(names) > 0 {
			wg.Go(func() { s.readByName(ctx, names) })
		}
	}
}

// Resync reads the followed instances again once a period, until ctx ends. Only
// the leader runs it.
func (s *Store) Resync(ctx context.Context) {
	if s.resyncPeriod == 0 {
		return
	}
	ticker := time.NewTicker(s.resyncPeriod)
	defer ticker.Stop()
	for good := true; ; {
		if good {
			s.mu.Lock()
			s.lastResync = time.Now()
			s.mu.Unlock()
		}
		select {
		case <-ticker.C:
			good = s.read(ctx, s.resyncOrder(), 0, false) == nil
		case <-ctx.Done():
			return
		}
	}
}

// resyncOrder puts first the instances whose last read failed. Their Nodes may
// be waiting, and in one batch the missing ones spoil only one call. The rest
// go by zone, so that an impaired zone fails few batches.
//
// It leaves out those that nobody has asked for yet. Their Nodes are far back in
// the stock controller's queue, and the read would be stale before their turn.
func (s *Store) resyncOrder() []plan.InstanceID {
	ids := s.followed.Instances()
	keys := make(map[plan.InstanceID]string, len(ids))
	s.mu.Lock()
	ids = slices.DeleteFunc(ids, func(id plan.InstanceID) bool { return s.entries[id] == nil })
	for _, id := range ids {
		switch e := s.entries[id]; {
		case !e.WantedSince.IsZero():
		case errors.Is(e.Err, ErrNotVisible) || e.Current == nil:
			keys[id] = "0"
		default:
			keys[id] = "1" + e.Current.Zone
		}
	}
	s.mu.Unlock()
	slices.SortFunc(ids, func(a, b plan.InstanceID) int { return cmp.Compare(keys[a], keys[b]) })
	return ids
}

func (s *Store) takeBatch() (ids []plan.InstanceID, names []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case <-s.wake:
	default:
	}
	n := min(len(s.queue), maxBatch)
	ids, s.queue = s.queue[:n:n], slices.Clone(s.queue[n:])
	names, s.queuedNames = sets.List(s.queuedNames), sets.New[string]()
	if len(s.queue) > 0 {
		s.signal()
	}
	return ids, names
}

// retryLoop keeps failed requests out of the batches of new ones, which they
// could fail as well. When one is due, all go along in the same call.
func (s *Store) retryLoop(ctx context.Context, wg *sync.WaitGroup) {
	for last := time.Now(); sleep(ctx, minRetryDelay); {
		if ids := s.takeRetries(time.Since(last)); len(ids) > 0 {
			last = time.Now()
			wg.Go(func() { _ = s.read(ctx, ids, groupReuse, true) })
		}
	}
}

func (s *Store) takeRetries(sinceLast time.Duration) []plan.InstanceID {
	s.mu.Lock()
	defer s.mu.Unlock()
	var ids []plan.InstanceID
	due := false
	for id := range s.retrying {
		if e := s.entries[id]; !e.busy && len(s.followed.Of(id)) > 0 {
			ids = append(ids, id)
			due = due || sinceLast >= min(time.Since(e.WantedSince)/4, maxRetryDelay)
		}
	}
	if !due {
		return nil
	}
	for _, id := range ids {
		s.entries[id].busy = true
	}
	return ids
}

// read reads and records the instances. It logs and returns the error of one
// failed call, if there was any.
func (s *Store) read(ctx context.Context, ids []plan.InstanceID, groupAge time.Duration, requested bool) error {
	started := time.Now()
	results := Results{}
	failure := contain.Panic(func() error {
		results = s.client.Describe(ctx, ids, groupAge)
		return nil
	})
	failed := 0
	for _, id := range ids {
		if results[id] == nil {
			results[id] = &Result{Err: errors.New("the read failed unexpectedly; see the controller's log")}
		}
		if callErr, ok := errors.AsType[*CallError](results[id].Err); ok {
			failure = callErr
			failed++
		}
	}
	if failure != nil && ctx.Err() == nil {
		klog.FromContext(ctx).Error(Detail(failure), "Could not read instances; their Nodes keep their labels", "instances", failed)
	}
	s.record(results, started, requested)
	return failure
}

func (s *Store) readByName(ctx context.Context, names []string) {
	started := time.Now()
	err := contain.Panic(func() error {
		results, err := s.client.describeByName(ctx, names)
		maps.DeleteFunc(results, func(_ plan.InstanceID, r *Result) bool { return r.Err != nil })
		s.record(results, started, false)
		return err
	})
	if err != nil && ctx.Err() == nil {
		klog.FromContext(ctx).Error(Detail(err), "Could not read instances ahead by name", "instances", len(names))
	}
}

// sweep forgets the instances that have no Node, and updates the gauges.
func (s *Store) sweep() {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	for id, e := range s.entries {
		if e.busy || now.Sub(e.checked) < unfollowedFor || now.Sub(e.touched) < unfollowedFor {
			continue
		}
		if e.checked = now; len(s.followed.Of(id)) == 0 {
			delete(s.entries, id)
			s.retrying.Delete(id)
		}
	}
	s.metrics.CacheEntries.WithLabelValues("instances").Set(float64(len(s.entries)))
	if !s.lastResync.IsZero() {
		s.metrics.ResyncAge.Set(now.Sub(s.lastResync).Seconds())
	}
}

// sleep reports false if ctx ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
