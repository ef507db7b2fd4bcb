package labeler

import (
	"context"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/nodes"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/wanted"
)

// Conflicts are normal. After fewConflicts retries in a row, labels and annotations are
// written without the resourceVersion. After manyConflicts, an Event says why the taints
// are late.
const fewConflicts, manyConflicts = 2, 10

// apply writes the whole plan, or else as much of it as it can.
func (c *Controller) apply(ctx context.Context, d decision, whole plan.Write, why cause, state *nodeState) error {
	isRepair := state.repairs.isRepair(why)
	err := c.patch(ctx, d, whole, nodes.SameVersion, state)
	if err != nil && d.labels() && d.stage.MayHavePods() {
		err = c.patchWithoutTaints(ctx, d, whole, err, state)
		if isRefusal(err) {
			if fallbackErr := c.patchFallback(ctx, d, whole, state); fallbackErr != nil {
				return fallbackErr
			}
			// The revocations have been tried, so further writes count as repairs and are slowed down.
			state.repairs.settled = why
		}
	}
	if isRepair && state.lastWrite.replaced == d.node.ResourceVersion {
		c.slowRepairs(state)
	}
	return err
}

// patchWithoutTaints is for a conflict, since all but taints can be patched whatever the Node's
// version. It returns nil only if nothing is left to write.
func (c *Controller) patchWithoutTaints(ctx context.Context, d decision, whole plan.Write, failure error, state *nodeState) error {
	isUrgent := plan.Revokes(whole.Steps) || c.queue.NumRequeues(d.node.Name) >= fewConflicts
	if !apierrors.IsConflict(failure) || !isUrgent {
		return failure
	}
	part := d.writeOf(plan.ExceptTaints(whole.Steps))
	if !keys.Differs(d.node, part.Node) {
		return failure
	}
	if err := c.patch(ctx, d, part, nodes.SameNode, state); err != nil {
		return err
	}
	if keys.Differs(part.Node, whole.Node) {
		return failure
	}
	return nil
}

// patchFallback writes the first of the plan's Fallbacks that the API server takes, if it takes any.
func (c *Controller) patchFallback(ctx context.Context, d decision, whole plan.Write, state *nodeState) error {
	for _, part := range plan.Fallbacks(d.node, d.ledger, whole.Steps) {
		if err := c.patch(ctx, d, part, nodes.SameNode, state); !isRefusal(err) {
			return err
		}
	}
	return nil
}

// patch sends all or a part of the plan.
func (c *Controller) patch(ctx context.Context, d decision, w plan.Write, guard nodes.Guard, state *nodeState) error {
	produced, err := nodes.PatchIf(ctx, c.client, d.node, w.Node, guard)
	if err != nil {
		return err
	}
	if produced == d.node.ResourceVersion {
		return errReverted
	}
	state.lastWrite.replaced, state.lastWrite.produced = d.node.ResourceVersion, produced
	if d.stage.MayHavePods() {
		c.Events.Changed(d.node, plan.Changes(w.Steps), d.explain)
	}
	state.stage.set(d.stage.Opened())
	c.remember(d, w, state)
	return nil
}

// explain names the cause of a change, for an Event.
func (d decision) explain(change keys.Change) string {
	if d.want == nil {
		return wanted.NoCause
	}
	return d.want.CauseOf(change)
}

// isRefusal reports whether the API server would refuse the same write again. A temporary
// error must not lead to a partial write, which can drop a label or leave a taint out of
// the record.
func isRefusal(err error) bool {
	// etcd's size limit comes back as an internal error, with one of two texts.
	return apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) || apierrors.IsRequestEntityTooLargeError(err) ||
		err != nil && (strings.Contains(err.Error(), "request is too large") || strings.Contains(err.Error(), "larger than max"))
}
