package labeler

import (
	"cmp"
	"context"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/klog/v2"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/contain"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/join"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/nodes"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/wanted"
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

	s := c.subjectOf(node, c.stageOf(node))
	s.held = true
	d := decision{subject: s}
	err := contain.Panic(func() (err error) {
		d, err = c.decideOpening(ctx, s, h.pods)
		return err
	})
	if d.stage == join.Running {
		// The reconciler changes a running Node, within the disruption limit.
		return h.NodeInterface.Update(ctx, node, options)
	}
	if err == nil {
		var updated *v1.Node
		steps := plan.Confirmed(d.steps)
		updated, err = h.NodeInterface.Update(ctx, d.writeOf(steps).Node, options)
		if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
			return nil, err
		}
		if err == nil {
			logChanges(ctx, node, steps)
			c.reportOpened(d)
			return updated, nil
		}
	}

	// Returning an error would make the stock controller ask AWS all over again. So let its
	// write through with a hold added, and leave the Node to the reconciler.
	next := join.Hold(s.policy, node)
	klog.FromContext(ctx).Info("Node cannot be labelled yet", "node", klog.KObj(node), "hold", join.HoldOn(s.policy, next), "cause", err)
	return h.NodeInterface.Update(ctx, next, options)
}

// reportOpened raises the Warnings that the reconciler cannot. That publishes all else, and may have
// done so by now. But it finds the record rebuilt, and a refused NoExecute taint recorded as such.
func (c *Controller) reportOpened(d decision) {
	if d.stage.MayHavePods() {
		c.Events.Warn(d.node, nodes.TagSkipped, outcomeNotes(d.outcomes(), func(o wanted.Outcome) bool { return o.Verdict == wanted.WouldEvict })...)
	}
	c.Events.Warn(d.node, nodes.RecordTampered, noteIf(d.isTampered(), tamperedNote)...)
	c.queue.Add(d.node.Name)
}

// opens reports whether writing node would lift the uninitialized taint. After
// a conflict the stock controller may also rewrite a Node that is already open.
// When the cache cannot tell, the write is about to conflict anyway.
func (c *Controller) opens(node *v1.Node) bool {
	cached := c.Nodes.Get(node.Name)
	return !join.IsUninitialized(node) &&
		(cached == nil || cached.ResourceVersion != node.ResourceVersion || join.IsUninitialized(cached))
}

// stageOf is for the hook, which may see a Node before the reconciler does.
func (c *Controller) stageOf(node *v1.Node) join.Stage {
	stage := join.Inherited
	if c.hasArrived(node) {
		stage = join.Held
	} else if state := c.states.Peek(node); state != nil {
		stage = state.stage.get()
	}
	return stage.Seeing(node, true)
}

// decideOpening plans a Node unless it turns out to be running. It fails if there can be no plan yet.
func (c *Controller) decideOpening(ctx context.Context, s subject, pods corev1client.PodsGetter) (decision, error) {
	id, isEC2 := machine.ParseProviderID(s.node.Spec.ProviderID)
	if !isEC2 || s.stage == join.Running {
		return decision{subject: s, aim: tidy, steps: plan.ForOtherNode(s.policy, s.node)}, nil
	}
	snapshot := c.Store.Await(ctx, id, c.states.FirstSeen(s.node))
	d, err := c.identify(ctx, s, snapshot, pods)
	if d.want == nil {
		return d, cmp.Or(err, snapshot.Err)
	}
	terms := c.termsOf(d.subject)
	d = c.planned(d, plan.ReadLedger(d.want, d.node, terms), terms)
	if d.aim == keepHeld {
		return d, d.obstacle.cause
	}
	return d, nil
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
