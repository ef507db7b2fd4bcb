// Package instances keeps what is known about each instance, and decides when to
// read it again.
//
// A source (facts.Source) is an AWS call that describes one kind of thing, such as
// instances or Auto Scaling groups. The Store caches one reading for each thing, so a
// thousand instances share one read of their group. An instance's Snapshot is assembled
// from its readings. The file read.go follows a read from the request to the answer.
package instances

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/awsapi"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/facts"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/metrics"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
)

// ErrSlow means that a read was asked for, but has not come back yet.
var ErrSlow = errors.New("AWS has not answered yet")

// Config is what a Store works with.
type Config struct {
	Policy  *policy.Policy
	AWS     *awsapi.Client
	Metrics *metrics.Metrics
	// HasNode reports whether a Node claims the instance with this ID or private
	// DNS name. The Store forgets the other instances.
	HasNode func(idOrName string) bool
}

// Store reads instances in shared batches, and caches them by instance ID.
type Store struct {
	Config
	sources []*facts.Source
	// holding has the sources that a joining Node waits for.
	holding   sets.Set[*facts.Source]
	lanes     map[route]*lane
	names     *lane
	listeners []Listener

	mu       sync.Mutex
	entries  map[machine.InstanceID]*entry
	readings map[thing]*reading
	// answered is closed and replaced whenever a call has come back.
	answered chan struct{}
	// lastResync is zero unless this replica resyncs.
	lastResync time.Time
}

// route identifies a lane. There is one lane for each source, urgency and level.
type route struct {
	source  *facts.Source
	urgency urgency
	level   level
}

// Listener is told of each read of an instance, good or bad. changed is false
// if the read confirmed what was known. It must not block.
type Listener func(id machine.InstanceID, changed bool)

// Snapshot is what is known about an instance.
type Snapshot struct {
	// Reads has the last good answers. Current is nil while the instance is unknown.
	machine.Reads
	// ReadAt is when the last good read of the instance's own tags began.
	ReadAt time.Time
	// Err is a *ReadError that says why the instance is unknown, or why a part of
	// Reads is out of date. Since is when that began.
	Err   error
	Since time.Time
	// Gaps has an error for each source that holds no Node, and that fails or has yet to answer.
	// Only that source's facts are then unread or out of date.
	Gaps Gaps
}

// IsGone reports whether AWS no longer shows the instance, or a group that it belongs to.
func (s Snapshot) IsGone() bool {
	failure, failed := errors.AsType[*ReadError](s.Err)
	return failed && failure.Source.IsOwn && errors.Is(failure, failure.Source.NotShown)
}

// Gaps are in the order of facts.All.
type Gaps []*ReadError

// In returns those whose source is chosen, such as by (*facts.Source).FeedsTags.
func (g Gaps) In(p *policy.Policy, chosen func(*facts.Source, *policy.Policy) bool) Gaps {
	return slices.DeleteFunc(slices.Clone(g), func(gap *ReadError) bool { return !chosen(gap.Source, p) })
}

// ReadError says what could not be read, where and why.
type ReadError struct {
	Source      *facts.Source
	Key, Region string
	Err         error
}

func (e *ReadError) Error() string {
	return fmt.Sprintf("reading %s %q in %s: %v", e.Source.Name, e.Key, e.Region, e.Err)
}

func (e *ReadError) Unwrap() error { return e.Err }

// NewStore returns a Store that calls nothing until Run.
func NewStore(config Config) *Store {
	s := &Store{
		Config:   config,
		sources:  facts.UsedBy(config.Policy),
		holding:  sets.New[*facts.Source](),
		lanes:    map[route]*lane{},
		entries:  map[machine.InstanceID]*entry{},
		readings: map[thing]*reading{},
		answered: make(chan struct{}),
	}
	for _, source := range s.sources {
		if source.Holds(s.Policy) {
			s.holding.Insert(source)
		}
		for u := range urgencies {
			p := newPace(u)
			for l := range levels {
				via := route{source, u, l}
				s.lanes[via] = newLane(p, source.PerCall/splitBy[l],
					func(key string) (string, bool) { return s.isDue(via, key) },
					func(ctx context.Context, keys []string) bool { return s.read(ctx, via, keys) })
			}
		}
	}
	s.names = newLane(newPace(joining), facts.Instance.PerCall, func(string) (string, bool) { return "", true }, s.readByName)
	return s
}

// OnRead registers a Listener. It must be called before Run.
func (s *Store) OnRead(listener Listener) {
	s.listeners = append(s.listeners, listener)
}

// Run serves requests until ctx ends. Every replica runs it, for the webhook.
func (s *Store) Run(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	for _, lane := range s.lanes {
		wg.Go(func() { lane.run(ctx) })
	}
	wg.Go(func() { s.names.run(ctx) })
	wait.Until(s.sweep, sweepPeriod, ctx.Done())
}
