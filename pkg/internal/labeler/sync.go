package labeler

import (
	"context"
	"errors"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/instances"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/nodes"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
)

// nodeState is what the reconciler remembers about a Node. None of it is needed
// after a restart. Only the worker that has the Node's name touches it.
type nodeState struct {
	uid types.UID
	// wasHeld is set once the Node has been seen held, and opened once it has
	// been seen schedulable. A startup taint that comes back after that does not
	// make it a new Node: it may have pods.
	wasHeld, opened bool
	labelled        bool
	askedByName     bool
	// patched is the resourceVersion that the last write replaced.
	patched string
	// settled are the reads that the Node last agreed with.
	settled plan.Reads
	// repairAt is when the next repair may be made.
	repairAt time.Time
	counted  counts
}

func (c *Controller) sync(ctx context.Context, name string) error {
	node := c.Nodes.Get(name)
	if node == nil {
		c.states.Forget(name)
		c.Events.Forget(name)
		return nil
	}
	state := c.states.For(node)
	state.uid = node.UID
	if state.patched == node.ResourceVersion {
		// The informer has yet to deliver our own write, and will queue it.
		return nil
	}

	initializing := c.isInitializing(node)
	held := initializing || plan.HasStartupTaint(c.Policy, node)
	c.countHeld(state, held && !c.Policy.DryRun)
	state.wasHeld = state.wasHeld || held
	state.opened = !initializing && (state.opened || !held)

	id, isEC2 := plan.ParseProviderID(node.Spec.ProviderID)
	switch {
	case initializing:
		// The hook will label it. A write now would be one more than stock makes.
		c.countAs(state, stateHeld)
		if c.hooked() {
			c.readEarly(node, state)
		}
		return nil
	case held && c.Policy.DryRun:
		// This is the one write of a dry run, since nobody else would lift the taint.
		return c.patch(ctx, node, state, plan.Release(c.Policy, node))
	case isEC2:
		return c.syncInstance(ctx, node, state, id)
	case node.Spec.ProviderID == "" && plan.IsUninitialized(node):
		c.countAs(state, stateHeld)
		return c.postpone(ctx, node, state, obstacle{cause: errNoProviderID, reportAt: c.states.FirstSeen(node).Add(grace)})
	default:
		c.countAs(state, stateOther)
		c.Events.Set(node, nodes.LabelsPending)
		return c.apply(ctx, node, state, plan.ForOtherNode(c.Policy, node), plan.Reads{})
	}
}

func (c *Controller) syncInstance(ctx context.Context, node *v1.Node, state *nodeState, id plan.InstanceID) error {
	// A new Node that nothing holds races the scheduler, so it is just as urgent.
	joining := !state.opened || !state.labelled && node.CreationTimestamp.After(c.startedAt)
	var snapshot instances.Snapshot
	if joining {
		snapshot = c.Store.Join(id, c.states.FirstSeen(node))
	} else {
		snapshot = c.Store.Follow(id)
	}
	if snapshot.Current == nil {
		if !state.opened && errors.Is(snapshot.Err, instances.ErrSlow) {
			c.countAs(state, stateHeld)
		} else {
			c.countAs(state, stateUnknown)
		}
		// The store queues the Node again when there is news.
		return c.postpone(ctx, node, state, c.obstacleOf(node, snapshot, joining))
	}

	phase := plan.Running
	// A dry run holds nothing, but shows what holding would have done.
	if !state.opened || c.Policy.DryRun && state.wasHeld {
		phase = plan.Held
	}
	result := plan.ForNode(c.Policy, node, phase, snapshot.Reads)
	if result.Record == plan.RecordNewer {
		c.countAs(state, stateOther)
		return c.postpone(ctx, node, state, obstacle{cause: errNewerRecord})
	}
	c.countSkipped(state, result.Outcomes)
	c.report(node, result)

	err := c.apply(ctx, node, state, result, snapshot.Reads)
	if rejection, ok := errors.AsType[*apierrors.StatusError](err); ok && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
		if state.opened {
			c.countAs(state, stateOther)
		} else {
			c.countAs(state, stateHeld)
		}
		return errors.Join(err, c.postpone(ctx, node, state, obstacle{cause: rejectedError{rejection}}))
	}
	if err != nil {
		return err
	}
	c.countLabelled(node, state, result)
	c.reportPending(node, c.obstacleOf(node, snapshot, false), "The Node's labels may be out of date")
	return nil
}

// apply makes the planned changes, unless this is a dry run or a repair that
// must wait.
func (c *Controller) apply(ctx context.Context, node *v1.Node, state *nodeState, result plan.Result, reads plan.Reads) error {
	if c.Policy.DryRun {
		c.Events.SetDryRun(klog.FromContext(ctx), node, plan.KindLabel, describe(result.Changes))
		return nil
	}
	if !plan.Differs(node, result.Node) {
		state.settled = reads
		return nil
	}

	// News from AWS is never held back, or a kubelet could put off the
	// revocation of a label by picking a fight.
	contested := contestedKeys(result)
	repair := len(contested) > 0 && reads == state.settled && !plan.HasStartupTaint(c.Policy, node)
	if delay := time.Until(state.repairAt); repair && delay > 0 {
		c.reportConflict(node, contested)
		c.queue.AddAfter(node.Name, delay)
		return nil
	}
	if err := c.patch(ctx, node, state, result); err != nil {
		return err
	}
	state.settled = reads
	if repair {
		c.countRepair(node, state)
	}
	return nil
}

func (c *Controller) patch(ctx context.Context, node *v1.Node, state *nodeState, result plan.Result) error {
	if err := nodes.Patch(ctx, c.client, node, result.Node); err != nil {
		return err
	}
	state.patched, state.opened = node.ResourceVersion, true
	logChanges(ctx, node, result)
	return nil
}

func logChanges(ctx context.Context, node *v1.Node, result plan.Result) {
	if logger := klog.FromContext(ctx).V(2); logger.Enabled() && len(result.Changes) > 0 {
		logger.Info("Updated Node", "node", klog.KObj(node), "changes", describe(result.Changes))
	}
}

func describe(changes []plan.Change) []string {
	lines := make([]string, len(changes))
	for i, change := range changes {
		lines[i] = change.String()
	}
	return lines
}
