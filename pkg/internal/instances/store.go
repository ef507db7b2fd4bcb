package instances

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/metrics"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
)

const (
	// MaxJoinAge is the age of the oldest read that a joining Node is planned from.
	MaxJoinAge = 5 * time.Second

	// patience is how long anyone waits for one request. It leaves the webhook
	// room to answer within 2 s.
	patience = 1500 * time.Millisecond

	// maxQueued bounds what callers of the webhook can pile up.
	maxQueued = 4 * maxBatch

	// A new instance can show before its tags do, for up to tagsTrailFor by
	// AWS's advice. Its Node waits tagsGrace for them.
	tagsTrailFor = 5 * time.Minute
	tagsGrace    = 5 * time.Second
)

// ErrSlow means that the read was asked for, but has not come back yet.
var ErrSlow = errors.New("AWS has not answered yet")

var errNoTagsYet = errors.New("EC2 shows no tags on the new instance yet")

// Followed is the set of instances that the Store keeps reading.
type Followed interface {
	Instances() []plan.InstanceID
	// Of returns the Nodes of an instance, and nothing for one not followed.
	Of(plan.InstanceID) []string
}

// Snapshot is what is known about an instance. Current is nil until a read has
// succeeded, and outlives the reads that fail after that.
type Snapshot struct {
	plan.Reads
	ReadAt time.Time
	// Err is set if the latest read failed.
	Err error
	// WantedSince is set from a request until a read succeeds.
	WantedSince time.Time
}

// Fresh reports whether a joining Node may be planned from the snapshot.
func (s Snapshot) Fresh() bool {
	return s.Current != nil && time.Since(s.ReadAt) <= MaxJoinAge
}

// Store reads instances in shared batches and caches them, by instance ID.
//
// An instance is read when it is requested, again and again until that works,
// and from then on at each resync. Nothing else causes a call.
type Store struct {
	client       *Client
	followed     Followed
	resyncPeriod time.Duration
	metrics      *metrics.Metrics
	listeners    []func(plan.InstanceID)
	wake         chan struct{}

	mu          sync.Mutex
	entries     map[plan.InstanceID]*entry
	queue       []plan.InstanceID
	queuedNames sets.Set[string]
	retrying    sets.Set[plan.InstanceID]
	lastResync  time.Time
}

type entry struct {
	Snapshot
	// busy is set while a requested read is queued or under way.
	busy bool
	// started is when the read behind the snapshot began.
	started time.Time
	// touched delays the eviction of an entry that no Node has yet.
	touched time.Time
	// checked is when the entry was last found to have a Node.
	checked time.Time
	// changed, if someone waits, is closed after the next read.
	changed chan struct{}
}

// NewStore returns a Store that does nothing until Run.
func NewStore(client *Client, followed Followed, resyncPeriod time.Duration, m *metrics.Metrics) *Store {
	return &Store{
		client:       client,
		followed:     followed,
		resyncPeriod: resyncPeriod,
		metrics:      m,
		wake:         make(chan struct{}, 1),
		entries:      map[plan.InstanceID]*entry{},
		queuedNames:  sets.New[string](),
		retrying:     sets.New[plan.InstanceID](),
	}
}

// OnRead registers a function to call after each read of an instance, good or
// bad. It must be called before Run, and the function must not block.
func (s *Store) OnRead(listener func(plan.InstanceID)) {
	s.listeners = append(s.listeners, listener)
}

// Get returns what is known, without asking AWS.
func (s *Store) Get(id plan.InstanceID) Snapshot {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e := s.entries[id]; e != nil {
		return e.Snapshot
	}
	return Snapshot{}
}

// Request asks for a new read of the instances, and returns at once. Asking
// again before one has succeeded changes nothing.
func (s *Store) Request(ids ...plan.InstanceID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, id := range ids {
		if e := s.entryLocked(id); e.WantedSince.IsZero() {
			s.enqueueLocked(id, e)
		}
	}
}

// RequestByName reads the instances with these private DNS names, once, so that
// they are at hand when their IDs are known.
func (s *Store) RequestByName(names ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queuedNames.Insert(names...)
	s.signal()
}

// Await returns a fresh snapshot, or says why there is none.
//
// Its wait ends a fixed time after the instance was first requested, and it does
// not wait at all while calls fail. So when AWS is down, Nodes that are handled
// one after another do not each add a wait of their own.
func (s *Store) Await(ctx context.Context, id plan.InstanceID) (Snapshot, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for asked := false; ; {
		s.mu.Lock()
		snapshot, changed, err := s.awaitLocked(id, &asked)
		s.mu.Unlock()
		if changed == nil {
			return snapshot, err
		}
		select {
		case <-changed:
		case <-time.After(time.Until(snapshot.WantedSince.Add(patience))):
			return snapshot, ErrSlow
		case <-ctx.Done():
			return snapshot, ErrSlow
		}
	}
}

// awaitLocked returns a channel if there is a read to wait for.
func (s *Store) awaitLocked(id plan.InstanceID, asked *bool) (Snapshot, <-chan struct{}, error) {
	if s.entries[id] == nil && len(s.queue) >= maxQueued {
		return Snapshot{}, nil, ErrSlow
	}
	e := s.entryLocked(id)
	notVisible := errors.Is(e.Err, ErrNotVisible)
	switch {
	case e.Fresh():
		return e.Snapshot, nil, nil
	case e.WantedSince.IsZero(), notVisible && !e.busy && !*asked:
		// The caller may know better than the back-off: the stock controller
		// comes here only once it has seen the instance itself.
		s.enqueueLocked(id, e)
		*asked = true
	case !e.busy, e.Err != nil && !notVisible && !*asked:
		return e.Snapshot, nil, cmp.Or(e.Err, ErrSlow)
	}
	if e.changed == nil {
		e.changed = make(chan struct{})
	}
	return e.Snapshot, e.changed, nil
}

func (s *Store) entryLocked(id plan.InstanceID) *entry {
	e := s.entries[id]
	if e == nil {
		e = &entry{touched: time.Now()}
		s.entries[id] = e
	}
	return e
}

func (s *Store) enqueueLocked(id plan.InstanceID, e *entry) {
	e.WantedSince, e.touched = time.Now(), time.Now()
	if !e.busy {
		e.busy = true
		s.queue = append(s.queue, id)
		s.signal()
	}
}

func (s *Store) signal() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// record stores the results of a read that began at started. For a requested
// read, it ends the entries' busy spell.
func (s *Store) record(results Results, started time.Time, requested bool) {
	s.mu.Lock()
	for id, result := range results {
		e := s.entryLocked(id)
		e.busy = e.busy && !requested
		// A slow call must not undo the answer to a later one.
		if started.After(e.started) {
			e.started = started
			e.update(result)
		}
		if e.WantedSince.IsZero() {
			s.retrying.Delete(id)
		} else if !e.busy {
			s.retrying.Insert(id)
		}
		if e.changed != nil {
			close(e.changed)
			e.changed = nil
		}
	}
	s.mu.Unlock()

	for id := range results {
		for _, listener := range s.listeners {
			listener(id)
		}
	}
}

func (e *entry) update(result *Result) {
	err, instance := result.Err, result.Instance
	if err == nil && len(instance.Tags) == 0 && e.Current == nil &&
		time.Since(instance.LaunchTime) < tagsTrailFor && time.Since(e.touched) < tagsGrace {
		err = errNoTagsYet
	}
	if err != nil {
		e.Previous, e.Err = nil, err
		return
	}
	// Equal reads share one value, so that callers can compare pointers.
	if reflect.DeepEqual(instance, e.Current) {
		instance = e.Current
	}
	// Two results built on one read of a group's tags are not two reads.
	if e.Err == nil && result.At.After(e.ReadAt) {
		e.Previous = e.Current
	}
	e.Current, e.ReadAt, e.Err, e.WantedSince = instance, result.At, nil, time.Time{}
}
