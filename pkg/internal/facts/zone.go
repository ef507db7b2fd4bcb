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

const (
	describeAvailabilityZones awsapi.Action  = "ec2:DescribeAvailabilityZones"
	zoneID                    rules.FactKind = "zone-id"
)

// zone supplies the zone's ID for an instance that does not name it itself.
var zone = &Source{
	Name:    "zone",
	Action:  describeAvailabilityZones,
	PerCall: 100,
	Keeps:   unchanging,
	KeyOf: func(_ *policy.Policy, i *machine.Instance) string {
		if i.Facts[zoneID] != "" {
			return ""
		}
		return i.Zone
	},
	NotShown: errors.New("EC2 does not show the zone"),
	Output:   Output{Command: "aws ec2 describe-availability-zones", Lists: []string{"AvailabilityZones"}, KeyField: "ZoneName", Fields: []string{"ZoneId"}},
	reader: table[ec2types.AvailabilityZone]{
		describe: describeZones,
		convert: func(_ *policy.Policy, z *ec2types.AvailabilityZone, facts values) (string, Answer) {
			return aws.ToString(z.ZoneName), facts
		},
		rows: []row[ec2types.AvailabilityZone]{
			{spec{Kind: zoneID, Doc: "The zone's ID, for an instance whose own description lacks it", Example: "use1-az4"}, func(z *ec2types.AvailabilityZone) string { return aws.ToString(z.ZoneId) }},
		},
	},
}

// describeZones reads all of the region's zones, which are few.
func describeZones(ctx context.Context, client *awsapi.Client, _ []string, each func(*ec2types.AvailabilityZone)) error {
	out, err := awsapi.Call(ctx, describeAvailabilityZones, func(ctx context.Context) (*ec2.DescribeAvailabilityZonesOutput, error) {
		return client.EC2.DescribeAvailabilityZones(ctx, &ec2.DescribeAvailabilityZonesInput{})
	})
	if err != nil {
		return err
	}
	for i := range out.AvailabilityZones {
		each(&out.AvailabilityZones[i])
	}
	return nil
}
