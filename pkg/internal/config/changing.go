package config

import (
	"errors"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
)

func (p *draft) warnOfChangingEntries() {
	if p.ResyncPeriod == 0 && slices.ContainsFunc(p.Facts(), p.Changes) {
		p.warnings.Add("--"+policy.FlagResyncPeriod, errors.New("it is 0, so the facts that change while a Node runs are read once and not followed"))
	}
	for _, rule := range p.Rules {
		for _, entry := range rule.Entries() {
			if entry.Formula != "" && entry.Effect == v1.TaintEffectNoExecute {
				p.warnings.Add(entry.Path, errNeverEvicts)
			}
		}
	}
}

var errNeverEvicts = errors.New("the taint depends on a fact that changes while a Node runs, but NoExecute is never added to a running Node; use NoSchedule")
