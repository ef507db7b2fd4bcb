package plan

import (
	"fmt"

	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/join"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/record"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/wanted"
)

// follow takes a Slot to what is wanted, as far as this Node may have that.
func (p planner) follow(at position) Step {
	isWanted := at.want.Value != keys.Absent
	switch {
	case p.Stage == join.Creating && !mayRegisterWith(at.entry.Slot, at.want.Value):
		// NodeRestriction runs again after the webhook, and would refuse the whole registration.
		return at.stay()
	case p.isUnknown(at):
		return p.leaveUnknown(at)
	case isWanted && at.has == at.want.Value:
		return p.keep(at)
	case isWanted && at.entry.Kind == keys.Taint:
		return p.setTaint(at)
	case isWanted:
		return p.set(at)
	case at.entry.Owner == record.Labeler:
		return p.remove(at)
	case at.entry.Owner == record.Others:
		return p.leaveToOthers(at)
	default:
		return at.remember(Accept, at.absent())
	}
}

func mayRegisterWith(slot keys.Slot, value keys.Value) bool {
	return slot.Kind == keys.Annotation || slot.Kind == keys.Label && keys.TierOf(slot.Key, value.Text()) == keys.Ordinary
}

func (p planner) leaveUnknown(at position) Step {
	switch {
	case at.has == keys.Absent && at.entry.Value == keys.Absent && (p.FirstInstall || p.Stage != join.Running):
		// The answer that is still to come belongs to the Node's first plan too.
		entry := at.entry
		entry.Basis = at.want.Basis
		return at.remember(Accept, entry)
	case at.want.Value == keys.Absent || at.has == at.want.Value || !at.want.Unknown:
		return at.stay()
	case p.want.IsDetached():
		return at.stay().refusing(wanted.LeftAlone, "kOps has detached the instance, so its Node stays as it is")
	default:
		return at.stay().refusing(wanted.Unread, "a rule that depends on an unread fact may set the same key, so that stays as it is")
	}
}

// keep settles whose a Slot is that already has its wanted value.
func (p planner) keep(at position) Step {
	entry := at.entry
	own := record.Entry{Slot: entry.Slot, Owner: record.Labeler, Value: at.has, Basis: at.want.Basis}
	switch {
	case entry.Owner == record.Labeler:
		entry.Basis = at.want.Basis
		return at.remember(Record, entry)
	case entry.Weakened, at.wasPutBack():
		return at.remember(Undo, own)
	case p.Policy.Adopted.Match(entry.Key) && p.want.Identity == nil && p.Stage != join.Creating:
		return at.remember(Adopt, own)
	}

	theirs := record.Entry{Slot: entry.Slot, Owner: record.Others, Value: at.has, Described: entry.Described, Note: entry.Note}
	if at.want.Described {
		theirs.Described = at.has
	}
	if entry.Described != keys.Absent && entry.Described != theirs.Described {
		return at.remember(Record, theirs)
	}
	return at.remember(Accept, theirs)
}

// wasPutBack reports whether someone has restored by hand what the labeler had before a mistake.
func (at position) wasPutBack() bool {
	note := at.entry.Note
	return note != nil && note.Kind == record.Changed && note.Was == at.has
}

// set gives a label or an annotation its wanted value.
func (p planner) set(at position) Step {
	switch {
	case p.want.Identity != nil:
		// Only the cluster check has failed, perhaps by a mistake in the flags, so nothing is removed.
		return at.stay().refusing(wanted.IdentityMismatch, fmt.Sprintf("a Node that fails the identity check gets no new %ss", at.entry.Kind))
	case at.isProtected():
		return at.stay().refusing(wanted.Protected,
			fmt.Sprintf("the Node's value %q marks the control plane and is never changed; remove the tag from this instance", at.has.Text()))
	case at.want.Described && at.entry.Described == at.want.Value && p.Stage.MayHavePods():
		return at.stay().refusing(wanted.LeftAlone,
			"an autoscaler tag describes a new Node, and this label's owner has changed it since; a change of the tag is still applied")
	default:
		return p.weigh(at, at.want.Value, p.entryOnceSet(at))
	}
}

// entryOnceSet returns the Entry of a Slot that the labeler gives its wanted value. The Slot becomes
// the labeler's, unless that is the very value that the labeler had found there.
func (p planner) entryOnceSet(at position) record.Entry {
	entry := record.Entry{Slot: at.entry.Slot, Owner: record.Labeler, Value: at.want.Value, Found: at.entry.Found, Basis: at.want.Basis}
	if p.isTheirs(at) {
		entry.Found = at.has
	}
	if entry.Found != entry.Value || !at.entry.MayGiveBack() {
		return entry
	}
	theirs := record.Entry{Slot: entry.Slot, Owner: record.Others, Value: entry.Value}
	if at.want.Described {
		theirs.Described = entry.Value
	}
	return theirs
}

// isTheirs reports whether the Node has a value of someone else's, which the labeler may only borrow.
func (p planner) isTheirs(at position) bool {
	isOurs := at.entry.Owner == record.Labeler || at.wasPutBack() || p.Policy.Adopted.Match(at.entry.Key)
	return at.has != keys.Absent && !isOurs
}

// remove takes away a Slot of the labeler's that is no longer wanted, and gives back what it found there.
func (p planner) remove(at position) Step {
	slot := at.entry.Slot
	if at.isProtected() || p.want.DriverNeeds(slot, at.has) {
		return at.stay()
	}
	if step, decided := p.removeStandIn(at); decided {
		return step
	}
	to := at.entry.Found
	if !at.entry.MayGiveBack() || p.Policy.Approved.Cover(policy.EditOf(keys.Change{Slot: slot})) {
		to = keys.Absent
	}
	if to == at.has {
		return p.letGo(at)
	}
	step := p.weigh(at, to, at.absent())
	step.Unconfirmed = !p.isConfirmedGone(slot)
	return step
}

// letGo is for a Slot of the labeler's that already has what it is to be left with.
func (p planner) letGo(at position) Step {
	if at.entry.IsNamespaceLabel() {
		return at.remember(Accept, at.absent())
	}
	return at.remember(Record, at.absent())
}

// leaveToOthers is for someone else's Slot that is no longer wanted. The Node keeps it, and the
// ledger drops its Entry once that can no longer matter.
func (p planner) leaveToOthers(at position) Step {
	entry := at.entry
	var step Step
	switch {
	case entry.Kind != keys.Taint && entry.Described == keys.Absent:
		// Such an Entry is not in the record, so dropping it takes no write.
		step = at.remember(Accept, at.absent())
	case entry.Note != nil && entry.Note.Kind == record.ByHand:
		// The Entry goes when its Note expires.
		return at.stay()
	case p.hasStandIn(entry), p.want.IsForeignTaint(entry.Slot):
		return at.stay()
	case at.wasOverruled() && p.Stage == join.Running:
		entry.Note = &record.Note{At: p.Undo.Now.Unix(), Kind: record.ByHand}
		step = at.remember(Record, entry)
	default:
		step = at.remember(Record, at.absent())
	}
	step.Unconfirmed = !p.isConfirmedGone(entry.Slot)
	return step
}

// wasOverruled reports whether someone has removed a wanted taint, or changed a described label.
func (at position) wasOverruled() bool {
	if at.entry.Kind == keys.Taint {
		return at.has == keys.Absent && at.entry.Effect != v1.TaintEffectNoExecute
	}
	return at.has != at.entry.Described
}

// absent returns the Entry of a Slot that is not wanted. It has the basis, which tells later whether a
// fact alone has made the Slot wanted.
func (at position) absent() record.Entry {
	entry := at.released()
	entry.Basis = at.want.Basis
	return entry
}

// isConfirmedGone reports whether the read before the latest did not call for the Slot either. One
// read is not enough, because EC2 sometimes leaves out a tag that is there.
func (p planner) isConfirmedGone(slot keys.Slot) bool {
	if !p.wasLabelled() {
		// The record may be the kubelet's own work, and must not make for a disruption later.
		return true
	}
	wasGone := func(slot keys.Slot) bool {
		before, known := p.want.Previously(slot)
		return known && before.Value == keys.Absent && !before.Unknown
	}
	strong, mayStandIn := p.missingNoExecute(slot)
	return wasGone(slot) && (!mayStandIn || wasGone(strong))
}
