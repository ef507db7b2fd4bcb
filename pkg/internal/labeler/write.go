package labeler

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/instances"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/join"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/nodes"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/status"
)

// lastWrite is what is remembered of the writes to a Node.
type lastWrite struct {
	// replaced is the resourceVersion that the last write replaced, and produced the one that it produced.
	replaced, produced string
	// failure is why the plan cannot be written, until a write works.
	failure obstacle
	// timedOut says why the Node was released unlabelled, until it is labelled.
	timedOut []string
}

// result is where a sync leaves a Node.
type result struct {
	standing status.NodeState
	obstacle obstacle
	// hasPlan is set if the Node has got its plan, apart from what is withheld.
	hasPlan bool
}

// write applies the Steps that are allowed. If there is no plan, or it cannot be written, write
// enforces the startup timeout.
func (c *Controller) write(ctx context.Context, d decision, p permit, state *nodeState) (result, error) {
	if d.aim == wait || d.aim == giveUp || d.aim == keepHeld {
		if d.aim == giveUp || d.obstacle.mayLast() {
			c.pools.stopExpecting(d.node.Name)
		}
		return c.releaseIfOverdue(ctx, d, result{standing: d.standing, obstacle: d.obstacle}, state)
	}
	whole := d.writeOf(p.Allowed)
	delay := state.repairs.delay(causeOf(d, p))
	switch {
	case d.aim == lift:
		return result{}, c.patch(ctx, d, whole, nodes.SameVersion, state)
	case c.Policy.DryRun:
		c.Events.SetDryRun(klog.FromContext(ctx), d.node, keys.Label, describe(plan.Changes(whole.Steps)))
	case !keys.Differs(d.node, whole.Node):
		c.remember(d, whole, state)
	case delay > 0:
		state.repairs.conflict = conflictOf(d.node, whole)
		c.queue.AddAfter(d.node.Name, delay)
	default:
		if err := c.apply(ctx, d, whole, causeOf(d, p), state); err != nil {
			done, releaseErr := c.fail(ctx, d, err, state)
			return done, errors.Join(err, releaseErr)
		}
		logChanges(ctx, d.node, whole.Steps)
	}
	return c.succeed(d, p, whole, state), nil
}

// remember notes that all or a part of a running Node's plan is on it.
func (c *Controller) remember(d decision, written plan.Write, state *nodeState) {
	if d.aim != update {
		return
	}
	state.ledger = new(written.Ledger)
	approved := slices.ContainsFunc(written.Steps, func(step plan.Step) bool { return step.Reason == plan.Approved })
	waiting := plan.Except(d.steps, written.Steps)
	c.pools.show(d.node.Name, d.snapshot.Current.Pool(), plan.PeerOf(d.want, written.Ledger, waiting), approved)
}

// succeed notes that the Node has its plan, apart from what is withheld.
func (c *Controller) succeed(d decision, p permit, whole plan.Write, state *nodeState) result {
	state.repairs.settled, state.lastWrite.failure, state.lastWrite.timedOut = causeOf(d, p), obstacle{}, nil
	if !d.labels() {
		return result{standing: d.standing}
	}
	if d.aim == open {
		state.stage.set(join.Running)
	}
	isComplete := len(plan.Except(d.steps, p.Allowed)) == 0
	if !c.Policy.DryRun {
		c.hasPlanned.Store(true)
		state.install.isDone = state.install.isDone || isComplete
		if d.aim == open {
			state.ledger = new(whole.Ledger)
			c.pools.open(d.node.Name, d.snapshot.Current.Pool(), plan.PeerOf(d.want, whole.Ledger, nil))
		}
	}

	done := result{standing: status.Labelled, obstacle: d.obstacle, hasPlan: true}
	switch {
	case len(p.Paused) > 0:
		done.standing = status.Paused
	case d.want.Identity != nil:
		done.standing = status.Mismatch
	case !isComplete, c.Policy.DryRun && len(plan.Changes(d.steps)) > 0:
		done.standing = status.Pending
	}
	return done
}

// fail notes why the plan could not be written.
func (c *Controller) fail(ctx context.Context, d decision, err error, state *nodeState) (result, error) {
	c.pools.stopExpecting(d.node.Name)
	if o := c.obstacleOfWrite(d.node, err); o.cause != nil {
		state.lastWrite.failure = o
	}
	done := result{standing: status.Held, obstacle: state.lastWrite.failure}
	if done.obstacle.cause == nil {
		// The error is likely to pass.
		done.standing = state.share.standing
	} else if d.stage.MayHavePods() {
		done.standing = status.Pending
	}
	return c.releaseIfOverdue(ctx, d, done, state)
}

// releaseIfOverdue lifts the hold from a Node that an obstacle has held for too long.
func (c *Controller) releaseIfOverdue(ctx context.Context, d decision, done result, state *nodeState) (result, error) {
	timeout, o := c.Policy.StartupTimeout, done.obstacle
	if timeout == 0 || o.cause == nil || !join.HasHold(d.policy, d.node) {
		return done, nil
	}
	// The creation time is rounded down to a second.
	left := time.Until(d.node.CreationTimestamp.Add(time.Second + timeout))
	if errors.Is(o.cause, instances.ErrSlow) {
		// After a restart the Node may be overdue before AWS has been asked.
		left = max(left, time.Until(o.reportAt))
	}
	if left > 0 {
		c.queue.AddAfter(d.node.Name, left)
		return done, nil
	}
	// A Node that fails the identity check gets its taints in the write that releases it.
	if d.aim != keepHeld {
		d = decision{subject: d.subject, aim: lift, steps: plan.Release(d.policy, d.node)}
	}
	if err := c.patch(ctx, d, d.writeOf(plan.Confirmed(d.steps)), nodes.SameVersion, state); err != nil {
		return done, err
	}
	state.lastWrite.timedOut = []string{fmt.Sprintf("The Node was released unlabelled after --%s=%s, and gets its labels once this is resolved: %v",
		policy.FlagStartupTimeout, timeout, o.cause)}
	return result{standing: done.standing}, nil
}

func logChanges(ctx context.Context, node *v1.Node, steps []plan.Step) {
	logger := klog.FromContext(ctx).V(2)
	if !logger.Enabled() {
		return
	}
	if changes := plan.Changes(steps); len(changes) > 0 {
		logger.Info("Updated Node", "node", klog.KObj(node), "changes", describe(changes))
	}
}

func describe(changes []keys.Change) []string {
	lines := make([]string, len(changes))
	for i, change := range changes {
		lines[i] = change.String()
	}
	return lines
}
