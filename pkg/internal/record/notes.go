package record

import (
	"encoding/json"
	"time"

	v1 "k8s.io/api/core/v1"
)

// Span is the time in which a change can still be undone. The zero Span allows no undo.
type Span struct {
	// From is the time of the oldest such change.
	From, Now time.Time
	// MayGrow is set while the pauses that have stopped the hour are not known. An older Note then
	// allows no undo, but is kept in case it turns out to.
	MayGrow bool
}

// clockSkew is how far the clock of the leader that made a Note may have been ahead.
const clockSkew = time.Minute

// Has reports whether there is a Note, and it still allows an undo.
func (s Span) Has(note *Note) bool {
	return note != nil && note.At >= s.From.Unix() && note.At <= s.Now.Add(clockSkew).Unix()
}

// addNotes gives each Entry its Note. It passes over an annotation that is damaged.
func (all entries) addNotes(node *v1.Node, r storedRecord, span Span) {
	text, present := node.Annotations[NotesAnnotation]
	var notes storedNotes
	if !present || json.Unmarshal([]byte(text), &notes) != nil {
		return
	}
	for _, stored := range notes.Keys {
		slot, valid := parseSlot(stored.Key)
		if !valid {
			continue
		}
		note := &Note{Was: stored.Was, At: stored.At, Kind: stored.Kind}
		_, inRecord := r.Found[stored.Key]
		if note.Kind == Overwritten && slot.KubeletMaySet() && !inRecord {
			// Release 0.2 kept such a found value only in the note.
			all.addFound(slot, note.Was)
		}
		if found, overwrote := r.Overwritten[slot.Key]; overwrote && slot.IsIsolationLabel() && found != overwriteOf(note) {
			continue
		}
		// Release 0.2 kept several notes for a Slot, the oldest first.
		if entry := all.of(slot); !stored.Final && !span.Has(entry.Note) {
			entry.Note = note
		}
	}
}
