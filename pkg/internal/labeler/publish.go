package labeler

import (
	"fmt"
	"strings"
	"time"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/nodes"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rollout"
)

const tamperedNote = "The annotation " + plan.RecordAnnotation + " did not match its seal and is rebuilt; " +
	"the taints and ordinary labels that it listed may outlive their tags. " +
	"Find who edited it: a kubelet can, unless the chart's admission policy is on"

// publish updates the gauges, and replaces the Node's whole set of Warnings.
func (c *Controller) publish(v *visit) {
	c.count(v)
	c.Events.Replace(v.node, nodes.Warnings{
		TagSkipped:       skippedNotes(v),
		TagBlocked:       blockedNotes(v),
		RecordTampered:   noteIf(v.result.Record == plan.RecordTampered, tamperedNote),
		TaintWeakened:    outcomeNotes(v, func(o plan.Outcome) bool { return o.Verdict == plan.Weakened }),
		RolloutPaused:    pausedNotes(v),
		LabelsPending:    c.pendingNotes(v),
		LabelConflict:    c.conflictNotes(v),
		StartupTimeout:   v.state.lastWrite.timedOut,
		StartupTaintKept: c.keptNotes(v),
	})
	// The tagger makes this check too, also for a Node that the labeler has no plan for.
	if v.labels() || v.aim == keepHeld {
		c.Events.SetIdentity(v.node, v.result.Identity)
	}
}

func noteIf(applies bool, note string) []string {
	if !applies {
		return nil
	}
	return []string{note}
}

func outcomeNotes(v *visit, applies func(plan.Outcome) bool) (notes []string) {
	for _, outcome := range v.result.Outcomes {
		if applies(outcome) {
			notes = append(notes, outcome.Message())
		}
	}
	return notes
}

func skippedNotes(v *visit) (notes []string) {
	for _, change := range v.spared {
		notes = append(notes, fmt.Sprintf("The taint %q is not set, because the labeler's own pods may have no other Node to run on; "+
			"if it is meant, add it with kubectl taint", change.Target))
	}
	return append(notes, outcomeNotes(v, func(o plan.Outcome) bool { return o.Warns() && o.Verdict.Skipped() })...)
}

func blockedNotes(v *visit) []string {
	// While the Node is uninitialized, its cloud controller manager may still set the same label.
	if plan.IsUninitialized(v.node) {
		return nil
	}
	return outcomeNotes(v, func(o plan.Outcome) bool { return o.Warns() && o.Verdict.Blocked() })
}

func pausedNotes(v *visit) []string {
	if v.answer != rollout.Paused {
		return nil
	}
	var limits []string
	if v.terms.Limit.IsOn() {
		limits = append(limits, fmt.Sprintf("--%s=%s", policy.FlagMaxDisruption, v.terms.Limit))
	}
	if v.terms.PoolLimit.IsOn() {
		limits = append(limits, fmt.Sprintf("--%s=%s", policy.FlagMaxPoolDisruption, v.terms.PoolLimit))
	}
	return []string{fmt.Sprintf("The Node waits to %s, because %s is reached; undo the change that causes this, or let it through with kubectl node-labeler approve",
		strings.Join(describe(v.waiting), ", "), strings.Join(limits, " or "))}
}

// pendingNotes reports the obstacle once it has lasted long enough.
func (c *Controller) pendingNotes(v *visit) []string {
	o, effect := v.obstacle, "The Node's labels cannot be brought up to date yet"
	switch {
	case v.withheld > 0 && !v.terms.AreOn():
		o = obstacle{cause: errNoStatus}
	case o.cause == nil:
		return nil
	case v.hasPlan():
		effect = "The Node's labels may be out of date"
	case plan.HasHold(v.policy, v.node):
		effect = fmt.Sprintf("The Node is held by the taint %s until it can be labelled (--%s bounds that)", plan.HoldOn(v.policy, v.node), policy.FlagStartupTimeout)
	}
	if left := time.Until(o.reportAt); left > 0 {
		c.queue.AddAfter(v.node.Name, left)
		return nil
	}
	return []string{fmt.Sprintf("%s: %v", effect, o.cause)}
}

// conflictNotes lasts until the other writer has left the Node alone for a while.
func (c *Controller) conflictNotes(v *visit) []string {
	r := &v.state.repairs
	if left := time.Until(r.next.Add(peaceTime)); left <= 0 {
		r.conflict = nil
	} else if r.conflict != nil {
		c.queue.AddAfter(v.node.Name, left)
	}
	return r.conflict
}

func (c *Controller) keptNotes(v *visit) []string {
	if v.terms.StartupTaintSince.IsZero() || v.policy == c.Policy || !plan.HasTaint(v.node, c.Policy.StartupTaint) {
		return nil
	}
	var entries []string
	for _, taint := range v.node.Spec.Taints {
		if taint.Key == c.Policy.StartupTaint {
			entries = append(entries, policy.Edit{Key: taint.Key, Effect: taint.Effect, Removes: true}.String())
		}
	}
	return []string{fmt.Sprintf("The taint %q is not lifted, because the Node is older than that setting of --%s and the taint may be a real one; "+
		"correct the setting, or add %s to --%s", c.Policy.StartupTaint, policy.FlagStartupTaint, strings.Join(entries, ","), policy.FlagApprovedChanges)}
}
