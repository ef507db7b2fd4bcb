package labeler

import (
	"context"
	"errors"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/instances"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/nodes"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
)

// grace is how long a wait is ordinary: a new instance may need a moment to show.
const grace = 3 * time.Second

var (
	errNoProviderID = errors.New("it has no providerID yet; check the cloud controller manager that initializes it")
	errNewerRecord  = errors.New("a later release wrote its record, so this one leaves it alone; upgrade again, or run that release's kubectl node-labeler cleanup")
)

// rejectedError is the API server's refusal of a planned write.
type rejectedError struct{ *apierrors.StatusError }

func (e rejectedError) Error() string {
	return fmt.Sprintf("the API server refused the write (%v); check RBAC and admission policies", e.StatusError)
}

// wait handles a Node that cannot be labelled for now. It reports the cause and
// enforces the startup timeout. since is when the cause arose, or zero if
// waiting will not cure it.
func (c *Controller) wait(ctx context.Context, node *v1.Node, state *nodeState, since time.Time, cause error) error {
	held := plan.HasStartupTaint(c.Policy, node)
	_, callFailed := errors.AsType[*instances.CallError](cause)
	graceLeft := time.Until(since.Add(grace))

	if held && c.Policy.StartupTimeout > 0 {
		// The creation time is rounded down to a second.
		left := time.Until(node.CreationTimestamp.Add(time.Second + c.Policy.StartupTimeout))
		if errors.Is(cause, instances.ErrSlow) {
			// After a restart the Node may be overdue before AWS has been asked.
			left = max(left, graceLeft)
		}
		if left <= 0 {
			return c.release(ctx, node, state, cause)
		}
		c.queue.AddAfter(node.Name, left)
	}

	switch {
	case graceLeft > 0 && !callFailed:
		c.queue.AddAfter(node.Name, graceLeft)
	case held:
		c.Events.Set(node, nodes.LabelsPending, fmt.Sprintf("The Node is held by the taint %s until it can be labelled (--%s bounds that): %v",
			c.Policy.StartupTaint, policy.FlagStartupTimeout, cause))
	default:
		c.Events.Set(node, nodes.LabelsPending, fmt.Sprintf("The Node's labels cannot be brought up to date yet: %v", cause))
	}
	return nil
}

func (c *Controller) release(ctx context.Context, node *v1.Node, state *nodeState, cause error) error {
	if err := c.patch(ctx, node, state, plan.Release(c.Policy, node)); err != nil {
		return err
	}
	c.Events.Set(node, nodes.StartupTimeout, fmt.Sprintf("The Node was released unlabelled after --%s=%s, and gets its labels once this is resolved: %v",
		policy.FlagStartupTimeout, c.Policy.StartupTimeout, cause))
	return nil
}
