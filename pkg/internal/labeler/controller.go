// Package labeler writes to Nodes what AWS says about their instances. It does
// so in three places, which share one planner:
//
//   - the hook, in the stock controller's write that initializes a Node;
//   - the reconciler, for held Nodes and for all later changes;
//   - the webhook, as a Node is created.
package labeler

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/contain"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/instances"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/join"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/metrics"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/nodes"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rollout"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/status"
)

// workers is how many Nodes are reconciled at once. A worker waits only for the API
// server, never for AWS.
const workers = 32

// Config is what a Controller works with.
type Config struct {
	Policy  *policy.Policy
	Nodes   *nodes.Cache
	Store   *instances.Store
	Events  *nodes.Events
	Metrics *metrics.Metrics
	// OwnNode and OwnPod name where this process runs, as far as that is known.
	OwnNode, OwnPod string
	// InProcess is set if the stock cloud node controller runs in this process.
	InProcess bool
}

// Controller is the node-labeler.
type Controller struct {
	Config
	// Brake is the disruption limit, which the status writer drives.
	Brake *rollout.Brake

	pools  *pools
	queue  workqueue.TypedRateLimitingInterface[string]
	states *nodes.States[nodeState]
	// withDefaultKey is the policy for the Nodes that are older than the startup taint's key.
	withDefaultKey *policy.Policy
	// backoff paces the repairs of each Node that another writer keeps changing.
	backoff       *flowcontrol.Backoff
	podsForbidden sync.Once
	findOwnPod    sync.Once
	ownPod        *v1.Pod

	// handover is nil until the status has been asked for.
	handover atomic.Pointer[status.Handover]
	// foundLabelled is set if a Node in the first list had been labelled, and hasPlanned once
	// this leader has planned one, other than in a dry run.
	foundLabelled, hasPlanned atomic.Bool

	// arrivals maps the name of each Node that has registered since the informer's first
	// list to its UID. observe moves the entry into nodeState.stage.
	arrivals sync.Map

	remarksMu sync.Mutex
	// standings has the number of Nodes in each state.
	standings map[status.NodeState]int
	// unadopted counts the Nodes on which a planned key is someone else's. dueByApproval counts,
	// for each approved change, the Nodes that are still to get it.
	unadopted     int
	dueByApproval []int
	// owedInstall counts the Nodes with the remark of that name.
	owedInstall int
	// These have the Nodes with the remarks of the same names.
	spared, held, untainted sets.Set[string]

	// Set by Run.
	client    kubernetes.Interface
	startedAt time.Time
}

// New returns a Controller. The informer and the store must not have started.
func New(config Config) (*Controller, error) {
	c := &Controller{Config: config, withDefaultKey: withDefaultStartupTaint(config.Policy), backoff: flowcontrol.NewBackOff(firstRepairDelay, maxRepairDelay)}
	c.queue = newQueue(c.isHeld)
	c.Brake = rollout.New(rollout.LimitsOf(c.Policy), brakeFleet{c}, clock.RealClock{})
	c.pools = newPools(c.Policy.ResyncPeriod, func(name string) { c.queue.AddAfter(name, wakeDelay) })
	c.spared, c.held, c.untainted = sets.New[string](), sets.New[string](), sets.New[string]()
	c.standings, c.dueByApproval = map[status.NodeState]int{}, make([]int, len(c.Policy.Approved))
	for _, state := range status.NodeStates {
		c.Metrics.Nodes.WithLabelValues(string(state))
	}
	c.states = nodes.NewStates(c.Metrics.CacheEntries.WithLabelValues("labeler"), c.forget)
	c.Store.OnRead(func(id machine.InstanceID, changed bool) {
		if !changed {
			return
		}
		for _, name := range c.Nodes.Of(string(id)) {
			c.queue.Add(name)
		}
	})
	return c, c.Nodes.OnChange(c.queue.Add, c.noteAdded)
}

// Run reconciles Nodes through client until ctx ends.
func (c *Controller) Run(ctx context.Context, client kubernetes.Interface) {
	c.client, c.startedAt = client, time.Now()
	var wg sync.WaitGroup
	for range workers {
		wg.Go(func() {
			for c.processNext(ctx) {
			}
		})
	}
	<-ctx.Done()
	c.queue.ShutDown()
	wg.Wait()
}

// hooked reports whether the hook is on, so that a Node is labelled in the stock
// controller's write that initializes it.
func (c *Controller) hooked() bool {
	return c.InProcess && !c.Policy.DryRun
}

// isInitializing reports whether the Node waits for the stock controller in this
// process.
func (c *Controller) isInitializing(node *v1.Node) bool {
	return c.InProcess && join.IsUninitialized(node)
}

func (c *Controller) isHeld(name string) bool {
	node := c.Nodes.Get(name)
	return node != nil && (c.isInitializing(node) || join.HasHold(c.Policy, node))
}

func (c *Controller) processNext(ctx context.Context) bool {
	name, shutdown := c.queue.Get()
	if shutdown || ctx.Err() != nil {
		return false
	}
	defer c.queue.Done(name)

	err := contain.Panic(func() error { return c.sync(ctx, name) })
	if err == nil || apierrors.IsNotFound(err) {
		c.queue.Forget(name)
		return true
	}
	if !apierrors.IsConflict(err) && ctx.Err() == nil {
		klog.FromContext(ctx).Error(err, "Could not label Node; will retry", "node", klog.KRef("", name))
	}
	c.queue.AddRateLimited(name)
	return true
}
