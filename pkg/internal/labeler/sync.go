package labeler

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/klog/v2"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/facts"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/instances"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/nodes"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/status"
)

// nodeState is what the reconciler remembers about a Node. None of it is needed
// after a restart. Only the worker that has the Node's name touches it.
type nodeState struct {
	uid types.UID
	// wasHeld is set once the Node has been seen held, and opened once it is known
	// to have been schedulable. A holding taint that comes back after that does not
	// make it a new Node. The hook reads opened too.
	wasHeld  bool
	opened   atomic.Bool
	labelled bool
	// arrived is set for a Node that registered while this controller was in charge.
	arrived     bool
	askedByName bool
	// patched is the resourceVersion that the last write replaced.
	patched string
	// written is the one that it made, if it was not guarded by a version.
	written string
	// settled are the reads that the Node last agreed with.
	settled plan.Reads
	// restrained is set while the Brake holds back some of what they call for.
	restrained bool
	// agreed has the labels and annotations as the labeler last left or accepted them.
	// One that differs from these was changed by someone else. It is nil without a limit.
	agreed *metadata
	// repairAt is when the next repair may be made.
	repairAt time.Time
	counted  counts
}

// metadata is the labels and annotations of a Node.
type metadata struct {
	labels, annotations map[string]string
}

func metadataOf(node *v1.Node) *metadata {
	return &metadata{labels: node.Labels, annotations: node.Annotations}
}

func (m *metadata) of(kind plan.Kind) map[string]string {
	if kind == plan.KindAnnotation {
		return m.annotations
	}
	return m.labels
}

func (c *Controller) sync(ctx context.Context, name string) error {
	node := c.Nodes.Get(name)
	if node == nil {
		c.states.Forget(name)
		c.Events.Forget(name)
		c.Brake.settle(name)
		c.arrivals.Delete(name)
		return nil
	}
	state := c.states.For(node)
	state.uid, state.arrived = node.UID, c.arrivals.CompareAndDelete(name, node.UID) || state.arrived
	if state.patched == node.ResourceVersion {
		// The informer has yet to deliver our own write, and will queue it.
		return nil
	}
	if order, err := resourceversion.CompareResourceVersion(node.ResourceVersion, state.written); err == nil && order < 0 {
		// A plan from this version could undo that write, and no conflict would stop it.
		c.queue.AddAfter(name, 100*time.Millisecond)
		return nil
	}

	initializing := c.isInitializing(node)
	held := initializing || plan.HasStartupTaint(c.Policy, node)
	c.countHeld(state, held && !c.Policy.DryRun)
	state.wasHeld = state.wasHeld || held
	if !held || plan.IsSealed(node) {
		state.opened.Store(true)
	}

	id, isEC2 := plan.ParseProviderID(node.Spec.ProviderID)
	switch {
	case initializing && (!state.opened.Load() || !isEC2):
		// The hook will label it. A write now would be one more than stock makes.
		c.countAs(state, status.Held)
		if c.hooked() {
			c.readEarly(node, state)
		}
		return nil
	case c.Policy.DryRun && plan.HasStartupTaint(c.Policy, node):
		// This is the one write of a dry run, since nobody else would lift the taint.
		return c.lift(ctx, node, state)
	case isEC2:
		return c.syncInstance(ctx, node, state, id)
	case node.Spec.ProviderID == "" && plan.IsUninitialized(node):
		c.countAs(state, status.Held)
		return c.postpone(ctx, node, state, obstacle{cause: errNoProviderID, reportAt: c.states.FirstSeen(node).Add(grace)})
	default:
		c.countAs(state, status.Other)
		c.Brake.settle(name)
		c.Events.Set(node, nodes.LabelsPending)
		return c.apply(ctx, node, state, plan.ForOtherNode(c.Policy, node), plan.Reads{}, allowed)
	}
}

func (c *Controller) syncInstance(ctx context.Context, node *v1.Node, state *nodeState, id plan.InstanceID) error {
	// A new Node that nothing holds races the scheduler, so it is just as urgent.
	joining := !state.opened.Load() || !state.labelled && state.arrived
	var snapshot instances.Snapshot
	if joining {
		snapshot = c.Store.Join(id, c.states.FirstSeen(node))
	} else {
		snapshot = c.Store.Follow(id)
	}
	if snapshot.Current == nil {
		if !state.opened.Load() && errors.Is(snapshot.Err, instances.ErrSlow) {
			c.countAs(state, status.Held)
		} else {
			c.countAs(state, status.Unknown)
		}
		if errors.Is(snapshot.Err, facts.Instance.NotShown) {
			c.Brake.settle(node.Name)
		}
		// The store queues the Node again when there is news.
		return c.postpone(ctx, node, state, c.obstacleOf(node, snapshot, joining))
	}

	phase, err := plan.PhaseOf(c.Policy, node, snapshot.Current, c.historyOf(ctx, c.client.CoreV1(), node))
	if err != nil {
		return errors.Join(err, c.postpone(ctx, node, state, obstacle{cause: errNoPodList, reportAt: c.states.FirstSeen(node).Add(grace)}))
	}
	if phase == plan.Running {
		state.opened.Store(true)
	}
	// A dry run holds nothing, but shows what holding would have done.
	if c.Policy.DryRun && state.wasHeld {
		phase = plan.Held
	}
	result := plan.ForNode(c.Policy, node, phase, snapshot.Reads)
	if result.Record == plan.RecordNewer {
		c.countAs(state, status.Other)
		c.Brake.settle(node.Name)
		return c.postpone(ctx, node, state, obstacle{cause: errNewerRecord})
	}
	var spared []string
	verdict := allowed
	if phase == plan.Running && !c.Policy.DryRun {
		result, spared = c.spareOwnNode(node, result)
	}
	switch {
	case c.Policy.DryRun:
	case phase == plan.Held || joining && state.arrived:
		c.admit(node, state, result)
	default:
		result, verdict = c.restrain(node, state, result, snapshot.Reads)
	}
	c.countSkipped(state, result.Outcomes)
	c.report(node, result, spared...)

	if err := c.apply(ctx, node, state, result, snapshot.Reads, verdict); err != nil {
		return errors.Join(err, c.reportFailedWrite(ctx, node, state, err))
	}
	c.countLabelled(node, state, result, verdict)
	c.Events.Set(node, nodes.StartupTimeout)
	c.reportPending(node, c.obstacleOf(node, snapshot, false), "The Node's labels may be out of date")
	return nil
}

// historyOf is for the hook as well as the reconciler.
func (c *Controller) historyOf(ctx context.Context, client corev1client.PodsGetter, node *v1.Node) plan.History {
	state := c.states.Peek(node)
	return plan.History{
		SeenOpen:  state != nil && state.opened.Load(),
		FirstSeen: c.states.FirstSeen(node),
		Pods: func() ([]v1.Pod, error) {
			pods, err := nodes.PodsOn(ctx, client, node.Name)
			if apierrors.IsForbidden(err) {
				c.podsForbidden.Do(func() {
					klog.FromContext(ctx).Info("The right to list pods is missing, so a held Node's age decides whether it may get a NoExecute taint")
				})
			}
			return pods, err
		},
	}
}
