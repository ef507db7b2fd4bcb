// Package policy holds the checked configuration, and answers questions about it. The package config reads it.
package policy

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rules"
)

// Policy is the checked configuration of both controllers. It is not changed once they
// have started.
type Policy struct {
	Allowed keys.Prefixes
	Denied  keys.Prefixes
	Imports []Import
	Rules   []rules.Rule

	AutoscalerTags bool
	GroupTags      bool
	NodegroupTags  bool
	SanitizeValues bool

	VerifyNodeName bool
	ClusterID      string

	// StartupTaint is empty if the key of the hold follows the Node.
	StartupTaint   string
	StartupTimeout time.Duration
	ResyncPeriod   time.Duration
	DryRun         bool
	// MaxDisruption is for the whole fleet, and MaxPoolDisruption for each pool.
	MaxDisruption, MaxPoolDisruption Limit
	Approved                         Approvals
	// Adopted has the keys to take over from whoever gave them their planned value.
	Adopted keys.Prefixes

	// Warnings describe settings that are valid, but cannot be what their author meant.
	Warnings []string

	// InstanceTags is sorted by key.
	InstanceTags []InstanceTag
	Inherited    []TagPattern
	Resources    []ResourceType
	// ReadsAttachments is set if the instances' volumes and interfaces must be known.
	ReadsAttachments bool

	// ruleFacts has the facts that the rules refer to, and tagFacts those that the instance tags do.
	ruleFacts, tagFacts sets.Set[rules.Fact]
	// ruleKinds has the kinds of fact that the rules need, and tagKinds those that the tagger needs.
	ruleKinds, tagKinds sets.Set[rules.FactKind]
	// changing has the facts in use that change while a Node runs.
	changing map[rules.FactKind]rules.FactSpec
}

// Import copies the plain tag Tag to the label Label, which is in Namespace.
type Import struct {
	Tag   string
	Label string
}

// Copies reports whether the tag with this key becomes the label of that name.
func (p *Policy) Copies(tagKey string) bool {
	if keys.InNamespace(tagKey) {
		return true
	}
	return p.Allowed.Match(tagKey) && !keys.HasAnyPrefix(tagKey, ClusterTagPrefix, autoscalerPrefix, rolePrefix)
}

// Grants reports whether an allowed prefix or a rule could yield the label key.
func (p *Policy) Grants(key string) bool {
	if p.Denied.Match(key) {
		return false
	}
	return p.Allowed.Match(key) || slices.ContainsFunc(p.Rules, func(r rules.Rule) bool {
		return slices.ContainsFunc(r.Labels, func(l rules.Entry) bool { return l.Key.CouldYieldKey(key) })
	})
}

// Annotates reports whether a rule names the annotation.
func (p *Policy) Annotates(key string) bool {
	return slices.ContainsFunc(p.Rules, func(r rules.Rule) bool {
		return slices.ContainsFunc(r.Annotations, func(a rules.Entry) bool { return a.Key.CouldYieldKey(key) })
	})
}

// IsForeignTaint reports whether the taint marks a phase in a Node's life.
// Whoever ends that phase removes it once, so a tag or rule must never add it.
func (p *Policy) IsForeignTaint(key string) bool {
	return p.IsHold(key) || keys.IsLifecycleTaint(key)
}

// Uses reports whether a rule or the tagger needs the fact.
func (p *Policy) Uses(kind rules.FactKind) bool {
	return p.RulesUse(kind) || p.TagsUse(kind)
}

// RulesUse is Uses for the rules alone.
func (p *Policy) RulesUse(kind rules.FactKind) bool {
	return p.ruleKinds.Has(kind)
}

// TagsUse is Uses for the tagger alone.
func (p *Policy) TagsUse(kind rules.FactKind) bool {
	return p.tagKinds.Has(kind)
}

// CheckClusterID fails if the policy needs a cluster ID that it lacks. It is apart from Load,
// because the ID may come from the cloud config.
func (p *Policy) CheckClusterID() error {
	if p.Uses(rules.FactClusterTag) && p.ClusterID == "" {
		return fmt.Errorf("the fact %s needs the EKS cluster's name; set --%s", rules.FactClusterTag, FlagClusterID)
	}
	return nil
}

// LabelerReads reports whether the instance's tag with this key can affect its Node's labels,
// annotations or taints.
func (p *Policy) LabelerReads(tagKey string) bool {
	return p.Copies(tagKey) ||
		slices.ContainsFunc(p.Imports, func(i Import) bool { return i.Tag == tagKey }) ||
		p.ruleFacts.Has(rules.Fact{Kind: rules.FactTag, Key: tagKey})
}

// reads reports whether the tag with this key can affect the Node or another tag.
func (p *Policy) reads(tagKey string) bool {
	return p.LabelerReads(tagKey) || p.tagFacts.Has(rules.Fact{Kind: rules.FactTag, Key: tagKey})
}

// ReadsAlike returns a tag key that the policy reads, and that differs from this
// one only in letter case or in spaces at its ends.
func (p *Policy) ReadsAlike(tagKey string) (string, bool) {
	trimmed := strings.TrimSpace(tagKey)
	domain, name := keys.Split(trimmed)
	candidates := []string{trimmed, strings.ToLower(domain) + "/" + name, strings.ToLower(trimmed)}
	for _, imported := range p.Imports {
		candidates = append(candidates, imported.Tag)
	}
	for _, fact := range p.Facts() {
		candidates = append(candidates, fact.Key)
	}
	for _, candidate := range candidates {
		if strings.EqualFold(candidate, trimmed) && p.reads(candidate) && !p.reads(tagKey) {
			return candidate, true
		}
	}
	return "", false
}

// Index works out what the methods above look up. It is called when all fields are set.
func (p *Policy) Index(specs []rules.FactSpec) {
	p.ruleFacts, p.tagFacts = sets.New[rules.Fact](), sets.New[rules.Fact]()
	p.ruleKinds, p.tagKinds, p.changing = sets.New[rules.FactKind](), sets.New[rules.FactKind](), map[rules.FactKind]rules.FactSpec{}
	for _, rule := range p.Rules {
		for _, fact := range rule.Facts() {
			p.ruleFacts.Insert(fact)
			p.ruleKinds.Insert(fact.Kind)
		}
	}
	for _, tag := range p.InstanceTags {
		for _, fact := range tag.Value.Facts() {
			p.tagFacts.Insert(fact)
			p.tagKinds.Insert(fact.Kind)
		}
	}
	if len(p.Inherited) > 0 {
		p.tagKinds.Insert(rules.FactGroupTag, rules.FactNodegroupTag)
	}
	for _, spec := range specs {
		if spec.Changes && p.Uses(spec.Kind) {
			p.changing[spec.Kind] = spec
		}
	}
	p.markChangingEntries()
}

// Facts lists each reference of the rules and the instance tags.
func (p *Policy) Facts() []rules.Fact {
	var facts []rules.Fact
	for _, rule := range p.Rules {
		facts = append(facts, rule.Facts()...)
	}
	for _, tag := range p.InstanceTags {
		facts = append(facts, tag.Value.Facts()...)
	}
	return facts
}
