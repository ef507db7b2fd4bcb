package config

import (
	"errors"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rules"
)

func (p *draft) warnOfChangingEntries() {
	limited := p.MaxDisruption.IsOn() || p.MaxPoolDisruption.IsOn()
	if p.ResyncPeriod == 0 && slices.ContainsFunc(p.Facts(), p.Changes) {
		p.warnings.add("--"+policy.FlagResyncPeriod, errors.New("it is 0, so the facts that change while a Node runs are read once and not followed"))
	}
	for _, rule := range p.Rules {
		for _, entry := range rule.Entries() {
			if entry.Formula != "" && entry.Effect == v1.TaintEffectNoExecute {
				p.warnings.add(entry.Path, errNeverEvicts)
			} else if limited && p.changesWithOutdated(rule, entry) && !p.approvesOutdated(entry) {
				p.warnings.add(entry.Path, fmt.Errorf("a new launch template makes a whole group outdated at once, which would pause the labeler; "+
					"add %q to --%s (nodeLabeler.approvedChanges)", approvalFor(entry), policy.FlagApprovedChanges))
			}
		}
	}
}

var errNeverEvicts = errors.New("the taint depends on a fact that changes while a Node runs, but NoExecute is never added to a running Node; use NoSchedule")

// changesWithOutdated reports whether it is a disruption for the entry when an instance becomes
// outdated. Only adding a label or an annotation is none.
func (p *draft) changesWithOutdated(rule rules.Rule, entry rules.Entry) bool {
	outdated := rules.Fact{Kind: rules.FactOutdated}
	if slices.Contains(entry.Value.Facts(), outdated) {
		return true
	}
	if !slices.Contains(entry.Key.Facts(), outdated) && !slices.ContainsFunc(rule.Match, func(c rules.Condition) bool { return c.Fact == outdated }) {
		return false
	}
	sharesKey := func(other rules.Entry) bool {
		return other.Path != entry.Path && other.Effect == "" && other.Key.String() == entry.Key.String()
	}
	return entry.Effect != "" || slices.ContainsFunc(p.Rules, func(other rules.Rule) bool { return slices.ContainsFunc(other.Entries(), sharesKey) })
}

// approvalFor returns the approved change that lets the entry through.
func approvalFor(entry rules.Entry) string {
	edit := policy.Edit{Key: entry.Key.String(), Effect: entry.Effect, Value: entry.Value.String()}
	return edit.String()
}

// approvesOutdated reports whether the value that the entry gives an outdated instance is approved.
func (p *draft) approvesOutdated(entry rules.Entry) bool {
	value, presence := entry.Value.Expand(func(fact rules.Fact) (string, rules.Presence) {
		if fact.Kind == rules.FactOutdated {
			return "true", rules.Present
		}
		return "", rules.Unread
	})
	return slices.ContainsFunc(p.Approved, func(approval policy.Edit) bool {
		return approval.Concerns(entry) && !approval.Removes && (approval.Value == "*" || presence == rules.Present && approval.Value == value)
	})
}
