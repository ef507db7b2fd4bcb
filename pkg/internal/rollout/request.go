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
	name        string
	disruptions []disruption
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
func (s State) inheritedRequests() requests {
	inherited := requests{}
	for _, nodes := range []map[Digest]Digest{s.Approved, s.Waiting} {
		for node, changes := range nodes {
			inherited[node] = &request{digest: changes, unheard: plan.Disruptions[:]}
		}
	}
	return inherited
}

// disruption is the part of a Step that the Brake goes by.
type disruption struct {
	keys.Change
	kind        plan.Disruption
	unconfirmed bool
}

func disruptionsIn(steps []plan.Step) (all []disruption) {
	for _, step := range steps {
		if step.Reason == plan.Disrupt {
			all = append(all, disruption{Change: step.Change, kind: step.Disruption, unconfirmed: step.Unconfirmed})
		}
	}
	return all
}

// requests has one for each Node that is to be disrupted.
type requests map[Digest]*request

// replace makes these disruptions the Node's request, and returns it. That is nil if none is left.
func (all requests) replace(name string, disruptions []disruption, factsUnread bool, now time.Time) *request {
	node := DigestOf(name)
	next := all[node].followedBy(name, disruptions, factsUnread, now)
	if next == nil {
		delete(all, node)
	} else {
		all[node] = next
	}
	return next
}

// followedBy returns the request that takes the place of r, or nil if there is none. r may be nil.
func (r *request) followedBy(name string, disruptions []disruption, factsUnread bool, now time.Time) *request {
	var next request
	if r != nil {
		next = *r
	}
	marksUnheard := factsUnread && slices.Contains(next.unheard, plan.Mark)
	if len(disruptions) == 0 && !marksUnheard {
		return nil
	}
	next.name, next.disruptions, next.unheard = name, disruptions, nil
	if marksUnheard {
		next.unheard = []plan.Disruption{plan.Mark}
	}
	if !slices.ContainsFunc(disruptions, func(d disruption) bool { return !next.covers.include(d.Change) }) {
		return &next
	}
	lines := make([]string, len(disruptions))
	for i, d := range disruptions {
		lines[i] = d.String()
	}
	next.covers, next.digest, next.since = coversOf(disruptions), DigestOf(strings.Join(lines, "\n")), now
	return &next
}

// covers is a sorted set of changes. With thousands of Nodes waiting, a map for each would take
// megabytes more.
type covers []keys.Change

func coversOf(disruptions []disruption) covers {
	all := make(covers, len(disruptions))
	for i, d := range disruptions {
		all[i] = d.Change
	}
	slices.SortFunc(all, compareCovers)
	return all
}

func (c covers) include(change keys.Change) bool {
	_, found := slices.BinarySearchFunc(c, change, compareCovers)
	return found
}

// compareCovers leaves out the old value, which a kubelet may be able to change.
func compareCovers(a, b keys.Change) int {
	return cmp.Or(a.Compare(b.Slot), cmp.Compare(a.To, b.To))
}

func (r *request) has(kind plan.Disruption) bool {
	return slices.ContainsFunc(r.disruptions, func(d disruption) bool { return d.kind == kind })
}

// mayHave reports whether the Node has a disruption of this kind, or may turn out to.
func (r *request) mayHave(kind plan.Disruption) bool {
	return r.has(kind) || slices.Contains(r.unheard, kind)
}

// isDue reports whether the Node is ready for its disruptions of one kind. They are written together, so
// one that needs a second read of AWS holds back the others. Its Changes also wait for its Revocations,
// so that it never keeps an isolation label without the taint.
func (r *request) isDue(kind plan.Disruption, s State, now time.Time) bool {
	if !r.has(kind) || slices.ContainsFunc(r.disruptions, func(d disruption) bool { return d.kind == kind && d.unconfirmed }) {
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
		if slices.ContainsFunc(r.disruptions, func(d disruption) bool { return d.unconfirmed }) {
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

// verdicts has one for each of plan.Disruptions.
type verdicts [len(plan.Disruptions)]verdict

func (r *request) verdicts(s State, now time.Time) (all verdicts) {
	for i, kind := range plan.Disruptions {
		all[i] = r.verdict(kind, s, now)
	}
	return all
}

func (v verdicts) of(kind plan.Disruption) verdict {
	return v[slices.Index(plan.Disruptions[:], kind)]
}
