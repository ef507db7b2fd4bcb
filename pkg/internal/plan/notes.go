package plan

import (
	"encoding/json"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
)

// NotesAnnotation holds a Node's notes, which say what its keys were before the labeler
// changed them. docs/development/formats.md specifies the format.
//
// The notes are outside the seal, so that Nodes with the same tags keep the same seal. A
// kubelet can therefore forge them, and they never grant it a key that it cannot set.
const NotesAnnotation = keys.Namespace + "undo"

const (
	// notesPerSlot bounds how many changes in a row can be undone.
	notesPerSlot = 4
	// maxNotes bounds the work that a forged annotation can cause.
	maxNotes = 1000
)

// noteKind says what a note is for.
type noteKind string

const (
	// changed is the note of a change to what the labeler had set itself, or of an addition.
	changed noteKind = ""
	// overwritten is the note of a change to someone else's value.
	overwritten noteKind = "overwritten"
	// byHand marks a record's entry about a change that someone made by hand. The entry's tag
	// is gone, and the entry stays for as long as the note lasts.
	byHand noteKind = "byHand"
)

type note struct {
	Slot Slot  `json:"key"`
	Was  Value `json:"was,omitempty"`
	// At is in Unix seconds.
	At   int64    `json:"at"`
	Kind noteKind `json:"kind,omitempty"`
	// Final is set if going back to Was is no undo.
	Final bool `json:"final,omitempty"`
}

// changesThePlan reports whether the planner needs the note, and not only the limit.
func (n note) changesThePlan() bool {
	return n.Kind != changed || n.Slot.isNoExecute() && n.Was != Absent
}

// notes is the annotation's JSON. Its list is never changed in place.
type notes struct {
	// Opened is when the labeler opened the Node, in Unix seconds.
	Opened int64 `json:"opened,omitempty"`
	// Awaits has the entries that were undecided in the Node's first plan, until their first answer.
	Awaits []basis `json:"awaits,omitempty"`
	// Keys has the oldest note first.
	Keys []note `json:"keys,omitempty"`
}

// readNotes returns no notes for an annotation that is damaged.
func readNotes(node *v1.Node) notes {
	text, present := node.Annotations[NotesAnnotation]
	if !present {
		return notes{}
	}
	var n notes
	if json.Unmarshal([]byte(text), &n) != nil || len(n.Keys)+len(n.Awaits) > maxNotes {
		return notes{}
	}
	return n
}

// write stores the notes on the Node, whose maps are the caller's own copies.
func (n notes) write(node *v1.Node) {
	if n.Opened == 0 && len(n.Keys) == 0 {
		setNotes(node, Absent)
	} else {
		setNotes(node, valueOf(mustMarshal(n)))
	}
}

// setNotes leaves out notes that do not fit, since they must not keep the rest from being written.
func setNotes(node *v1.Node, text Value) {
	setIn(node.Annotations, NotesAnnotation, text)
	if text != Absent && apivalidation.ValidateAnnotationsSize(node.Annotations) != nil {
		delete(node.Annotations, NotesAnnotation)
	}
}

// since returns the notes from the horizon on, and the older ones.
func (n notes) since(horizon time.Time) (live notes, expired []note) {
	live.Opened, live.Awaits = n.Opened, n.Awaits
	for _, entry := range n.Keys {
		if entry.At >= horizon.Unix() {
			live.Keys = append(live.Keys, entry)
		} else {
			expired = append(expired, entry)
		}
	}
	return live, expired
}

// last returns the newest note of this kind on a Slot.
func (n notes) last(slot Slot, kind noteKind) (note, bool) {
	for _, entry := range slices.Backward(n.Keys) {
		if entry.Slot == slot && entry.Kind == kind {
			return entry, true
		}
	}
	return note{}, false
}

// undoneBy returns the index of the note that a change takes its Slot back to, or -1.
// approvedAt is when a change of that Slot was last approved on any Node.
func (n notes) undoneBy(c Change, approvedAt time.Time) int {
	return slices.IndexFunc(n.Keys, func(entry note) bool {
		return entry.Slot == c.Slot && entry.Was == c.To && entry.Kind != byHand && !entry.Final && entry.At > approvedAt.Unix()
	})
}

// with adds a note. If the Slot has too many, it keeps the oldest and the newest.
func (n notes) with(entry note) notes {
	n.Keys = append(slices.Clone(n.Keys), entry)
	var same []int
	for i := range n.Keys {
		if n.Keys[i].Slot == entry.Slot {
			same = append(same, i)
		}
	}
	if len(same) > notesPerSlot {
		n.Keys = slices.Delete(n.Keys, same[1], same[1]+1)
	}
	return n
}

// backTo drops the note at this index, and the later ones on its Slot.
func (n notes) backTo(i int) notes {
	slot := n.Keys[i].Slot
	later := slices.DeleteFunc(slices.Clone(n.Keys[i:]), func(entry note) bool { return entry.Slot == slot })
	n.Keys = slices.Concat(n.Keys[:i], later)
	return n
}

func (n notes) without(drop func(note) bool) notes {
	n.Keys = slices.DeleteFunc(slices.Clone(n.Keys), drop)
	return n
}

// approved returns the notes once the chosen ones allow no undo. What the planner needs stays,
// so that someone else's value still comes back, although as a disruption.
func (n notes) approved(chosen func(note) bool) notes {
	n = n.without(func(entry note) bool { return chosen(entry) && !entry.changesThePlan() })
	for i, entry := range n.Keys {
		n.Keys[i].Final = entry.Final || chosen(entry)
	}
	return n
}
