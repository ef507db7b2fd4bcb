package facts

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/awsapi"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rules"
)

const describeInstanceStatus awsapi.Action = "ec2:DescribeInstanceStatus"

// instanceStatus supplies the instance's status checks and scheduled events.
var instanceStatus = &Source{
	Name:    "instance status",
	Action:  describeInstanceStatus,
	PerCall: 100,
	KeyOf: func(_ *policy.Policy, i *machine.Instance) string {
		// An instance that EC2 has not shown would only fail the call for the others.
		if _, presence := i.Fact(rules.Fact{Kind: "instance-id"}); presence == rules.Unread {
			return ""
		}
		return string(i.ID)
	},
	PerInstance: true,
	NotShown:    errors.New("EC2 shows no status for the instance"),
	Output: Output{
		Command: "aws ec2 describe-instance-status --include-all-instances", Lists: []string{"InstanceStatuses"}, KeyField: "InstanceId",
		Fields: []string{"Events", "SystemStatus", "InstanceStatus", "AttachedEbsStatus"},
	},
	reader: table[ec2types.InstanceStatus]{
		describe: describeStatuses,
		convert: func(_ *policy.Policy, s *ec2types.InstanceStatus, facts values) (string, Answer) {
			return aws.ToString(s.InstanceId), facts
		},
		rows: []row[ec2types.InstanceStatus]{
			{
				spec{
					Kind: "maintenance", Doc: "The code of the earliest scheduled event that is still open", Changes: true, Optional: true,
					Values:  []string{"instance-reboot", "instance-retirement", "instance-stop", "system-maintenance", "system-reboot"},
					MayGrow: true, Form: form(`(?:instance|system)-[a-z-]+`), Example: "instance-retirement",
					Synonyms: []string{"event", "events", "scheduled-event", "retirement"},
				},
				func(s *ec2types.InstanceStatus) string { return string(nextEvent(s).Code) },
			},
			{
				spec{
					Kind: "health", Doc: "`impaired` if the system, instance or attached EBS check is, else `ok`", Changes: true, Well: "ok",
					Values: []string{"ok", "impaired"}, Synonyms: []string{"status", "impaired", "healthy"},
				},
				healthOf,
			},
			{deadline, func(s *ec2types.InstanceStatus) string { return unixSeconds(nextEvent(s).NotBefore) }},
		},
	},
}

var deadline = spec{
	Kind: "deadline", Doc: "The earliest time at which an open event may start, in Unix seconds", Changes: true, Optional: true,
	Number: true, Unit: "Unix seconds", Form: wholeNumber, Example: "1798761600",
}

// describeStatuses includes stopped instances, which can have events too.
func describeStatuses(ctx context.Context, client *awsapi.Client, ids []string, each func(*ec2types.InstanceStatus)) error {
	return aroundUnknown(ids, func(ids []string) error {
		pages := ec2.NewDescribeInstanceStatusPaginator(client.EC2, &ec2.DescribeInstanceStatusInput{InstanceIds: ids, IncludeAllInstances: aws.Bool(true)})
		return awsapi.Pages(ctx, describeInstanceStatus, pages, func(page *ec2.DescribeInstanceStatusOutput) {
			for i := range page.InstanceStatuses {
				each(&page.InstanceStatuses[i])
			}
		})
	})
}

func healthOf(s *ec2types.InstanceStatus) string {
	checks := []ec2types.SummaryStatus{
		cmp.Or(s.SystemStatus, &ec2types.InstanceStatusSummary{}).Status,
		cmp.Or(s.InstanceStatus, &ec2types.InstanceStatusSummary{}).Status,
		cmp.Or(s.AttachedEbsStatus, &ec2types.EbsStatusSummary{}).Status,
	}
	if slices.Contains(checks, ec2types.SummaryStatusImpaired) {
		return "impaired"
	}
	return "ok"
}

// closedEvent matches the description of an event that is over. EC2 lists those for up to a week.
var closedEvent = regexp.MustCompile(`^\[(Completed|Cancell?ed)]`)

// nextEvent returns the zero event if none is open. The code decides between events of the
// same time, because EC2 lists them in any order.
func nextEvent(s *ec2types.InstanceStatus) ec2types.InstanceStatusEvent {
	open := slices.DeleteFunc(slices.Clone(s.Events), func(e ec2types.InstanceStatusEvent) bool { return closedEvent.MatchString(aws.ToString(e.Description)) })
	if len(open) == 0 {
		return ec2types.InstanceStatusEvent{}
	}
	never := time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)
	return slices.MinFunc(open, func(a, b ec2types.InstanceStatusEvent) int {
		return cmp.Or(cmp.Or(a.NotBefore, &never).Compare(*cmp.Or(b.NotBefore, &never)), cmp.Compare(a.Code, b.Code))
	})
}

func unixSeconds(t *time.Time) string {
	if t == nil {
		return ""
	}
	return strconv.FormatInt(t.Unix(), 10)
}
