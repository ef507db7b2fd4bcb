package plugin

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/awsapi"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/facts"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
)

const flagAnyAttached = "attached-without-cluster-tag"

func newIAMPolicyCommand(o *options) *cobra.Command {
	var anyAttached, guard bool
	var except []string
	cmd := &cobra.Command{
		Use:   "iam-policy",
		Short: "Print the least IAM policy for this configuration",
		Long: `Print the least IAM policy for this configuration.

It covers the labeler and the tagger. In-process, the stock controllers need
their own policy as well. The region decides the partition in the ARNs.

With --guard it prints a policy for everyone else instead. That one denies changes
to the tags that give Nodes their labels and taints. Attach it to the Nodes' role,
or use it as a service control policy with --except.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			p, config, err := o.load(cmd)
			if err != nil {
				return err
			}
			region, err := config.Region(cmd.Context())
			if err != nil && !errors.Is(err, awsapi.ErrNoRegion) {
				return err
			}
			var doc iamPolicy
			switch {
			case guard:
				if doc, err = newGuard(p, except); err != nil {
					return err
				}
				if guardStopsTagger(p) {
					note(cmd, "warning: the tagger writes some of these tags, so this policy must not apply to its role")
				}
			case len(except) > 0:
				return fmt.Errorf("--%s needs --%s", flagExcept, flagGuard)
			case p.HasTags() && p.ClusterID == "":
				return fmt.Errorf("tag writes are scoped to a cluster; set --%s", policy.FlagClusterID)
			default:
				doc = newIAMPolicy(p, awsapi.PartitionOf(region), anyAttached)
				if !anyAttached && (p.Tags(policy.ResourceVolume) || p.Tags(policy.ResourceNetworkInterface)) {
					note(cmd, "warning: volumes and interfaces must carry the cluster's tag too; have the launch template add it, or set --"+flagAnyAttached)
				}
			}
			return cmp.Or(o.output, formatJSON).print(cmd.OutOrStdout(), doc)
		},
	}
	cmd.Flags().BoolVar(&anyAttached, flagAnyAttached, false,
		"Scope writes to volumes and interfaces by tag keys alone. Auto Scaling does not pass the cluster's tag on to them.")
	cmd.Flags().BoolVar(&guard, flagGuard, false, "Print a policy that denies changes to the tags that this configuration trusts.")
	cmd.Flags().StringSliceVar(&except, flagExcept, nil, "With --guard, the ARNs of the roles that may still change those tags, such as the one that launches Nodes.")
	return cmd
}

type iamPolicy struct {
	Version   string
	Statement []iamStatement
}

type iamStatement struct {
	Sid       string
	Effect    string
	Action    []awsapi.Action
	Resource  []string
	Condition iamCondition `json:",omitempty"`
}

// iamCondition has the values by operator and key.
type iamCondition map[string]map[string][]string

const iamVersion, tagKeys = "2012-10-17", "aws:TagKeys"

// literally escapes a tag key for IAM's operators that have wildcards.
var literally = strings.NewReplacer("*", "${*}", "?", "${?}")

// rows is unused: a policy is printed as JSON by default.
func (iamPolicy) rows() [][]string { return nil }

func newIAMPolicy(p *policy.Policy, partition string, anyAttached bool) iamPolicy {
	// Most Describe calls cannot be scoped to resources.
	doc := iamPolicy{Version: iamVersion, Statement: []iamStatement{
		{Sid: "Read", Effect: "Allow", Action: facts.ReadActions(p), Resource: []string{"*"}},
	}}
	for _, source := range facts.UsedBy(p) {
		if source.Scope != nil {
			_, operation, _ := strings.Cut(string(source.Action), ":")
			doc.Statement[0].Action = slices.DeleteFunc(doc.Statement[0].Action, func(a awsapi.Action) bool { return a == source.Action })
			doc.Statement = append(doc.Statement, iamStatement{
				Sid: operation, Effect: "Allow", Action: []awsapi.Action{source.Action}, Resource: []string{source.Scope(partition, p.ClusterID)},
			})
		}
	}
	var scoped, unscoped []string
	for _, resource := range p.Resources {
		switch arn := fmt.Sprintf("arn:%s:ec2:*:*:%s/*", partition, resource); {
		case !p.Tags(resource):
		case anyAttached && resource != policy.ResourceInstance:
			unscoped = append(unscoped, arn)
		default:
			scoped = append(scoped, arn)
		}
	}

	allowWrites := func(sid string, resources []string) iamCondition {
		condition := tagKeysCondition(p)
		doc.Statement = append(doc.Statement, iamStatement{
			Sid: sid, Effect: "Allow", Action: []awsapi.Action{awsapi.CreateTags, awsapi.DeleteTags}, Resource: resources, Condition: condition,
		})
		return condition
	}
	if len(scoped) > 0 {
		allowWrites("TagByClusterTag", scoped)["Null"]["aws:ResourceTag/"+policy.ClusterTagPrefix+p.ClusterID] = []string{"false"}
		for _, tag := range policy.ClusterNameTags {
			allowWrites(sidFor(tag), scoped)["StringEquals"] = map[string][]string{"aws:ResourceTag/" + tag: {p.ClusterID}}
		}
	}
	if len(unscoped) > 0 {
		allowWrites("TagAttached", unscoped)
	}
	return doc
}

// tagKeysCondition holds for a call that names only the tagger's keys.
func tagKeysCondition(p *policy.Policy) iamCondition {
	// ForAllValues is also true for a call that names no tags, and such a DeleteTags call
	// deletes every tag. The Null condition rules that out.
	condition := iamCondition{"Null": {tagKeys: {"false"}}}
	operator, escape := "ForAllValues:StringEquals", strings.NewReplacer()
	if slices.ContainsFunc(p.Inherited, func(pattern policy.TagPattern) bool { return !pattern.IsLiteral() }) {
		operator, escape = "ForAllValues:StringLike", literally
	}
	var keys []string
	for _, tag := range p.InstanceTags {
		keys = append(keys, escape.Replace(tag.Key))
	}
	for _, pattern := range p.Inherited {
		keys = append(keys, pattern.Text)
	}
	condition[operator] = map[string][]string{tagKeys: keys}
	if never := p.NeverInherited(); len(never) > 0 {
		condition["ForAllValues:StringNotLike"] = map[string][]string{tagKeys: never}
	}
	return condition
}

// sidFor names the statement for one of the tags that name a cluster.
func sidFor(tag string) string {
	if tag == policy.LegacyClusterTag {
		return "TagByLegacyClusterTag"
	}
	sid := "TagBy"
	for word := range strings.FieldsFuncSeq(tag, func(r rune) bool { return r == ':' || r == '-' }) {
		sid += strings.ToUpper(word[:1]) + word[1:]
	}
	return sid
}
