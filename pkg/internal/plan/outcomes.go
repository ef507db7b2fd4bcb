package plan

import (
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/record"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/wanted"
)

// Outcomes returns the fate of each tag and rule entry on this Node, once all the Steps are applied.
func Outcomes(want *wanted.Node, ledger Ledger, node *v1.Node, steps []Step) []wanted.Outcome {
	last := make(map[keys.Slot]*Step, len(steps))
	for i := range steps {
		last[steps[i].Slot] = &steps[i]
	}
	outcomes := slices.Clone(want.Outcomes)
	for i := range outcomes {
		o := &outcomes[i]
		step := Step{Entry: ledger.of(o.Slot)}
		if last[o.Slot] != nil {
			step = *last[o.Slot]
		}
		switch {
		case o.Verdict != wanted.Applied:
			// A label of the labeler's own is about to go.
			if step.Entry.Owner != record.Labeler && step.IsNoOp() {
				quietenIfPresent(o, node)
			}
		case step.Refusal.Verdict != "":
			o.Verdict, o.Detail = step.Refusal.Verdict, step.Refusal.Detail
		case step.Reason == Adopt:
			o.Owner = wanted.Adopted
		case step.Entry.Owner == record.Others && step.IsNoOp():
			o.Owner = wanted.Theirs
		}
	}
	return outcomes
}

// quietenIfPresent turns off the warning for a refused label or taint that the Node has anyway,
// such as a role that kOps sets.
func quietenIfPresent(o *wanted.Outcome, node *v1.Node) {
	var has bool
	switch {
	case o.Kind == keys.Label && o.Verdict.Blocked():
		has = keys.ValueOn(node, o.Slot) == keys.ValueOf(o.Value)
	case o.Kind == keys.Taint && (o.Verdict.Blocked() || o.Verdict == wanted.InvalidTaint):
		has = slices.ContainsFunc(node.Spec.Taints, func(t v1.Taint) bool {
			return t.Key == o.Key && t.Value == o.Value && (o.Effect == "" || o.Effect == t.Effect)
		})
	}
	if has {
		o.Quiet, o.Detail = true, "the Node has it from elsewhere, so nothing is lost"
	}
}
