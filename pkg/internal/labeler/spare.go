package labeler

import (
	"context"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/join"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/nodes"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/wanted"
)

// A taint rule that matches every Node would lock out its own rollback, because the labeler's new pod
// could be scheduled nowhere. So the last Node that could run that pod is spared the taint.

// sparePeriod is how often to see whether another Node can now run the pod.
const sparePeriod = 10 * time.Second

// spare returns the Steps that do not lock the labeler out, and the taints that would.
func (c *Controller) spare(ctx context.Context, d decision) (steps, spared []plan.Step) {
	repelling := plan.Filter(d.steps, repels)
	own := c.Nodes.Get(c.OwnNode)
	if len(repelling) == 0 || own == nil {
		return d.steps, nil
	}
	pod := c.ownPodOn(ctx, own)
	if !fits(pod, d.node) || fits(pod, plan.Edit(d.node, repelling)) || c.hasOtherPlace(pod, d.node, own) {
		return d.steps, nil
	}
	c.queue.AddAfter(d.node.Name, sparePeriod)
	return plan.KeepIsolated(d.steps, plan.Filter(d.steps, func(step plan.Step) bool { return !repels(step) })), repelling
}

func repels(step plan.Step) bool {
	return step.Effect == v1.TaintEffectNoSchedule && !step.IsNoOp() && step.To != keys.Absent
}

// hasOtherPlace reports whether the pod can run on another Node than this one, and will go on being
// able to. If all are about to be tainted, the leader's own is spared, or else the first by name.
func (c *Controller) hasOtherPlace(pod *v1.Pod, node, own *v1.Node) bool {
	isOwn := node.Name == own.Name
	if !isOwn && fits(pod, own) {
		return true
	}
	return slices.ContainsFunc(c.Nodes.Names(), func(name string) bool {
		other := c.Nodes.Get(name)
		if other == nil || name == node.Name || !fits(pod, other) {
			return false
		}
		return !isOwn && name < node.Name || c.staysFit(pod, other)
	})
}

// staysFit reports whether the pod tolerates all the taints that are wanted on a Node.
func (c *Controller) staysFit(pod *v1.Pod, node *v1.Node) bool {
	id, isEC2 := machine.ParseProviderID(node.Spec.ProviderID)
	if !isEC2 {
		return true
	}
	instance := c.Store.Peek(id).Current
	if instance == nil {
		return false
	}
	want := wanted.For(c.Policy, node.Name, machine.Reads{Current: instance})
	for slot := range want.Slots() {
		value := want.Of(slot).Value
		taint := v1.Taint{Key: slot.Key, Value: value.Text(), Effect: slot.Effect}
		if slot.Effect == v1.TaintEffectNoSchedule && value != keys.Absent && !join.Tolerates(pod.Spec.Tolerations, taint) {
			return false
		}
	}
	return true
}

// fits reports whether the scheduler would consider a Node for the pod, by its labels and taints.
func fits(pod *v1.Pod, node *v1.Node) bool {
	// An affinity that cannot be parsed matches no Node.
	matches, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node)
	return matches && !node.Spec.Unschedulable && !slices.ContainsFunc(node.Spec.Taints, func(taint v1.Taint) bool {
		return taint.Effect != v1.TaintEffectPreferNoSchedule && !join.Tolerates(pod.Spec.Tolerations, taint)
	})
}

// ownPodOn returns the pod that this process runs in, or else a likely one.
func (c *Controller) ownPodOn(ctx context.Context, own *v1.Node) *v1.Pod {
	c.findOwnPod.Do(func() {
		c.ownPod = likelyPodOn(c.Policy, own)
		if c.OwnPod == "" {
			return
		}
		pods, err := nodes.PodsOn(ctx, c.client.CoreV1(), own.Name)
		if i := slices.IndexFunc(pods, func(pod v1.Pod) bool { return pod.Name == c.OwnPod }); i >= 0 {
			c.ownPod = pods[i].DeepCopy()
			return
		}
		klog.FromContext(ctx).Info("Could not find the labeler's own pod, so its Node has to tell where else it could run", "err", err)
	})
	return c.ownPod
}

// likelyPodOn returns a pod that tolerates the holds, and that needs the control plane if its Node is part of that.
func likelyPodOn(p *policy.Policy, own *v1.Node) *v1.Pod {
	pod := &v1.Pod{Spec: v1.PodSpec{NodeSelector: map[string]string{}}}
	tolerated := slices.Concat(keys.BuiltInHolds, []string{p.HoldFor(nil)})
	for key, value := range own.Labels {
		if keys.MarksControlPlane(key, value) {
			pod.Spec.NodeSelector[key] = value
			tolerated = append(tolerated, keys.ControlPlaneTaints()...)
		}
	}
	for _, key := range tolerated {
		pod.Spec.Tolerations = append(pod.Spec.Tolerations, v1.Toleration{Key: key, Operator: v1.TolerationOpExists})
	}
	return pod
}
