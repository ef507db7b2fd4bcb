package facts

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/awsapi"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rules"
)

const (
	describeLaunchTemplates awsapi.Action = "ec2:DescribeLaunchTemplates"

	latestVersion, defaultVersion = "$Latest", "$Default"
	// versionTag is where EC2 notes the version that an instance was launched from.
	versionTag = "aws:ec2launchtemplate:version"
)

// outdated comes from the group's answer. Only if the group names its version by an alias is
// the launch template asked too.
var outdated = spec{
	Kind: rules.FactOutdated, Changes: true, Well: "false", Optional: true, Values: []string{"true", "false"}, Normalize: strings.ToLower,
	Doc: "Whether the instance has another launch template, or an older version, than the group would launch now for its type. " +
		"A newer version is not outdated, because a group shows the old one until an instance refresh has finished. " +
		"Absent outside a group, and if the group has a launch configuration",
	Synonyms: []string{"drifted", "drift", "stale"},
}

// launchTemplate supplies the numbers that $Latest and $Default stand for.
var launchTemplate = &Source{
	Name:    "launch template",
	Action:  describeLaunchTemplates,
	PerCall: 200,
	KeyOf: func(_ *policy.Policy, i *machine.Instance) string {
		return cmp.Or(i.Template, &machine.TemplateQuestion{}).ID
	},
	NotShown: errors.New("EC2 does not show the launch template"),
	Output: Output{
		Command: "aws ec2 describe-launch-templates", Lists: []string{"LaunchTemplates"}, KeyField: "LaunchTemplateId",
		Fields: []string{"LatestVersionNumber", "DefaultVersionNumber"},
	},
	reader: table[ec2types.LaunchTemplate]{
		describe: describeTemplates,
		convert: func(_ *policy.Policy, t *ec2types.LaunchTemplate, _ values) (string, Answer) {
			return aws.ToString(t.LaunchTemplateId), aliases{latestVersion: decimal(t.LatestVersionNumber), defaultVersion: decimal(t.DefaultVersionNumber)}
		},
		rows: []row[ec2types.LaunchTemplate]{{spec: withDoc(outdated, "For a group that launches `$Latest` or `$Default`, which version that is")}},
	},
}

func describeTemplates(ctx context.Context, client *awsapi.Client, ids []string, each func(*ec2types.LaunchTemplate)) error {
	return aroundUnknown(ids, func(ids []string) error {
		pages := ec2.NewDescribeLaunchTemplatesPaginator(client.EC2, &ec2.DescribeLaunchTemplatesInput{LaunchTemplateIds: ids})
		return awsapi.Pages(ctx, describeLaunchTemplates, pages, func(page *ec2.DescribeLaunchTemplatesOutput) {
			for i := range page.LaunchTemplates {
				each(&page.LaunchTemplates[i])
			}
		})
	})
}

// aliases is the answer of the source launchTemplate. It has the version by its alias.
type aliases map[string]string

func (a aliases) AddTo(instance *machine.Instance) {
	setOutdated(instance, isOlder(instance.Template.Version, a[instance.Template.Alias]))
}

// templateVersion is empty for an instance that was not launched from a template.
type templateVersion struct {
	id, version string
}

func versionOf(ref *asgtypes.LaunchTemplateSpecification) templateVersion {
	if ref == nil {
		return templateVersion{}
	}
	return templateVersion{id: awsapi.Intern(ref.LaunchTemplateId), version: cmp.Or(awsapi.Intern(ref.Version), defaultVersion)}
}

// groupTemplates is what a group would launch now, and what it has launched.
type groupTemplates struct {
	next templateVersion
	// nextByType has the instance types that have a template of their own.
	nextByType map[string]templateVersion
	// byAttributes has, by their IDs, the templates for types that are chosen by their attributes.
	byAttributes map[string]templateVersion
	launched     map[machine.InstanceID]templateVersion
}

// templatesOf returns nil for a group that has a launch configuration.
func templatesOf(g *asgtypes.AutoScalingGroup) *groupTemplates {
	template := templateOf(g)
	if template.LaunchTemplateSpecification == nil {
		return nil
	}
	t := &groupTemplates{
		next:         versionOf(template.LaunchTemplateSpecification),
		nextByType:   map[string]templateVersion{},
		byAttributes: map[string]templateVersion{},
		launched:     make(map[machine.InstanceID]templateVersion, len(g.Instances)),
	}
	for _, override := range template.Overrides {
		if own := versionOf(override.LaunchTemplateSpecification); override.InstanceType != nil {
			t.nextByType[*override.InstanceType] = own
		} else {
			t.byAttributes[own.id] = own
		}
	}
	for _, member := range g.Instances {
		t.launched[machine.InstanceID(aws.ToString(member.InstanceId))] = versionOf(member.LaunchTemplate)
	}
	return t
}

func (t *groupTemplates) addTo(instance *machine.Instance) {
	launched, listed := t.launched[instance.ID]
	if isAlias(launched.version) {
		launched.version = instance.Tags[versionTag]
	}
	switch next := cmp.Or(t.nextByType[instance.Type], t.byAttributes[launched.id], t.next); {
	case !listed || launched.id == next.id && launched.version == "":
		markUnread(instance, rules.FactOutdated)
	case launched.id == next.id && isAlias(next.version):
		instance.Template = &machine.TemplateQuestion{ID: next.id, Alias: next.version, Version: launched.version}
	default:
		setOutdated(instance, launched.id != next.id || isOlder(launched.version, next.version))
	}
}

// isOlder compares two version numbers.
func isOlder(version, other string) bool {
	return cmp.Or(cmp.Compare(len(version), len(other)), cmp.Compare(version, other)) < 0
}

func isAlias(version string) bool {
	return version == latestVersion || version == defaultVersion
}

func setOutdated(instance *machine.Instance, is bool) {
	values{rules.FactOutdated: strconv.FormatBool(is)}.AddTo(instance)
}
