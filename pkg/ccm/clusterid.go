package ccm

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/klog/v2"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/awsapi"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/facts"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
)

var errNoClusterID = errors.New("the cluster ID is missing, and without it a Node could take the labels of another cluster's instance; " +
	"set --" + policy.FlagClusterID + " (nodeLabeler.clusterID) to the EKS cluster's name, or to the ID in the instances' tag " +
	policy.ClusterTagPrefix + "ID")

// findClusterID is for in-process mode, if no setting gives the ID. Like the stock cloud, it
// takes the ID from the tags of the instance that this process runs on.
func (m *manager) findClusterID(ctx context.Context, client *awsapi.Client) error {
	id, err := m.aws.OwnInstance(ctx)
	if err != nil {
		return fmt.Errorf("finding the cluster ID: %w", err)
	}
	answers, err := facts.Instance.Read(ctx, client, m.policy, []string{string(id)})
	if err != nil {
		return fmt.Errorf("finding the cluster ID in the tags of instance %s: %w", id, err)
	}
	var own machine.Instance
	if answer := answers[string(id)]; answer != nil {
		answer.AddTo(&own)
	}
	m.policy.ClusterID = machine.StockClusterID(own.Tags)

	logger := klog.FromContext(ctx)
	switch {
	case m.policy.ClusterID != "":
		logger.Info("Took the cluster ID from this instance's tags", "instance", id, "clusterID", m.policy.ClusterID)
		return nil
	case !m.stock.KubeCloudShared.AllowUntaggedCloud || m.mode.tagger:
		return errNoClusterID
	default:
		logger.Info("The cluster has no ID and --allow-untagged-cloud is set, so a Node may name an instance of any cluster")
		return m.policy.CheckClusterID()
	}
}
