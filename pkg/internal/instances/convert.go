package instances

import (
	"cmp"
	"slices"
	"time"
	"unique"

	"github.com/aws/aws-sdk-go-v2/aws"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
)

// launchWindow is how soon after its primary interface a volume must have been
// attached to count as one that the instance was launched with. It is shorter
// than a boot, so no CSI driver can have attached anything by then.
const launchWindow = 10 * time.Second

// FromEC2 converts an instance as EC2 describes it. It returns nil for one that
// says nothing about a Node: it is going away, or has no name yet.
func FromEC2(in *ec2types.Instance) *plan.Instance {
	var state ec2types.InstanceStateName
	if in.State != nil {
		state = in.State.Name
	}
	if state == ec2types.InstanceStateNameTerminated || state == ec2types.InstanceStateNameShuttingDown ||
		state == ec2types.InstanceStateNamePending && aws.ToString(in.PrivateDnsName) == "" {
		return nil
	}

	out := &plan.Instance{
		ID:             plan.InstanceID(aws.ToString(in.InstanceId)),
		PrivateDNSName: aws.ToString(in.PrivateDnsName),
		LaunchTime:     aws.ToTime(in.LaunchTime),
		Type:           string(in.InstanceType),
		Arch:           string(in.Architecture),
		SubnetID:       shared(in.SubnetId),
		VPCID:          shared(in.VpcId),
		ImageID:        shared(in.ImageId),
		Lifecycle:      cmp.Or(string(in.InstanceLifecycle), policy.LifecycleOnDemand),
		Tags:           make(map[string]string, len(in.Tags)),
		MetadataTags:   in.MetadataOptions != nil && in.MetadataOptions.InstanceMetadataTags == ec2types.InstanceMetadataTagsStateEnabled,
	}
	if in.Placement != nil {
		out.Zone, out.ZoneID = shared(in.Placement.AvailabilityZone), shared(in.Placement.AvailabilityZoneId)
	}
	for _, tag := range in.Tags {
		out.Tags[shared(tag.Key)] = shared(tag.Value)
	}
	out.PrimaryInterface, out.LaunchVolumes = launchResources(in)
	return out
}

// shared lets the instances of a group hold one copy of their equal strings.
func shared(s *string) string {
	return unique.Make(aws.ToString(s)).Value()
}

// launchResources goes by attachment, since DeleteOnTermination is also set on
// the VPC CNI's interfaces and unset on some launch volumes. The primary
// interface dates the launch: LaunchTime moves with every stop and start.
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

// StorageOf returns the storage fact of an instance type.
func StorageOf(info *ec2types.InstanceTypeInfo) string {
	if aws.ToBool(info.InstanceStorageSupported) {
		return policy.StorageInstanceStore
	}
	return policy.StorageEBS
}
