package facts

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/awsapi"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
)

const describeInstances awsapi.Action = "ec2:DescribeInstances"

// launchWindow is how soon after its primary interface a volume must have been
// attached to count as one that the instance was launched with. It is shorter
// than a boot, so no CSI driver can have attached anything by then.
const launchWindow = 10 * time.Second

// Instance is the source that every policy needs.
var Instance = &Source{
	Name:   "instance",
	Action: describeInstances,
	// EC2 takes 1,000 IDs, but is reported to time out on a few hundred large
	// instances. This many also fit in the filter that byID falls back on.
	PerCall:     awsapi.MaxFilterValues,
	KeyOf:       func(_ *policy.Policy, i *machine.Instance) string { return string(i.ID) },
	PerInstance: true,
	IsOwn:       true,
	NotShown:    errors.New("EC2 does not show the instance: it is too new, terminated, or in another account or region"),
	Output: Output{
		Command: "aws ec2 describe-instances", Lists: []string{"Reservations", "Instances"}, KeyField: "InstanceId",
		Fields: []string{
			"PrivateDnsName", "State", "Tags", "InstanceType", "Architecture", "Placement", "SubnetId", "VpcId", "ImageId", "InstanceLifecycle",
			"CapacityReservationId", "IamInstanceProfile", "Platform",
		},
	},
	merged: func(*policy.Policy) bool { return true },
	reader: instanceReader{instanceTable},
}

var instanceTable = table[ec2types.Instance]{
	convert: convertInstance,
	rows:    instanceRows,
}

// instanceReader makes its own calls, because the policy decides how much of an answer is decoded.
type instanceReader struct{ table[ec2types.Instance] }

func (instanceReader) Read(ctx context.Context, client *awsapi.Client, p *policy.Policy, ids []string) (Answers, error) {
	q := instanceQuery{client: client, policy: p, answers: Answers{}}
	return q.answers, q.byID(ctx, ids)
}

// ReadByName reads the instances that have these private DNS names, of which
// there may be Instance.PerCall. The answers are by instance ID.
func ReadByName(ctx context.Context, client *awsapi.Client, p *policy.Policy, names []string) (Answers, error) {
	q := instanceQuery{client: client, policy: p, answers: Answers{}}
	return q.answers, q.byFilter(ctx, "private-dns-name", names)
}

// instanceQuery collects the answers of one or more calls.
type instanceQuery struct {
	client  *awsapi.Client
	policy  *policy.Policy
	answers Answers
}

// byID names the instances directly. Unlike a filter, that finds those
// that EKS Auto Mode hides, and works while some other zone is impaired. But one
// unknown ID fails the call. So it asks again without the IDs that the error
// names, and then falls back on a filter, which just leaves unknown ones out.
func (q instanceQuery) byID(ctx context.Context, ids []string) error {
	for range 2 {
		err := q.send(ctx, &ec2.DescribeInstancesInput{InstanceIds: ids})
		if awsapi.FailureOf(err) != awsapi.NotFound {
			return err
		}
		asked := len(ids)
		ids = slices.DeleteFunc(slices.Clone(ids), awsapi.NamedResources(err).Has)
		// An empty list would describe the whole account.
		if len(ids) == 0 || asked == 1 {
			return nil
		}
		if len(ids) == asked {
			break
		}
	}
	return q.byFilter(ctx, "instance-id", ids)
}

func (q instanceQuery) byFilter(ctx context.Context, filter string, values []string) error {
	in := &ec2.DescribeInstancesInput{Filters: []ec2types.Filter{{Name: &filter, Values: values}}, MaxResults: aws.Int32(1000)}
	return q.send(ctx, in)
}

func (q instanceQuery) send(ctx context.Context, in *ec2.DescribeInstancesInput) error {
	each := instanceTable.collect(q.policy, q.answers)
	return awsapi.Pages(ctx, describeInstances, ec2.NewDescribeInstancesPaginator(q.client.EC2, in), func(page *ec2.DescribeInstancesOutput) {
		for _, reservation := range page.Reservations {
			for i := range reservation.Instances {
				each(&reservation.Instances[i])
			}
		}
	}, trimmedFor(q.policy))
}

// described is the answer of the source Instance.
type described machine.Instance

func (d *described) AddTo(instance *machine.Instance) { *instance = machine.Instance(*d) }

// convertInstance has no answer for an instance that says nothing about a Node,
// because it is going away or has no name yet.
func convertInstance(_ *policy.Policy, in *ec2types.Instance, facts values) (string, Answer) {
	id, state := aws.ToString(in.InstanceId), cmp.Or(in.State, &ec2types.InstanceState{}).Name
	if state == ec2types.InstanceStateNameTerminated || state == ec2types.InstanceStateNameShuttingDown ||
		state == ec2types.InstanceStateNamePending && aws.ToString(in.PrivateDnsName) == "" {
		return id, nil
	}
	out := &described{
		ID:             machine.InstanceID(id),
		PrivateDNSName: aws.ToString(in.PrivateDnsName),
		LaunchTime:     aws.ToTime(in.LaunchTime),
		Type:           string(in.InstanceType),
		Zone:           zoneOf(in),
		Facts:          facts,
		Subnet:         awsapi.Intern(in.SubnetId),
		Tags:           tagMap(in.Tags),
		MetadataTags:   in.MetadataOptions != nil && in.MetadataOptions.InstanceMetadataTags == ec2types.InstanceMetadataTagsStateEnabled,
	}
	if in.InstanceLifecycle == ec2types.InstanceLifecycleTypeCapacityBlock {
		out.CapacityBlock = awsapi.Intern(in.CapacityReservationId)
	}
	out.PrimaryInterface, out.LaunchVolumes = launchResources(in)
	return id, out
}

// launchResources returns the primary interface and the volumes that the instance was
// launched with. It goes by when they were attached, since DeleteOnTermination is also set
// on the VPC CNI's interfaces and unset on some launch volumes. The primary interface
// dates the launch, because LaunchTime moves with every stop and start.
func launchResources(in *ec2types.Instance) (primaryInterface string, volumes []string) {
	var launched time.Time
	for _, eni := range in.NetworkInterfaces {
		if a := eni.Attachment; a != nil && aws.ToInt32(a.DeviceIndex) == 0 && aws.ToInt32(a.NetworkCardIndex) == 0 {
			primaryInterface, launched = aws.ToString(eni.NetworkInterfaceId), aws.ToTime(a.AttachTime)
		}
	}
	for _, device := range in.BlockDeviceMappings {
		if device.Ebs == nil {
			continue
		}
		root := aws.ToString(device.DeviceName) == aws.ToString(in.RootDeviceName)
		if attached := device.Ebs.AttachTime; root || attached != nil && attached.Before(launched.Add(launchWindow)) {
			volumes = append(volumes, aws.ToString(device.Ebs.VolumeId))
		}
	}
	slices.Sort(volumes)
	return primaryInterface, volumes
}

func tagMap(list []ec2types.Tag) map[string]string {
	tags := make(map[string]string, len(list))
	for _, tag := range list {
		tags[awsapi.Intern(tag.Key)] = awsapi.Intern(tag.Value)
	}
	return tags
}
