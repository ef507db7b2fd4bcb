package record

import (
	"encoding/json"
	"strings"
	"time"
	"unique"

	v1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
)

const (
	// Annotation holds the record, which says what the labeler has set.
	Annotation = keys.Namespace + "record"
	// SealLabel vouches for the record. A kubelet cannot write it.
	SealLabel = keys.SealDomain + "/record"
	// NotesAnnotation holds the notes. They are outside the seal, so that Nodes with the same tags
	// and the same found values keep the same seal. A kubelet can therefore forge them.
	NotesAnnotation = keys.Namespace + "undo"

	version = 1
)

// storedRecord is the JSON of the record. A taint goes by its name, and any other Slot as its
// field says.
type storedRecord struct {
	Version     int                  `json:"version"`
	Labels      []string             `json:"labels,omitempty"`
	Taints      map[string]string    `json:"taints,omitempty"`
	Passed      []string             `json:"passed,omitempty"`
	Theirs      map[string]string    `json:"theirs,omitempty"`
	Annotations []string             `json:"annotations,omitempty"`
	StandIns    []string             `json:"standIns,omitempty"`
	Overwritten map[string]overwrite `json:"overwritten,omitempty"`
	// These two go by spell.
	Bases map[string]string `json:"bases,omitempty"`
	Found map[string]string `json:"found,omitempty"`
}

// overwrite is the found value of an isolation label, which only an undo may bring back. It has the
// time of its Note, so that a kubelet cannot stretch the hour by forging that.
type overwrite struct {
	Was string `json:"was"`
	At  int64  `json:"at"`
}

// overwriteOf rounds the time down, so that Nodes that changed together keep the same seal.
func overwriteOf(note *Note) overwrite {
	return overwrite{Was: note.Was.Text(), At: time.Unix(note.At, 0).Truncate(10 * time.Minute).Unix()}
}

// storedNotes is the JSON of the notes.
type storedNotes struct {
	Keys []storedNote `json:"keys,omitempty"`
}

type storedNote struct {
	Key  string     `json:"key"`
	Was  keys.Value `json:"was,omitempty"`
	At   int64      `json:"at"`
	Kind NoteKind   `json:"kind,omitempty"`
	// Final is only read. Release 0.2 set it on a note that allows no undo.
	Final bool `json:"final,omitempty"`
}

// spell returns a Slot as it is stored, such as "label tier" or "taint spot:NoSchedule".
func spell(slot keys.Slot) string {
	return string(slot.Kind) + " " + slot.Name()
}

func parseSlot(text string) (slot keys.Slot, valid bool) {
	first, name, _ := strings.Cut(text, " ")
	kind := keys.Kind(first)
	return keys.Named(kind, name), kind == keys.Label || kind == keys.Annotation || kind == keys.Taint
}

// Texts are the three things that the labeler stores on a Node.
type Texts struct {
	Record, Seal, Notes keys.Value
}

// TextsOn returns those that a Node has.
func TextsOn(node *v1.Node) Texts {
	return Texts{
		Record: keys.ValueIn(node.Annotations, Annotation),
		Seal:   keys.ValueIn(node.Labels, SealLabel),
		Notes:  keys.ValueIn(node.Annotations, NotesAnnotation),
	}
}

// Shared returns equal Texts. They share their memory with any others that were made since the last
// garbage collection, which saves most of it when many similar Nodes are planned at once.
func (t Texts) Shared() Texts {
	return unique.Make(t).Value()
}

// PutOn stores the Texts on a Node that came from keys.Editable. It leaves out notes that do not
// fit, since they must not keep the rest from being written.
func (t Texts) PutOn(node *v1.Node) {
	keys.Set(node, keys.AnnotationSlot(Annotation), t.Record)
	keys.Set(node, keys.LabelSlot(SealLabel), t.Seal)
	keys.Set(node, keys.AnnotationSlot(NotesAnnotation), t.Notes)
	if t.Notes != keys.Absent && apivalidation.ValidateAnnotationsSize(node.Annotations) != nil {
		delete(node.Annotations, NotesAnnotation)
	}
}

// Encode returns the Texts for Entries that are sorted by Slot. A Node on which nothing is to
// be remembered has none.
func Encode(sorted []Entry) Texts {
	var texts Texts
	var notes storedNotes
	stored, isEmpty := storedRecord{Version: version}, true
	for _, entry := range sorted {
		if stored.add(entry) {
			isEmpty = false
		}
		if note := entry.Note; note != nil {
			notes.Keys = append(notes.Keys, storedNote{Key: spell(entry.Slot), Was: note.Was, At: note.At, Kind: note.Kind})
		}
	}
	if !isEmpty {
		texts.Record = marshal(stored)
		texts.Seal = sealOf(Digest(texts.Record.Text()), stored.Labels)
	}
	if len(notes.Keys) > 0 {
		texts.Notes = marshal(notes)
	}
	return texts
}

// add reports whether the Entry has anything for the record.
func (r *storedRecord) add(entry Entry) bool {
	switch {
	case entry.Owner == Labeler:
		return r.addOwned(entry)
	case entry.Owner == Others && entry.Kind == keys.Taint:
		r.Passed = append(r.Passed, entry.Name())
		if entry.Weakened {
			r.StandIns = append(r.StandIns, entry.Name())
		}
		return true
	case entry.Described != keys.Absent:
		put(&r.Theirs, entry.Key, entry.Described.Text())
		return true
	default:
		return false
	}
}

func (r *storedRecord) addOwned(entry Entry) bool {
	hasBasis := entry.Basis != "" && entry.Value != keys.Absent
	if hasBasis {
		put(&r.Bases, spell(entry.Slot), entry.Basis)
	}
	switch {
	case entry.IsNamespaceLabel():
		// Such a label is the labeler's without being listed.
		return hasBasis
	case entry.Kind == keys.Label:
		r.Labels = append(r.Labels, entry.Key)
	case entry.Kind == keys.Annotation:
		r.Annotations = append(r.Annotations, entry.Key)
	default:
		put(&r.Taints, entry.Name(), entry.Value.Text())
	}
	switch {
	case entry.Found == keys.Absent:
	case !entry.IsIsolationLabel():
		put(&r.Found, spell(entry.Slot), entry.Found.Text())
	case entry.MayGiveBack():
		put(&r.Overwritten, entry.Key, overwriteOf(entry.Note))
	}
	return true
}

func put[V any](m *map[string]V, key string, value V) {
	if *m == nil {
		*m = map[string]V{}
	}
	(*m)[key] = value
}

func marshal[T storedRecord | storedNotes](stored T) keys.Value {
	data, err := json.Marshal(stored)
	if err != nil {
		panic(err) // It holds only strings and numbers.
	}
	return keys.ValueOf(string(data))
}
