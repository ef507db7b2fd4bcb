package join

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/wanted"
)

// A hold or the uninitialized taint does not prove that a Node is new, because either can come
// back on a Node that has pods. Where that matters, its pods decide.

// newFor applies if RBAC forbids listing pods. A held Node that is first seen within this
// time of its creation is then taken to be new.
const newFor = 2 * time.Minute

// Stakes is what opening a held Node as a new one would do that a running Node is spared.
type Stakes struct {
	stage Stage
	node  *v1.Node
	// evicting has the NoExecute taints that the Node would get.
	evicting []v1.Taint
	// overwrites is set if an autoscaler tag would replace a label's value. On a running Node, the
	// label's owner may have changed that value on purpose.
	overwrites bool
	// drops is set if a namespace label would go. A running Node keeps it until a second read agrees.
	drops bool
}

// StakesOf is for a Node that has been held for as long as the leader has known it.
func StakesOf(stage Stage, node *v1.Node, want *wanted.Node) Stakes {
	s := Stakes{stage: stage, node: node}
	for slot := range want.Slots() {
		w, has := want.Of(slot), keys.ValueOn(node, slot)
		if slot.Effect == v1.TaintEffectNoExecute && w.Value != keys.Absent && has == keys.Absent {
			s.evicting = append(s.evicting, v1.Taint{Key: slot.Key, Value: w.Value.Text(), Effect: slot.Effect})
		}
		s.overwrites = s.overwrites || w.Described && has != keys.Absent && has != w.Value
	}
	for key, text := range node.Labels {
		if !keys.InNamespace(key) {
			continue
		}
		value := want.Of(keys.LabelSlot(key)).Value
		s.drops = s.drops || value == keys.Absent || want.Identity != nil && value != keys.ValueOf(text)
	}
	return s
}

// DependOnPods reports whether the Node's pods have to be looked at.
func (s Stakes) DependOnPods() bool {
	return s.stage == Inherited || s.disturbPods() || s.drops
}

func (s Stakes) disturbPods() bool { return len(s.evicting) > 0 || s.overwrites }

// ByAge returns the Stage of a Node whose pods may not be listed.
func (s Stakes) ByAge(firstSeen time.Time) Stage {
	if s.disturbPods() && firstSeen.Sub(s.node.CreationTimestamp.Time) > newFor {
		return Exposed
	}
	return s.stage
}

// ByPods returns the Stage of a Node that has these pods.
func (s Stakes) ByPods(p *policy.Policy, instance *machine.Instance, pods []v1.Pod) Stage {
	holds := holdsWhileJoining(p, s.node)
	var wasOpen, openSinceRegistered, wouldEvict bool
	for i := range pods {
		pod := &pods[i]
		if !ranHere(pod, s.node, instance) {
			continue
		}
		if !slices.ContainsFunc(holds, func(hold v1.Taint) bool { return Tolerates(pod.Spec.Tolerations, hold) }) {
			wasOpen = true
			openSinceRegistered = openSinceRegistered || placedAt(pod).After(s.node.CreationTimestamp.Time)
		}
		wouldEvict = wouldEvict || slices.ContainsFunc(s.evicting, func(taint v1.Taint) bool { return evicts(taint, pod) })
	}
	// A Node that was deleted and registered again gets its NoExecute taints back if all of its
	// pods tolerate them. It also loses at once the namespace labels that its kubelet made up.
	disturbs := wouldEvict || s.overwrites
	switch {
	case openSinceRegistered && (disturbs || s.drops || s.stage == Inherited):
		return s.stage.Opened()
	case wasOpen && disturbs:
		return Exposed
	default:
		return s.stage
	}
}

// Tolerates reports whether a pod with these tolerations can be placed despite the taint.
func Tolerates(tolerations []v1.Toleration, taint v1.Taint) bool {
	return slices.ContainsFunc(tolerations, func(toleration v1.Toleration) bool { return tolerates(toleration, taint) })
}

// ranHere reports whether the pod was scheduled onto this machine. It leaves out static
// pods, which run on held Nodes too, and the pods of an earlier machine that had the
// Node's name.
func ranHere(pod *v1.Pod, node *v1.Node, instance *machine.Instance) bool {
	if _, static := pod.Annotations[v1.MirrorPodAnnotationKey]; static {
		return false
	}
	placed := placedAt(pod)
	return !placed.Before(node.CreationTimestamp.Time) || !placed.Before(instance.LaunchTime)
}

// placedAt returns when the pod was scheduled.
func placedAt(pod *v1.Pod) time.Time {
	placed := pod.CreationTimestamp.Time
	for _, condition := range pod.Status.Conditions {
		if condition.Type == v1.PodScheduled && condition.LastTransitionTime.After(placed) {
			placed = condition.LastTransitionTime.Time
		}
	}
	return placed
}

// holdsWhileJoining returns the hold and the uninitialized taint. A pod that tolerates either
// could have been scheduled while the Node was held, because the hook can replace the second
// with the first.
func holdsWhileJoining(p *policy.Policy, node *v1.Node) []v1.Taint {
	uninitialized := v1.Taint{Key: cloudproviderapi.TaintExternalCloudProvider, Value: "true", Effect: v1.TaintEffectNoSchedule}
	return append(effectiveHolds(p, Hold(p, node)), uninitialized)
}

func evicts(taint v1.Taint, pod *v1.Pod) bool {
	ended := pod.Status.Phase == v1.PodSucceeded || pod.Status.Phase == v1.PodFailed
	return !ended && !slices.ContainsFunc(pod.Spec.Tolerations, func(toleration v1.Toleration) bool {
		return toleration.TolerationSeconds == nil && tolerates(toleration, taint)
	})
}

// tolerates is ToleratesTaint, whose signature differs between the Kubernetes versions that we build for.
func tolerates(toleration v1.Toleration, taint v1.Taint) bool {
	if toleration.Effect != "" && toleration.Effect != taint.Effect || toleration.Key != "" && toleration.Key != taint.Key {
		return false
	}
	switch toleration.Operator {
	case v1.TolerationOpExists:
		return true
	case v1.TolerationOpEqual, "":
		return toleration.Value == taint.Value
	default:
		return false
	}
}
