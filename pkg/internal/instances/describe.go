package instances

import (
	"context"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
)

// maxBatch is half of EC2's limit of 1,000 IDs, to keep the answers small.
const maxBatch = 500

// Result is one read of an instance: all that the policy uses, or an error.
type Result struct {
	Instance *plan.Instance
	// At is when the oldest part of Instance was read.
	At  time.Time
	Err error
}

// Results has a Result for each instance that was asked for.
type Results map[plan.InstanceID]*Result

// Describe reads the instances, in order and in as few calls as it can. It may
// reuse tags of an Auto Scaling group that are up to groupAge old.
func (c *Client) Describe(ctx context.Context, ids []plan.InstanceID, groupAge time.Duration) Results {
	results := make(Results, len(ids))
	var err error
	for batch := range slices.Chunk(ids, maxBatch) {
		// More calls would only deepen the throttling.
		if FailureOf(err) != Throttled {
			err = c.describeBatch(ctx, batch, results)
		}
		for _, id := range batch {
			switch {
			case results[id] != nil:
			case err != nil:
				results[id] = &Result{Err: err}
			default:
				results[id] = &Result{Err: ErrNotVisible}
			}
		}
	}
	c.complete(ctx, results, groupAge)
	return results
}

// describeByName reads the instances that have these private DNS names. It
// returns only those that it finds. It reuses no group's tags, because whoever
// lacks an instance's ID cannot look up how old its read is.
func (c *Client) describeByName(ctx context.Context, names []string) (Results, error) {
	results := Results{}
	err := c.describeFiltered(ctx, "private-dns-name", names, results)
	c.complete(ctx, results, 0)
	return results, err
}

// describeBatch asks by ID. Unlike a filter, that finds the instances that EKS
// Auto Mode hides, and works while some other zone is impaired. But one unknown
// ID fails the call, so it asks again without those that the error names, and
// falls back on a filter, which just leaves them out.
func (c *Client) describeBatch(ctx context.Context, batch []plan.InstanceID, results Results) error {
	ids := toStrings(batch)
	for range 2 {
		err := c.describePages(ctx, ec2.DescribeInstancesInput{InstanceIds: ids}, results)
		if FailureOf(err) != NotFound {
			return err
		}
		asked := len(ids)
		ids = slices.DeleteFunc(ids, NamedResources(err).Has)
		// An empty list would describe the whole account.
		if len(ids) == 0 || asked == 1 {
			return nil
		}
		if len(ids) == asked {
			break
		}
	}
	return c.describeFiltered(ctx, "instance-id", ids, results)
}

func (c *Client) describeFiltered(ctx context.Context, filter string, values []string, results Results) error {
	for chunk := range slices.Chunk(values, maxFilterValues) {
		in := ec2.DescribeInstancesInput{Filters: []ec2types.Filter{{Name: &filter, Values: chunk}}, MaxResults: aws.Int32(1000)}
		if err := c.describePages(ctx, in, results); err != nil {
			return err
		}
	}
	return nil
}

func (c *Client) describePages(ctx context.Context, in ec2.DescribeInstancesInput, results Results) error {
	return eachPage(func(token *string) (*string, error) {
		in.NextToken = token
		out, err := call(ctx, DescribeInstances, c.ec2.DescribeInstances, &in)
		if err != nil {
			return nil, err
		}
		now := time.Now()
		for _, reservation := range out.Reservations {
			for i := range reservation.Instances {
				if instance := FromEC2(&reservation.Instances[i]); instance != nil {
					results[instance.ID] = &Result{Instance: instance, At: now}
				}
			}
		}
		return out.NextToken, nil
	})
}
