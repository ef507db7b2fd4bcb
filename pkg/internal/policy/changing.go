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

// IsStanding reports whether an approved change is for a key that a changing fact decides. It is
// then of use although nothing waits for it now.
func (p *Policy) IsStanding(approval Edit) bool {
	return slices.ContainsFunc(p.Rules, func(rule rules.Rule) bool {
		return slices.ContainsFunc(rule.Entries(), func(entry rules.Entry) bool { return entry.Formula != "" && approval.Concerns(entry) })
	})
}

// Concerns reports whether an approved change is about the entry's key.
func (e Edit) Concerns(entry rules.Entry) bool {
	return e.Effect == entry.Effect && entry.Key.CouldYieldKey(e.Key)
}
