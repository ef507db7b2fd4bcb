package explain

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rules"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/wanted"
)

// miss says why a rule, or one of its entries, gives an instance nothing.
type miss struct {
	wanted.Outcome
	// isNear is set if only letter case or a space is in the way.
	isNear bool
}

// Unmatched returns an outcome for each rule that does not match the instance, and
// for each entry of the other rules that lacks a fact.
func Unmatched(p *policy.Policy, instance *machine.Instance) []wanted.Outcome {
	var outcomes []wanted.Outcome
	for _, rule := range p.Rules {
		for _, m := range missesOf(rule, instance) {
			outcomes = append(outcomes, m.Outcome)
		}
	}
	return outcomes
}

func missesOf(rule rules.Rule, instance *machine.Instance) (misses []miss) {
	add := func(path string, verdict wanted.Verdict, detail, hint string) {
		outcome := wanted.Outcome{Source: path, FromRule: true, RuleName: rule.Name, Verdict: verdict, Detail: detail + hint}
		misses = append(misses, miss{Outcome: outcome, isNear: hint != ""})
	}
	if condition, _ := rule.Unmet(instance.Fact); condition != nil {
		switch value, presence := instance.Fact(condition.Fact); presence {
		case rules.Present:
			add(rule.Path, wanted.NoMatch, fmt.Sprintf("%s, and is %q", condition, value), nearValue(condition, value))
		case rules.Absent:
			add(rule.Path, wanted.NoMatch, fmt.Sprintf("%s, and the instance has none", condition), nearKey(condition.Fact, instance))
		case rules.Unread:
			add(rule.Path, wanted.Unread, fmt.Sprintf("%s, and %s", condition, whyUnread(instance)), "")
		}
		return misses
	}
	for _, entry := range rule.Entries() {
		switch fact, presence := entry.Lacks(instance.Fact); presence {
		case rules.Absent:
			add(entry.Path, wanted.NoFact, fmt.Sprintf("the instance has no %s", fact), nearKey(fact, instance))
		case rules.Unread:
			add(entry.Path, wanted.Unread, fmt.Sprintf("it needs %s, and %s", fact, whyUnread(instance)), "")
		case rules.Present:
		}
	}
	return misses
}

func resembles(a, b string) bool {
	return a != b && strings.EqualFold(strings.TrimSpace(a), strings.TrimSpace(b))
}

func nearValue(condition *rules.Condition, value string) string {
	if condition.Operator == rules.In && slices.ContainsFunc(condition.Values, func(v string) bool { return resembles(v, value) }) {
		return ", which differs only in letter case or spaces"
	}
	return ""
}

func nearKey(fact rules.Fact, instance *machine.Instance) string {
	tags := instance.Related[fact.Kind]
	if fact.Kind == rules.FactTag {
		tags = instance.AllTags()
	}
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		if resembles(key, fact.Key) {
			return fmt.Sprintf(", but it has %q", rules.Fact{Kind: fact.Kind, Key: key})
		}
	}
	return ""
}

func whyUnread(instance *machine.Instance) string {
	if instance.Tagless() {
		return "the instance shows no tags at all, which may only mean that they are late"
	}
	return "that has not been read"
}

// WhyGone says why a Slot is not wanted on an instance's Node.
func WhyGone(p *policy.Policy, instance *machine.Instance, outcomes []wanted.Outcome, slot keys.Slot) string {
	if i := slices.IndexFunc(outcomes, func(o wanted.Outcome) bool { return o.Slot == slot }); i >= 0 {
		return outcomes[i].Cause() + " is not applied: " + outcomes[i].Detail
	}
	for _, rule := range slices.Backward(p.Rules) {
		for given, entry := range rule.Slots() {
			if given.Kind != slot.Kind || given.Effect != slot.Effect || !entry.Key.CouldYieldKey(slot.Key) {
				continue
			}
			for _, m := range missesOf(rule, instance) {
				if m.Source == rule.Path || m.Source == entry.Path {
					return m.Origin() + " does not apply: " + m.Detail
				}
			}
		}
	}
	return "no tag or rule gives it any more"
}

// Idle returns the rules, and the entries of other rules, that apply to none of the instances. Each
// has the reason from one instance, which is a near miss if there is any. What waits for a fact
// that changes is meant to be idle, and is left out.
func Idle(p *policy.Policy, instances []*machine.Instance) (idle []wanted.Outcome) {
	for _, rule := range p.Rules {
		if slices.ContainsFunc(rule.Facts(), p.Changes) {
			continue
		}
		count, example := map[string]int{}, map[string]miss{}
		for _, instance := range instances {
			for _, m := range missesOf(rule, instance) {
				if best, found := example[m.Source]; !found || m.isNear && !best.isNear {
					example[m.Source] = m
				}
				count[m.Source]++
			}
		}
		// An entry is not tried where its rule does not match.
		matched := len(instances) - count[rule.Path]
		for _, source := range slices.Sorted(maps.Keys(count)) {
			if source == rule.Path && matched == 0 || source != rule.Path && count[source] == matched {
				idle = append(idle, example[source].Outcome)
			}
		}
	}
	return idle
}
