package plan

import (
	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/record"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/wanted"
)

// A running Node never gets a NoExecute taint, which would evict its pods. Where it should have one,
// the NoSchedule taint of the same key stands in for it, in three cases:
//
//   - The Node lost the NoExecute by mistake. It is then weakened, and the labeler adds the NoSchedule.
//   - The NoExecute is new, and comes with an isolation label. It is then weakened too.
//   - A NoSchedule was tightened to NoExecute. The labeler then keeps the NoSchedule.

// setTaint gives a taint its wanted value.
func (p planner) setTaint(at position) Step {
	entry := at.entry
	isOwn := entry.Owner == record.Labeler
	evicts := entry.Effect == v1.TaintEffectNoExecute && p.Stage.MayHavePods()
	passed := record.Entry{Slot: entry.Slot, Owner: record.Others, Value: at.has, Note: entry.Note}
	switch {
	case isOwn && evicts:
		return at.stay().refusing(wanted.WouldEvict, "changing a NoExecute taint would evict pods; it reaches new Nodes only, so replace this one")
	case !isOwn && at.has != keys.Absent:
		return at.remember(Accept, passed).refusing(wanted.LeftAlone, "the Node has a taint with this key and effect from elsewhere, which stays")
	case evicts && p.isWeakened(entry.Slot):
		passed.Weakened = true
		if p.wasLost(entry.Slot) {
			passed.Note = nil
		} else if !entry.Weakened {
			passed.Note = p.newNote(at)
		}
		return at.remember(Record, passed).refusing(wanted.Weakened,
			"the taint would evict pods, so the Node has it as NoSchedule; add the NoExecute with kubectl taint, or replace the Node")
	case entry.Owner == record.Others:
		return at.stay().refusing(wanted.LeftAlone, "someone removed this taint, or it is a NoExecute that came after the Node opened; add it with kubectl taint")
	case evicts:
		// New Nodes do get the taint, and need a Note to take in case it is a mistake.
		passed.Note = p.newNote(at)
		return at.remember(Record, passed).refusing(wanted.WouldEvict, "NoExecute is never added to a running Node; use NoSchedule, or replace the Node")
	default:
		return p.weigh(at, at.want.Value, record.Entry{Slot: entry.Slot, Owner: record.Labeler, Value: at.want.Value, Basis: at.want.Basis})
	}
}

// missingNoExecute returns the taint that a NoSchedule could stand in for, if the Node lacks that.
func (p planner) missingNoExecute(slot keys.Slot) (strong keys.Slot, missing bool) {
	strong = slot.WithEffect(v1.TaintEffectNoExecute)
	return strong, slot.Effect == v1.TaintEffectNoSchedule && keys.ValueOn(p.node, strong) == keys.Absent
}

// isWeakened reports whether a running Node is to have a stand-in for a NoExecute taint that it lacks.
func (p planner) isWeakened(strong keys.Slot) bool {
	entry := p.ledger.of(strong)
	isNew := entry.Owner == record.Nobody && p.want.Of(strong).Value != keys.Absent
	return entry.Weakened || p.wasLost(strong) || isNew && p.gainsIsolation()
}

// wasLost reports whether a running Node lacks a NoExecute taint because of a mistake: the labeler
// has lately removed it or its stand-in, or the Node opened while it was not wanted.
func (p planner) wasLost(strong keys.Slot) bool {
	wasRemoved := func(entry record.Entry) bool {
		return entry.Owner == record.Nobody && entry.Note != nil && entry.Note.Was != keys.Absent
	}
	return wasRemoved(p.ledger.of(strong)) || wasRemoved(p.ledger.of(strong.WithEffect(v1.TaintEffectNoSchedule)))
}

// wantOf returns what a Slot should hold. A stand-in is wanted as its NoExecute is.
func (p planner) wantOf(slot keys.Slot) wanted.Want {
	want := p.want.Of(slot)
	strong, missing := p.missingNoExecute(slot)
	if missing && want.Value == keys.Absent && p.Stage.MayHavePods() && p.isWeakened(strong) {
		ofStrong := p.want.Of(strong)
		want.Value, want.Unknown = ofStrong.Value, want.Unknown || ofStrong.Unknown
	}
	return want
}

// removeStandIn decides on a NoSchedule taint of the labeler's that is not wanted, if the NoExecute
// of its key is.
func (p planner) removeStandIn(at position) (step Step, decided bool) {
	strong, missing := p.missingNoExecute(at.entry.Slot)
	if at.entry.Effect != v1.TaintEffectNoSchedule || p.want.Of(strong).Value == keys.Absent {
		return Step{}, false
	}
	ofStrong := p.ledger.of(strong)
	switch {
	case !missing && ofStrong.Weakened:
		// Someone has added the real taint, so the Node loses nothing.
		return at.move(Repair, keys.Absent, emptyEntry(at.entry.Slot)), true
	case !missing:
		return Step{}, false
	case ofStrong.Owner == record.Nobody && at.entry.Note == nil:
		// The taint has just been tightened. New Nodes lack it, and need a Note to take.
		entry := at.entry
		entry.Note = p.newNote(at)
		return at.remember(Record, entry), true
	default:
		return at.stay(), true
	}
}

// hasStandIn reports whether the Entry is that of a weakened taint whose stand-in has yet to go.
func (p planner) hasStandIn(entry record.Entry) bool {
	weak := entry.WithEffect(v1.TaintEffectNoSchedule)
	return entry.Weakened && p.ledger.of(weak).Owner == record.Labeler && p.want.Of(weak).Value == keys.Absent
}

// undoesLostNoExecute reports whether a change adds the stand-in for a NoExecute that has a Note of that value.
func (p planner) undoesLostNoExecute(change keys.Change) bool {
	strong, missing := p.missingNoExecute(change.Slot)
	note := p.ledger.of(strong).Note
	return missing && change.From == keys.Absent && p.Undo.Has(note) && note.Was == change.To && p.want.Of(strong).Value == change.To
}
