package tagplan

import (
	"cmp"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rules"
)

// multiple is the value of a pod label on which a Node's pods differ.
const multiple = "multiple"

// Sources is what the values of a Node's tags come from.
type Sources struct {
	Node     *v1.Node
	Instance *machine.Instance
	// PodLabels has the present or last value of each pod label. PodsUnread is set until the
	// pods have been listed, so a missing label may still turn up.
	PodLabels  map[string]string
	PodsUnread bool
}

// Value is what one tag should be.
type Value struct {
	Key, Value string
	Presence   rules.Presence
	// Facts are those that gave the value, or else those that are absent or unread.
	Facts []rules.Fact
}

// Values returns the value of each tag that is configured, that can be inherited,
// or that was inherited according to the claims. They are sorted by key.
func Values(p *policy.Policy, from Sources, claims Claims) []Value {
	var values []Value
	for _, tag := range p.InstanceTags {
		v := Value{Key: tag.Key, Facts: tag.Value.Facts()}
		if v.Value, v.Presence = tag.Value.Expand(from.fact); v.Presence != rules.Present {
			lacking, _ := tag.Value.Lacks(from.fact)
			v.Facts = []rules.Fact{lacking}
		}
		values = append(values, v)
	}
	if len(p.Inherited) == 0 {
		return values
	}

	keys := sets.KeySet(claims)
	for _, kind := range inheritedFrom {
		keys.Insert(slices.Collect(maps.Keys(from.Instance.Related[kind]))...)
	}
	for _, pattern := range p.Inherited {
		if pattern.IsLiteral() {
			keys.Insert(pattern.Text)
		}
	}
	for key := range keys {
		if p.Inherits(key) {
			values = append(values, inherit(from.Instance, key))
		}
	}
	slices.SortFunc(values, func(a, b Value) int { return cmp.Compare(a.Key, b.Key) })
	return values
}

// inheritedFrom lists where inherited tags come from. The first that has a tag wins.
var inheritedFrom = []rules.FactKind{rules.FactGroupTag, rules.FactNodegroupTag}

// inherit returns the value of an inherited tag. It stops at a source that is unread,
// since that source may have the tag.
func inherit(instance *machine.Instance, key string) Value {
	absent := Value{Key: key}
	for _, kind := range inheritedFrom {
		fact := rules.Fact{Kind: kind, Key: key}
		if value, presence := instance.Fact(fact); presence != rules.Absent {
			return Value{Key: key, Value: value, Presence: presence, Facts: []rules.Fact{fact}}
		}
		absent.Facts = append(absent.Facts, fact)
	}
	return absent
}

func (s Sources) fact(fact rules.Fact) (string, rules.Presence) {
	var value string
	var found bool
	if policy.IsTaggersOwn(fact) {
		return "", rules.Absent
	}
	switch fact.Kind {
	case rules.FactLabel:
		value, found = s.Node.Labels[fact.Key]
	case rules.FactAnnotation:
		value, found = s.Node.Annotations[fact.Key]
	case rules.FactPodLabel:
		if value, found = s.PodLabels[fact.Key]; !found && s.PodsUnread {
			return "", rules.Unread
		}
	default:
		return s.Instance.Fact(fact)
	}
	return value, rules.PresentIf(found)
}

// daemonSetAnnotation is how the Cluster Autoscaler is told that a pod comes with each Node.
const daemonSetAnnotation = "cluster-autoscaler.kubernetes.io/daemonset-pod"

// IsWorkload reports whether the pod's labels count for its Node. DaemonSet and static
// pods come with the Node, and so say nothing about what it is used for. A pod that is being
// deleted may outlive its Node, whose name another instance can take.
func IsWorkload(pod *v1.Pod) bool {
	_, static := pod.Annotations[v1.MirrorPodAnnotationKey]
	owner := metav1.GetControllerOfNoCopy(pod)
	comesWithNode := static || owner != nil && owner.Kind == "DaemonSet" || pod.Annotations[daemonSetAnnotation] == "true"
	hasEnded := pod.DeletionTimestamp != nil || pod.Status.Phase == v1.PodSucceeded || pod.Status.Phase == v1.PodFailed
	return pod.Spec.NodeName != "" && !comesWithNode && !hasEnded
}

// PodLabelValue returns the value that a Node's pods share, or "multiple" if they differ.
// counts has the number of pods with each value.
func PodLabelValue(counts map[string]int) string {
	for value := range counts {
		if len(counts) == 1 {
			return value
		}
	}
	return multiple
}
