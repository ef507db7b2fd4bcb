// Package facts lists what the product reads from AWS. Each source has a file with its
// call, its IAM action, its facts and how long they may be cached.
//
// The controllers, the plugin's offline plan and its IAM policy all go by this
// list. To add a fact, add a row to its source. To add a source, write its file
// and name it in All.
package facts

import (
	"context"
	"slices"
	"time"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/awsapi"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rules"
)

// All lists the sources. Each comes after those whose answers hold the key that it is
// asked for.
var All = []*Source{Instance, instanceType, zone, subnet, group, nodegroup, cluster, launchTemplate, instanceStatus, capacityBlock}

// unchanging is how long to keep an answer that AWS has no reason to change.
const unchanging = 24 * time.Hour

// Source is one kind of thing in AWS that says something about an instance.
type Source struct {
	// Name is what messages call one of these things.
	Name   string
	Action awsapi.Action
	// PerCall is the most keys that one call may name.
	PerCall int
	// Keeps is how long an answer may be cached. If it is zero, the answer is read again at
	// each resync, and must be fresh for a joining Node.
	Keeps time.Duration
	// KeyOf names the thing that the instance belongs to, or returns "" if there
	// is nothing to ask for.
	KeyOf func(*policy.Policy, *machine.Instance) string
	// PerInstance is set if the keys are instance IDs, and not things that instances share.
	PerInstance bool
	// IsOwn is set for the instance and its groups. If AWS no longer shows one, the Node is on its way out.
	IsOwn bool
	// NotShown is the error for a key that a successful call left out.
	NotShown error
	// IfUnknown, if set, is the answer for a key that AWS has never shown.
	IfUnknown Answer
	// Output describes what the AWS CLI prints for Action.
	Output Output

	// Scope, if set, gives the ARN pattern that IAM can limit Action to.
	Scope func(partition, clusterID string) string

	// merged, if set, reports whether the policy takes the thing's tags as the instance's.
	merged func(*policy.Policy) bool
	reader
}

// Output is the shape of an AWS CLI command's output.
type Output struct {
	Command string
	// Lists are the fields that lead down to the things, by which the output is recognized.
	// KeyField names one thing.
	Lists    []string
	KeyField string
	// Fields are the other fields of a thing that its answer is made from. The rest
	// may have any shape, since a --query can reshape them.
	Fields []string
	// FieldsFor has further fields, which are read only if the policy uses their fact.
	FieldsFor map[rules.FactKind][]string
}

// FieldsUsedBy returns the fields of a thing that a policy needs.
func (o Output) FieldsUsedBy(p *policy.Policy) []string {
	fields := append([]string{o.KeyField}, o.Fields...)
	for kind, further := range o.FieldsFor {
		if p.Uses(kind) {
			fields = append(fields, further...)
		}
	}
	return fields
}

// Answer is what a source said about one thing. It is never changed.
type Answer interface {
	AddTo(*machine.Instance)
}

// Answers holds answers by their key.
type Answers map[string]Answer

// Decoder fills in one of the SDK's structs from the AWS CLI's output.
type Decoder interface {
	Decode(into any) error
}

// reader is the part of a Source that depends on the SDK's types.
type reader interface {
	// Read asks AWS for between one and PerCall keys.
	Read(ctx context.Context, client *awsapi.Client, p *policy.Policy, keys []string) (Answers, error)
	// Parse converts one thing in the AWS CLI's output. The answer is nil if the thing
	// cannot be used, as with a terminated instance.
	Parse(p *policy.Policy, from Decoder) (key string, answer Answer, err error)
	// Specs lists the source's facts.
	Specs() []rules.FactSpec
	// kinds lists only the facts' kinds, which is cheap enough to do for each instance.
	kinds() []rules.FactKind
}

// UsedBy returns the sources that a policy needs, in the order of All.
func UsedBy(p *policy.Policy) []*Source {
	return slices.DeleteFunc(slices.Clone(All), func(s *Source) bool { return !s.isMerged(p) && !s.supplies(p.Uses) })
}

// Holds reports whether a joining Node waits for the source. It does if the rules use one of
// its facts that do not change while a Node runs. Any other source never makes an instance unknown.
func (s *Source) Holds(p *policy.Policy) bool {
	return s.isMerged(p) || s.supplies(func(kind rules.FactKind) bool { return p.RulesUse(kind) && !p.Changes(rules.Fact{Kind: kind}) })
}

// FeedsRules reports whether a rule uses one of the source's facts.
func (s *Source) FeedsRules(p *policy.Policy) bool { return s.supplies(p.RulesUse) }

// FeedsTags reports whether the tagger uses one of the source's facts.
func (s *Source) FeedsTags(p *policy.Policy) bool { return s.supplies(p.TagsUse) }

func (s *Source) isMerged(p *policy.Policy) bool { return s.merged != nil && s.merged(p) }

func (s *Source) supplies(isUsed func(rules.FactKind) bool) bool {
	return slices.ContainsFunc(s.kinds(), isUsed)
}

// facts returns what is unread while the source has not answered.
func (s *Source) facts(p *policy.Policy) []rules.Fact {
	var facts []rules.Fact
	for _, kind := range s.kinds() {
		facts = append(facts, rules.Fact{Kind: kind})
	}
	if s.isMerged(p) {
		facts = append(facts, rules.Fact{Kind: rules.FactTag})
	}
	return facts
}

// ReadActions lists the reads that the controllers make under a policy.
func ReadActions(p *policy.Policy) []awsapi.Action {
	var actions []awsapi.Action
	for _, source := range UsedBy(p) {
		actions = append(actions, source.Action)
	}
	if p.Tags(policy.ResourceVolume) || p.Tags(policy.ResourceNetworkInterface) {
		actions = append(actions, awsapi.DescribeTags)
	}
	return actions
}

// Specs lists the facts that a policy may refer to.
func Specs() []rules.FactSpec {
	var all []rules.FactSpec
	for _, source := range All {
		for _, spec := range source.Specs() {
			// Two sources can supply one fact.
			if !slices.ContainsFunc(all, func(listed rules.FactSpec) bool { return listed.Kind == spec.Kind }) {
				all = append(all, spec)
			}
		}
	}
	return all
}

// Assemble builds an instance from the answers of the sources. lookUp returns nil
// for an answer that it does not have, and that source's facts are then unread. The
// instance is complete if it has the answers of the sources that hold a Node.
func Assemble(p *policy.Policy, sources []*Source, id machine.InstanceID, lookUp func(source *Source, key string) Answer) (instance *machine.Instance, complete bool) {
	instance, complete = &machine.Instance{ID: id}, true
	for _, source := range sources {
		key := source.KeyOf(p, instance)
		if key == "" {
			continue
		}
		if answer := lookUp(source, key); answer != nil {
			answer.AddTo(instance)
		} else {
			complete = complete && !source.Holds(p)
			instance.Unread = slices.Concat(instance.Unread, source.facts(p))
		}
	}
	return instance, complete
}
