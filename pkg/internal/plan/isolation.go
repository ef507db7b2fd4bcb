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

// KeepIsolated narrows the Steps that could be written now, out of all that are planned for a Node.
//
//   - While a new taint is left out, an isolation label gets no new value. It still loses an old one,
//     and the new one follows with the taint.
//   - While a Revocation is left out, an undo removes no taint.
func KeepIsolated(planned, writable []Step) (kept []Step) {
	if !slices.ContainsFunc(planned, func(s Step) bool { return s.IsIsolationLabel() && !s.IsNoOp() }) {
		return writable
	}
	leftOut := Except(planned, writable)
	revocationWaits := slices.ContainsFunc(leftOut, isRevocation)
	for _, step := range writable {
		switch {
		case slices.ContainsFunc(leftOut, step.needs):
			replacesOwn := step.From != keys.Absent && step.Entry.Owner == record.Labeler
			if replacesOwn || isRevocation(step) {
				kept = append(kept, step.removing())
			}
		case revocationWaits && step.Reason == Undo && step.Kind == keys.Taint && step.Action() == keys.Remove:
			// The taint goes with the label.
		default:
			kept = append(kept, step)
		}
	}
	return kept
}

// needs reports whether the Step sets an isolation label that must not be written without another Step.
func (s Step) needs(other Step) bool {
	if other.Kind != keys.Taint || !other.setsValue() || !s.IsIsolationLabel() || !s.setsValue() {
		return false
	}
	switch {
	case s.Reason == Repair:
		// The Node had the label before.
		return false
	case s.Reason == Approved:
		// Someone may have approved only the label.
		return other.Reason != Disrupt
	case s.Disruption == Change:
		// A new label's own taints are Changes too.
		return other.Disruption != Mark
	default:
		return true
	}
}

func (s Step) setsValue() bool { return !s.IsNoOp() && s.To != keys.Absent }

func isRevocation(s Step) bool { return s.Disruption == Revocation }

// removing returns the Step of one of the labeler's Slots, with no value in place of the new one.
func (s Step) removing() Step {
	s.To, s.Entry.Value = keys.Absent, keys.Absent
	return s
}
