// Package forecast works out the tags that tell cluster-autoscaler what a group's next Node would get.
package forecast

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rules"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/wanted"
)

// Tag is a node-template tag that a group lacks, or has with another value.
type Tag struct {
	Key, Value string
	Action     keys.Action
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
func Templates(p *policy.Policy, groupTags map[string]string, variants []*machine.Instance) ([]Tag, []Unknowable) {
	forecasts, causes := make([]map[string]Tag, len(variants)), map[string]string{}
	var unknown []Unknowable
	for i, instance := range variants {
		var doubts []Unknowable
		forecasts[i], doubts = tagsFor(p, instance)
		unknown = append(unknown, doubts...)
		for key, tag := range forecasts[i] {
			causes[key] = cmp.Or(causes[key], tag.Cause)
		}
	}

	var tags []Tag
	room := policy.MaxTagsPerResource - policy.CountUserTags(groupTags)
	for _, key := range slices.Sorted(maps.Keys(causes)) {
		tag, name := forecasts[0][key], strings.TrimPrefix(key, policy.NodeTemplatePrefix)
		old, present := groupTags[key]
		var obstacle string
		switch {
		case slices.ContainsFunc(forecasts, func(f map[string]Tag) bool { return f[key].Key == "" || f[key].Value != tag.Value }):
			obstacle = "is not the same for all of the group's instance types, subnets and purchase options"
		case present && old == tag.Value:
		case present:
			tag.Action, tag.Old = keys.Update, old
			tags = append(tags, tag)
		case utf8.RuneCountInString(key) > policy.MaxTagKeyLength:
			obstacle = fmt.Sprintf("would need a tag key of more than %d characters", policy.MaxTagKeyLength)
		case room <= 0:
			obstacle = fmt.Sprintf("does not fit, since a group holds %d tags", policy.MaxTagsPerResource)
		default:
			tag.Action, room = keys.Add, room-1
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

// tagsFor returns the node-template tags for one instance, by key.
func tagsFor(p *policy.Policy, instance *machine.Instance) (map[string]Tag, []Unknowable) {
	want := wanted.For(p, string(instance.ID), machine.Reads{Current: instance})
	given := slices.DeleteFunc(slices.Clone(want.Outcomes), func(o wanted.Outcome) bool { return o.Verdict != wanted.Applied })
	var unknown []Unknowable
	if want.Identity != nil {
		unknown = []Unknowable{{Cause: "the cluster check", Detail: "the group does not pass the cluster's tag on to its instances, so their Nodes get no labels"}}
		given = slices.DeleteFunc(given, func(o wanted.Outcome) bool { return o.Kind == keys.Label })
	}

	// If it is not known before launch whether a rule applies, then the labels and taints
	// that it would override are not known either.
	for i, rule := range p.Rules {
		condition, decided := rule.Unmet(instance.Fact)
		if condition != nil && decided {
			continue
		}
		for slot, entry := range rule.Slots() {
			o := wanted.OfEntry(i, rule, slot, entry)
			fact, presence := entry.Lacks(instance.Fact)
			if condition != nil {
				fact = condition.Fact
			}
			if o.Kind == keys.Annotation || presence == rules.Absent || presence == rules.Present && condition == nil {
				continue
			}
			unknown = append(unknown, Unknowable{Cause: o.Origin(), Detail: fmt.Sprintf("%s is not known before launch", fact)})
			key, ofKey := entry.Key.Expand(instance.Fact)
			given = slices.DeleteFunc(given, func(winner wanted.Outcome) bool {
				return winner.Kind == o.Kind && winner.Effect == o.Effect && (!winner.FromRule || winner.Rule <= i) &&
					(winner.Key == key || ofKey == rules.Unread && entry.Key.CouldYieldKey(winner.Key))
			})
		}
	}

	tags := map[string]Tag{}
	var taints []wanted.Outcome
	for _, o := range given {
		switch o.Kind {
		case keys.Label:
			key := policy.NodeTemplatePrefix + "label/" + o.Key
			tags[key] = Tag{Key: key, Value: o.Value, Cause: o.Cause()}
		case keys.Taint:
			taints = append(taints, o)
		}
	}
	// A taint's tag holds only one effect, so choose the one that keeps off the most pods.
	// The effect in the existing tag ranks last, so that a rule can replace it.
	rank := func(o wanted.Outcome) int {
		if o.FromAutoscaler {
			return math.MaxInt
		}
		return slices.Index([]v1.TaintEffect{v1.TaintEffectNoExecute, v1.TaintEffectNoSchedule, v1.TaintEffectPreferNoSchedule}, o.Effect)
	}
	slices.SortStableFunc(taints, func(a, b wanted.Outcome) int { return cmp.Compare(rank(a), rank(b)) })
	for _, o := range taints {
		if key := policy.NodeTemplatePrefix + "taint/" + o.Key; tags[key].Key == "" {
			tags[key] = Tag{Key: key, Value: o.Value + ":" + string(o.Effect), Cause: o.Cause()}
		} else if !o.FromAutoscaler {
			unknown = append(unknown, Unknowable{Cause: o.Cause(), Detail: fmt.Sprintf("taint/%s has a second effect, %s, and a tag holds only one", o.Key, o.Effect)})
		}
	}
	return tags, unknown
}
