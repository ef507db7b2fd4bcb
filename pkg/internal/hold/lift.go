package hold

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/retry"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/join"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/nodes"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
)

// builtInOnly lifts no key that an operator has chosen. Only the leader knows whether a taint
// with such a key may be a real one.
var builtInOnly = &policy.Policy{}

// LiftAll takes the built-in holds off every Node. A replica of a dry run does so before it is
// ready, because an old pod may keep the lease until after the rollout has ended. An uninstall
// that followed at once would otherwise leave Nodes held for good.
func LiftAll(ctx context.Context, kube kubernetes.Interface) error {
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	// After a conflict, the next list has only the Nodes that are still held.
	return retry.OnError(retry.DefaultRetry, apierrors.IsConflict, func() error {
		list, err := nodes.List(ctx, kube, "")
		if err != nil {
			return err
		}
		var errs []error
		for i := range list.Items {
			node := &list.Items[i]
			if !join.HasHold(builtInOnly, node) {
				continue
			}
			if err := nodes.Patch(ctx, kube, node, plan.Edit(node, plan.Release(builtInOnly, node))); !apierrors.IsNotFound(err) {
				errs = append(errs, err)
			}
		}
		return errors.Join(errs...)
	})
}
