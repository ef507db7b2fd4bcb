package rollout

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
)

// round is all that one decision goes by.
type round struct {
	now      time.Time
	limits   Limits
	census   census
	requests requests
	approval Approval
}

// next returns the State that follows from what has been asked for and approved. It is pure.
func (s State) next(r round) State {
	next := s
	next.Approved, next.ApprovalTaken = s.approvedAfter(r), cmp.Or(r.approval.ID, s.ApprovalTaken)
	next.Counts, next.Waiting = map[plan.Disruption]Count{}, map[Digest]Digest{}
	for _, kind := range plan.Disruptions {
		waits := func(node Digest) bool {
			member, present := r.census.members[node]
			_, isApproved := next.Approved[node]
			return present && !member.Gone && !isApproved && r.requests[node] != nil && r.requests[node].mayHave(kind)
		}
		count := s.Counts[kind].next(r, waits, next.due(kind, r))
		if len(count.Disrupted)+len(count.Waiting) > 0 {
			next.Counts[kind] = count
		}
		for node := range count.Waiting {
			next.Waiting[node] = r.requests[node].digest
		}
	}
	next.Pauses = s.pausesAt(r.now, next.Counts[plan.Change].isPaused() || next.Counts[plan.Revocation].isPaused())
	next.Summary, next.ToApprove, next.Unread = next.summarize(r)
	return next
}

// approvedAfter returns the approvals that still stand. One stands for as long as its Node asks for
// the very changes that it names.
func (s State) approvedAfter(r round) map[Digest]Digest {
	all := map[Digest]Digest{}
	maps.Copy(all, s.Approved)
	if r.approval.ID != s.ApprovalTaken {
		for node, changes := range r.approval.Waiting {
			if s.Waiting[node] == changes {
				all[node] = changes
			}
		}
	}
	s.Approved = all
	maps.DeleteFunc(all, func(node, _ Digest) bool {
		_, present := r.census.members[node]
		asked := r.requests[node]
		return !present || asked == nil || len(asked.disruptions) > 0 && !asked.isApproved(s)
	})
	return all
}

// due returns the Nodes that are ready to be counted for one kind, always in the same order.
func (s State) due(kind plan.Disruption, r round) (nodes []Digest) {
	if s.IsLost(r.now) {
		return nil
	}
	for node, asked := range r.requests {
		if _, isApproved := s.Approved[node]; !isApproved && asked.isDue(kind, s, r.now) {
			nodes = append(nodes, node)
		}
	}
	slices.Sort(nodes)
	return nodes
}
