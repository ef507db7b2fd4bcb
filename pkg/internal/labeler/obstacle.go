package labeler

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/awsapi"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/instances"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
)

// grace is how long a joining Node may wait before an Event reports it. EC2 often needs a
// moment to show a new instance.
const grace = 3 * time.Second

var (
	errNoProviderID   = errors.New("it has no providerID yet; check the cloud controller manager that initializes it")
	errNoPodList      = errors.New("its pods cannot be listed, so a NoExecute taint might evict some; see the controller's log")
	errAlwaysChanging = errors.New("something changes the Node so often that every write of its taints conflicts; check its kubelet")
	errNoStatus       = errors.New("the status ConfigMap cannot be read or written, so the disruption limit cannot count the Node; see the controller's log")
	errReverted       = errors.New("the API server takes the write but the Node stays as it was; check the cluster's mutating webhooks and admission policies")
	errNewerRecord    = errors.New("a later release wrote its record, so this one leaves it alone; upgrade again, or run that release's kubectl node-labeler cleanup")
)

// rejectedError is the API server's refusal of a planned write.
type rejectedError struct{ *apierrors.StatusError }

func (e rejectedError) Error() string {
	return fmt.Sprintf("the API server refused the write (%v); check RBAC, admission policies and the size of the Node's annotations", e.StatusError)
}

// obstacle is what keeps a Node from having its planned labels. Its cause is nil
// if nothing does.
type obstacle struct {
	cause error
	// reportAt is when to raise an Event. Until then, the cause may go away by itself.
	reportAt time.Time
}

// mayLast reports whether there is more in the way than an answer that AWS has yet to give.
func (o obstacle) mayLast() bool {
	return o.cause != nil && !errors.Is(o.cause, instances.ErrSlow)
}

func (c *Controller) obstacleOf(node *v1.Node, snapshot instances.Snapshot, joining bool) obstacle {
	o := obstacle{cause: snapshot.Err, reportAt: snapshot.Since.Add(grace)}
	passing := errors.Is(o.cause, instances.ErrSlow) || awsapi.FailureOf(o.cause) == awsapi.Throttled
	switch {
	case snapshot.Current != nil, passing && !joining:
		// One slow or failed resync must not raise an Event on every Node.
		period := min(cmp.Or(c.Policy.ResyncPeriod, time.Minute), time.Minute)
		o.reportAt = snapshot.Since.Add(max(grace, period*3/2))
	case awsapi.IsCallError(o.cause):
		o.reportAt = time.Time{}
	}
	if region := machine.RegionOfProviderID(node.Spec.ProviderID); o.cause != nil && region != "" && region != c.Store.AWS.Region {
		o.cause = fmt.Errorf("%w; the Node is in %s but the labeler reads %s, so correct AWS_REGION or the cloud config", o.cause, region, c.Store.AWS.Region)
	}
	return o
}

// afterGrace returns an obstacle that is reported once the Node is no longer brand new.
func (c *Controller) afterGrace(node *v1.Node, cause error) obstacle {
	return obstacle{cause: cause, reportAt: c.states.FirstSeen(node).Add(grace)}
}

// obstacleOfWrite has no cause for an error that is likely to pass.
func (c *Controller) obstacleOfWrite(node *v1.Node, err error) obstacle {
	rejection, answered := errors.AsType[*apierrors.StatusError](err)
	switch {
	case errors.Is(err, errReverted):
		return obstacle{cause: errReverted}
	case apierrors.IsConflict(err) && c.queue.NumRequeues(node.Name) >= manyConflicts:
		return obstacle{cause: errAlwaysChanging}
	case !answered || apierrors.IsConflict(err) || apierrors.IsNotFound(err):
		return obstacle{}
	default:
		return obstacle{cause: rejectedError{rejection}}
	}
}
