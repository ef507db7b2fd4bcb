package rules

import (
	"iter"
	"regexp"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
)

// Rule gives labels, annotations and taints to the instances that meet all of Match.
type Rule struct {
	// Path is its place in the policy file. Name is its author's, and may be empty.
	Path, Name  string
	Match       []Condition
	Labels      []Entry
	Annotations []Entry
	Taints      []Entry
}

// Entry is one label, annotation or taint of a rule.
type Entry struct {
	// Path is its place in the policy file.
	Path       string
	Key, Value Template
	// Effect is set for a taint.
	Effect v1.TaintEffect
	// Formula is set if the entry depends on a fact that changes while a Node runs. It says
	// how, in a form that stays the same for as long as that part of the policy does.
	Formula string
	// KeyPattern is set with Formula, and matches each key that the entry can give.
	KeyPattern *regexp.Regexp
}

// Facts returns those that the entry's key and value refer to.
func (e Entry) Facts() []Fact { return slices.Concat(e.Key.Facts(), e.Value.Facts()) }

// Entries returns the labels, then the annotations, then the taints.
func (r Rule) Entries() []Entry {
	return slices.Concat(r.Labels, r.Annotations, r.Taints)
}

// Facts returns those that the rule refers to.
func (r Rule) Facts() []Fact {
	var facts []Fact
	for _, condition := range r.Match {
		facts = append(facts, condition.Fact)
	}
	for _, entry := range r.Entries() {
		facts = append(facts, entry.Facts()...)
	}
	return facts
}

// Slots yields each entry with its Slot, which has yet to get its Key.
func (r Rule) Slots() iter.Seq2[keys.Slot, Entry] {
	return func(yield func(keys.Slot, Entry) bool) {
		kinds := [...]keys.Kind{keys.Label, keys.Annotation, keys.Taint}
		for i, entries := range [...][]Entry{r.Labels, r.Annotations, r.Taints} {
			for _, entry := range entries {
				if !yield(keys.Slot{Kind: kinds[i], Effect: entry.Effect}, entry) {
					return
				}
			}
		}
	}
}

// Unmet returns a condition that keeps the rule from matching, or nil if it matches.
// decided is false if no condition fails but the returned one depends on an unread fact.
func (r Rule) Unmet(lookup Lookup) (condition *Condition, decided bool) {
	for i := range r.Match {
		switch holds, known := r.Match[i].Holds(lookup); {
		case !known:
			condition = &r.Match[i]
		case !holds:
			return &r.Match[i], true
		}
	}
	return condition, condition == nil
}

// Lacks is Template.Lacks for the entry's key and value together.
func (e Entry) Lacks(lookup Lookup) (Fact, Presence) {
	fact, presence := e.Value.Lacks(lookup)
	if inKey, ofKey := e.Key.Lacks(lookup); ofKey == Absent || presence == Present {
		return inKey, ofKey
	}
	return fact, presence
}

// Yield is what one entry of a rule gives an instance. Key and Value are set only if it is Present.
type Yield struct {
	Presence   Presence
	Key, Value string
}

// Yield returns what one of the rule's entries gives.
func (r Rule) Yield(entry Entry, lookup Lookup) Yield {
	condition, decided := r.Unmet(lookup)
	_, presence := entry.Lacks(lookup)
	switch {
	case condition != nil && decided, presence == Absent:
		return Yield{Presence: Absent}
	case condition != nil, presence == Unread:
		return Yield{Presence: Unread}
	}
	key, _ := entry.Key.Expand(lookup)
	value, _ := entry.Value.Expand(lookup)
	return Yield{Presence: Present, Key: key, Value: value}
}
