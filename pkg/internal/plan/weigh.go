package plan

import (
	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/join"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/record"
)

// weigh returns the Step that gives a Slot another value. It says what that means for the limit,
// and which Note the Slot is left with.
func (p planner) weigh(at position, to keys.Value, entry record.Entry) Step {
	step := at.move(Open, to, entry)
	if p.Stage != join.Running {
		return step
	}
	step.Entry.Note = at.entry.Note

	// If all else that decides the Slot is as it was, only a fact can have changed.
	sameBasis := at.want.Basis != "" && at.want.Basis == at.entry.Basis
	goesBack := p.Undo.Has(at.entry.Note) && at.entry.Note.Was == to || p.undoesLostNoExecute(step.Change)
	switch {
	case at.entry.Owner == record.Others && at.entry.Value == to && at.want.Value == to:
		// Someone else had given the Slot its wanted value, and it has been changed since.
		step.Reason = Repair
		return step
	case goesBack && !sameBasis:
		step.Reason, step.Entry.Note = Undo, nil
		return step
	}

	// The record has no basis for a Slot that the Node lacks, so a new leader has only the alarm to go by.
	step.byFact = sameBasis || at.has == keys.Absent && at.want.Alarmed
	step = p.limit(step, disruptionOf(step.Change, step.byFact))
	switch {
	case goesBack, step.byFact && !at.want.Alarmed && to == keys.Absent:
		// A fact has taken the Slot back to what it was.
		step.Entry.Note = nil
	case step.byFact && !at.want.Alarmed:
		// The Node only gets what it has while all is well, and there is nothing to undo in that.
	case at.entry.Note == nil:
		// A Slot keeps the Note of its first change.
		step.Entry.Note = p.newNote(at)
	}
	return step
}

// disruptionOf returns the kind of a change to a running Node, or "" if it is no disruption.
func disruptionOf(change keys.Change, byFact bool) Disruption {
	isNew := change.Action() == keys.Add
	repels := change.Effect == v1.TaintEffectNoSchedule || change.Slot == keys.LabelSlot(v1.LabelNodeExcludeBalancers)
	switch {
	case change.IsIsolationLabel() && isNew:
		return Change
	case change.IsIsolationLabel():
		return Revocation
	case byFact && repels && change.Action() != keys.Remove:
		return Mark
	case byFact:
		return ""
	case isNew && !repels && change.Kind != keys.Taint:
		return ""
	default:
		return Change
	}
}

// limit gives its Reason to a Step that is neither a repair nor an undo.
func (p planner) limit(step Step, kind Disruption) Step {
	step.Disruption = ""
	switch {
	case kind == "" && step.byFact:
		step.Reason = FollowFact
	case p.Policy.Approved.Cover(step.Edit()):
		step.Reason = Approved
	case kind == "":
		step.Reason = Add
	default:
		step.Reason, step.Disruption = Disrupt, kind
	}
	return step
}

// newNote returns the Note of what a Slot is now, or nil if no change of it is to be undone.
func (p planner) newNote(at position) *record.Note {
	if p.Stage != join.Running || p.FirstInstall {
		return nil
	}
	note := &record.Note{Was: at.has, At: p.Undo.Now.Unix()}
	if p.isTheirs(at) {
		note.Kind = record.Overwritten
	}
	return note
}
