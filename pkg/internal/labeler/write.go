package labeler

import (
	"context"
	"errors"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/instances"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rollout"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/status"
)

// lastWrite is what is remembered of the writes to a Node.
type lastWrite struct {
	// replaced is the resourceVersion that the last write replaced, and produced is the one
	// that the last PatchAnyVersion produced.
	replaced, produced string
	// failure is why the plan cannot be written, until a write works.
	failure obstacle
	// timedOut says why the Node was released unlabelled, until it is labelled.
	timedOut []string
}

// write applies the plan. If there is none, or it cannot be written, write enforces the
// startup timeout.
func (c *Controller) write(ctx context.Context, v *visit) error {
	switch {
	case v.aim == wait || v.aim == giveUp || v.aim == keepHeld:
		return c.releaseIfOverdue(ctx, v)
	case v.aim == lift:
		return c.patch(ctx, v, v.result.Node, plan.SameVersion)
	case c.Policy.DryRun:
		c.Events.SetDryRun(klog.FromContext(ctx), v.node, plan.KindLabel, describe(v.result.Changes))
	case !plan.Differs(v.node, v.result.Node):
		c.rebase(v, v.node)
	case c.putsOffRepair(v):
	default:
		err := c.apply(ctx, v)
		if err != nil {
			return errors.Join(err, c.fail(ctx, v, err))
		}
		logChanges(ctx, v.node, v.result)
	}
	c.succeed(v)
	return nil
}

// rebase notes that all or a part of the plan is on the Node.
func (c *Controller) rebase(v *visit, written *v1.Node) {
	if v.aim != update || v.past.Baseline == nil {
		return
	}
	v.state.baseline = v.result.BaselineAfter(written)
	if v.answer.Allows() && !plan.Differs(written, v.result.Node) {
		c.Brake.Wrote(v.node.Name)
	}
}

// succeed notes that the Node has its plan, apart from what is withheld.
func (c *Controller) succeed(v *visit) {
	state := v.state
	state.repairs.settled, state.lastWrite.failure, state.lastWrite.timedOut = v.cause(), obstacle{}, nil
	if !v.labels() {
		return
	}
	if v.aim == open {
		state.life.set(running)
		if v.mayBeLimited() && !c.Policy.DryRun {
			state.baseline = v.result.Opened()
		}
	}
	if v.terms.Installing && !c.Policy.DryRun {
		c.Brake.Installed()
	}
	switch {
	case v.answer == rollout.Paused:
		v.standing = status.Paused
	case v.result.Identity != nil:
		v.standing = status.Mismatch
	default:
		v.standing = status.Labelled
	}
}

// fail notes why the plan could not be written.
func (c *Controller) fail(ctx context.Context, v *visit, err error) error {
	last := &v.state.lastWrite
	if o := c.obstacleOfWrite(v.node, err); o.cause != nil {
		last.failure = o
	}
	switch v.obstacle = last.failure; {
	case last.failure.cause == nil:
		v.standing = v.state.counted.standing
	case v.life.wasOpen():
		v.standing = status.Other
	default:
		v.standing = status.Held
	}
	return c.releaseIfOverdue(ctx, v)
}

// releaseIfOverdue lifts the hold from a Node that an obstacle has held for too long.
func (c *Controller) releaseIfOverdue(ctx context.Context, v *visit) error {
	timeout, o := c.Policy.StartupTimeout, v.obstacle
	if timeout == 0 || o.cause == nil || !plan.HasHold(v.policy, v.node) {
		return nil
	}
	// The creation time is rounded down to a second.
	left := time.Until(v.node.CreationTimestamp.Add(time.Second + timeout))
	if errors.Is(o.cause, instances.ErrSlow) {
		// After a restart the Node may be overdue before AWS has been asked.
		left = max(left, time.Until(o.reportAt))
	}
	if left > 0 {
		c.queue.AddAfter(v.node.Name, left)
		return nil
	}
	// A Node that fails the identity check gets its taints in the write that releases it.
	if v.aim != keepHeld {
		v.aim, v.result = lift, plan.Release(v.policy, v.node)
	}
	if err := c.patch(ctx, v, v.result.Node, plan.SameVersion); err != nil {
		return err
	}
	v.obstacle = obstacle{}
	v.state.lastWrite.timedOut = []string{fmt.Sprintf("The Node was released unlabelled after --%s=%s, and gets its labels once this is resolved: %v",
		policy.FlagStartupTimeout, timeout, o.cause)}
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
