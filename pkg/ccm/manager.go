package ccm

import (
	"context"
	"os"
	"sync"

	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"
	stockconfig "k8s.io/cloud-provider/app/config"
	"k8s.io/cloud-provider/options"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/klog/v2"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/awsapi"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/config"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/hold"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/instances"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/labeler"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/metrics"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/nodes"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/status"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/tagger"
)

// These variables name the pod and the Node that it runs on. The chart sets them.
const (
	nodeNameVariable = "NODE_NAME"
	podNameVariable  = "POD_NAME"
)

// manager holds the state of the labeler and the tagger through the stages of the stock
// command: the flags are parsed, configure and initialize run on every replica, and the
// controllers start on the leader.
type manager struct {
	stock            *options.CloudControllerManagerOptions
	stockControllers []string
	aliases          map[string]string
	options          *config.Options
	holdFlag         string
	// stop ends the stock command when it is closed.
	stop chan struct{}

	// Set by configure.
	mode   mode
	policy *policy.Policy
	aws    awsapi.Config

	// Set by initialize.
	store   *instances.Store
	sender  *nodes.Sender
	status  *status.Writer
	labeler *labeler.Controller
	tagger  *tagger.Controller
	// holdSwitch is set if the mode arms the hold.
	holdSwitch *hold.Switch

	// leading guards the start of what the two controllers share.
	leading sync.Once
	term    *term
}

// initialize is the stock command's InitCloudFunc, which has no way to fail but
// to exit.
func (m *manager) initialize(c *stockconfig.CompletedConfig) cloudprovider.Interface {
	var cloud cloudprovider.Interface = noCloud{}
	var err error
	if !m.mode.standalone() {
		go warnOfSkew(context.Background(), c.Client.Discovery())
		cloud, err = newCloud(c)
	}
	if err == nil && m.mode.ours() {
		err = m.build(context.Background(), c)
	}
	if err != nil {
		printError(err)
		klog.FlushAndExit(klog.ExitFlushTimeout, 1)
	}
	return cloud
}

// build wires the controllers, and starts what runs on standby replicas too.
func (m *manager) build(ctx context.Context, c *stockconfig.CompletedConfig) error {
	m.term = newTerm(ctx, c)
	measures := metrics.New()
	legacyregistry.MustRegister(measures.Collectors...)

	client, err := m.aws.Connect(ctx, measures)
	if err != nil {
		return err
	}
	if m.policy.ClusterID == "" {
		if err := m.findClusterID(ctx, client); err != nil {
			return err
		}
	}
	if m.mode.standalone() {
		// The factory keeps the first informer that it is given for a type.
		c.SharedInformers.InformerFor(&v1.Node{}, nodes.NewSlimInformer)
		m.stopOnSignal(ctx)
	}
	cache, err := nodes.NewCache(c.SharedInformers.Core().V1().Nodes())
	if err != nil {
		return err
	}
	m.store = instances.NewStore(instances.Config{Policy: m.policy, AWS: client, Metrics: measures, HasNode: cache.Has})
	m.sender = nodes.NewSender()
	events := nodes.NewEvents(m.sender, measures)

	if m.mode.labeler {
		m.labeler, err = labeler.New(labeler.Config{
			Policy: m.policy, Nodes: cache, Store: m.store, Events: events, Metrics: measures,
			OwnNode: os.Getenv(nodeNameVariable), OwnPod: os.Getenv(podNameVariable), InProcess: m.mode.stockNodes,
		})
		if err != nil {
			return err
		}
	}
	if m.mode.tagger {
		m.tagger, err = tagger.New(tagger.Config{
			Policy: m.policy, Nodes: cache, AWS: client, Store: m.store, Events: events, Metrics: measures, WithLabeler: m.mode.labeler,
			// The account that the controllers act as may have no right to watch pods.
			Pods: c.Client.CoreV1(),
		})
		if err != nil {
			return err
		}
	}
	m.status = m.newStatusWriter(c, cache, events, client)
	go m.store.Run(ctx)

	if m.mode.standalone() && m.mode.labeler && m.policy.DryRun {
		if err := hold.LiftAll(ctx, c.Client); err != nil {
			klog.FromContext(ctx).Error(err, "Could not lift every hold; the leader will lift the rest")
		}
	}
	if m.mode.arms() {
		m.startSwitch(ctx, c, client)
	}
	if m.mode.probed || m.mode.webhook {
		return m.serveWebhookPort(c, measures)
	}
	return nil
}
