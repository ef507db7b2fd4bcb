package policy

import (
	"fmt"
	"slices"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rules"
)

// This file is about the rule entries that depend on a fact that changes while a Node runs.

// Changes reports whether the fact changes while a Node runs.
func (p *Policy) Changes(fact rules.Fact) bool {
	return p.changing[fact.Kind].Changes
}

// WhenWell returns the value that a fact that changes has on an instance with which all is well.
func (p *Policy) WhenWell(fact rules.Fact) (string, rules.Presence) {
	value := p.changing[fact.Kind].Well
	return value, rules.PresentIf(value != "")
}

// markChangingEntries sets each Formula. A Node's record holds digests of them, so a release
// that spelt them otherwise would write to every Node that has such an entry.
func (p *Policy) markChangingEntries() {
	for _, rule := range p.Rules {
		var conditions []string
		for _, condition := range rule.Match {
			if p.Changes(condition.Fact) {
				conditions = append(conditions, fmt.Sprintf("%s %s %q %t %v", condition.Fact, condition.Operator, condition.Values, condition.Exists, condition.Bound))
			}
		}
		slices.Sort(conditions)
		for _, entries := range [][]rules.Entry{rule.Labels, rule.Annotations, rule.Taints} {
			for i, entry := range entries {
				if len(conditions) > 0 || slices.ContainsFunc(entry.Facts(), p.Changes) {
					entries[i].Formula = fmt.Sprintf("%q %q %q", conditions, entry.Key, entry.Value)
					entries[i].KeyPattern = entry.Key.Pattern(p.changing)
				}
			}
		}
	}
}
