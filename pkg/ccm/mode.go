package ccm

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	awsv1 "k8s.io/cloud-provider-aws/pkg/providers/v1"
	"k8s.io/cloud-provider/app"
	"k8s.io/cloud-provider/names"
	genericapp "k8s.io/controller-manager/app"
	"k8s.io/klog/v2"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/awsapi"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/status"
)

const (
	// standaloneRetryPeriod lets a standby replica notice a released lease within about 2 s.
	standaloneRetryPeriod = time.Second
	standaloneQPS         = 100
	standaloneBurst       = 200
	// standaloneGCPercent trades a little CPU for a lower peak of memory. Most
	// garbage comes at once, from decoding a resync.
	standaloneGCPercent = 30
)

// mode is what --controllers and --webhooks turn on.
type mode struct {
	labeler, tagger, webhook bool
	// stock is set if any stock controller runs, and stockNodes if the one that
	// initializes Nodes does.
	stock, stockNodes bool
	// holder adds the hold to a Node as it is created.
	holder status.Holder
	// probed is set if the pod's readiness is asked for on the webhook's port.
	probed bool
}

func (m mode) ours() bool       { return m.labeler || m.tagger }
func (m mode) standalone() bool { return m.ours() && !m.stock }

// configure checks our flags, before the stock command binds a port or calls
// anything. It then sets the mode's defaults and logs the mode.
func (m *manager) configure(flags *pflag.FlagSet) error {
	m.mode = m.readMode()
	if m.mode.webhook && !m.mode.labeler {
		return fmt.Errorf("--webhooks=%s needs --controllers to name %[1]s too, or nothing would lift the hold", labelerName)
	}
	if !m.mode.ours() {
		warnOfUnusedFlags(flags)
		return nil
	}
	if err := m.loadPolicy(); err != nil {
		return err
	}
	if m.mode.webhook && m.stock.WebhookServing.BindPort == 0 {
		return fmt.Errorf("--webhooks=%s cannot be served with --webhook-secure-port=0", labelerName)
	}
	if err := m.configureHold(); err != nil {
		return err
	}
	if m.mode.standalone() {
		if err := m.defaultStandalone(flags); err != nil {
			return err
		}
	}
	m.logMode()
	for _, warning := range m.policy.Warnings {
		klog.InfoS("A rule will not do what it seems to", "warning", warning)
	}
	return nil
}

func (m *manager) readMode() mode {
	selected := slices.Clone(m.stock.Generic.Controllers)
	for i, entry := range selected {
		name := strings.TrimPrefix(entry, "-")
		selected[i] = strings.TrimSuffix(entry, name) + cmp.Or(m.aliases[name], name)
	}
	enabled := func(name string) bool {
		return genericapp.IsControllerEnabled(name, app.ControllersDisabledByDefault, selected)
	}
	return mode{
		labeler:    enabled(labelerName),
		tagger:     enabled(taggerName),
		webhook:    genericapp.IsControllerEnabled(labelerName, app.ControllersDisabledByDefault, m.stock.Webhook.Webhooks),
		stock:      slices.ContainsFunc(m.stockControllers, enabled),
		stockNodes: enabled(names.CloudNodeController),
	}
}

func (m *manager) loadPolicy() (err error) {
	if m.mode.labeler {
		err = requireGate(labelerName, nodeLabelerGate)
	}
	if m.mode.tagger && err == nil {
		err = requireGate(taggerName, instanceTaggerGate)
	}
	if err != nil {
		return err
	}
	if m.policy, err = m.options.Load(); err != nil {
		return err
	}
	if m.aws, err = awsapi.ReadConfig(m.stock.KubeCloudShared.CloudProvider.CloudConfigFile); err != nil {
		return err
	}
	m.aws.RegionFromMetadata = m.mode.stock
	m.policy.ClusterID = cmp.Or(m.policy.ClusterID, m.aws.ClusterID())

	switch {
	case m.mode.tagger && !m.policy.HasTags():
		return fmt.Errorf("the %s controller has nothing to write; set --%s, --%s, or instanceTags in the policy file",
			taggerName, policy.FlagTaggerLabels, policy.FlagTaggerInherit)
	case m.mode.standalone() && m.policy.ClusterID == "":
		return errNoClusterID
	}
	return nil
}

func (m *manager) defaultStandalone(flags *pflag.FlagSet) error {
	generic, provider := m.stock.Generic, m.stock.KubeCloudShared.CloudProvider
	if !flags.Changed("leader-elect-resource-name") {
		generic.LeaderElection.ResourceName = status.StandaloneLease
	}
	if generic.LeaderElection.ResourceName == status.StockLease {
		return errors.New("--leader-elect-resource-name=" + status.StockLease +
			" would take the lease of the cluster's own cloud controller manager and halt it; leave the flag out, or add * to --controllers to replace that manager")
	}
	if !flags.Changed("leader-elect-retry-period") {
		generic.LeaderElection.RetryPeriod.Duration = standaloneRetryPeriod
	}
	if !flags.Changed("kube-api-qps") {
		generic.ClientConnection.QPS = standaloneQPS
	}
	if !flags.Changed("kube-api-burst") {
		generic.ClientConnection.Burst = standaloneBurst
	}
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(standaloneGCPercent)
	}
	provider.Name = cmp.Or(provider.Name, awsv1.ProviderName)
	return nil
}

// logMode writes the first line of the log. An operator who forgot the * has
// turned off all of the stock controllers, and must be able to see that.
func (m *manager) logMode() {
	message := "Running in in-process mode: this process initializes Nodes"
	switch {
	case m.mode.standalone():
		message = "Running in standalone mode: no stock controller is on, so Nodes are initialized by another cloud controller manager; to replace that one, add * to --controllers"
	case !m.mode.stockNodes:
		message = "Running in in-process mode without " + names.CloudNodeController + ": Nodes are initialized by another cloud controller manager, and only a taint that they are created with holds them"
	}
	generic := m.stock.Generic
	klog.InfoS(message, "labeler", m.mode.labeler, "tagger", m.mode.tagger, "webhook", m.mode.webhook, "hold", m.mode.holder,
		"clusterID", m.policy.ClusterID, "dryRun", m.policy.DryRun, "lease", generic.LeaderElection.ResourceName,
		"leaseRetry", generic.LeaderElection.RetryPeriod.Duration, "apiQPS", generic.ClientConnection.QPS)
}

func warnOfUnusedFlags(flags *pflag.FlagSet) {
	flags.Visit(func(flag *pflag.Flag) {
		for _, controller := range []string{labelerName, taggerName} {
			if strings.HasPrefix(flag.Name, controller+"-") && flag.Name != flagCheck {
				klog.InfoS("Flag has no effect, because --controllers does not name its controller", "flag", flag.Name, "controller", controller)
			}
		}
	})
}
