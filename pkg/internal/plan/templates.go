package plan

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rules"
)

// TemplateTag is a node-template tag that a group lacks, or has with another value.
type TemplateTag struct {
	Key, Value string
	Action     Action
	// Old is the value that an Update replaces, and Cause the tag or rule behind the new one.
	Old, Cause string
}

// Unknowable is a label or taint for which no node-template tag can be given.
type Unknowable struct {
	// Cause names the tag or rule, and Detail says what stands in the way.
	Cause, Detail string
}

// Templates returns the tags that tell cluster-autoscaler what a group's next Node
// would get. variants has one instance for each kind that the group may launch, and only
// what holds for all of them becomes a tag.
func Templates(p *policy.Policy, groupTags map[string]string, variants []*machine.Instance) ([]TemplateTag, []Unknowable) {
	forecasts, causes := make([]map[string]TemplateTag, len(variants)), map[string]string{}
	var unknown []Unknowable
	for i, instance := range variants {
		var doubts []Unknowable
		forecasts[i], doubts = forecast(p, instance)
		unknown = append(unknown, doubts...)
		for key, tag := range forecasts[i] {
			causes[key] = cmp.Or(causes[key], tag.Cause)
		}
	}

	var tags []TemplateTag
	room := policy.MaxTagsPerResource - policy.CountUserTags(groupTags)
	for _, key := range slices.Sorted(maps.Keys(causes)) {
		tag, name := forecasts[0][key], strings.TrimPrefix(key, policy.NodeTemplatePrefix)
		old, present := groupTags[key]
		var obstacle string
		switch {
		case slices.ContainsFunc(forecasts, func(f map[string]TemplateTag) bool { return f[key].Key == "" || f[key].Value != tag.Value }):
			obstacle = "is not the same for all of the group's instance types, subnets and purchase options"
		case present && old == tag.Value:
		case present:
			tag.Action, tag.Old = Update, old
			tags = append(tags, tag)
		case utf8.RuneCountInString(key) > policy.MaxTagKeyLength:
			obstacle = fmt.Sprintf("would need a tag key of more than %d characters", policy.MaxTagKeyLength)
		case room <= 0:
			obstacle = fmt.Sprintf("does not fit, since a group holds %d tags", policy.MaxTagsPerResource)
		default:
			tag.Action, room = Add, room-1
			tags = append(tags, tag)
		}
		if obstacle != "" {
			unknown = append(unknown, Unknowable{Cause: causes[key], Detail: name + " " + obstacle})
		}
	}
	slices.SortFunc(unknown, func(a, b Unknowable) int {
		return cmp.Or(cmp.Compare(a.Cause, b.Cause), cmp.Compare(a.Detail, b.Detail))
	})
	return tags, slices.Compact(unknown)
}

// forecast returns the node-template tags for one instance, by key.
func forecast(p *policy.Policy, instance *machine.Instance) (map[string]TemplateTag, []Unknowable) {
	want := derive(p, string(instance.ID), instance)
	var unknown []Unknowable
	if want.identity != nil {
		unknown, want.labels = []Unknowable{{Cause: "the cluster check", Detail: "the group does not pass the cluster's tag on to its instances, so their Nodes get no labels"}}, nil
	}

	// If it is not known before launch whether a rule applies, then the labels and taints
	// that it would override are not known either.
	for i, rule := range p.Rules {
		condition, decided := unmet(rule, instance.Fact)
		if condition != nil && decided {
			continue
		}
		for entry, o := range entriesOf(rule) {
			fact, presence := lacks(entry, instance.Fact)
			if condition != nil {
				fact = condition.Fact
			}
			if o.Kind == KindAnnotation || presence == rules.Absent || presence == rules.Present && condition == nil {
				continue
			}
			unknown = append(unknown, Unknowable{Cause: o.Origin(), Detail: fmt.Sprintf("%s is not known before launch", fact)})
			key, ofKey := entry.Key.Expand(instance.Fact)
			yields := func(winner *Outcome) bool {
				return winner.Kind == o.Kind && winner.Effect == o.Effect && (!winner.FromRule || winner.rule <= i) &&
					(winner.Key == key || ofKey == rules.Unread && entry.Key.CouldYieldKey(winner.Key))
			}
			maps.DeleteFunc(want.labels, func(_ string, winner *Outcome) bool { return yields(winner) })
			maps.DeleteFunc(want.taints, func(_ taintID, winner *Outcome) bool { return yields(winner) })
		}
	}

	tags := map[string]TemplateTag{}
	for _, o := range want.labels {
		key := policy.NodeTemplatePrefix + "label/" + o.Key
		tags[key] = TemplateTag{Key: key, Value: o.Value, Cause: o.cause()}
	}
	// A taint's tag holds only one effect, so choose the one that keeps off the most pods.
	// The effect in the existing tag ranks last, so that a rule can replace it.
	rank := func(o *Outcome) int {
		if o.fromAutoscaler {
			return math.MaxInt
		}
		return slices.Index([]v1.TaintEffect{v1.TaintEffectNoExecute, v1.TaintEffectNoSchedule, v1.TaintEffectPreferNoSchedule}, o.Effect)
	}
	for _, o := range slices.SortedFunc(maps.Values(want.taints), func(a, b *Outcome) int { return cmp.Compare(rank(a), rank(b)) }) {
		if key := policy.NodeTemplatePrefix + "taint/" + o.Key; tags[key].Key == "" {
			tags[key] = TemplateTag{Key: key, Value: o.Value + ":" + string(o.Effect), Cause: o.cause()}
		} else if !o.fromAutoscaler {
			unknown = append(unknown, Unknowable{Cause: o.cause(), Detail: fmt.Sprintf("taint/%s has a second effect, %s, and a tag holds only one", o.Key, o.Effect)})
		}
	}
	return tags, unknown
}
