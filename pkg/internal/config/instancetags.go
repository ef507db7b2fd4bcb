package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rules"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/suggest"
)

func parseResourceType(entry string) (policy.ResourceType, error) {
	valid := []string{string(policy.ResourceInstance), string(policy.ResourceVolume), string(policy.ResourceNetworkInterface)}
	if !slices.Contains(valid, entry) {
		return "", suggest.UnknownName("resource", entry, valid)
	}
	return policy.ResourceType(entry), nil
}

// parseTaggerLabel parses LABEL or LABEL=TAGKEY.
func parseTaggerLabel(entry string) (policy.InstanceTag, error) {
	label, key, renamed := strings.Cut(entry, "=")
	label, key = strings.TrimSpace(label), strings.TrimSpace(key)
	if !renamed {
		key = label
	}
	if err := keys.CheckKey(label); err != nil {
		return policy.InstanceTag{}, fmt.Errorf("invalid label key %q: %w", label, err)
	}
	return policy.InstanceTag{
		Key:    key,
		Value:  rules.Reference(rules.Fact{Kind: rules.FactLabel, Key: label}),
		Origin: fmt.Sprintf("--%s: %q", policy.FlagTaggerLabels, entry),
	}, nil
}

// checkInstanceTags runs once the flags and the file are both read, because
// either may name a tag that the other one reads.
func (p *draft) checkInstanceTags(found *Problems) {
	slices.SortStableFunc(p.InstanceTags, func(a, b policy.InstanceTag) int { return strings.Compare(a.Key, b.Key) })
	for i, tag := range p.InstanceTags {
		found.Add(tag.Origin, cmp.Or(policy.CheckTagKey(tag.Key), p.CheckTagValue(tag)))
		if i > 0 && p.InstanceTags[i-1].Key == tag.Key {
			found.Add(tag.Origin, fmt.Errorf("tag %q is already set by %s", tag.Key, p.InstanceTags[i-1].Origin))
		}
		if slices.ContainsFunc(p.Inherited, func(pattern policy.TagPattern) bool { return pattern.Text == tag.Key }) {
			found.Add(tag.Origin, fmt.Errorf("tag %q is already set by --%s", tag.Key, policy.FlagTaggerInherit))
		}
	}
}

func (p *draft) addInstanceTags(tags value, s rules.Scope) {
	for key, v := range tags.entries() {
		template, _ := parse(v, s.ParseTemplate)
		v.warn(template.StrayBar())
		if utf8.RuneCountInString(template.LiteralText()) > policy.MaxTagValueLength {
			v.check(fmt.Errorf("a tag value has at most %d characters", policy.MaxTagValueLength))
		}
		p.InstanceTags = append(p.InstanceTags, policy.InstanceTag{Key: key, Value: template, Origin: v.where()})
	}
}

func (p *draft) warnOfTagsFromTheRecord() {
	for _, tag := range p.InstanceTags {
		for _, fact := range tag.Value.Facts() {
			if policy.IsTaggersOwn(fact) {
				p.warnings = append(p.warnings, fmt.Sprintf("the instance tag %q reads %s, which changes with each tag write and so counts as absent", tag.Key, fact.Key))
			}
		}
	}
}
