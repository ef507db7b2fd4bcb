package labeler

import (
	"fmt"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/join"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/nodes"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/record"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/wanted"
)

const tamperedNote = "The annotation " + record.Annotation + " did not match its seal and is rebuilt; " +
	"the taints and ordinary labels that it listed may outlive their tags. " +
	"Find who edited it: a kubelet can, unless the chart's admission policy is on"

// uncountedGrace is how long a disruption may wait for the status before an Event reports it.
const uncountedGrace = time.Minute

// publish updates the gauges, and replaces the Node's whole set of Warnings.
func (c *Controller) publish(d decision, p permit, done result, state *nodeState) {
	outcomes := d.outcomes()
	c.measure(d, p, done, outcomes, state)
	c.Events.Replace(d.node, nodes.Warnings{
		TagSkipped:       skippedNotes(p, outcomes),
		TagBlocked:       blockedNotes(d.node, outcomes),
		RecordTampered:   noteIf(d.isTampered(), tamperedNote),
		TaintWeakened:    outcomeNotes(outcomes, func(o wanted.Outcome) bool { return o.Verdict == wanted.Weakened }),
		RolloutPaused:    c.pausedNotes(p),
		LabelsPending:    c.pendingNotes(d, p, done, state),
		LabelConflict:    c.conflictNotes(state),
		StartupTimeout:   state.lastWrite.timedOut,
		StartupTaintKept: c.keptNotes(d.subject),
	})
	// The tagger makes this check too, also for a Node that the labeler has no plan for.
	if d.want != nil {
		c.Events.SetIdentity(d.node, d.want.Identity)
	}
}

func (d decision) outcomes() []wanted.Outcome {
	if d.want == nil {
		return nil
	}
	return plan.Outcomes(d.want, d.ledger, d.node, d.steps)
}

func (d decision) isTampered() bool {
	return d.want != nil && d.ledger.IsTamperedOn(d.node)
}

func noteIf(applies bool, note string) []string {
	if !applies {
		return nil
	}
	return []string{note}
}

func outcomeNotes(outcomes []wanted.Outcome, applies func(wanted.Outcome) bool) (notes []string) {
	for _, outcome := range outcomes {
		if applies(outcome) {
			notes = append(notes, outcome.Message())
		}
	}
	return notes
}

func skippedNotes(p permit, outcomes []wanted.Outcome) (notes []string) {
	for _, step := range p.spared {
		notes = append(notes, fmt.Sprintf("The taint %q is not set, because the labeler's own pods have no other Node to run on; "+
			"if it is meant, add a Node for them or let them tolerate it", step.Target()))
	}
	return append(notes, outcomeNotes(outcomes, func(o wanted.Outcome) bool { return o.Warns() && o.Verdict.Skipped() })...)
}

func blockedNotes(node *v1.Node, outcomes []wanted.Outcome) []string {
	// While the Node is uninitialized, its cloud controller manager may still set the same label.
	if join.IsUninitialized(node) {
		return nil
	}
	return outcomeNotes(outcomes, func(o wanted.Outcome) bool { return o.Warns() && o.Verdict.Blocked() })
}

func (c *Controller) pausedNotes(p permit) []string {
	if len(p.Paused) == 0 {
		return nil
	}
	changes := make([]string, len(p.Paused))
	for i, step := range p.Paused {
		changes[i] = fmt.Sprintf("%s (a %s)", step.Change, step.Disruption)
	}
	limits := c.Brake.State().Limits
	return []string{fmt.Sprintf("The Node waits to %s, because --%s=%s or --%s=%s is reached; "+
		"if a mistake causes this, undo that, and otherwise let it through with kubectl node-labeler approve",
		strings.Join(changes, ", "), policy.FlagMaxDisruption, limits.Limit, policy.FlagMaxPoolDisruption, limits.PoolLimit)}
}

// pendingNotes reports the obstacle once it has lasted long enough.
func (c *Controller) pendingNotes(d decision, p permit, done result, state *nodeState) []string {
	o, effect := done.obstacle, "The Node's labels cannot be brought up to date yet"
	switch {
	case o.cause == nil && p.Uncounted:
		o = obstacle{cause: errNoStatus, reportAt: state.uncountedSince.Add(uncountedGrace)}
	case o.cause == nil:
		return nil
	case done.hasPlan:
		effect = "The Node's labels may be out of date"
	case join.HasHold(d.policy, d.node):
		effect = fmt.Sprintf("The Node is held by the taint %s until it can be labelled (--%s bounds that)", join.HoldOn(d.policy, d.node), policy.FlagStartupTimeout)
	}
	if left := time.Until(o.reportAt); left > 0 {
		c.queue.AddAfter(d.node.Name, left)
		return nil
	}
	return []string{fmt.Sprintf("%s: %v", effect, o.cause)}
}

// conflictNotes lasts until the other writer has left the Node alone for a while.
func (c *Controller) conflictNotes(state *nodeState) []string {
	r := &state.repairs
	if left := time.Until(r.next.Add(peaceTime)); left <= 0 {
		r.conflict = nil
	} else if r.conflict != nil {
		c.queue.AddAfter(state.name, left)
	}
	return r.conflict
}

func (c *Controller) keptNotes(s subject) []string {
	if !c.keepsKey(s) || s.handover == nil || s.handover.Unreachable {
		return nil
	}
	var entries []string
	for _, taint := range s.node.Spec.Taints {
		if taint.Key == c.Policy.StartupTaint {
			entries = append(entries, removalOf(taint).String())
		}
	}
	return []string{fmt.Sprintf("The taint %q is not lifted, because the Node is older than that setting of --%s and the taint may be a real one; "+
		"correct the setting, or add %s to --%s", c.Policy.StartupTaint, policy.FlagStartupTaint, strings.Join(entries, ","), policy.FlagApprovedChanges)}
}
