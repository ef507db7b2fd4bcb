package ccm

import (
	"k8s.io/cloud-provider/app/config"
	"k8s.io/utils/clock"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/awsapi"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/facts"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/nodes"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rollout"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/status"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/version"
)

// newStatusWriter returns a writer whose Leader is set later, once this
// replica leads. It uses the same client as the lease, so that the rights to the lease and
// the ConfigMap can be granted in one place.
func (m *manager) newStatusWriter(c *config.CompletedConfig, cache *nodes.Cache, events *nodes.Events, client *awsapi.Client) *status.Writer {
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
	var brake *rollout.Brake
	var successor status.Labeler = status.NoLabeler{}
	if m.labeler != nil {
		brake, successor = m.labeler.Brake, m.labeler
	} else {
		brake = rollout.New(rollout.LimitsOf(m.policy), rollout.NoFleet{}, clock.RealClock{})
	}
	return &status.Writer{
		Client: c.Client, Namespace: election.ResourceNamespace, Name: election.ResourceName + status.Suffix,
		Release: release, Brake: brake, Labeler: successor, StartupTaint: m.policy.StartupTaint, Synced: cache.HasSynced,
		Observe: func(s *status.Status) {
			if m.labeler != nil {
				m.labeler.Describe(s)
				s.Hold = m.describeHold()
			}
			s.Warnings, s.Calls = status.WarningsOf(events), status.CallsOf(client.Health, actions)
		},
	}
}
