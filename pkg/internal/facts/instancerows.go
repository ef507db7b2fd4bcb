package facts

import (
	"cmp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/awsapi"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rules"
)

var instanceRows = []row[ec2types.Instance]{
	{spec: spec{Kind: rules.FactTag, Keyed: true, Doc: "A tag of the instance, or of its group or node group where those are added", Synonyms: []string{"instance-tag", "ec2-tag"}}},
	{
		spec{Kind: "instance-id", Doc: "The instance's ID", Form: form(`i-[0-9a-f]+`), Example: "i-0123456789abcdef0"},
		func(i *ec2types.Instance) string { return aws.ToString(i.InstanceId) },
	},
	{
		spec{Kind: "instance-type", Doc: "The instance type", Form: form(`[a-z0-9-]+\.[a-z0-9.-]+`), Example: "g5.xlarge"},
		func(i *ec2types.Instance) string { return string(i.InstanceType) },
	},
	{
		spec{Kind: "instance-family", Doc: "The type before its dot", Form: form(`[a-z0-9-]+`), Example: "g5"},
		func(i *ec2types.Instance) string { return strings.Split(string(i.InstanceType), ".")[0] },
	},
	{
		spec{Kind: "instance-size", Doc: "The type after its dot", Form: form(`[a-z0-9-]+`), Example: "xlarge"},
		func(i *ec2types.Instance) string {
			_, size, _ := strings.Cut(string(i.InstanceType), ".")
			return size
		},
	},
	{
		spec{
			Kind: "arch", Doc: "The processor architecture, as in `kubernetes.io/arch`", Values: []string{"amd64", "arm64", "386"},
			Normalize: normalizeArch, Synonyms: []string{"architecture"},
		},
		func(i *ec2types.Instance) string { return normalizeArch(string(i.Architecture)) },
	},
	{
		spec{Kind: "platform", Doc: "The operating system", Values: []string{"linux", "windows"}, Normalize: strings.ToLower, Synonyms: []string{"os"}},
		func(i *ec2types.Instance) string { return cmp.Or(strings.ToLower(string(i.Platform)), "linux") },
	},
	{
		spec{Kind: "zone", Doc: "The Availability Zone", Form: form(`([a-z]+-)+[0-9]+[a-z-][a-z0-9-]*`), Example: "us-east-1a", Synonyms: []string{"az", "availability-zone"}},
		zoneOf,
	},
	{
		spec{
			Kind: zoneID, Doc: "The zone's ID, which is the same in every account", Form: form(`[a-z]+[0-9]+-.*z[0-9]+`), Example: "use1-az4",
			Synonyms: []string{"az-id", "availability-zone-id"},
		},
		func(i *ec2types.Instance) string { return aws.ToString(placementOf(i).AvailabilityZoneId) },
	},
	{
		spec{Kind: "region", Doc: "The region", Form: form(`([a-z]+-)+[0-9]+`), Example: "us-east-1"},
		func(i *ec2types.Instance) string { return machine.RegionOf(zoneOf(i)) },
	},
	{
		spec{Kind: "subnet-id", Doc: "The subnet of the primary interface", Form: form(`subnet-[0-9a-z]+`), Example: "subnet-0123456789abcdef0"},
		func(i *ec2types.Instance) string { return aws.ToString(i.SubnetId) },
	},
	{
		spec{Kind: "vpc-id", Doc: "The VPC", Form: form(`vpc-[0-9a-z]+`), Example: "vpc-0123456789abcdef0"},
		func(i *ec2types.Instance) string { return aws.ToString(i.VpcId) },
	},
	{
		spec{Kind: "image-id", Doc: "The AMI", Form: form(`ami-[0-9a-z]+`), Example: "ami-0123456789abcdef0", Synonyms: []string{"ami", "ami-id"}},
		func(i *ec2types.Instance) string { return aws.ToString(i.ImageId) },
	},
	{
		spec{
			Kind: "lifecycle", Doc: "The purchase option", Values: []string{"on-demand", "spot", "scheduled", "capacity-block"}, MayGrow: true,
			Synonyms: []string{"spot", "capacity-type", "instance-lifecycle"},
		},
		func(i *ec2types.Instance) string { return cmp.Or(string(i.InstanceLifecycle), "on-demand") },
	},
	{
		spec{Kind: "tenancy", Doc: "Whether the hardware is shared", Values: []string{"default", "dedicated", "host"}, MayGrow: true},
		func(i *ec2types.Instance) string { return cmp.Or(string(placementOf(i).Tenancy), "default") },
	},
	{
		spec{Kind: "placement-group", Doc: "The name of the placement group", Optional: true, Example: "training"},
		func(i *ec2types.Instance) string { return aws.ToString(placementOf(i).GroupName) },
	},
	{
		counted(spec{Kind: "placement-partition", Doc: "The partition in a partition placement group", Optional: true, Example: "2"}),
		func(i *ec2types.Instance) string {
			if placementOf(i).PartitionNumber == nil {
				return ""
			}
			return decimal(i.Placement.PartitionNumber)
		},
	},
	{
		spec{Kind: "capacity-reservation-id", Doc: "The Capacity Reservation in use", Optional: true, Form: form(`cr-[0-9a-z]+`), Example: "cr-0123456789abcdef0"},
		func(i *ec2types.Instance) string { return aws.ToString(i.CapacityReservationId) },
	},
	{
		spec{Kind: "instance-profile", Doc: "The name of the IAM instance profile", Optional: true, Form: form(`[\w+=,.@-]+`), Example: "gpu-nodes", Synonyms: []string{"iam-instance-profile"}},
		func(i *ec2types.Instance) string {
			arn := aws.ToString(cmp.Or(i.IamInstanceProfile, &ec2types.IamInstanceProfile{}).Arn)
			return arn[strings.LastIndex(arn, "/")+1:]
		},
	},
	{
		spec{Kind: rules.FactGroup, Doc: "The name of the Auto Scaling group", Optional: true, Example: "workers", Synonyms: []string{"asg", "asg-name", "group"}},
		func(i *ec2types.Instance) string { return tagOf(i, machine.GroupNameTag) },
	},
}

func placementOf(in *ec2types.Instance) *ec2types.Placement {
	return cmp.Or(in.Placement, &ec2types.Placement{})
}

func zoneOf(in *ec2types.Instance) string {
	return awsapi.Intern(placementOf(in).AvailabilityZone)
}

func tagOf(in *ec2types.Instance, key string) string {
	for _, tag := range in.Tags {
		if aws.ToString(tag.Key) == key {
			return aws.ToString(tag.Value)
		}
	}
	return ""
}

// normalizeArch spells an EC2 architecture as kubernetes.io/arch does.
func normalizeArch(arch string) string {
	switch arch = strings.TrimSuffix(arch, "_mac"); arch {
	case "x86_64":
		return "amd64"
	case "i386":
		return "386"
	default:
		return arch
	}
}
