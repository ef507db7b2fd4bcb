//go:build moto

package e2e

import (
	"fmt"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

// TestAgainstMoto guards against a misreading of AWS that the product and its
// fake would share.
func TestAgainstMoto(t *testing.T) {
	e, ctx := newEnv(t), t.Context()
	endpoint := e.startMoto().endpoint
	config := aws.Config{Region: fakeaws.Region, BaseEndpoint: &endpoint, Credentials: credentials.NewStaticCredentialsProvider("dummy", "dummy", "")}
	compute, groups := ec2.NewFromConfig(config), autoscaling.NewFromConfig(config)
	subnets, err := compute.DescribeSubnets(ctx, &ec2.DescribeSubnetsInput{})
	e.must(err)
	images, err := compute.DescribeImages(ctx, &ec2.DescribeImagesInput{})
	e.must(err)
	_, err = compute.CreateLaunchTemplate(ctx, &ec2.CreateLaunchTemplateInput{
		LaunchTemplateName: new("gpu"),
		LaunchTemplateData: &ec2types.RequestLaunchTemplateData{ImageId: images.Images[0].ImageId, InstanceType: "m5d.large"},
	})
	e.must(err)
	groupTag := func(key, value string, propagate bool) asgtypes.Tag {
		return asgtypes.Tag{ResourceId: new("gpu"), ResourceType: new("auto-scaling-group"), Key: &key, Value: &value, PropagateAtLaunch: &propagate}
	}
	_, err = groups.CreateAutoScalingGroup(ctx, &autoscaling.CreateAutoScalingGroupInput{
		AutoScalingGroupName: new("gpu"), MinSize: new(int32(1)), MaxSize: new(int32(1)), VPCZoneIdentifier: subnets.Subnets[0].SubnetId,
		LaunchTemplate: &asgtypes.LaunchTemplateSpecification{LaunchTemplateName: new("gpu"), Version: new("1")},
		Tags: []asgtypes.Tag{
			groupTag("kubernetes.io/cluster/demo", "owned", true), groupTag(ns+"team", "ml", true),
			groupTag(caLabel+role+"gpu", "", false), groupTag(caTaint+"dedicated", "ml:NoSchedule", false),
		},
	})
	e.must(err)
	described, err := compute.DescribeInstances(ctx, &ec2.DescribeInstancesInput{})
	e.must(err)
	instance := described.Reservations[0].Instances[0]

	m := e.serve(managerBinary, fakeaws.Env(endpoint), harness.InProcessFlags(autoscalerTags, allowRoles, fastResync, allResources,
		"--controllers=instance-tagger", "--feature-gates=InstanceTagger=true", "--instance-tagger-labels=job",
		policyFlag(t, "rules: [{labels: {storage: '${storage}', zone-id: '${zone-id}'}}]"))...)
	e.must(m.WaitUntilLeading(ctx))

	t.Log("a Node opens with what its instance's tags, its group's tags and its facts call for")
	zone := *instance.Placement.AvailabilityZone
	e.join(fakeaws.Instance{ID: "i-0000000000000dead", Zone: zone, PrivateDNSName: "gone"}, harness.Startup)
	name := e.join(fakeaws.Instance{ID: *instance.InstanceId, Zone: zone, PrivateDNSName: *instance.PrivateDnsName}, harness.Uninitialized)
	e.opensWith(name, gpuPlan, label("storage", "instance-store"), label("zone-id", *subnets.Subnets[0].AvailabilityZoneId))
	e.now("gone", pending)

	t.Log("it follows its group, although another Node's instance is missing")
	_, err = groups.CreateOrUpdateTags(ctx, &autoscaling.CreateOrUpdateTagsInput{Tags: []asgtypes.Tag{groupTag(ns+"team", "research", false)}})
	e.must(err)
	e.eventually(name, label(ns+"team", "research"))

	t.Log("the tagger follows a label on all three kinds of resource")
	tagged := func(want int) func() error {
		return func() error {
			out, err := compute.DescribeTags(ctx, &ec2.DescribeTagsInput{Filters: []ec2types.Filter{{Name: new("key"), Values: []string{"job"}}}})
			if err == nil && len(out.Tags) != want {
				err = fmt.Errorf("%d resources have the tag, want %d", len(out.Tags), want)
			}
			return err
		}
	}
	e.edit(name, setLabel("job", "genome"))
	e.until(tagged(3))
	e.edit(name, dropLabel("job"))
	e.until(tagged(0))
	e.hasEvents(name)
}
