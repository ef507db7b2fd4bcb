package rules

import (
	"regexp"
	"slices"

	v1 "k8s.io/api/core/v1"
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
