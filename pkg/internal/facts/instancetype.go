package facts

import (
	"context"
	"errors"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/awsapi"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
)

const describeInstanceTypes awsapi.Action = "ec2:DescribeInstanceTypes"

// instanceType supplies the facts about the instance's hardware.
var instanceType = &Source{
	Name:     "instance type",
	Action:   describeInstanceTypes,
	PerCall:  100,
	Keeps:    unchanging,
	KeyOf:    func(i *plan.Instance) string { return i.Type },
	NotShown: errors.New("EC2 does not show the instance type"),
	Output: Output{
		Command: "aws ec2 describe-instance-types", Lists: []string{"InstanceTypes"}, KeyField: "InstanceType",
		Fields: []string{"InstanceStorageSupported"},
	},
	reader: table[ec2types.InstanceTypeInfo]{
		describe: describeTypes,
		convert: func(t *ec2types.InstanceTypeInfo, facts values) (string, Answer) {
			return string(t.InstanceType), facts
		},
		rows: []row[ec2types.InstanceTypeInfo]{
			{policy.FactSpec{Kind: "storage", Values: []string{"ebs", "instance-store"}}, storageOf},
		},
	},
}

func describeTypes(ctx context.Context, client *awsapi.Client, names []string, each func(*ec2types.InstanceTypeInfo)) error {
	in := &ec2.DescribeInstanceTypesInput{}
	for _, name := range names {
		in.InstanceTypes = append(in.InstanceTypes, ec2types.InstanceType(name))
	}
	return awsapi.Pages(ctx, describeInstanceTypes, ec2.NewDescribeInstanceTypesPaginator(client.EC2, in), func(page *ec2.DescribeInstanceTypesOutput) {
		for i := range page.InstanceTypes {
			each(&page.InstanceTypes[i])
		}
	})
}

func storageOf(t *ec2types.InstanceTypeInfo) string {
	if aws.ToBool(t.InstanceStorageSupported) {
		return "instance-store"
	}
	return "ebs"
}
