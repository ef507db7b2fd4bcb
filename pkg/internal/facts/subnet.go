package facts

import (
	"context"
	"errors"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/awsapi"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rules"
)

const describeSubnets awsapi.Action = "ec2:DescribeSubnets"

// subnet supplies the tags of the subnet of the instance's primary interface.
var subnet = &Source{
	Name:     "subnet",
	Action:   describeSubnets,
	PerCall:  awsapi.MaxFilterValues,
	KeyOf:    func(_ *policy.Policy, i *machine.Instance) string { return i.Subnet },
	NotShown: errors.New("EC2 does not show the subnet"),
	Output:   Output{Command: "aws ec2 describe-subnets", Lists: []string{"Subnets"}, KeyField: "SubnetId", Fields: []string{"Tags"}},
	reader: table[ec2types.Subnet]{
		describe: describeSubnetsByID,
		convert: func(_ *policy.Policy, s *ec2types.Subnet, _ values) (string, Answer) {
			return aws.ToString(s.SubnetId), relatedTags{rules.FactSubnetTag: tagMap(s.Tags)}
		},
		rows: []row[ec2types.Subnet]{{spec: spec{Kind: rules.FactSubnetTag, Keyed: true, Doc: "A tag of the subnet"}}},
	},
}

// describeSubnetsByID uses a filter, so that one deleted subnet does not fail the call.
func describeSubnetsByID(ctx context.Context, client *awsapi.Client, ids []string, each func(*ec2types.Subnet)) error {
	in := &ec2.DescribeSubnetsInput{Filters: []ec2types.Filter{{Name: aws.String("subnet-id"), Values: ids}}}
	return awsapi.Pages(ctx, describeSubnets, ec2.NewDescribeSubnetsPaginator(client.EC2, in), func(page *ec2.DescribeSubnetsOutput) {
		for i := range page.Subnets {
			each(&page.Subnets[i])
		}
	})
}
