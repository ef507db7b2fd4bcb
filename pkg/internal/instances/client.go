// Package instances is the product's only way to AWS. A Client makes the calls,
// and a Store batches and caches them.
package instances

import (
	"context"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/smithy-go/middleware"
	"golang.org/x/time/rate"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/metrics"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
)

// Action is an AWS API, by its name in IAM.
type Action string

// Every API that the product calls.
const (
	DescribeInstances         Action = "ec2:DescribeInstances"
	DescribeInstanceTypes     Action = "ec2:DescribeInstanceTypes"
	DescribeAvailabilityZones Action = "ec2:DescribeAvailabilityZones"
	DescribeTags              Action = "ec2:DescribeTags"
	CreateTags                Action = "ec2:CreateTags"
	DeleteTags                Action = "ec2:DeleteTags"
	DescribeAutoScalingGroups Action = "autoscaling:DescribeAutoScalingGroups"
)

const (
	// callTimeout covers one call with all of the SDK's attempts.
	callTimeout = 10 * time.Second
	// retryDelay replaces the SDK's delays of up to 20 s, during which a joining
	// Node would wait. The callers back off between calls.
	retryDelay = 500 * time.Millisecond

	// Hard limits on requests a second, retries included, whoever asks. The
	// account shares its buckets, which refill at 20 for reads and 10 for writes.
	readRate, readBurst   = 10, 50
	writeRate, writeBurst = 8, 50

	// maxFilterValues is EC2's limit.
	maxFilterValues = 200
)

// Client calls EC2 and Auto Scaling for what a policy uses, and nothing more.
type Client struct {
	ec2         *ec2.Client
	autoscaling *autoscaling.Client
	region      string

	readGroups, readStorage, readZoneIDs bool

	groups           memo[map[string]string]
	storage, zoneIDs memo[string]
}

// NewClient makes no call, except to find the region where Config says so.
func NewClient(ctx context.Context, config Config, p *policy.Policy, m *metrics.Metrics) (*Client, error) {
	sdk, err := config.load(ctx)
	if err != nil {
		return nil, err
	}
	sdk.APIOptions = append(sdk.APIOptions, awsmiddleware.AddUserAgentKey("aws-node-labeler"), limitAndCount(m))

	ec2Options := append(config.Cloud.GetEC2EndpointOpts(sdk.Region), func(o *ec2.Options) {
		o.EndpointResolverV2 = config.Cloud.GetCustomEC2Resolver()
		o.Retryer = retry.AddWithMaxBackoffDelay(o.Retryer, retryDelay)
	})
	return &Client{
		ec2: ec2.NewFromConfig(sdk, ec2Options...),
		autoscaling: autoscaling.NewFromConfig(sdk, func(o *autoscaling.Options) {
			o.Retryer = retry.AddWithMaxBackoffDelay(o.Retryer, retryDelay)
			// The stock cloud has no resolver for this service.
			for _, override := range config.Cloud.ServiceOverride {
				if override.Service == autoscaling.ServiceID && override.Region == sdk.Region {
					o.BaseEndpoint, o.Region = aws.String(override.URL), override.SigningRegion
				}
			}
		}),
		region:      sdk.Region,
		readGroups:  p.GroupTags,
		readStorage: p.Uses(policy.FactStorage),
		readZoneIDs: p.Uses(policy.FactZoneID),
	}, nil
}

// Region is the region that the client calls.
func (c *Client) Region() string { return c.region }

// ReadActions lists the reads that the controllers make under a policy.
func ReadActions(p *policy.Policy) []Action {
	actions := []Action{DescribeInstances}
	if p.Uses(policy.FactStorage) {
		actions = append(actions, DescribeInstanceTypes)
	}
	if p.Uses(policy.FactZoneID) {
		actions = append(actions, DescribeAvailabilityZones)
	}
	if p.Tags(policy.ResourceVolume) || p.Tags(policy.ResourceNetworkInterface) {
		actions = append(actions, DescribeTags)
	}
	if p.GroupTags {
		actions = append(actions, DescribeAutoScalingGroups)
	}
	return actions
}

// limitAndCount acts on each attempt, since each one costs the account a token.
func limitAndCount(m *metrics.Metrics) func(*middleware.Stack) error {
	reads, writes := rate.NewLimiter(readRate, readBurst), rate.NewLimiter(writeRate, writeBurst)
	step := middleware.FinalizeMiddlewareFunc("LimitAndCount", func(
		ctx context.Context, in middleware.FinalizeInput, next middleware.FinalizeHandler,
	) (middleware.FinalizeOutput, middleware.Metadata, error) {
		operation, limiter := awsmiddleware.GetOperationName(ctx), writes
		if strings.HasPrefix(operation, "Describe") {
			limiter = reads
		}
		if err := limiter.Wait(ctx); err != nil {
			return middleware.FinalizeOutput{}, middleware.Metadata{}, errOwnLimit
		}
		out, metadata, err := next.HandleFinalize(ctx, in)
		m.AWSCalls.WithLabelValues(operation, string(FailureOf(err))).Inc()
		return out, metadata, err
	})
	return func(stack *middleware.Stack) error {
		return stack.Finalize.Insert(step, "Retry", middleware.After)
	}
}

// call makes one bounded call. Its error is a *CallError.
func call[In, Out, Options any](
	ctx context.Context, action Action, api func(context.Context, *In, ...func(*Options)) (*Out, error), in *In,
) (*Out, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	out, err := api(ctx, in)
	if err != nil {
		return nil, &CallError{Action: action, Err: err}
	}
	return out, nil
}

// eachPage calls read with each page's token until there is no next one. Pages
// may be short or empty before that.
func eachPage(read func(token *string) (next *string, err error)) error {
	var token *string
	for {
		next, err := read(token)
		if err != nil || aws.ToString(next) == "" {
			return err
		}
		token = next
	}
}

func toStrings[S ~string](values []S) []string {
	texts := make([]string, len(values))
	for i, value := range values {
		texts[i] = string(value)
	}
	return texts
}
