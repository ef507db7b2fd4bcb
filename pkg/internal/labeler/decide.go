package labeler

import (
	"context"
	"errors"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/klog/v2"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/facts"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/instances"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/nodes"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rollout"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/status"
)

// aim is what a visit sets out to do.
type aim int

const (
	// wait leaves the Node, and any change of it that waits, as they are.
	wait aim = iota
	// giveUp leaves the Node alone, and takes it off the Brake's waiting list.
	giveUp
	// keepHeld leaves a joining Node held, because it fails the identity check. Its plan is
	// written only if the startup timeout releases it.
	keepHeld
	// lift only takes the hold off.
	lift
	// tidy is for a Node that is not an EC2 instance.
	tidy
	// open gives a new Node its first plan, which no limit holds back.
	open
	// update brings a running Node in line.
	update
)

// decision is a plan, or the obstacle to one.
type decision struct {
	aim    aim
	result plan.Result
	phase  plan.Phase
	reads  machine.Reads
	gaps   instances.Gaps
	// obstacle may also be set beside a plan, which is then out of date.
	obstacle obstacle
	standing status.NodeState
	held     bool
}

// hasPlan reports whether the Node has got its plan, apart from what is withheld.
func (d *decision) hasPlan() bool {
	if d.aim == keepHeld {
		return false
	}
	return d.standing == status.Labelled || d.standing == status.Paused || d.standing == status.Mismatch
}

// labels reports whether the plan was made from a read of AWS.
func (d *decision) labels() bool { return d.aim == open || d.aim == update }

// decide asks the store and the planner.
func (c *Controller) decide(ctx context.Context, v *visit) error {
	node := v.node
	// Until the status is read, nobody knows whether a taint with the key is a hold.
	keyInDoubt := v.policy != c.Policy && plan.HasTaint(node, c.Policy.StartupTaint)
	isEarly := v.terms.Origin == rollout.NotRead
	initializing := c.isInitializing(node)
	v.held = initializing || plan.HasHold(v.policy, node) || keyInDoubt && isEarly
	if v.held && !plan.IsSealed(node) {
		c.advance(v, v.life)
	} else {
		c.advance(v, v.life.opened())
	}
	if keyInDoubt && (isEarly || v.terms.Origin == rollout.Unreachable) {
		c.Brake.WakeOnceRestored(node.Name)
	}

	id, isEC2 := machine.ParseProviderID(node.Spec.ProviderID)
	switch {
	case initializing && (!v.life.wasOpen() || !isEC2):
		// The hook labels the Node in the stock controller's own write, so a write here would
		// be an extra one.
		v.standing = status.Held
		if c.hooked() {
			c.readEarly(node, v.state)
		}
	case keyInDoubt && isEarly:
		v.standing = status.Unknown
	case c.Policy.DryRun && plan.HasHold(v.policy, node):
		// This is the one write of a dry run, since nobody else would lift the taint.
		v.aim, v.result = lift, plan.Release(v.policy, node)
	case isEC2 && v.life == running:
		return c.decideForInstance(ctx, v, c.Store.Follow(id), c.client.CoreV1())
	case isEC2:
		// An exposed Node can get pods at any moment, so its read is as urgent as a held Node's.
		return c.decideForInstance(ctx, v, c.Store.Join(id, c.states.FirstSeen(node)), c.client.CoreV1())
	case node.Spec.ProviderID == "" && plan.IsUninitialized(node):
		v.standing, v.obstacle = status.Held, c.afterGrace(node, errNoProviderID)
	default:
		v.aim, v.standing, v.result = tidy, status.Other, plan.ForOtherNode(v.policy, node)
	}
	return nil
}

// decideForInstance is the part of decide that the hook shares.
func (c *Controller) decideForInstance(ctx context.Context, v *visit, snapshot instances.Snapshot, pods corev1client.PodsGetter) error {
	v.reads, v.gaps, v.standing = snapshot.Reads, snapshot.Gaps, status.Unknown
	v.obstacle = c.obstacleOf(v.node, snapshot, v.life != running)
	if snapshot.Current == nil {
		// The store queues the Node again when there is news.
		if !v.life.wasOpen() && errors.Is(snapshot.Err, instances.ErrSlow) {
			v.standing = status.Held
		}
		if errors.Is(snapshot.Err, facts.Instance.NotShown) {
			v.aim = giveUp
		}
		return nil
	}

	var err error
	v.phase, err = plan.PhaseOf(v.policy, v.node, snapshot.Current, c.historyOf(ctx, v, pods))
	if err != nil {
		v.standing, v.obstacle = status.Held, c.afterGrace(v.node, errNoPodList)
		return err
	}
	switch v.phase {
	case plan.Running:
		c.advance(v, v.life.opened())
	case plan.Returning:
		c.advance(v, exposed)
		v.phase = plan.Running
	}
	if v.life == running && v.terms.Origin == rollout.NotRead {
		c.Brake.WakeOnceRestored(v.node.Name)
		return nil
	}
	// A dry run has already lifted the hold, but it reports the plan that the Node
	// would have got while held.
	if c.Policy.DryRun && v.state.counted.wasHeld {
		v.phase = plan.Held
	}

	v.past.New = v.life != running
	v.result = plan.ForNode(v.policy, v.node, v.phase, v.reads, v.past)
	switch {
	case v.result.Record == plan.RecordNewer:
		v.aim, v.standing, v.obstacle = giveUp, status.Other, obstacle{cause: errNewerRecord}
	case v.life == running:
		v.aim = update
	case v.held && !c.Policy.DryRun && v.result.MustStayHeld():
		v.aim, v.standing, v.obstacle = keepHeld, status.Mismatch, obstacle{cause: v.result.Identity}
		c.keepReading(v.node, snapshot)
	default:
		v.aim = open
		if v.terms.Limited && plan.Differs(v.node, v.result.Node) {
			v.result = v.result.Opening(v.past.Now)
		}
	}
	return nil
}

// rereadPeriod is for a Node that a failed check holds, if there is no resync.
const rereadPeriod = time.Minute

// keepReading makes sure that a held Node opens once someone has corrected its instance's tags.
func (c *Controller) keepReading(node *v1.Node, snapshot instances.Snapshot) {
	if c.Policy.ResyncPeriod > 0 {
		return
	}
	if time.Since(snapshot.ReadAt) >= rereadPeriod {
		c.Store.Join(snapshot.Current.ID, time.Now())
	}
	c.queue.AddAfter(node.Name, rereadPeriod)
}

// historyOf returns what plan.PhaseOf needs to know about the Node's past.
func (c *Controller) historyOf(ctx context.Context, v *visit, client corev1client.PodsGetter) plan.History {
	return plan.History{
		SeenOpen:  v.life.wasOpen(),
		Inherited: v.life == inherited,
		FirstSeen: c.states.FirstSeen(v.node),
		Pods: func() ([]v1.Pod, error) {
			pods, err := nodes.PodsOn(ctx, client, v.node.Name)
			if apierrors.IsForbidden(err) {
				c.podsForbidden.Do(func() {
					klog.FromContext(ctx).Info("The right to list pods is missing, so a held Node's age decides whether it may get a NoExecute taint")
				})
			}
			return pods, err
		},
	}
}
