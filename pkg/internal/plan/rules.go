package plan

import (
	"fmt"
	"iter"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rules"
)

// entriesOf yields each entry of a rule, with an outcome that has yet to get its key
// and value.
func entriesOf(rule rules.Rule) iter.Seq2[rules.Entry, Outcome] {
	return func(yield func(rules.Entry, Outcome) bool) {
		for i, entries := range [][]rules.Entry{rule.Labels, rule.Annotations, rule.Taints} {
			kind := [...]Kind{KindLabel, KindAnnotation, KindTaint}[i]
			for _, entry := range entries {
				if !yield(entry, Outcome{Source: entry.Path, FromRule: true, RuleName: rule.Name, Kind: kind, Effect: entry.Effect, changing: entry.Formula != ""}) {
					return
				}
			}
		}
	}
}

// unmet returns a condition that keeps the rule from matching, or nil if it matches.
// decided is false if no condition fails but the returned one depends on an unread fact.
func unmet(rule rules.Rule, lookup rules.Lookup) (condition *rules.Condition, decided bool) {
	for i := range rule.Match {
		switch holds, known := rule.Match[i].Holds(lookup); {
		case !known:
			condition = &rule.Match[i]
		case !holds:
			return &rule.Match[i], true
		}
	}
	return condition, condition == nil
}

// lacks is Template.Lacks for an entry's key and value together.
func lacks(entry rules.Entry, lookup rules.Lookup) (rules.Fact, rules.Presence) {
	fact, presence := entry.Value.Lacks(lookup)
	if inKey, ofKey := entry.Key.Lacks(lookup); ofKey == rules.Absent || presence == rules.Present {
		return inKey, ofKey
	}
	return fact, presence
}

func fromRule(index int, rule rules.Rule, instance *machine.Instance) []Outcome {
	if condition, _ := unmet(rule, instance.Fact); condition != nil {
		return nil
	}
	var outcomes []Outcome
	for entry, o := range entriesOf(rule) {
		var ofKey, ofValue rules.Presence
		o.rule = index
		o.Key, ofKey = entry.Key.Expand(instance.Fact)
		o.Value, ofValue = entry.Value.Expand(instance.Fact)
		if ofKey != rules.Present || ofValue != rules.Present {
			continue
		}
		if !entry.Key.KeepsDomain(o.Key) {
			o.refuse(InvalidKey, "a fact put a '/' into the key; use it in the value instead, or add the filter |sanitize")
		}
		outcomes = append(outcomes, o)
	}
	return outcomes
}

// Unmatched returns an outcome for each rule that does not match the instance, and
// for each entry of the other rules that lacks a fact.
func Unmatched(p *policy.Policy, instance *machine.Instance) []Outcome {
	var outcomes []Outcome
	for _, rule := range p.Rules {
		add := func(path string, verdict Verdict, detail string) {
			outcomes = append(outcomes, Outcome{Source: path, FromRule: true, RuleName: rule.Name, Verdict: verdict, Detail: detail})
		}
		if condition, _ := unmet(rule, instance.Fact); condition != nil {
			switch value, presence := instance.Fact(condition.Fact); presence {
			case rules.Present:
				add(rule.Path, NoMatch, fmt.Sprintf("%s, and is %q", condition, value))
			case rules.Absent:
				add(rule.Path, NoMatch, fmt.Sprintf("%s, and the instance has none", condition))
			case rules.Unread:
				add(rule.Path, Unread, fmt.Sprintf("%s, and %s", condition, whyUnread(instance)))
			}
			continue
		}
		for entry := range entriesOf(rule) {
			switch fact, presence := lacks(entry, instance.Fact); presence {
			case rules.Absent:
				add(entry.Path, NoFact, fmt.Sprintf("the instance has no %s", fact))
			case rules.Unread:
				add(entry.Path, Unread, fmt.Sprintf("it needs %s, and %s", fact, whyUnread(instance)))
			case rules.Present:
			}
		}
	}
	return outcomes
}

func whyUnread(instance *machine.Instance) string {
	if instance.Tagless() {
		return "the instance shows no tags at all, which may only mean that they are late"
	}
	return "that has not been read"
}
