package rollout

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
)

// request is the disruptions that one Node is to get. It is never changed.
type request struct {
	name  string
	steps []plan.Step
	// covers has the changes as they were first asked for, and digest is their hash. Both stand for as
	// long as the Node asks for no other change. So a kubelet that makes one of the changes itself
	// does not spoil an approval.
	covers covers
	digest Digest
	since  time.Time
	// unheard has the kinds for which a former leader left the Node waiting, and about which
	// this one knows nothing yet.
	unheard []plan.Disruption
}

// inheritedRequests stand for the Nodes that a former leader left waiting or approved.
func (s State) inheritedRequests() map[Digest]*request {
	requests := map[Digest]*request{}
	for _, nodes := range []map[Digest]Digest{s.Approved, s.Waiting} {
		for node, changes := range nodes {
			requests[node] = &request{digest: changes, unheard: plan.Disruptions}
		}
	}
	return requests
}

func disruptionsIn(steps []plan.Step) []plan.Step {
	return plan.Filter(steps, func(step plan.Step) bool { return step.Reason == plan.Disrupt })
}

// followedBy returns the request that takes the place of r, or nil if there is none. r may be nil.
func (r *request) followedBy(name string, steps []plan.Step, factsUnread bool, now time.Time) *request {
	var next request
	if r != nil {
		next = *r
	}
	marksUnheard := factsUnread && slices.Contains(next.unheard, plan.Mark)
	if len(steps) == 0 && !marksUnheard {
		return nil
	}
	next.name, next.steps, next.unheard = name, steps, nil
	if marksUnheard {
		next.unheard = []plan.Disruption{plan.Mark}
	}
	if !slices.ContainsFunc(steps, func(step plan.Step) bool { return !next.covers.include(step) }) {
		return &next
	}
	lines := make([]string, len(steps))
	for i, step := range steps {
		lines[i] = step.String()
	}
	next.covers, next.digest, next.since = coversOf(steps), DigestOf(strings.Join(lines, "\n")), now
	return &next
}

// covers is a sorted set of changes. With thousands of Nodes waiting, a map for each would take
// megabytes more.
type covers []keys.Change

func coversOf(steps []plan.Step) covers {
	all := make(covers, len(steps))
	for i, step := range steps {
		all[i] = step.Change
	}
	slices.SortFunc(all, compareCovers)
	return all
}

func (c covers) include(step plan.Step) bool {
	_, found := slices.BinarySearchFunc(c, step.Change, compareCovers)
	return found
}

// compareCovers leaves out the old value, which a kubelet may be able to change.
func compareCovers(a, b keys.Change) int {
	return cmp.Or(a.Compare(b.Slot), cmp.Compare(a.To, b.To))
}

func (r *request) has(kind plan.Disruption) bool {
	return slices.ContainsFunc(r.steps, func(step plan.Step) bool { return step.Disruption == kind })
}

// mayHave reports whether the Node has a disruption of this kind, or may turn out to.
func (r *request) mayHave(kind plan.Disruption) bool {
	return r.has(kind) || slices.Contains(r.unheard, kind)
}

// isDue reports whether the Node is ready for its disruptions of one kind. They are written together, so
// one that needs a second read of AWS holds back the others. Its Changes also wait for its Revocations,
// so that it never keeps an isolation label without the taint.
func (r *request) isDue(kind plan.Disruption, s State, now time.Time) bool {
	if !r.has(kind) || slices.ContainsFunc(r.steps, func(step plan.Step) bool { return step.Disruption == kind && step.Unconfirmed }) {
		return false
	}
	return kind != plan.Change || !r.has(plan.Revocation) || r.verdict(plan.Revocation, s, now) == granted
}

// isApproved reports whether an Approval names just these changes.
func (r *request) isApproved(s State) bool {
	// Release 0.2 could store a second Digest after a comma, for what was left after a first write.
	approved, found := s.Approved[DigestOf(r.name)]
	return found && slices.Contains(strings.Split(string(approved), ","), string(r.digest))
}

// verdict is the State's word on a Node's disruptions of one kind.
type verdict int

const (
	// early disruptions need a second read of AWS, or wait for a Revocation that does.
	early verdict = iota
	// uncounted disruptions are due, but no stored State says yet whether they may be made.
	uncounted
	paused
	granted
	approved
)

func (r *request) verdict(kind plan.Disruption, s State, now time.Time) verdict {
	node, count := DigestOf(r.name), s.Counts[kind]
	switch {
	case !r.has(kind):
		return early
	case r.isApproved(s):
		// All are written at once, so that the Digest is never that of changes that are half made.
		if slices.ContainsFunc(r.steps, func(step plan.Step) bool { return step.Unconfirmed }) {
			return early
		}
		return approved
	case count.Waiting.Has(node), kind == plan.Change && r.verdict(plan.Revocation, s, now) == paused:
		return paused
	case !r.isDue(kind, s, now):
		return early
	case count.grants(node, now):
		return granted
	default:
		return uncounted
	}
}

// verdicts has one for each kind.
type verdicts map[plan.Disruption]verdict

func (r *request) verdicts(s State, now time.Time) verdicts {
	all := verdicts{}
	for _, kind := range plan.Disruptions {
		all[kind] = r.verdict(kind, s, now)
	}
	return all
}
