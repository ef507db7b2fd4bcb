package plan

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
)

// The record says what the labeler set on a Node. Other releases read it too, and
// docs/development/formats.md specifies its format.
//
// A kubelet can rewrite the annotation but not the seal label, so the seal
// holds the annotation's digest. That digest covers the raw text and is the
// same in every version: an old release must be able to tell a newer record
// from a kubelet that only claims to have one.
const (
	RecordAnnotation = keys.Namespace + "record"
	SealLabel        = keys.SealDomain + "/record"

	recordVersion = 1
)

// The tagger keeps a record of its own, with a seal of its own.
const (
	TagRecordAnnotation = policy.TagRecordAnnotation
	TagSealLabel        = policy.TagSealLabel
)

// WithoutTagRecord returns a copy of the Node without the tagger's record and its seal.
func WithoutTagRecord(node *v1.Node) *v1.Node {
	next := editable(node)
	delete(next.Annotations, TagRecordAnnotation)
	delete(next.Labels, TagSealLabel)
	return next
}

// storedRecord is the annotation's JSON.
type storedRecord struct {
	Version     int                  `json:"version"`
	Labels      []string             `json:"labels,omitempty"`
	Taints      map[taintID]string   `json:"taints,omitempty"`
	Passed      []taintID            `json:"passed,omitempty"`
	Theirs      map[string]string    `json:"theirs,omitempty"`
	Annotations []string             `json:"annotations,omitempty"`
	StandIns    []taintID            `json:"standIns,omitempty"`
	Overwritten map[string]overwrite `json:"overwritten,omitempty"`
	Bases       map[Slot]basis       `json:"bases,omitempty"`
}

type record struct {
	// labels has the keys of the labels that the labeler set, apart from namespace labels.
	labels sets.Set[string]
	// annotations has the keys of the annotations that the labeler set.
	annotations sets.Set[string]
	// taints has the taints that the labeler added, with their values. A taint that has
	// another value now belongs to whoever changed it.
	taints map[taintID]string
	// passed has the planned taints that the labeler must not add: the Node already had
	// them, someone removed them, or they are NoExecute and the Node was already running.
	passed sets.Set[taintID]
	// theirs has the labels that another writer owns and that an autoscaler tag also names,
	// each with the tag's value.
	theirs map[string]string
	// standIns has the NoExecute taints that the Node has as NoSchedule instead.
	standIns sets.Set[taintID]
	// overwritten has the guarded labels that were someone else's.
	overwritten map[string]overwrite
	// bases has the labeler's keys in which a fact that changes has a say.
	bases map[Slot]basis
}

func (r record) keysOf(kind Kind) sets.Set[string] {
	if kind == KindAnnotation {
		return r.annotations
	}
	return r.labels
}

// owns reports whether a label or an annotation is the labeler's.
func (r record) owns(kind Kind, key string) bool {
	return r.keysOf(kind).Has(key) || kind == KindLabel && keys.InNamespace(key)
}

func (r record) ownsSlot(slot Slot) bool {
	kind, key := slot.split()
	if kind != KindTaint {
		return r.owns(kind, key)
	}
	_, owned := r.taints[taintID(key)]
	return owned
}

func (r record) disown(kind Kind, key string) {
	r.keysOf(kind).Delete(key)
	if kind == KindLabel {
		delete(r.overwritten, key)
	}
}

// forget drops the entry that an expired note was about.
func (r record) forget(entry note) {
	switch kind, key := entry.Slot.split(); {
	case entry.Kind == overwritten && kind == KindLabel && r.overwritten[key].At <= entry.At:
		delete(r.overwritten, key)
	case entry.Kind == byHand && kind == KindLabel:
		delete(r.theirs, key)
	case entry.Kind == byHand && kind == KindTaint:
		r.passed.Delete(taintID(key))
	}
}

func newRecord() record {
	return record{
		labels: sets.New[string](), annotations: sets.New[string](),
		taints: map[taintID]string{}, passed: sets.New[taintID](), theirs: map[string]string{},
		standIns: sets.New[taintID](), overwritten: map[string]overwrite{}, bases: map[Slot]basis{},
	}
}

func (r record) add(other record) {
	maps.Copy(r.labels, other.labels)
	maps.Copy(r.annotations, other.annotations)
	maps.Copy(r.taints, other.taints)
	maps.Copy(r.passed, other.passed)
	maps.Copy(r.theirs, other.theirs)
	maps.Copy(r.standIns, other.standIns)
	maps.Copy(r.overwritten, other.overwritten)
	maps.Copy(r.bases, other.bases)
}

func (r record) clone() record {
	clone := newRecord()
	clone.add(r)
	return clone
}

// RecordState says how far a Node's record can be believed.
type RecordState string

const (
	// RecordIntact means that the record is absent or matches its seal. An unsealed record,
	// such as the webhook's, is intact if it lists only annotations and ordinary labels.
	RecordIntact RecordState = "intact"
	// RecordTampered means that it does not match its seal.
	RecordTampered RecordState = "tampered"
	// RecordNewer means that a later release wrote and sealed it.
	RecordNewer RecordState = "newer"
)

// readRecord returns what the labeler can be sure that it set. If the record is damaged,
// the planned label keys are the first guess at what it listed.
func readRecord(p *policy.Policy, node *v1.Node, planned []string) (record, RecordState) {
	text, recorded := node.Annotations[RecordAnnotation]
	seal, sealed := node.Labels[SealLabel]
	r := newRecord()
	if !recorded && !sealed {
		return r, RecordIntact
	}

	sealDigest, sealWitness, _ := strings.Cut(seal, ".")
	trusted := sealed && sealDigest == Digest(text)
	// A newer record may give other types to the rest, but Version is still read.
	var stored storedRecord
	readable := json.Unmarshal([]byte(text), &stored) == nil && stored.Version == recordVersion
	if trusted && stored.Version > recordVersion {
		return r, RecordNewer
	}
	if trusted && readable {
		r.labels.Insert(stored.Labels...)
		r.annotations.Insert(stored.Annotations...)
		r.passed.Insert(stored.Passed...)
		maps.Copy(r.taints, stored.Taints)
		maps.Copy(r.theirs, stored.Theirs)
		r.standIns.Insert(stored.StandIns...)
		maps.Copy(r.overwritten, stored.Overwritten)
		maps.Copy(r.bases, stored.Bases)
		// If a revocation could update only the seal (see narrowSeal), the record still lists
		// the revoked labels. The witness tells which ones the labeler still owns.
		listed := guardedOf(r.labels)
		if owned, found := findWitnessed(sealWitness, listed, listed); found {
			r.labels.Delete(sets.List(listed.Difference(owned))...)
		}
		return r, RecordIntact
	}

	// The record may be forged. Believe it only for labels that the kubelet could remove by
	// itself, and that the labeler could have set.
	onlyOrdinary := len(stored.Taints)+len(stored.Passed)+len(stored.Theirs) == 0
	for _, key := range stored.Labels {
		switch {
		case keys.TierOf(key, "") != keys.Ordinary:
			onlyOrdinary = false
		case p.AutoscalerTags || p.Grants(key):
			r.labels.Insert(key)
		}
	}
	// A kubelet can remove any annotation by itself.
	r.annotations.Insert(slices.DeleteFunc(stored.Annotations, func(key string) bool { return !p.Annotates(key) })...)
	if !sealed {
		// The labeler seals every restricted label that it sets, so it has set none.
		if readable && onlyOrdinary {
			return r, RecordIntact
		}
		return r, RecordTampered
	}

	// The labeler must still be able to revoke its restricted labels. If the seal cannot
	// tell which those are, it takes as its own all that the policy grants.
	likely := guardedOf(sets.New(planned...))
	guarded, recovered := findWitnessed(sealWitness, likely.Union(guardedOf(sets.KeySet(node.Labels))), likely)
	maps.Copy(r.labels, guarded)
	for key, value := range node.Labels {
		if keys.TierOf(key, value) == keys.Restricted && p.Grants(key) && (!recovered || !isGuarded(key)) {
			r.labels.Insert(key)
		}
	}
	return r, RecordTampered
}

// write stores the record on the Node, whose maps are the caller's own copies.
// A Node on which nothing is owned carries no record.
func (r record) write(node *v1.Node, seal bool) {
	delete(node.Annotations, RecordAnnotation)
	delete(node.Labels, SealLabel)
	if r.labels.Len()+r.annotations.Len()+len(r.taints)+r.passed.Len()+len(r.theirs)+len(r.bases) == 0 {
		return
	}
	stored := storedRecord{
		Version: recordVersion, Labels: sets.List(r.labels), Annotations: sets.List(r.annotations),
		Taints: r.taints, Passed: sets.List(r.passed), Theirs: r.theirs,
		StandIns: sets.List(r.standIns), Overwritten: r.overwritten, Bases: r.bases,
	}
	text := mustMarshal(stored)
	node.Annotations[RecordAnnotation] = text
	if seal {
		node.Labels[SealLabel] = Digest(text) + "." + witness(sets.List(guardedOf(r.labels)))
	}
}

func mustMarshal[T storedRecord | notes](stored T) string {
	data, err := json.Marshal(stored)
	if err != nil {
		panic(err) // It holds only strings and numbers.
	}
	return string(data)
}
