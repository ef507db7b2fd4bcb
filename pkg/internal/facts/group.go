package facts

import (
	"context"
	"errors"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/awsapi"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rules"
)

const describeAutoScalingGroups awsapi.Action = "autoscaling:DescribeAutoScalingGroups"

const groupsPerCall = 100

// group supplies the tags of the instance's Auto Scaling group, and what that would launch now.
var group = &Source{
	Name:     "Auto Scaling group",
	Action:   describeAutoScalingGroups,
	PerCall:  groupsPerCall,
	KeyOf:    func(_ *policy.Policy, i *machine.Instance) string { return i.Group() },
	IsOwn:    true,
	NotShown: errors.New("AWS does not show the group: it is too new, or was deleted"),
	Output: Output{
		Command: "aws autoscaling describe-auto-scaling-groups", Lists: []string{"AutoScalingGroups"}, KeyField: "AutoScalingGroupName",
		Fields: []string{"Tags"}, FieldsFor: map[rules.FactKind][]string{rules.FactOutdated: {"Instances", "LaunchTemplate", "MixedInstancesPolicy"}},
	},
	merged: func(p *policy.Policy) bool { return p.GroupTags },
	reader: table[asgtypes.AutoScalingGroup]{
		describe: describeGroups,
		convert:  convertGroup,
		rows: []row[asgtypes.AutoScalingGroup]{
			{spec: spec{
				Kind: rules.FactGroupTag, Keyed: true, Doc: "A tag of the Auto Scaling group, whether or not it propagates",
				Synonyms: []string{"asg", "asg-tag", "autoscaling-group-tag", "autoscaling-tag"},
			}},
			{spec: outdated},
		},
	},
}

// describeGroups lists all groups if it is given no name.
func describeGroups(ctx context.Context, client *awsapi.Client, names []string, each func(*asgtypes.AutoScalingGroup)) error {
	pages := autoscaling.NewDescribeAutoScalingGroupsPaginator(client.AutoScaling,
		&autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: names, MaxRecords: aws.Int32(groupsPerCall)})
	return awsapi.Pages(ctx, describeAutoScalingGroups, pages, func(page *autoscaling.DescribeAutoScalingGroupsOutput) {
		for i := range page.AutoScalingGroups {
			each(&page.AutoScalingGroups[i])
		}
	})
}

type groupAnswer struct {
	relatedTags
	merged bool
	// templates is nil unless the policy uses outdated and the group has a launch template.
	templates *groupTemplates
}

func (g groupAnswer) AddTo(instance *machine.Instance) {
	g.relatedTags.AddTo(instance)
	if g.merged {
		instance.GroupTags = g.relatedTags[rules.FactGroupTag]
	}
	if g.templates != nil {
		g.templates.addTo(instance)
	}
}

func convertGroup(p *policy.Policy, in *asgtypes.AutoScalingGroup, _ values) (string, Answer) {
	answer := groupAnswer{relatedTags: relatedTags{rules.FactGroupTag: tagsOfGroup(in)}, merged: p.GroupTags}
	if p.Uses(rules.FactOutdated) {
		answer.templates = templatesOf(in)
	}
	return aws.ToString(in.AutoScalingGroupName), answer
}

func tagsOfGroup(in *asgtypes.AutoScalingGroup) map[string]string {
	tags := make(map[string]string, len(in.Tags))
	for _, tag := range in.Tags {
		tags[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
	}
	return tags
}
