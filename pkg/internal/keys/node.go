package keys

import (
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
)

// ValueOn returns what a Slot holds on a Node.
func ValueOn(node *v1.Node, slot Slot) Value {
	switch slot.Kind {
	case Label:
		return ValueIn(node.Labels, slot.Key)
	case Annotation:
		return ValueIn(node.Annotations, slot.Key)
	default:
		if i := TaintIndex(node, slot); i >= 0 {
			return ValueOf(node.Spec.Taints[i].Value)
		}
		return Absent
	}
}

// TaintIndex returns the place of a Slot among the Node's taints, or -1.
func TaintIndex(node *v1.Node, slot Slot) int {
	return slices.IndexFunc(node.Spec.Taints, func(taint v1.Taint) bool { return TaintSlot(taint) == slot })
}

// Set gives a Slot a Value. The Node must have come from Editable.
func Set(node *v1.Node, slot Slot, value Value) {
	switch slot.Kind {
	case Label:
		setIn(node.Labels, slot.Key, value)
	case Annotation:
		setIn(node.Annotations, slot.Key, value)
	default:
		setTaint(node, slot, value)
	}
}

func setIn(entries map[string]string, key string, value Value) {
	if value == Absent {
		delete(entries, key)
	} else {
		entries[key] = value.Text()
	}
}

func setTaint(node *v1.Node, slot Slot, value Value) {
	i := TaintIndex(node, slot)
	switch {
	case i >= 0 && value == Absent:
		node.Spec.Taints = slices.Delete(node.Spec.Taints, i, i+1)
	case i >= 0:
		node.Spec.Taints[i].Value = value.Text()
	case value != Absent:
		node.Spec.Taints = append(node.Spec.Taints, v1.Taint{Key: slot.Key, Value: value.Text(), Effect: slot.Effect})
	}
}

// Editable returns a Node that shares all but its labels, annotations and taints with the given
// one. Its maps are never nil.
func Editable(node *v1.Node) *v1.Node {
	next := *node
	next.Labels, next.Annotations = copyOf(node.Labels), copyOf(node.Annotations)
	next.Spec.Taints = slices.Clone(node.Spec.Taints)
	return &next
}

func copyOf(entries map[string]string) map[string]string {
	copied := make(map[string]string, len(entries))
	maps.Copy(copied, entries)
	return copied
}

// Differs reports whether two versions of a Node differ in anything that the product reads or writes.
func Differs(a, b *v1.Node) bool {
	if a.UID != b.UID || a.Spec.ProviderID != b.Spec.ProviderID {
		return true
	}
	return !maps.Equal(a.Labels, b.Labels) || !maps.Equal(a.Annotations, b.Annotations) || !SameTaints(a, b)
}

// SameTaints reports whether two Nodes have the same taints, in the same order.
func SameTaints(a, b *v1.Node) bool {
	return slices.EqualFunc(a.Spec.Taints, b.Spec.Taints, func(x, y v1.Taint) bool {
		return x.MatchTaint(&y) && x.Value == y.Value
	})
}

// HasTaint reports whether the Node has a taint with this key, with any effect.
func HasTaint(node *v1.Node, key string) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(taint v1.Taint) bool { return taint.Key == key })
}
