package ccm

import (
	"cmp"
	"errors"
	"fmt"

	cloudprovider "k8s.io/cloud-provider"
	awsv1 "k8s.io/cloud-provider-aws/pkg/providers/v1"
	"k8s.io/cloud-provider/app/config"
	"k8s.io/klog/v2"
)

// newCloud builds the stock cloud. It must stay unwrapped: the stock tagging
// controller asserts its type, and quietly stays off on any other.
func newCloud(c *config.CompletedConfig) (cloudprovider.Interface, error) {
	shared := c.ComponentConfig.KubeCloudShared
	if err := checkProvider(shared.CloudProvider.Name); err != nil {
		return nil, err
	}
	cloud, err := cloudprovider.InitCloudProvider(awsv1.ProviderName, shared.CloudProvider.CloudConfigFile)
	if err != nil {
		return nil, fmt.Errorf("setting up the AWS cloud: %w", err)
	}
	if !cloud.HasClusterID() {
		if !shared.AllowUntaggedCloud {
			return nil, errors.New("the cluster has no ID; tag its instances, set KubernetesClusterID in the cloud config, or set --allow-untagged-cloud")
		}
		klog.InfoS("The cluster has no ID, which a later release of the stock cloud will require")
	}
	return cloud, nil
}

func checkProvider(name string) error {
	if cmp.Or(name, awsv1.ProviderName) != awsv1.ProviderName {
		return fmt.Errorf("unknown cloud provider %q; set --cloud-provider=%s", name, awsv1.ProviderName)
	}
	return nil
}

// noCloud stands in for the stock cloud in standalone mode. The framework always calls
// Initialize, but only the stock controllers call the other methods.
type noCloud struct {
	cloudprovider.Interface
}

func (noCloud) Initialize(cloudprovider.ControllerClientBuilder, <-chan struct{}) {}
