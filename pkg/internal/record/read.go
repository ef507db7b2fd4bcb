package record

import (
	"encoding/json"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
)

// State says how far a Node's record can be believed.
type State string

const (
	// Intact means that the record is absent or matches its seal. An unsealed record, such as the
	// webhook's, is intact if it lists only annotations and ordinary labels.
	Intact State = "intact"
	// Tampered means that it does not match its seal.
	Tampered State = "tampered"
	// Newer means that a later release wrote and sealed it.
	Newer State = "newer"
)

// Contents is what can be believed of a Node's record and notes.
type Contents struct {
	// Entries is sorted by Slot.
	Entries []Entry
	State   State
	// Outdated is set if the record or the seal has to be written anew.
	Outdated bool
}

// Read returns what the labeler can be sure of. If the record is damaged, the wanted label keys are
// the first guess at what it listed. Notes count only if they were made within the Span.
func Read(p *policy.Policy, node *v1.Node, wantedLabels []string, span Span) Contents {
	all := entries{}
	for key := range node.Labels {
		if keys.InNamespace(key) {
			all.of(keys.LabelSlot(key)).Owner = Labeler
		}
	}

	// A newer record may give other types to the rest, but its version is still read.
	var stored storedRecord
	text, recorded := node.Annotations[Annotation]
	readable := recorded && json.Unmarshal([]byte(text), &stored) == nil && stored.Version == version
	vouched := IsSealed(node) && MatchesSeal(node)
	contents := Contents{State: Intact}
	switch {
	case vouched && stored.Version > version:
		return Contents{State: Newer}
	case vouched && readable:
		listed := len(stored.Labels)
		stored.Labels = stillWitnessed(node, stored.Labels)
		contents.Outdated = len(stored.Labels) < listed
	case recorded || IsSealed(node):
		if IsSealed(node) || !readable || !stored.couldBeTheWebhooks() {
			contents.State = Tampered
		}
		stored = stored.believable(p)
		stored.Labels = append(stored.Labels, recoverRestricted(p, node, wantedLabels)...)
		contents.Outdated = true
	}
	all.addRecord(stored)
	all.addNotes(node, stored, span)

	for _, entry := range all {
		// The record has the values of the labeler's taints. All others are taken from the Node.
		isOwnTaint := entry.Owner == Labeler && entry.Kind == keys.Taint
		if entry.Owner != Nobody && !isOwnTaint {
			entry.Value = keys.ValueOn(node, entry.Slot)
		}
		contents.Entries = append(contents.Entries, *entry)
	}
	slices.SortFunc(contents.Entries, func(a, b Entry) int { return a.Compare(b.Slot) })
	return contents
}

// couldBeTheWebhooks reports whether the record lists only what a kubelet may register with.
func (r storedRecord) couldBeTheWebhooks() bool {
	isRestricted := func(key string) bool { return keys.TierOf(key, "") != keys.Ordinary }
	return len(r.Taints)+len(r.Passed)+len(r.Theirs) == 0 && !slices.ContainsFunc(r.Labels, isRestricted)
}

// believable returns the part of a record that is harmless if it is forged. That is the labels and
// annotations that a kubelet could change by itself, and that the labeler could have set.
func (r storedRecord) believable(p *policy.Policy) storedRecord {
	believed := storedRecord{Found: map[string]string{}}
	keep := func(slot keys.Slot) {
		if found, present := r.Found[spell(slot)]; present {
			believed.Found[spell(slot)] = found
		}
	}
	for _, key := range r.Labels {
		if keys.TierOf(key, "") == keys.Ordinary && (p.AutoscalerTags || p.Grants(key)) {
			believed.Labels = append(believed.Labels, key)
			keep(keys.LabelSlot(key))
		}
	}
	for _, key := range r.Annotations {
		if p.Annotates(key) {
			believed.Annotations = append(believed.Annotations, key)
			keep(keys.AnnotationSlot(key))
		}
	}
	return believed
}

func (all entries) addRecord(r storedRecord) {
	for key, described := range r.Theirs {
		entry := all.of(keys.LabelSlot(key))
		entry.Owner, entry.Described = Others, keys.ValueOf(described)
	}
	for _, name := range r.Passed {
		entry := all.of(keys.Named(keys.Taint, name))
		entry.Owner, entry.Weakened = Others, slices.Contains(r.StandIns, name)
	}
	for _, key := range r.Labels {
		all.of(keys.LabelSlot(key)).Owner = Labeler
	}
	for _, key := range r.Annotations {
		all.of(keys.AnnotationSlot(key)).Owner = Labeler
	}
	for name, value := range r.Taints {
		entry := all.of(keys.Named(keys.Taint, name))
		entry.Owner, entry.Value = Labeler, keys.ValueOf(value)
	}
	for spelt, basis := range r.Bases {
		if slot, _ := parseSlot(spelt); all.owns(slot) {
			all[slot].Basis = basis
		}
	}
	for spelt, found := range r.Found {
		slot, _ := parseSlot(spelt)
		all.addFound(slot, keys.ValueOf(found))
	}
	for key, found := range r.Overwritten {
		all.addFound(keys.LabelSlot(key), keys.ValueOf(found.Was))
	}
}

// addFound takes a found value only if the labeler could ever give it back.
func (all entries) addFound(slot keys.Slot, found keys.Value) {
	if !all.owns(slot) || slot.IsNamespaceLabel() || slot.Kind == keys.Taint {
		return
	}
	if slot.Kind == keys.Label && (keys.CheckValue(found.Text()) != nil || keys.TierOf(slot.Key, found.Text()) == keys.Protected) {
		return
	}
	all[slot].Found = found
}

// IsLabelled reports whether the labeler has been at work on the Node, by what it has on it.
func IsLabelled(node *v1.Node) bool {
	for key := range node.Labels {
		if key == SealLabel || keys.InNamespace(key) {
			return true
		}
	}
	return false
}
