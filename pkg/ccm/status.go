package ccm

import (
	"k8s.io/cloud-provider/app/config"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/awsapi"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/facts"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/nodes"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rollout"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/status"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/version"
)

// newStatusWriter returns a writer whose Leader and Successor are set later, once this
// replica leads. It uses the same client as the lease, so that the rights to the lease and
// the ConfigMap can be granted in one place.
func (m *manager) newStatusWriter(c *config.CompletedConfig, brake *rollout.Brake, cache *nodes.Cache, events *nodes.Events, client *awsapi.Client) *status.Writer {
	release := status.Release{
		ProductVersion: version.Get().Version, Mode: "in-process", Labeler: m.mode.labeler, Tagger: m.mode.tagger, Region: client.Region,
	}
	if m.mode.standalone() {
		release.Mode = "standalone"
	} else {
		release.Kubernetes = version.Get().Kubernetes()
	}
	// The cluster ID may have come from the cloud config or from this instance's tags, which the plugin lacks.
	m.options.ClusterID = m.policy.ClusterID
	release.Settings = m.options.Settings()

	actions := facts.ReadActions(m.policy)
	if m.mode.tagger {
		actions = append(actions, awsapi.CreateTags, awsapi.DeleteTags)
	}
	election := c.ComponentConfig.Generic.LeaderElection
	var otherModes []string
	for _, lease := range []string{status.StandaloneLease, status.StockLease} {
		if m.mode.labeler && lease != election.ResourceName {
			otherModes = append(otherModes, lease+status.Suffix)
		}
	}
	return &status.Writer{
		Client: c.Client, Namespace: election.ResourceNamespace, Name: election.ResourceName + status.Suffix,
		OtherModes: otherModes, Release: release, Brake: brake, Synced: cache.HasSynced,
		Observe: func(s *status.Status) {
			if m.labeler != nil {
				m.labeler.Describe(s)
				s.Hold = m.describeHold()
			}
			s.Warnings, s.Calls = status.WarningsOf(events), status.CallsOf(client.Health, actions)
		},
	}
}
