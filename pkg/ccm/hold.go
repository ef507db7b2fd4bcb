package ccm

import (
	"context"
	"fmt"
	"net/http"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/cloud-provider/app/config"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/awsapi"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/hold"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/labeler"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/metrics"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/status"
)

const (
	flagHold = labelerName + "-hold"
	// readyPath is served on the webhook's port, since the stock server takes no further routes.
	readyPath = "/readyz"
)

// configureHold sets the mode's holder from --node-labeler-hold and the other flags.
func (m *manager) configureHold() error {
	chosen := status.Holder(m.holdFlag)
	switch chosen {
	case status.ByPolicy, status.ByWebhook:
		m.mode.holder, m.mode.probed = chosen, true
	case status.ByNothing:
		m.mode.holder = chosen
	case "":
		m.mode.holder = status.ByNothing
		if m.mode.webhook {
			m.mode.holder = status.ByWebhook
		}
	default:
		return fmt.Errorf("--%s: %q is none of %s, %s and %s", flagHold, chosen, status.ByPolicy, status.ByWebhook, status.ByNothing)
	}
	if m.mode.probed && !m.mode.labeler {
		return fmt.Errorf("--%s=%s needs --controllers to name %s too, or nothing would lift the hold", flagHold, chosen, labelerName)
	}
	if m.mode.probed && m.stock.WebhookServing.BindPort == 0 {
		return fmt.Errorf("--%s=%s cannot serve %s with --webhook-secure-port=0", flagHold, chosen, readyPath)
	}
	// The stock command opens the webhook's port only if some webhook is named.
	if m.mode.probed && !m.mode.webhook {
		m.stock.Webhook.Webhooks = []string{labelerName}
	}

	if m.policy.DryRun {
		m.mode.holder = status.ByNothing
	}
	return nil
}

// arms reports whether the holder adds the hold only once this program has armed it.
func (m mode) arms() bool {
	return m.probed && m.holder != status.ByNothing
}

// startSwitch starts to arm the hold.
func (m *manager) startSwitch(ctx context.Context, c *config.CompletedConfig, client *awsapi.Client) {
	election := c.ComponentConfig.Generic.LeaderElection
	trial := hold.Trial{Policy: m.policy, Kube: c.Client, AWS: client}
	name := election.ResourceName + hold.Suffix
	m.holdSwitch = &hold.Switch{
		Accounts: c.Client.CoreV1().ServiceAccounts(election.ResourceNamespace),
		Name:     name,
		Trial: func(ctx context.Context) error {
			if m.mode.holder == status.ByPolicy {
				if err := hold.CheckPolicyIsBound(ctx, c.Client, name); err != nil {
					return err
				}
			}
			return trial.Run(ctx)
		},
	}
	go m.holdSwitch.Run(ctx)
}

// isReady is false while the hold waits to be armed.
func (m *manager) isReady() bool {
	return !m.mode.arms() || m.holdSwitch.Armed()
}

func (m *manager) holdsNewNodes() bool {
	return m.mode.holder != status.ByNothing && m.isReady()
}

func (m *manager) describeHold() status.Hold {
	described := status.Hold{By: m.mode.holder, Armed: m.holdsNewNodes()}
	if m.mode.arms() {
		described.Obstacle = status.MessageOf(m.holdSwitch.Obstacle())
	}
	return described
}

// serveWebhookPort serves the readiness check, and the webhook if it has anything to do. The
// framework's own handler reads a body of any size and logs every answer, so this uses only the
// framework's server, which reloads the certificates.
func (m *manager) serveWebhookPort(c *config.CompletedConfig, measures *metrics.Metrics) error {
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+readyPath, func(w http.ResponseWriter, _ *http.Request) {
		// Anyone may ask, so the cause is left to the log and the status.
		if !m.isReady() {
			http.Error(w, "the hold is not armed yet; see kubectl node-labeler status", http.StatusServiceUnavailable)
		}
	})
	if m.mode.webhook || m.mode.holder == status.ByWebhook {
		webhook := &labeler.Webhook{Policy: m.policy, Metrics: measures, Holds: m.holdsNewNodes}
		if m.mode.webhook {
			webhook.Store = m.store
		}
		mux.Handle("POST "+labeler.WebhookPath, webhook)
	}
	if _, _, err := c.WebhookSecureServing.Serve(mux, 0, wait.NeverStop); err != nil {
		return fmt.Errorf("serving the webhook: %w", err)
	}
	return nil
}
