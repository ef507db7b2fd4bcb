package plan

import (
	"slices"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/record"
)

// An isolation label draws sensitive pods to a Node, and a taint keeps the others off. One of the two
// may have to wait while the other could be written. The functions here see to it that the Node is
// then not left with the label alone.

// gainsIsolation reports whether an isolation label is to get a value that it has not had.
func (p planner) gainsIsolation() bool {
	for slot := range p.want.Slots() {
		value := p.want.Of(slot).Value
		isNew := value != keys.Absent && value != keys.ValueOn(p.node, slot) && value != p.ledger.of(slot).Value
		if slot.IsIsolationLabel() && isNew {
			return true
		}
	}
	return false
}

// keepTaintsWithIsolation is for a fact that decides an isolation label. The taints that facts decide
// then count as Changes, so that the Node never has the label without them.
func (p planner) keepTaintsWithIsolation(steps []Step) {
	if !slices.ContainsFunc(steps, func(s Step) bool { return s.byFact && s.Reason == Disrupt && s.IsIsolationLabel() }) {
		return
	}
	for i, step := range steps {
		if step.byFact && step.Kind == keys.Taint {
			steps[i] = p.limit(step, Change)
		}
	}
}

// KeepIsolated narrows the Steps that the limit allows, out of all that are planned for a Node.
//
//   - While a new taint waits, a Revocation only takes the old value away. The new value follows
//     with the taint.
//   - While a Revocation waits, an undo removes no taint.
func KeepIsolated(planned, allowed []Step) []Step {
	if !slices.ContainsFunc(planned, isRevocation) {
		return allowed
	}
	waiting := Except(planned, allowed)
	taintWaits := slices.ContainsFunc(waiting, func(s Step) bool { return s.Kind == keys.Taint && s.setsValue() })
	revocationWaits := slices.ContainsFunc(waiting, isRevocation)

	var kept []Step
	for _, step := range allowed {
		switch {
		case taintWaits && isRevocation(step):
			kept = append(kept, step.removing())
		case revocationWaits && step.Reason == Undo && step.Kind == keys.Taint && step.Action() == keys.Remove:
		default:
			kept = append(kept, step)
		}
	}
	return kept
}

// ExceptTaints leaves out the Steps of the taints that drop chooses. If one of those sets a taint, no
// isolation label gets a new value, but it still loses an old one that is revoked.
func ExceptTaints(steps []Step, drop func(Step) bool) (kept []Step) {
	isDropped := func(s Step) bool { return s.Kind == keys.Taint && drop(s) }
	lacksTaint := slices.ContainsFunc(steps, func(s Step) bool { return isDropped(s) && s.setsValue() })
	for _, step := range steps {
		grantsIsolation := step.IsIsolationLabel() && step.setsValue()
		switch {
		case isDropped(step):
		case !lacksTaint || !grantsIsolation:
			kept = append(kept, step)
		case step.From != keys.Absent && step.Entry.Owner == record.Labeler:
			kept = append(kept, step.removing())
		}
	}
	return kept
}

func (s Step) setsValue() bool { return !s.IsNoOp() && s.To != keys.Absent }

func isRevocation(s Step) bool { return s.Disruption == Revocation }

// removing returns the Step of one of the labeler's Slots, with no value in place of the new one.
func (s Step) removing() Step {
	s.To, s.Entry.Value = keys.Absent, keys.Absent
	return s
}
