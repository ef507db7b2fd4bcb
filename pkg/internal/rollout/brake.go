// Package rollout is the disruption limit. Its Brake counts the running Nodes that have been
// disrupted, and pauses when one more would pass a limit.
//
// A Node is disrupted in three steps:
//
//  1. A worker reports the Node's Steps (Report), and gets back those that need no count.
//  2. The status writer has the Brake decide on all that has been reported, and stores the
//     result (Commit).
//  3. Once that is stored, the Brake wakes the Node. The worker reports again, and gets the rest.
//
// Report goes only by a State that has been stored. So a leader that crashes, is replaced, or cannot
// write the status disrupts no Node that the next leader does not know of.
package rollout

import (
	"maps"
	"sync"
	"time"

	"k8s.io/utils/clock"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
)

// Fleet is the Brake's view of the Nodes.
type Fleet interface {
	// Members lists the Nodes that are EC2 instances.
	Members() []Member
	// Wake has a Node planned again. It must not block.
	Wake(name string)
}

// NoFleet is the Fleet of a release that does not run the labeler.
type NoFleet struct{}

// Members returns none.
func (NoFleet) Members() []Member { return nil }

// Wake does nothing.
func (NoFleet) Wake(string) {}

// Brake enforces the limits. Workers may call it at any time, but only one goroutine may call
// Restore and Commit.
type Brake struct {
	given Limits
	fleet Fleet
	clock clock.PassiveClock
	// pools is what is kept of the last census.
	pools census

	mu sync.Mutex
	// state is the one that was stored last. It grants nothing until Restore has been called.
	state    State
	requests requests
	// told has what each Node with a request was last told, so that it is woken only for news.
	told map[Digest]verdicts
}

// New returns a Brake for the limits that the configuration gives.
func New(given Limits, fleet Fleet, clock clock.PassiveClock) *Brake {
	return &Brake{
		given: given, fleet: fleet, clock: clock,
		state: State{}.Under(given), requests: requests{}, told: map[Digest]verdicts{},
	}
}

// now is in whole seconds, as all stored times are.
func (b *Brake) now() time.Time {
	return b.clock.Now().Truncate(time.Second).UTC()
}

// State returns the one in force.
func (b *Brake) State() State {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.state
}

// Answer is the Brake's word on a Node's Steps.
type Answer struct {
	// Allowed has the Steps that may be applied now.
	Allowed []plan.Step
	// Paused has those that wait for an approval or an undo.
	Paused []plan.Step
	// Uncounted is set if some are due, but no stored State has let them through or paused them yet.
	// It is not set in the 10 minutes after the loss of the status, since that wait is meant.
	Uncounted bool
}

// Report takes all the Steps that are planned for a running Node, in place of the last ones. It is
// called with none for a Node that is gone. factsUnread is set if Marks may be missing from them.
func (b *Brake) Report(name string, steps []plan.Step, factsUnread bool) Answer {
	verdicts, isLost := b.ask(name, disruptionsIn(steps), factsUnread)

	answer := Answer{Allowed: make([]plan.Step, 0, len(steps))}
	for _, step := range steps {
		verdict := granted
		if step.Reason == plan.Disrupt {
			verdict = verdicts.of(step.Disruption)
		} else if step.Unconfirmed {
			verdict = early
		}
		switch verdict {
		case granted:
			answer.Allowed = append(answer.Allowed, step)
		case approved:
			step.Reason, step.Disruption = plan.Approved, ""
			answer.Allowed = append(answer.Allowed, step)
		case paused:
			answer.Paused = append(answer.Paused, step)
		case uncounted:
			answer.Uncounted = !isLost
		case early:
		}
	}
	return answer
}

func (b *Brake) ask(name string, disruptions []disruption, factsUnread bool) (_ verdicts, isLost bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(disruptions)+len(b.requests) == 0 {
		return verdicts{}, false
	}
	node, now := DigestOf(name), b.now()
	r := b.requests.replace(name, disruptions, factsUnread, now)
	if r == nil {
		delete(b.told, node)
		return verdicts{}, false
	}
	b.told[node] = r.verdicts(b.state, now)
	return b.told[node], b.state.IsLost(now)
}

// Restore takes over what the last leader stored. It may be called again, and then keeps what the
// Brake has counted meanwhile.
func (b *Brake) Restore(stored State) {
	b.mu.Lock()
	defer b.mu.Unlock()
	stored = stored.Under(b.given)
	for kind, count := range b.state.Counts {
		stored.Counts[kind] = stored.Counts[kind].merged(count)
	}
	for node, inherited := range stored.inheritedRequests() {
		if b.requests[node] == nil {
			b.requests[node] = inherited
		}
	}
	b.state = stored
}

// Commit decides on all that has been reported, applies the Approval if it is new, and hands the
// resulting State to store. The decision takes effect only if store returns nil.
func (b *Brake) Commit(approval Approval, store func(State) error) error {
	b.mu.Lock()
	state := b.state
	r := round{now: b.now(), limits: state.Limits, requests: maps.Clone(b.requests), approval: approval}
	b.mu.Unlock()

	if len(r.requests) > 0 {
		r.census = b.pools.next(b.fleet.Members(), state)
		b.pools = census{pools: r.census.pools}
	}
	next := state.next(r)
	if err := store(next); err != nil {
		return err
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	b.state = next
	now := b.now()
	for node, asked := range b.requests {
		_, isMember := r.census.members[node]
		switch {
		case asked.name == "" && !isMember:
			// The Node left before this leader could see it.
			delete(b.requests, node)
		case asked.name != "" && b.told[node] != asked.verdicts(next, now):
			b.fleet.Wake(asked.name)
		}
	}
	return nil
}
