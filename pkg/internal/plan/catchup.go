package plan

import (
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/join"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/record"
)

// catchUp deals with what others have done to a Slot since the labeler last looked.
func (p planner) catchUp(at position) Step {
	slot := at.entry.Slot
	switch {
	case slot.Kind == keys.Taint && p.Policy.IsHold(slot.Key) && p.Stage != join.Creating:
		return at.move(Lift, keys.Absent, emptyEntry(slot))
	case at.entry.Owner == record.Labeler:
		return p.catchUpOnOwn(at)
	case at.want.Described:
		return p.catchUpOnDescribed(at)
	case at.entry.Owner == record.Others && slot.Kind == keys.Taint:
		return at.remember(Record, at.asItIs())
	default:
		return at.stay()
	}
}

// catchUpOnOwn is for a Slot that the labeler owns.
func (p planner) catchUpOnOwn(at position) Step {
	entry, reason := at.entry, Accept
	if entry.Found != keys.Absent && p.Policy.Adopted.Match(entry.Key) {
		entry, reason = withoutFound(entry), Record
	}
	stillWanted := at.want.Value == entry.Value && !at.want.Unknown && p.want.Identity == nil
	switch {
	case at.has == entry.Value, at.isProtected():
		return at.remember(reason, entry)
	case entry.Kind == keys.Taint:
		// Someone has removed or replaced it, and their decision stands.
		return at.remember(Record, record.Entry{Slot: entry.Slot, Owner: record.Others, Value: at.has, Note: entry.Note})
	case entry.KubeletMaySet(), stillWanted:
		return at.move(Repair, entry.Value, entry)
	case at.has == keys.Absent:
		// From here on, an administrator has changed a label that the plan no longer gives in
		// that form. To put it back would be to grant what nothing calls for.
		return at.remember(Record, at.released())
	default:
		entry.Value = at.has
		return at.remember(reason, entry)
	}
}

// withoutFound gives up the found value, as if that had been the labeler's own.
func withoutFound(entry record.Entry) record.Entry {
	entry.Found = keys.Absent
	if note := entry.Note; note != nil && note.Kind == record.Overwritten {
		entry.Note = &record.Note{Was: note.Was, At: note.At}
	}
	return entry
}

// catchUpOnDescribed is for someone else's label that an autoscaler tag describes. If the two
// differ, it matters which has changed: the label's owner may overrule the tag, and a new tag
// overrules the label. Entry.Described tells the two apart, so this sets it if it is missing.
func (p planner) catchUpOnDescribed(at position) Step {
	before, known := p.want.Previously(at.entry.Slot)
	tagChanged := known && before.Value != at.want.Value
	if at.entry.Described != keys.Absent && tagChanged {
		// The Entry may not have been worth a write so far, but now the next leader needs it.
		return at.move(Record, at.has, at.asItIs())
	}
	if at.entry.Described != keys.Absent {
		return at.remember(Record, at.asItIs())
	}
	if at.has == at.want.Value || !p.Stage.MayHavePods() || at.isProtected() {
		return at.stay()
	}
	// The next write rebuilds a damaged record, and then nothing shows that the label may have been ours.
	isLastChance := p.ledger.state == record.Tampered && at.entry.KubeletMaySet()
	if isInDoubt := p.want.Identity != nil || p.isUnknown(at); isInDoubt && !isLastChance {
		return at.stay()
	}

	ownerChanged := at.has != keys.Absent && !tagChanged
	if p.ledger.state == record.Tampered {
		// A kubelet may have damaged the record. That must neither stop the labeler from setting an
		// ordinary label, nor bring back a guarded label that its owner has removed.
		ownerChanged = !at.entry.KubeletMaySet() && !tagChanged
	}
	entry := record.Entry{Slot: at.entry.Slot, Owner: record.Others, Value: at.has, Note: at.entry.Note}
	switch {
	case ownerChanged:
		entry.Described = at.want.Value
	case at.has == keys.Absent:
		return at.stay()
	default:
		// The new tag may have to wait for longer than the last two reads show that it is new.
		entry.Described = at.has
	}
	return at.remember(Record, entry)
}

// asItIs returns the Entry of someone else's Slot, with the value that they have given it. If its tag
// was gone and is back, the Entry has no more reason to expire.
func (at position) asItIs() record.Entry {
	entry := at.entry
	entry.Value = at.has
	if entry.Note != nil && entry.Note.Kind == record.ByHand && at.want.Value != keys.Absent {
		entry.Note = nil
	}
	return entry
}
