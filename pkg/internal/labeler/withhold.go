package labeler

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/awsapi"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/facts"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/instances"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rollout"
)

// countWait is how long a new label or annotation waits for the Node's disruptions to be counted,
// so that one write does for both. Counting normally takes up to two seconds.
const countWait = 5 * time.Second

// permit says which of a decision's Steps may be applied now, and why the others may not.
type permit struct {
	rollout.Answer
	// spared has the taints that would lock the labeler's own pods out.
	spared []plan.Step
}

// withhold leaves out of a plan what must not be written yet.
func (c *Controller) withhold(ctx context.Context, d decision, state *nodeState) permit {
	name := d.node.Name
	var p permit
	switch {
	case d.aim == wait:
	case c.Policy.DryRun:
		p.Allowed = plan.Confirmed(d.steps)
		// A pause that a dry run has inherited ends once its cause is gone.
		if !slices.ContainsFunc(d.steps, func(step plan.Step) bool { return step.Reason == plan.Disrupt }) {
			c.Brake.Report(name, nil, c.factsMayStillCome(d))
		}
	default:
		steps := d.steps
		if d.labels() && d.stage.MayHavePods() {
			steps, p.spared = c.spare(ctx, d)
		}
		p.Answer = c.Brake.Report(name, steps, c.factsMayStillCome(d))
		p.Allowed = plan.KeepIsolated(steps, p.Allowed)
	}
	return c.awaitCount(name, p, state)
}

// awaitCount notes since when the Node's disruptions have waited to be counted. At first, its new
// labels and annotations wait with them.
func (c *Controller) awaitCount(name string, p permit, state *nodeState) permit {
	if !p.Uncounted {
		state.uncountedSince = time.Time{}
		return p
	}
	if state.uncountedSince.IsZero() {
		state.uncountedSince = time.Now()
	}
	if left := time.Until(state.uncountedSince.Add(countWait)); left > 0 {
		p.Allowed = slices.DeleteFunc(p.Allowed, func(step plan.Step) bool { return step.Reason == plan.Add })
		c.queue.AddAfter(name, left)
	}
	return p
}

// factsMayStillCome reports whether the plan lacks an answer from AWS that could call for a Mark.
// A pause that ended meanwhile would give the same Marks a new allowance.
func (c *Controller) factsMayStillCome(d decision) bool {
	if d.want == nil || !d.want.HasUnread() {
		return false
	}
	return slices.ContainsFunc(d.snapshot.Gaps.In(c.Policy, (*facts.Source).FeedsRules), func(gap *instances.ReadError) bool {
		return !errors.Is(gap, gap.Source.NotShown) && awsapi.FailureOf(gap.Err) != awsapi.Denied
	})
}

// withheld counts the Steps of a decision that are not to be applied now.
func (p permit) withheld(d decision) int {
	return len(d.steps) - len(p.Allowed)
}

// brakeFleet is the rollout.Fleet.
type brakeFleet struct{ *Controller }

func (f brakeFleet) Wake(name string) { f.queue.Add(name) }

func (f brakeFleet) Members() (all []rollout.Member) {
	for _, name := range f.Nodes.Names() {
		node := f.Nodes.Get(name)
		if node == nil {
			continue
		}
		id, isEC2 := machine.ParseProviderID(node.Spec.ProviderID)
		if !isEC2 {
			continue
		}
		snapshot := f.Store.Peek(id)
		member := rollout.Member{Name: name, Gone: snapshot.IsGone()}
		if snapshot.Current != nil {
			member.Pool, member.Read = snapshot.Current.Pool(), true
		}
		all = append(all, member)
	}
	return all
}
