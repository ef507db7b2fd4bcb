package plan

import (
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/join"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/record"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/wanted"
)

// Ledger is what the labeler knows about each Slot of one Node. It is read from the Node once, and
// after that only the labeler's own Steps change it. So what a kubelet writes is never taken for
// the labeler's past. A Ledger is never changed in place.
type Ledger struct {
	entries
	// texts is what the Node is to have as its record, its seal and its notes.
	texts record.Texts
	// seal is the one that the labeler last found or left on the Node.
	seal keys.Value
	// state is that of the record when it was read, until it has been written anew.
	state record.State
	// outdated is set if texts has to be encoded anew, although no Step calls for that.
	outdated bool
	// unsealed is set in the webhook, which must write no label that a kubelet could not.
	unsealed bool
}

// ReadLedger returns what a Node's record and notes say.
func ReadLedger(want *wanted.Node, node *v1.Node, terms Terms) Ledger {
	contents := record.Read(terms.Policy, node, want.LabelKeys(), terms.Undo)
	texts := record.TextsOn(node).Shared()
	l := Ledger{texts: texts, seal: texts.Seal, state: contents.State, outdated: contents.Outdated}
	if terms.Stage == join.Running {
		l.entries = entriesOf(contents.Entries)
		return l.Within(terms.Undo)
	}
	l.outdated, l.unsealed = true, terms.Stage == join.Creating
	// A new Node has no past. Its kubelet may have made up its notes and its namespace labels.
	for i := range contents.Entries {
		contents.Entries[i].Note = nil
	}
	l.entries = entriesOf(slices.DeleteFunc(contents.Entries, func(e record.Entry) bool {
		w := want.Of(e.Slot)
		isBacked := e.Value == w.Value || record.IsSealed(node) && w.Unknown
		return e.IsNamespaceLabel() && !isBacked
	}))
	return l
}

// Seeing returns the Ledger with what the record leaves out: the labels and annotations that someone
// else has already given their wanted values. Steps finds those too, so this is needed only if the
// Node may have changed between the reading of its Ledger and its first plan.
func (l Ledger) Seeing(want *wanted.Node, node *v1.Node, terms Terms) Ledger {
	l.entries = l.with(Filter(Steps(want, l, node, terms), func(s Step) bool {
		return s.Reason == Accept && s.Kind != keys.Taint && s.Entry.Owner == record.Others && s.Entry.Described == keys.Absent
	}))
	return l
}

// State says how far the Node's record could be believed. Nothing may be planned if it is record.Newer.
func (l Ledger) State() record.State { return l.state }

// IsTamperedOn reports whether the Node's record was damaged when it was read, or has been since.
func (l Ledger) IsTamperedOn(node *v1.Node) bool {
	return l.state == record.Tampered || !l.outdated && !record.MatchesSeal(node)
}

// Describes reports whether the Node's seal is still the one that the labeler left. If it is not,
// someone with more rights than a kubelet has had a hand in the record, and that must be read again.
func (l Ledger) Describes(node *v1.Node) bool {
	return l.seal == keys.ValueIn(node.Labels, record.SealLabel)
}

// withoutNotes returns the Ledger without the Notes that drop chooses.
func (l Ledger) withoutNotes(drop func(*record.Note) bool) Ledger {
	var steps []Step
	for _, handle := range l.entries {
		entry := handle.Value()
		if entry.Note == nil || !drop(entry.Note) {
			continue
		}
		if entry.Note.Kind == record.ByHand {
			entry = emptyEntry(entry.Slot)
		}
		entry.Note = nil
		steps = append(steps, Step{Entry: entry})
	}
	l.entries = l.with(steps)
	return l
}

// Within returns the Ledger without the Notes that are too old for an undo. That alone causes no write.
func (l Ledger) Within(undo record.Span) Ledger {
	if undo.MayGrow {
		return l
	}
	return l.withoutNotes(func(note *record.Note) bool { return !undo.Has(note) })
}
