package plan

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
)

// Phase is where a Node is in its life, which limits what may be done to it.
type Phase int

const (
	// Running Nodes may have pods, so they get no NoExecute taint.
	Running Phase = iota
	// Held Nodes get all that is planned, and lose the hold.
	Held
	// Creating Nodes are in the webhook, as part of a kubelet's request. They get only what
	// that kubelet could have set itself.
	Creating
	// Returning Nodes have not been open since they registered, but may have pods from before.
	// They are new, and are planned as if Running.
	Returning
)

// newFor applies if RBAC forbids listing pods. A held Node that is first seen within this
// time of its creation is then taken to be joining.
const newFor = 2 * time.Minute

// History is what the caller knows about a Node's past.
type History struct {
	// SeenOpen is set if the caller has ever seen the Node open.
	SeenOpen bool
	// Inherited is set if the Node was already there when the caller started.
	Inherited bool
	FirstSeen time.Time
	// Pods lists the Node's pods. It is called only if the answer matters.
	Pods func() ([]v1.Pod, error)
}

// IsSealed reports whether the Node has the record's seal. The labeler writes that
// only as it opens a Node, or later, and a kubelet cannot write it at all.
func IsSealed(node *v1.Node) bool {
	_, sealed := node.Labels[SealLabel]
	return sealed
}

// PhaseOf says whether an existing Node is Held, Returning or Running. A hold or the uninitialized
// taint does not prove that it is new, because either can come back on a Node that has
// pods.
func PhaseOf(p *policy.Policy, node *v1.Node, instance *machine.Instance, history History) (Phase, error) {
	if history.SeenOpen || IsSealed(node) {
		return Running, nil
	}
	want := derive(p, node.Name, instance)
	evicting, overwrites := want.newNoExecuteTaints(node), want.overwritesOwner(node)
	disturbs, drops := len(evicting) > 0 || overwrites, want.dropsNamespaceLabel(node)
	if !disturbs && !drops && !history.Inherited {
		return Held, nil
	}
	pods, err := history.Pods()
	if apierrors.IsForbidden(err) {
		if disturbs && history.FirstSeen.Sub(node.CreationTimestamp.Time) > newFor {
			return Returning, nil
		}
		return Held, nil
	}
	if err != nil {
		return Running, err
	}

	holds := holdsWhileJoining(p, node)
	var wasOpen, openSinceRegistered, wouldEvict bool
	for i := range pods {
		pod := &pods[i]
		if !ranHere(pod, node, instance) {
			continue
		}
		if !toleratesAny(pod, holds) {
			wasOpen = true
			openSinceRegistered = openSinceRegistered || placedAt(pod).After(node.CreationTimestamp.Time)
		}
		wouldEvict = wouldEvict || slices.ContainsFunc(evicting, func(taint v1.Taint) bool { return evicts(taint, pod) })
	}
	// A Node that was deleted and registered again gets its NoExecute taints back
	// if all of its pods tolerate them. It also loses at once the namespace labels that its
	// kubelet made up.
	switch {
	case openSinceRegistered && (wouldEvict || overwrites || drops || history.Inherited):
		return Running, nil
	case wasOpen && (wouldEvict || overwrites):
		return Returning, nil
	default:
		return Held, nil
	}
}

// overwritesOwner reports whether an autoscaler tag would replace a label's value. On a
// running Node, the label's owner may have changed that value on purpose.
func (w *wanted) overwritesOwner(node *v1.Node) bool {
	return w.has(func(o Outcome) bool {
		value, present := node.Labels[o.Key]
		return o.fromAutoscaler && o.Kind == KindLabel && o.Verdict == Applied && present && value != o.Value
	})
}

// dropsNamespaceLabel reports whether a held Node would lose a namespace label. A running
// Node keeps such a label until a second read agrees.
func (w *wanted) dropsNamespaceLabel(node *v1.Node) bool {
	for key, value := range node.Labels {
		if o := w.labels[key]; keys.InNamespace(key) && (o == nil || w.identity != nil && o.Value != value) {
			return true
		}
	}
	return false
}

func (w *wanted) newNoExecuteTaints(node *v1.Node) []v1.Taint {
	var taints []v1.Taint
	present := taintValues(node)
	for id, o := range w.taints {
		if _, has := present[id]; !has && o.Effect == v1.TaintEffectNoExecute {
			taints = append(taints, o.taint())
		}
	}
	return taints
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

func toleratesAny(pod *v1.Pod, taints []v1.Taint) bool {
	return slices.ContainsFunc(pod.Spec.Tolerations, func(toleration v1.Toleration) bool {
		return slices.ContainsFunc(taints, func(taint v1.Taint) bool { return tolerates(toleration, taint) })
	})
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
