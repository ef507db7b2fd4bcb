package wanted

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rules"
)

// Candidates lists an outcome for each label, annotation and taint that the tags and rules
// yield, in rising order of precedence. Only those that are already known to be malformed
// have a verdict.
func Candidates(p *policy.Policy, instance *machine.Instance) []Outcome {
	tags := instance.AllTags()
	tagKeys := slices.Sorted(maps.Keys(tags))

	var outcomes []Outcome
	for _, key := range tagKeys {
		if p.AutoscalerTags {
			if outcome, ok := fromAutoscalerTag(key, tags[key]); ok {
				outcomes = append(outcomes, outcome)
			}
		}
	}
	for _, imported := range p.Imports {
		if value, ok := tags[imported.Tag]; ok {
			outcomes = append(outcomes, labelFromTag(imported.Tag, imported.Label, value))
		}
	}
	for _, key := range tagKeys {
		if p.Copies(key) {
			outcomes = append(outcomes, labelFromTag(key, key, tags[key]))
		}
	}
	for i, rule := range p.Rules {
		outcomes = append(outcomes, fromRule(i, rule, instance)...)
	}
	return outcomes
}

// IsAutoscalerTag reports whether the tag is one that describes a label or a taint to cluster-autoscaler.
func IsAutoscalerTag(key, value string) bool {
	_, describes := fromAutoscalerTag(key, value)
	return describes
}

func labelFromTag(tag, label, value string) Outcome {
	return Outcome{Source: tag, TagValue: value, Slot: keys.LabelSlot(label), Value: value}
}

func fromAutoscalerTag(tag, value string) (Outcome, bool) {
	suffix, ok := strings.CutPrefix(tag, policy.NodeTemplatePrefix)
	if !ok {
		return Outcome{}, false
	}
	section, key, _ := strings.Cut(suffix, "/")
	outcome := labelFromTag(tag, key, value)
	outcome.FromAutoscaler = true
	switch section {
	case "resources", "autoscaling-options":
		return Outcome{}, false
	case "label":
		// Sanitizing must not turn a misplaced taint into a label.
		if keys.IsTaintValue(value) {
			outcome.refuse(Misspelt, fmt.Sprintf("this is a taint under the label prefix; rename the tag to %q",
				policy.NodeTemplatePrefix+"taint/"+strings.TrimPrefix(key, "taint/")))
		}
	case "taint":
		outcome.Kind = keys.Taint
		taintValue, effect, err := keys.ParseTaintValue(value)
		if err != nil {
			outcome.refuse(InvalidTaint, err.Error())
			break
		}
		outcome.Value, outcome.Effect = taintValue, effect
		// Sanitizing would make one value of what was meant as a key, or as several taints.
		if strings.ContainsAny(taintValue, "=:,") {
			outcome.refuse(InvalidTaint, "the value holds '=', ':' or ','; write VALUE:Effect, with the key in the tag's name and one tag for each taint")
		}
	default:
		outcome = Outcome{Source: tag, TagValue: value}
		outcome.refuse(Misspelt, fmt.Sprintf("cluster-autoscaler has no %q section; rename the tag to start with %slabel/ or %[2]staint/",
			section, policy.NodeTemplatePrefix))
	}
	return outcome, true
}

// OfEntry returns the outcome of a rule's entry, which has yet to get its key and value.
func OfEntry(index int, rule rules.Rule, slot keys.Slot, entry rules.Entry) Outcome {
	return Outcome{Source: entry.Path, FromRule: true, RuleName: rule.Name, Rule: index, Slot: slot, changing: entry.Formula != ""}
}

func fromRule(index int, rule rules.Rule, instance *machine.Instance) []Outcome {
	if condition, _ := rule.Unmet(instance.Fact); condition != nil {
		return nil
	}
	var outcomes []Outcome
	for slot, entry := range rule.Slots() {
		o := OfEntry(index, rule, slot, entry)
		var ofKey, ofValue rules.Presence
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
