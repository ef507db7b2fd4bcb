package facts

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/awsapi"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rules"
)

const describeInstanceTypes awsapi.Action = "ec2:DescribeInstanceTypes"

// instanceType supplies the facts about the instance's hardware.
var instanceType = &Source{
	Name:     "instance type",
	Action:   describeInstanceTypes,
	PerCall:  100,
	Keeps:    unchanging,
	KeyOf:    func(_ *policy.Policy, i *machine.Instance) string { return i.Type },
	NotShown: errors.New("EC2 does not show the instance type"),
	Output: Output{
		Command: "aws ec2 describe-instance-types", Lists: []string{"InstanceTypes"}, KeyField: "InstanceType",
		Fields:    []string{"InstanceStorageSupported", "InstanceStorageInfo", "VCpuInfo", "MemoryInfo", "GpuInfo", "NeuronInfo", "NetworkInfo"},
		FieldsFor: map[rules.FactKind][]string{"cpu-manufacturer": {"ProcessorInfo"}, "ebs-mbps": {"EbsInfo"}, "hypervisor": {"Hypervisor"}},
	},
	reader: table[ec2types.InstanceTypeInfo]{
		describe: describeTypes,
		convert:  convertType,
		rows:     typeRows,
	},
}

var typeRows = []row[ec2types.InstanceTypeInfo]{
	{
		counted(spec{Kind: "vcpus", Doc: "The type's default number of vCPUs", Example: "4", Synonyms: []string{"cpu", "cpus", "cpu-count", "vcpu-count"}}),
		func(t *ec2types.InstanceTypeInfo) string {
			return decimal(cmp.Or(t.VCpuInfo, &ec2types.VCpuInfo{}).DefaultVCpus)
		},
	},
	{
		spec{Kind: "cpu-manufacturer", Doc: "The processor's maker, in lower case", Optional: true, Normalize: kebab, Example: "intel", Synonyms: []string{"cpu-vendor"}},
		func(t *ec2types.InstanceTypeInfo) string {
			return kebab(aws.ToString(cmp.Or(t.ProcessorInfo, &ec2types.ProcessorInfo{}).Manufacturer))
		},
	},
	{
		spec{
			Kind: "hypervisor", Doc: "The hypervisor. Bare metal has none", Optional: true,
			Values: []string{"nitro", "xen"}, MayGrow: true, Normalize: strings.ToLower,
		},
		func(t *ec2types.InstanceTypeInfo) string { return string(t.Hypervisor) },
	},
	{
		counted(spec{Kind: "memory-mib", Doc: "The memory in MiB", Unit: "MiB", Example: "16384", Synonyms: []string{"ram"}}),
		func(t *ec2types.InstanceTypeInfo) string {
			return decimal(cmp.Or(t.MemoryInfo, &ec2types.MemoryInfo{}).SizeInMiB)
		},
	},
	{spec{Kind: "storage", Doc: "Whether the type has local disks", Values: []string{"ebs", "instance-store"}}, storageOf},
	{
		counted(spec{Kind: "instance-store-gb", Doc: "The size of all local disks in GB, or 0", Unit: "GB", Example: "250"}),
		func(t *ec2types.InstanceTypeInfo) string {
			return decimal(cmp.Or(t.InstanceStorageInfo, &ec2types.InstanceStorageInfo{}).TotalSizeInGB)
		},
	},
	{counted(spec{Kind: "gpu-count", Doc: "The number of GPUs, or 0. A share of a GPU counts as one", Example: "1", Synonyms: []string{"gpus"}}), countGPUs},
	{
		spec{Kind: "gpu-name", Doc: "The GPU's model, in lower case with dashes for spaces", Optional: true, Normalize: kebab, Example: "a10g", Synonyms: []string{"gpu-model", "gpu-type"}},
		func(t *ec2types.InstanceTypeInfo) string { return kebab(aws.ToString(firstGPU(t).Name)) },
	},
	{
		spec{Kind: "gpu-manufacturer", Doc: "The GPU's maker, in lower case", Optional: true, Normalize: kebab, Example: "nvidia", Synonyms: []string{"gpu-vendor"}},
		func(t *ec2types.InstanceTypeInfo) string { return kebab(aws.ToString(firstGPU(t).Manufacturer)) },
	},
	{
		counted(spec{Kind: "gpu-memory-mib", Doc: "The memory of one GPU in MiB, or 0", Unit: "MiB", Example: "24576", Synonyms: []string{"gpu-memory", "vram"}}),
		func(t *ec2types.InstanceTypeInfo) string {
			return decimal(cmp.Or(firstGPU(t).MemoryInfo, &ec2types.GpuDeviceMemoryInfo{}).SizeInMiB)
		},
	},
	{
		counted(spec{
			Kind: "network-mbps", Doc: "The baseline bandwidth of all network cards together in Mbit/s, or 0", Unit: "Mbit/s", Example: "2500",
			Synonyms: []string{"network-bandwidth"},
		}),
		networkMbps,
	},
	{
		counted(spec{Kind: "ebs-mbps", Doc: "The baseline bandwidth to EBS in Mbit/s, or 0", Unit: "Mbit/s", Example: "650", Synonyms: []string{"ebs-bandwidth"}}),
		func(t *ec2types.InstanceTypeInfo) string {
			optimized := cmp.Or(t.EbsInfo, &ec2types.EbsInfo{}).EbsOptimizedInfo
			return decimal(cmp.Or(optimized, &ec2types.EbsOptimizedInfo{}).BaselineBandwidthInMbps)
		},
	},
	{counted(spec{Kind: "neuron-count", Doc: "The number of Inferentia or Trainium devices, or 0", Example: "16"}), countNeuronDevices},
	{
		spec{
			Kind: "efa", Doc: "Whether the type supports the Elastic Fabric Adapter. The instance may have been launched without one",
			Values: []string{"true", "false"}, Normalize: strings.ToLower, Synonyms: []string{"efa-supported"},
		},
		func(t *ec2types.InstanceTypeInfo) string {
			return strconv.FormatBool(t.NetworkInfo != nil && aws.ToBool(t.NetworkInfo.EfaSupported))
		},
	},
}

// hardware is the answer of the source instanceType.
type hardware struct {
	values
	unread []rules.Fact
}

func (h hardware) AddTo(instance *machine.Instance) {
	h.values.AddTo(instance)
	instance.Unread = slices.Concat(instance.Unread, h.unread)
}

// convertType allows for AWS CLI output that a --query has trimmed. EC2 gives every type a
// VCpuInfo, so if that is missing, facts that are empty, 0 or false count as unread.
func convertType(_ *policy.Policy, t *ec2types.InstanceTypeInfo, facts values) (string, Answer) {
	answer := hardware{values: facts}
	for _, row := range typeRows {
		if kind := row.spec.Kind; t.VCpuInfo == nil && slices.Contains([]string{"", "0", "false"}, facts[kind]) {
			delete(facts, kind)
			answer.unread = append(answer.unread, rules.Fact{Kind: kind})
		}
	}
	return string(t.InstanceType), answer
}

func describeTypes(ctx context.Context, client *awsapi.Client, names []string, each func(*ec2types.InstanceTypeInfo)) error {
	return aroundUnknown(names, func(names []string) error {
		in := &ec2.DescribeInstanceTypesInput{}
		for _, name := range names {
			in.InstanceTypes = append(in.InstanceTypes, ec2types.InstanceType(name))
		}
		return awsapi.Pages(ctx, describeInstanceTypes, ec2.NewDescribeInstanceTypesPaginator(client.EC2, in), func(page *ec2.DescribeInstanceTypesOutput) {
			for i := range page.InstanceTypes {
				each(&page.InstanceTypes[i])
			}
		})
	})
}

func storageOf(t *ec2types.InstanceTypeInfo) string {
	if aws.ToBool(t.InstanceStorageSupported) {
		return "instance-store"
	}
	return "ebs"
}

func gpusOf(t *ec2types.InstanceTypeInfo) []ec2types.GpuDeviceInfo {
	return cmp.Or(t.GpuInfo, &ec2types.GpuInfo{}).Gpus
}

func firstGPU(t *ec2types.InstanceTypeInfo) ec2types.GpuDeviceInfo {
	if gpus := gpusOf(t); len(gpus) > 0 {
		return gpus[0]
	}
	return ec2types.GpuDeviceInfo{}
}

func countGPUs(t *ec2types.InstanceTypeInfo) string {
	var n int32
	for _, gpu := range gpusOf(t) {
		n += max(aws.ToInt32(gpu.Count), 1)
	}
	return decimal(&n)
}

func networkMbps(t *ec2types.InstanceTypeInfo) string {
	var gbps float64
	for _, card := range cmp.Or(t.NetworkInfo, &ec2types.NetworkInfo{}).NetworkCards {
		gbps += aws.ToFloat64(card.BaselineBandwidthInGbps)
	}
	return strconv.FormatFloat(gbps*1000, 'f', 0, 64)
}

func countNeuronDevices(t *ec2types.InstanceTypeInfo) string {
	var n int32
	for _, device := range cmp.Or(t.NeuronInfo, &ec2types.NeuronInfo{}).NeuronDevices {
		n += aws.ToInt32(device.Count)
	}
	return decimal(&n)
}

// kebab makes a label value of a name such as "Radeon Pro V520".
func kebab(name string) string {
	return strings.Join(strings.Fields(strings.ToLower(name)), "-")
}
