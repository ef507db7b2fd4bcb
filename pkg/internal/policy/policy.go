// Package policy turns the flags and the policy file into a checked Policy,
// and says which keys are within the product's reach.
package policy

import (
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Policy is the checked configuration of both controllers. It is not changed
// after Options.Load returns it.
type Policy struct {
	Allowed Prefixes
	Denied  Prefixes
	Imports []Import
	Rules   []Rule

	AutoscalerTags bool
	GroupTags      bool
	SanitizeValues bool

	VerifyNodeName bool
	ClusterID      string

	StartupTaint   string
	StartupTimeout time.Duration
	ResyncPeriod   time.Duration
	DryRun         bool
	MaxDisruption  Limit

	// Warnings name what is valid, but cannot be what its author meant.
	Warnings Problems

	// InstanceTags is sorted by key.
	InstanceTags []InstanceTag
	Resources    []ResourceType

	// referenced has the facts that the rules and the instance tags refer to.
	referenced sets.Set[Fact]
}

// Import copies the plain tag Tag to the label Label, which is in Namespace.
type Import struct {
	Tag   string
	Label string
}

// Rule gives labels and taints to the instances that meet all of Match.
type Rule struct {
	// Path is its place in the policy file.
	Path   string
	Match  []Condition
	Labels []LabelTemplate
	Taints []TaintTemplate
}

// Condition holds when Fact has any of Values.
type Condition struct {
	Fact   Fact
	Values []string
}

// LabelTemplate is one label of a rule. Path is its place in the policy file.
type LabelTemplate struct {
	Path       string
	Key, Value Template
}

// TaintTemplate is one taint of a rule. Path is its place in the policy file.
type TaintTemplate struct {
	Path       string
	Key, Value Template
	Effect     v1.TaintEffect
}

// Copies reports whether the tag with this key becomes the label of that name.
func (p *Policy) Copies(tagKey string) bool {
	if InNamespace(tagKey) {
		return true
	}
	return p.Allowed.Match(tagKey) && !hasAnyPrefix(tagKey, ClusterTagPrefix, autoscalerPrefix, rolePrefix)
}

// Grants reports whether an allowed prefix or a rule could yield the label key.
func (p *Policy) Grants(key string) bool {
	if p.Denied.Match(key) {
		return false
	}
	return p.Allowed.Match(key) || slices.ContainsFunc(p.Rules, func(r Rule) bool {
		return slices.ContainsFunc(r.Labels, func(l LabelTemplate) bool { return l.Key.couldYieldKey(key) })
	})
}

// IsForeignTaint reports whether the taint marks a phase in a Node's life.
// Whoever ends that phase removes it once, so a tag or rule must never add it.
func (p *Policy) IsForeignTaint(key string) bool {
	return key == p.StartupTaint || isLifecycleTaint(key)
}

// Uses reports whether any rule or instance tag refers to the fact.
func (p *Policy) Uses(kind FactKind) bool {
	return p.referenced.Has(Fact{Kind: kind})
}

// Tags reports whether the tagger writes to this type of resource.
func (p *Policy) Tags(resource ResourceType) bool {
	return len(p.InstanceTags) > 0 && slices.Contains(p.Resources, resource)
}

// reads reports whether the tag with this key can affect a label, a taint or
// another tag.
func (p *Policy) reads(tagKey string) bool {
	return p.Copies(tagKey) ||
		slices.ContainsFunc(p.Imports, func(i Import) bool { return i.Tag == tagKey }) ||
		p.referenced.Has(Fact{Kind: FactTag, Key: tagKey})
}

// ReadsAlike returns a tag key that the policy reads, and that differs from this
// one only in letter case or in spaces at its ends.
func (p *Policy) ReadsAlike(tagKey string) (string, bool) {
	trimmed := strings.TrimSpace(tagKey)
	domain, name := splitKey(trimmed)
	candidates := []string{trimmed, strings.ToLower(domain) + "/" + name, strings.ToLower(trimmed)}
	for _, imported := range p.Imports {
		candidates = append(candidates, imported.Tag)
	}
	for _, fact := range p.facts() {
		candidates = append(candidates, fact.Key)
	}
	for _, candidate := range candidates {
		if strings.EqualFold(candidate, trimmed) && p.reads(candidate) && !p.reads(tagKey) {
			return candidate, true
		}
	}
	return "", false
}

// Writes reports whether the tagger maintains the tag with this key.
func (p *Policy) Writes(tagKey string) bool {
	return slices.ContainsFunc(p.InstanceTags, func(tag InstanceTag) bool { return tag.Key == tagKey })
}

func (p *Policy) facts() []Fact {
	var facts []Fact
	for _, rule := range p.Rules {
		for _, condition := range rule.Match {
			facts = append(facts, condition.Fact)
		}
		for _, label := range rule.Labels {
			facts = append(append(facts, label.Key.Facts()...), label.Value.Facts()...)
		}
		for _, taint := range rule.Taints {
			facts = append(append(facts, taint.Key.Facts()...), taint.Value.Facts()...)
		}
	}
	for _, tag := range p.InstanceTags {
		facts = append(facts, tag.Value.Facts()...)
	}
	return facts
}

func hasAnyPrefix(s string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(s, prefix) })
}
