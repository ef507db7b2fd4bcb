package awsapi

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"gopkg.in/gcfg.v1"
	cloudconfig "k8s.io/cloud-provider-aws/pkg/providers/v1/config"
	"k8s.io/cloud-provider-aws/pkg/services"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/metrics"
)

// ErrNoRegion is returned when no setting names an AWS region.
var ErrNoRegion = errors.New("no AWS region is configured; set AWS_REGION, or Region in the cloud config")

// Config says how to reach AWS. What it leaves open is up to the SDK's own
// settings: AWS_ENDPOINT_URL, IRSA, Pod Identity and so on.
type Config struct {
	Cloud cloudconfig.CloudConfig
	// Profile names a profile in the shared AWS configuration.
	Profile string
	// RegionFromMetadata takes a region that the cloud config does not give
	// from the instance metadata service, as the stock cloud does, and not from
	// the SDK's settings. In one process, both must read the same region.
	RegionFromMetadata bool
	// FallbackRegion is used when nothing else gives one.
	FallbackRegion string
}

// ReadConfig reads the stock cloud config file. The path may be empty.
func ReadConfig(path string) (Config, error) {
	var c Config
	if path == "" {
		return c, nil
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return c, fmt.Errorf("reading the cloud config: %w", err)
	}
	// Like the stock cloud, pass over unknown keys.
	if err := gcfg.FatalOnly(gcfg.ReadStringInto(&c.Cloud, string(data))); err != nil {
		return c, fmt.Errorf("reading the cloud config %s: %w", path, err)
	}
	if err := c.Cloud.ValidateOverrides(); err != nil {
		return c, fmt.Errorf("reading the cloud config %s: %w", path, err)
	}
	return c, nil
}

// ClusterID returns the cloud config's cluster ID, if it has one.
func (c Config) ClusterID() string {
	if id := c.Cloud.Global.KubernetesClusterID; id != "" {
		return id
	}
	return c.Cloud.Global.KubernetesClusterTag
}

// Connect returns a Client. It makes no call, except to find the region where
// RegionFromMetadata says so.
func (c Config) Connect(ctx context.Context, m *metrics.Metrics) (*Client, error) {
	sdk, err := c.load(ctx)
	if err != nil {
		return nil, err
	}
	return NewClient(sdk, &c.Cloud, m), nil
}

func (c Config) load(ctx context.Context) (aws.Config, error) {
	// The region comes first, because the STS client behind IRSA is built with it.
	region, err := c.Region(ctx)
	if err != nil {
		return aws.Config{}, err
	}
	sdk, err := c.sdkSettings(ctx, awsconfig.WithRegion(region))
	if err != nil {
		return aws.Config{}, err
	}
	if role := c.Cloud.Global.RoleARN; role != "" {
		stock, err := services.NewStsClient(ctx, sdk.Region, role, c.Cloud.Global.SourceARN)
		if err != nil {
			return aws.Config{}, fmt.Errorf("using the cloud config's RoleARN %q: %w", role, err)
		}
		// The stock client knows nothing of the profile, so it gets our credentials.
		client := sts.New(stock.Options(), func(o *sts.Options) { o.Credentials = sdk.Credentials })
		sdk.Credentials = aws.NewCredentialsCache(stscreds.NewAssumeRoleProvider(client, role))
	}
	return sdk, nil
}

// sdkSettings loads the SDK's own settings for the profile.
func (c Config) sdkSettings(ctx context.Context, options ...func(*awsconfig.LoadOptions) error) (aws.Config, error) {
	sdk, err := awsconfig.LoadDefaultConfig(ctx, append(options, awsconfig.WithSharedConfigProfile(c.Profile))...)
	if err != nil {
		return aws.Config{}, fmt.Errorf("loading the AWS configuration: %w", err)
	}
	return sdk, nil
}

// Region returns the region to call, or ErrNoRegion.
func (c Config) Region(ctx context.Context) (string, error) {
	switch global := c.Cloud.Global; {
	case global.Zone != "":
		if region := machine.RegionOf(global.Zone); region != "" {
			return region, nil
		}
		return "", fmt.Errorf("the cloud config's Zone %q is not an AWS zone", global.Zone)
	case global.Region != "":
		return global.Region, nil
	}
	switch sdk, err := c.sdkSettings(ctx); {
	case err != nil:
		return "", err
	case c.RegionFromMetadata:
		region, err := c.Cloud.GetRegion(ctx, imds.NewFromConfig(sdk, c.Cloud.GetIMDSEndpointOpts()...))
		if err != nil {
			return "", fmt.Errorf("the cloud config has no Region, and the instance metadata service gave none: %w", err)
		}
		return region, nil
	case sdk.Region != "":
		return sdk.Region, nil
	case c.FallbackRegion != "":
		return c.FallbackRegion, nil
	default:
		return "", ErrNoRegion
	}
}

// OwnInstance asks the instance metadata service which instance this process runs on.
func (c Config) OwnInstance(ctx context.Context) (machine.InstanceID, error) {
	sdk, err := c.sdkSettings(ctx)
	if err != nil {
		return "", err
	}
	identity, err := imds.NewFromConfig(sdk, c.Cloud.GetIMDSEndpointOpts()...).GetInstanceIdentityDocument(ctx, nil)
	if err != nil {
		return "", fmt.Errorf("asking the instance metadata service for this instance's ID: %w", err)
	}
	return machine.InstanceID(identity.InstanceID), nil
}

// PartitionOf returns the partition that the region's ARNs name.
func PartitionOf(region string) string {
	for prefix, partition := range map[string]string{
		"cn-": "aws-cn", "us-gov-": "aws-us-gov", "eusc-": "aws-eusc",
		"us-iso-": "aws-iso", "us-isob-": "aws-iso-b", "eu-isoe-": "aws-iso-e", "us-isof-": "aws-iso-f",
	} {
		if strings.HasPrefix(region, prefix) {
			return partition
		}
	}
	return "aws"
}
