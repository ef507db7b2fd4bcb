// Package record reads and writes what the labeler stores on a Node: the record, its seal and the
// notes. It is the only package that knows that a kubelet can forge two of them. Other releases
// read them too, and docs/development/formats.md specifies the formats.
package record

import "github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"

// Owner says whose a Slot is.
type Owner uint8

const (
	// Nobody owns a Slot that the labeler has nothing to do with.
	Nobody Owner = iota
	// Labeler owns a Slot that it has set or adopted. Such a Slot goes with its tag.
	Labeler
	// Others own a wanted Slot that someone else has set, or a wanted taint that is not to be added.
	Others
)

// Entry is all that the labeler knows about one Slot of a Node.
type Entry struct {
	keys.Slot
	Owner Owner
	// Weakened is set for a NoExecute taint that the Node has as NoSchedule instead.
	Weakened bool
	// Value is what the labeler last wrote or accepted.
	Value keys.Value
	// Found is the value of someone else's that the labeler replaced, and is to give back.
	Found keys.Value
	// Described is what an autoscaler tag last said about a label that Others own. When the two
	// differ later, it tells which of them has changed.
	Described keys.Value
	// Basis is the Slot's wanted.Want.Basis, as it was when the Slot was last as wanted.
	Basis string
	// Note is nil if there is no change to undo. A Note is never changed.
	Note *Note
}

// MayGiveBack reports whether the found value can be someone else's again. An isolation label comes
// back only by an undo of the change that overwrote it, since old trust must not return by itself.
func (e Entry) MayGiveBack() bool {
	return !e.IsIsolationLabel() || e.Note != nil && e.Note.Kind == Overwritten && e.Note.Was == e.Found
}

// Note says what a Slot was before the labeler changed it without an approval. It is only ever
// compared, and never supplies a value.
type Note struct {
	Was keys.Value
	// At is in Unix seconds.
	At   int64
	Kind NoteKind
}

// NoteKind says what a Note is about.
type NoteKind string

const (
	// Changed means that the Slot was absent, or was the labeler's.
	Changed NoteKind = ""
	// Overwritten means that it was someone else's.
	Overwritten NoteKind = "overwritten"
	// ByHand means that someone overruled the labeler, and that the Slot's tag has gone since.
	// The tag may have gone by mistake, so the Entry stays for as long as the Note lasts.
	ByHand NoteKind = "byHand"
)

// entries collects the Entries of a Node as they are read.
type entries map[keys.Slot]*Entry

// of returns a Slot's Entry, which it adds if need be.
func (all entries) of(slot keys.Slot) *Entry {
	if all[slot] == nil {
		all[slot] = &Entry{Slot: slot}
	}
	return all[slot]
}

func (all entries) owns(slot keys.Slot) bool {
	return all[slot] != nil && all[slot].Owner == Labeler
}
