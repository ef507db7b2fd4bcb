package explain

import (
	"fmt"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rules"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/wanted"
)

// Unmatched returns an outcome for each rule that does not match the instance, and
// for each entry of the other rules that lacks a fact.
func Unmatched(p *policy.Policy, instance *machine.Instance) []wanted.Outcome {
	var outcomes []wanted.Outcome
	for _, rule := range p.Rules {
		add := func(path string, verdict wanted.Verdict, detail string) {
			outcomes = append(outcomes, wanted.Outcome{Source: path, FromRule: true, RuleName: rule.Name, Verdict: verdict, Detail: detail})
		}
		if condition, _ := rule.Unmet(instance.Fact); condition != nil {
			switch value, presence := instance.Fact(condition.Fact); presence {
			case rules.Present:
				add(rule.Path, wanted.NoMatch, fmt.Sprintf("%s, and is %q", condition, value))
			case rules.Absent:
				add(rule.Path, wanted.NoMatch, fmt.Sprintf("%s, and the instance has none", condition))
			case rules.Unread:
				add(rule.Path, wanted.Unread, fmt.Sprintf("%s, and %s", condition, whyUnread(instance)))
			}
			continue
		}
		for _, entry := range rule.Entries() {
			switch fact, presence := entry.Lacks(instance.Fact); presence {
			case rules.Absent:
				add(entry.Path, wanted.NoFact, fmt.Sprintf("the instance has no %s", fact))
			case rules.Unread:
				add(entry.Path, wanted.Unread, fmt.Sprintf("it needs %s, and %s", fact, whyUnread(instance)))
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
