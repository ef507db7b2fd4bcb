package labeler

import (
	"context"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/klog/v2"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/contain"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/nodes"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
)

// Hook returns the client for the stock cloud node controller. Its Node updates
// carry the plan, so labels and taints land in the very write that lifts the
// uninitialized taint.
//
// If that controller ever moved from Update to Patch, Nodes would open without their
// labels. TestNoGap runs the real controller to catch that.
func (c *Controller) Hook(client kubernetes.Interface) kubernetes.Interface {
	if !c.hooked() {
		return client
	}
	return hookedClientset{Interface: client, controller: c}
}

type hookedClientset struct {
	kubernetes.Interface
	controller *Controller
}

func (h hookedClientset) CoreV1() corev1client.CoreV1Interface {
	return hookedCoreV1{CoreV1Interface: h.Interface.CoreV1(), controller: h.controller}
}

type hookedCoreV1 struct {
	corev1client.CoreV1Interface
	controller *Controller
}

func (h hookedCoreV1) Nodes() corev1client.NodeInterface {
	return hookedNodes{NodeInterface: h.CoreV1Interface.Nodes(), pods: h.CoreV1Interface, controller: h.controller}
}

type hookedNodes struct {
	corev1client.NodeInterface
	pods       corev1client.PodsGetter
	controller *Controller
}

func (h hookedNodes) Update(ctx context.Context, node *v1.Node, options metav1.UpdateOptions) (*v1.Node, error) {
	c := h.controller
	if !c.opens(node) {
		return h.NodeInterface.Update(ctx, node, options)
	}

	v := c.newVisit(node, c.lifeOf(node))
	v.held = true
	err := contain.Panic(func() error { return c.decideOpening(ctx, v, h.pods) })
	if v.life == running {
		// The reconciler changes a running Node, within the disruption limit.
		return h.NodeInterface.Update(ctx, node, options)
	}
	if err == nil {
		var updated *v1.Node
		updated, err = h.NodeInterface.Update(ctx, v.result.Node, options)
		if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
			return nil, err
		}
		if err == nil {
			logChanges(ctx, node, v.result)
			// The reconciler publishes all else, and may have done so by now. But it finds the record
			// rebuilt, and a NoExecute taint that was refused already recorded as such.
			c.Events.Warn(node, nodes.TagSkipped, outcomeNotes(v, func(o plan.Outcome) bool { return o.Verdict == plan.WouldEvict })...)
			c.Events.Warn(node, nodes.RecordTampered, noteIf(v.result.Record == plan.RecordTampered, tamperedNote)...)
			c.queue.Add(node.Name)
			return updated, nil
		}
	}

	// Returning an error would make the stock controller ask AWS all over again. So let its
	// write through with a hold added, and leave the Node to the reconciler.
	next := plan.Hold(v.policy, node)
	klog.FromContext(ctx).Info("Node cannot be labelled yet", "node", klog.KObj(node), "hold", plan.HoldOn(v.policy, next), "cause", err)
	return h.NodeInterface.Update(ctx, next, options)
}

// opens reports whether writing node would lift the uninitialized taint. After
// a conflict the stock controller may also rewrite a Node that is already open.
// When the cache cannot tell, the write is about to conflict anyway.
func (c *Controller) opens(node *v1.Node) bool {
	cached := c.Nodes.Get(node.Name)
	return !plan.IsUninitialized(node) &&
		(cached == nil || cached.ResourceVersion != node.ResourceVersion || plan.IsUninitialized(cached))
}

// lifeOf is for the hook, which may see a Node before the reconciler does.
func (c *Controller) lifeOf(node *v1.Node) life {
	l := inherited
	if c.hasArrived(node) {
		l = joining
	} else if state := c.states.Peek(node); state != nil {
		l = state.life.get()
	}
	if plan.IsSealed(node) {
		return l.opened()
	}
	return l
}

// decideOpening plans a Node that is not running. It fails if there can be no plan yet.
func (c *Controller) decideOpening(ctx context.Context, v *visit, pods corev1client.PodsGetter) error {
	id, isEC2 := machine.ParseProviderID(v.node.Spec.ProviderID)
	if !isEC2 || v.life == running {
		v.result = plan.ForOtherNode(v.policy, v.node)
		return nil
	}
	snapshot := c.Store.Await(ctx, id, c.states.FirstSeen(v.node))
	err := c.decideForInstance(ctx, v, snapshot, pods)
	if snapshot.Current == nil {
		return snapshot.Err
	}
	if v.aim == keepHeld {
		return v.obstacle.cause
	}
	return err
}

// readEarly asks for the instance of a Node that waits for the stock controller,
// so that the answer is there when the hook needs it.
func (c *Controller) readEarly(node *v1.Node, state *nodeState) {
	key := nodes.InstanceKey(node)
	if id, isID := machine.ParseProviderID(key); isID {
		c.Store.Join(id, c.states.FirstSeen(node))
	} else if key != "" && !state.askedByName {
		state.askedByName = true
		c.Store.JoinByName(key)
	}
}
