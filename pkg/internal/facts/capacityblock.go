package facts

import (
	"context"
	"errors"
	"maps"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/awsapi"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
)

const describeCapacityReservations awsapi.Action = "ec2:DescribeCapacityReservations"

// blockNotice is how long before the end of a Capacity Block its Nodes can start to go. EC2 terminates
// UltraServers then. EKS and Karpenter drain 40 minutes before the end, and EC2 terminates the rest at 30.
const blockNotice = time.Hour

// capacityBlock supplies the end of the instance's Capacity Block, which can be extended.
var capacityBlock = &Source{
	Name:     "Capacity Block",
	Action:   describeCapacityReservations,
	PerCall:  100,
	KeyOf:    func(_ *policy.Policy, i *machine.Instance) string { return i.CapacityBlock },
	NotShown: errors.New("EC2 does not show the Capacity Reservation"),
	Output: Output{
		Command: "aws ec2 describe-capacity-reservations", Lists: []string{"CapacityReservations"}, KeyField: "CapacityReservationId",
		Fields: []string{"EndDate"},
	},
	reader: table[ec2types.CapacityReservation]{
		describe: describeReservations,
		convert: func(_ *policy.Policy, r *ec2types.CapacityReservation, _ values) (string, Answer) {
			if r.EndDate == nil {
				return aws.ToString(r.CapacityReservationId), values{}
			}
			return aws.ToString(r.CapacityReservationId), blockDeadline(r.EndDate.Add(-blockNotice).Unix())
		},
		rows: []row[ec2types.CapacityReservation]{
			{spec: withDoc(deadline, "60 minutes before the end of the instance's Capacity Block, if no event comes earlier")},
		},
	},
}

func describeReservations(ctx context.Context, client *awsapi.Client, ids []string, each func(*ec2types.CapacityReservation)) error {
	return aroundUnknown(ids, func(ids []string) error {
		pages := ec2.NewDescribeCapacityReservationsPaginator(client.EC2, &ec2.DescribeCapacityReservationsInput{CapacityReservationIds: ids})
		return awsapi.Pages(ctx, describeCapacityReservations, pages, func(page *ec2.DescribeCapacityReservationsOutput) {
			for i := range page.CapacityReservations {
				each(&page.CapacityReservations[i])
			}
		})
	})
}

// blockDeadline is in Unix seconds.
type blockDeadline int64

func (d blockDeadline) AddTo(instance *machine.Instance) {
	if event, err := strconv.ParseInt(instance.Facts[deadline.Kind], 10, 64); err == nil && event < int64(d) {
		return
	}
	facts := values{}
	maps.Copy(facts, instance.Facts)
	facts[deadline.Kind] = strconv.FormatInt(int64(d), 10)
	instance.Facts = facts
}
