package facts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/awsapi"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rules"
)

// Forecast is what an Auto Scaling group may launch next.
type Forecast struct {
	Group string
	Tags  map[string]string
	// Propagated has the keys of the tags that the group passes on to its instances.
	Propagated []string
	// Instances has an answer of the source Instance for each combination of instance
	// type, subnet and purchase option. Their IDs are made up.
	Instances Answers
	// Err says why Instances is empty.
	Err error
}

// ReadForecasts returns a Forecast for each of the cluster's groups, even those without
// instances. If names is not empty, it leaves out the groups that are not named.
func ReadForecasts(ctx context.Context, client *awsapi.Client, p *policy.Policy, clusterID string, names []string, progress func(what string, done, total int)) ([]Forecast, error) {
	var groups []*asgtypes.AutoScalingGroup
	err := describeGroups(ctx, client, nil, func(g *asgtypes.AutoScalingGroup) {
		tags := tagsOfGroup(g)
		_, discovered := tags[policy.AutoscalerDiscoveryPrefix+clusterID]
		// Only a group that is being deleted has a status.
		if (discovered || machine.NamesCluster(tags, clusterID)) && aws.ToString(g.Status) == "" &&
			(len(names) == 0 || slices.Contains(names, aws.ToString(g.AutoScalingGroupName))) {
			groups = append(groups, g)
		}
	})
	if err != nil {
		return nil, err
	}
	f := forecaster{client: client, policy: p, subnets: map[string]*ec2types.Subnet{}, arch: map[string]ec2types.ArchitectureValues{}}
	var forecasts []Forecast
	for i, g := range groups {
		progress("Reading launch templates", i, len(groups))
		forecast := Forecast{Group: aws.ToString(g.AutoScalingGroupName), Tags: tagsOfGroup(g)}
		for _, tag := range g.Tags {
			if aws.ToBool(tag.PropagateAtLaunch) {
				forecast.Propagated = append(forecast.Propagated, aws.ToString(tag.Key))
			}
		}
		if forecast.Instances, forecast.Err = f.instancesOf(ctx, g); awsapi.IsCallError(forecast.Err) {
			return nil, forecast.Err
		}
		forecasts = append(forecasts, forecast)
	}
	slices.SortFunc(forecasts, func(a, b Forecast) int { return strings.Compare(a.Group, b.Group) })
	return forecasts, nil
}

// forecaster caches the subnets and instance types that several groups may share.
type forecaster struct {
	client  *awsapi.Client
	policy  *policy.Policy
	subnets map[string]*ec2types.Subnet
	// arch has the architecture of each instance type.
	arch map[string]ec2types.ArchitectureValues
	made int
}

func (f *forecaster) instancesOf(ctx context.Context, g *asgtypes.AutoScalingGroup) (Answers, error) {
	launches, err := readLaunches(ctx, f.client, g)
	if err != nil {
		return nil, err
	}
	subnets, err := f.subnetsOf(ctx, g)
	if err != nil {
		return nil, err
	}
	if err := f.readArchitectures(ctx, launches); err != nil {
		return nil, err
	}
	answers := Answers{}
	for _, l := range launches {
		for _, s := range subnets {
			id, answer := f.instance(g, l, s)
			answers[id] = answer
		}
	}
	return answers, nil
}

// subnetsOf returns the group's subnets. If the group names none, it returns stand-ins
// that have only a zone.
func (f *forecaster) subnetsOf(ctx context.Context, g *asgtypes.AutoScalingGroup) ([]*ec2types.Subnet, error) {
	ids := strings.FieldsFunc(aws.ToString(g.VPCZoneIdentifier), func(r rune) bool { return r == ',' || r == ' ' })
	if unread := slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return f.subnets[id] != nil }); len(unread) > 0 {
		if err := describeSubnetsByID(ctx, f.client, unread, func(s *ec2types.Subnet) { f.subnets[aws.ToString(s.SubnetId)] = s }); err != nil {
			return nil, err
		}
	}
	var subnets []*ec2types.Subnet
	for _, id := range ids {
		if f.subnets[id] != nil {
			subnets = append(subnets, f.subnets[id])
		}
	}
	if len(ids) == 0 {
		for _, zone := range g.AvailabilityZones {
			subnets = append(subnets, &ec2types.Subnet{AvailabilityZone: &zone})
		}
	}
	if len(subnets) == 0 {
		return nil, errors.New("EC2 shows none of its subnets")
	}
	return subnets, nil
}

func (f *forecaster) readArchitectures(ctx context.Context, launches []launch) error {
	unread := sets.New[string]()
	for _, l := range launches {
		if name := string(l.InstanceType); name != "" && f.arch[name] == "" && f.policy.Uses("arch") {
			unread.Insert(name)
		}
	}
	if unread.Len() == 0 {
		return nil
	}
	err := describeTypes(ctx, f.client, sets.List(unread), func(t *ec2types.InstanceTypeInfo) {
		// Some old types also run 32-bit images, which Kubernetes does not.
		for _, arch := range cmp.Or(t.ProcessorInfo, &ec2types.ProcessorInfo{}).SupportedArchitectures {
			if arch != ec2types.ArchitectureTypeI386 {
				f.arch[string(t.InstanceType)] = ec2types.ArchitectureValues(arch)
			}
		}
		unread.Delete(string(t.InstanceType))
	})
	if err == nil && unread.Len() > 0 {
		return fmt.Errorf("%w %q", instanceType.NotShown, sets.List(unread)[0])
	}
	return err
}

// instance describes the instance as EC2 would, so that its facts come from the usual rows.
func (f *forecaster) instance(g *asgtypes.AutoScalingGroup, l launch, s *ec2types.Subnet) (string, Answer) {
	f.made++
	placement := cmp.Or(l.Placement, &ec2types.LaunchTemplatePlacement{})
	profile := cmp.Or(l.IamInstanceProfile, &ec2types.LaunchTemplateIamInstanceProfileSpecification{})
	in := &ec2types.Instance{
		InstanceId: aws.String(fmt.Sprintf("i-%017x", f.made)), InstanceType: l.InstanceType, Architecture: f.arch[string(l.InstanceType)],
		InstanceLifecycle: l.lifecycle, ImageId: l.ImageId, SubnetId: s.SubnetId, VpcId: s.VpcId,
		IamInstanceProfile: &ec2types.IamInstanceProfile{Arn: cmp.Or(profile.Arn, profile.Name)},
		Placement: &ec2types.Placement{
			AvailabilityZone: s.AvailabilityZone, AvailabilityZoneId: s.AvailabilityZoneId, Tenancy: placement.Tenancy,
			GroupName: aws.String(cmp.Or(aws.ToString(g.PlacementGroup), aws.ToString(placement.GroupName))),
		},
		Tags: []ec2types.Tag{{Key: aws.String(machine.GroupNameTag), Value: g.AutoScalingGroupName}},
	}
	for _, specification := range l.TagSpecifications {
		if specification.ResourceType == ec2types.ResourceTypeInstance {
			in.Tags = append(in.Tags, specification.Tags...)
		}
	}
	// The group's tags come last, since they beat the launch template's.
	for _, tag := range g.Tags {
		if aws.ToBool(tag.PropagateAtLaunch) {
			in.Tags = append(in.Tags, ec2types.Tag{Key: tag.Key, Value: tag.Value})
		}
	}

	id, answer := instanceTable.answer(f.policy, in)
	if m, ok := answer.(*described); ok {
		m.Unread = f.unreadOf(l, s)
		for _, fact := range m.Unread {
			delete(m.Facts, fact.Kind)
		}
	}
	return id, answer
}

// unreadOf lists the facts that only the launch will settle.
func (f *forecaster) unreadOf(l launch, s *ec2types.Subnet) []rules.Fact {
	var unread []rules.Fact
	add := func(unsettled bool, kinds ...rules.FactKind) {
		for _, kind := range kinds {
			if unsettled {
				unread = append(unread, rules.Fact{Kind: kind})
			}
		}
	}
	placement := cmp.Or(l.Placement, &ec2types.LaunchTemplatePlacement{})
	add(true, "instance-id", "platform", "placement-partition", "capacity-reservation-id")
	// The VPC can call for dedicated hardware, and a parameter can stand for the image.
	add(placement.Tenancy == "", "tenancy")
	add(!strings.HasPrefix(aws.ToString(l.ImageId), "ami-"), "image-id")
	add(placement.GroupId != nil, "placement-group")
	add(s.SubnetId == nil, "subnet-id", "vpc-id", rules.FactSubnetTag)
	add(l.InstanceType == "", "instance-type", "instance-family", "instance-size", "arch")
	if l.InstanceType == "" {
		unread = append(unread, instanceType.facts(f.policy)...)
	}
	for _, fact := range f.policy.Facts() {
		// AWS adds tags of its own at launch.
		if f.policy.Changes(fact) || fact.Kind == rules.FactTag && strings.HasPrefix(fact.Key, "aws:") {
			unread = append(unread, fact)
		}
	}
	return unread
}
