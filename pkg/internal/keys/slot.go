package keys

import (
	"cmp"
	"strings"

	v1 "k8s.io/api/core/v1"
)

// Kind says what a Slot is.
type Kind string

// These are the things that the product sets. Only the tagger sets tags.
const (
	Label      Kind = "label"
	Annotation Kind = "annotation"
	Taint      Kind = "taint"
	Tag        Kind = "tag"
)

func (k Kind) rank() int {
	switch k {
	case Label:
		return 0
	case Annotation:
		return 1
	default:
		return 2
	}
}

// Slot is a place that holds one value: a label, an annotation or a taint.
type Slot struct {
	Kind Kind
	Key  string
	// Effect is set for a taint, since a Node can have one taint for each key and effect.
	Effect v1.TaintEffect
}

// LabelSlot returns the Slot of a label.
func LabelSlot(key string) Slot { return Slot{Kind: Label, Key: key} }

// AnnotationSlot returns the Slot of an annotation.
func AnnotationSlot(key string) Slot { return Slot{Kind: Annotation, Key: key} }

// TaintSlot returns the Slot of a taint.
func TaintSlot(taint v1.Taint) Slot { return Slot{Kind: Taint, Key: taint.Key, Effect: taint.Effect} }

// WithEffect returns the Slot of the taint that has the same key and this effect.
func (s Slot) WithEffect(effect v1.TaintEffect) Slot {
	s.Effect = effect
	return s
}

// Name is the key, followed for a taint by its effect, as in "spot:NoSchedule".
func (s Slot) Name() string {
	if s.Kind == Taint {
		return s.Key + ":" + string(s.Effect)
	}
	return s.Key
}

// Named is the inverse of Name.
func Named(kind Kind, name string) Slot {
	if kind != Taint {
		return Slot{Kind: kind, Key: name}
	}
	key, effect, _ := strings.Cut(name, ":")
	return Slot{Kind: Taint, Key: key, Effect: v1.TaintEffect(effect)}
}

// Holding returns the Slot with a value, as kubectl label and kubectl taint take it.
func (s Slot) Holding(text string) string {
	if s.Kind == Taint {
		taint := v1.Taint{Key: s.Key, Value: text, Effect: s.Effect}
		return taint.ToString()
	}
	return s.Key + "=" + text
}

// Compare orders labels before annotations before taints, and each of them by name.
func (s Slot) Compare(other Slot) int {
	if s.Kind != other.Kind {
		return cmp.Compare(s.Kind.rank(), other.Kind.rank())
	}
	return strings.Compare(s.Name(), other.Name())
}

// IsNamespaceLabel reports whether the Slot is a label that can be nobody's but the labeler's.
func (s Slot) IsNamespaceLabel() bool {
	return s.Kind == Label && InNamespace(s.Key)
}

// IsIsolationLabel reports whether the Slot is a label under node-restriction.kubernetes.io, which
// is where pods look to know that they may trust a Node.
func (s Slot) IsIsolationLabel() bool {
	domain, _ := Split(s.Key)
	return s.Kind == Label && IsWithin(domain, v1.LabelNamespaceNodeRestriction)
}

// KubeletMaySet reports whether a kubelet can change the Slot on its own Node once that has registered.
func (s Slot) KubeletMaySet() bool {
	return s.Kind == Annotation || s.Kind == Label && !IsGuarded(s.Key)
}

// Value is what a Slot holds. That is either Absent, or an equals sign and a text, which may be empty.
type Value string

// Absent is the Value of a Slot that holds nothing.
const Absent Value = ""

// ValueOf returns the Value of a Slot that holds the text.
func ValueOf(text string) Value { return Value("=" + text) }

// ValueIn returns the Value of a key in a map.
func ValueIn(entries map[string]string, key string) Value {
	if text, present := entries[key]; present {
		return ValueOf(text)
	}
	return Absent
}

// Text returns what the Slot holds, or "" if it is Absent.
func (v Value) Text() string { return strings.TrimPrefix(string(v), "=") }
