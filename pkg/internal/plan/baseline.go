package plan

import (
	"maps"

	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
)

// Baseline is a running Node as the labeler has left it. It is taken from the Node once,
// and after that only the labeler's own writes change it. A plan that starts from it is the
// same whatever the kubelet has written since. A Baseline is never changed in place.
type Baseline struct {
	labels, annotations map[string]string
	// accepted has the values that someone else has set, and that were as planned.
	accepted map[Slot]Value
	notes    notes
	// Unlabelled is set if the Node had nothing from the labeler, until its first plan is applied.
	Unlabelled bool
}

// BaselineOf takes a Node as it is.
func BaselineOf(node *v1.Node) *Baseline {
	_, labelled := node.Annotations[RecordAnnotation]
	for key := range node.Labels {
		labelled = labelled || keys.InNamespace(key)
	}
	return &Baseline{labels: node.Labels, annotations: node.Annotations, notes: readNotes(node), Unlabelled: !labelled}
}

// Describes reports whether the Node's seal is still the one that the labeler left. If it is
// not, someone with more rights than a kubelet has had a hand in the record, and the Node
// must be taken anew. It is false for a nil Baseline.
func (a *Baseline) Describes(node *v1.Node) bool {
	return a != nil && valueIn(a.labels, SealLabel) == valueIn(node.Labels, SealLabel)
}

func (a *Baseline) entries(kind Kind) map[string]string {
	if kind == KindAnnotation {
		return a.annotations
	}
	return a.labels
}

// mayBeKubelets reports whether the change disrupts only because of a value that a kubelet may
// have written since the baseline was taken.
func (a *Baseline) mayBeKubelets(c Change) bool {
	had := valueIn(a.entries(c.Kind), c.Key)
	return kubeletMaySet(c.Kind, c.Key) && a.accepted[c.Slot] == Absent && (had == Absent || had == c.To)
}

// rewind gives each key that the labeler answers for, and that a kubelet can set, its
// baseline value. The plan then repairs those keys even while it withholds their changes.
// Other keys stay as they are on the Node, since an administrator's word on them counts.
func (e *edit) rewind(a *Baseline) {
	maps.DeleteFunc(e.node.Labels, func(key, _ string) bool { return keys.InNamespace(key) })
	for key, value := range a.labels {
		if keys.InNamespace(key) || e.record.labels.Has(key) && !isGuarded(key) {
			e.rewindLabel(key, value)
		}
	}
	setIn(e.node.Annotations, NotesAnnotation, valueIn(a.annotations, NotesAnnotation))
	for key := range e.record.annotations {
		setIn(e.node.Annotations, key, valueIn(a.annotations, key))
	}
	for slot, value := range a.accepted {
		switch kind, key := slot.split(); {
		case kind == KindAnnotation && e.want.annotations[key] != nil:
			e.node.Annotations[key] = value.text()
		case kind == KindLabel && !isGuarded(key) && e.want.labels[key] != nil && !e.want.labels[key].fromAutoscaler:
			e.rewindLabel(key, value.text())
		}
	}
}

func (e *edit) rewindLabel(key, value string) {
	if current, present := e.node.Labels[key]; !present || keys.TierOf(key, current) != keys.Protected {
		e.node.Labels[key] = value
	}
}

// Opened returns the baseline of a joining Node that has got its whole plan.
func (r Result) Opened() *Baseline {
	a := &Baseline{labels: maps.Clone(r.Node.Labels), annotations: r.Node.Annotations, notes: r.notes}
	a.notes.Awaits = r.awaited
	// A kubelet may have registered with a namespace label that no tag is behind.
	maps.DeleteFunc(a.labels, func(key, _ string) bool { return keys.InNamespace(key) && r.want.labels[key] == nil })
	a.accepted = r.acceptedIn(r.Node, nil)
	return a
}

// BaselineAfter returns the baseline once written, which is all or a part of the plan,
// is on the Node.
func (r Result) BaselineAfter(written *v1.Node) *Baseline {
	before := r.past.Baseline
	a := &Baseline{labels: before.labels, annotations: before.annotations, notes: r.notes, accepted: r.acceptedIn(written, before.accepted)}
	if !Differs(r.original, written) && len(r.Planned) == 0 {
		return a
	}
	a.labels, a.annotations = copyOf(before.labels), copyOf(before.annotations)
	var made []Change
	for _, c := range r.Planned {
		// A part of a plan may remove a label in place of changing it.
		if value := valueAt(written, c.place()); value == c.To || value != valueAt(r.original, c.place()) {
			made = append(made, c)
			if c.Kind != KindTaint {
				setIn(a.entries(c.Kind), c.Key, value)
			}
		}
	}
	for _, o := range r.Outcomes {
		if o.Owner == Adopted && o.Kind != KindTaint {
			a.entries(o.Kind)[o.Key] = o.Value
		}
	}
	setIn(a.labels, SealLabel, valueIn(written.Labels, SealLabel))
	for _, key := range []string{RecordAnnotation, NotesAnnotation} {
		// A part of a plan may leave in place what a kubelet has forged.
		if text := valueIn(written.Annotations, key); text != valueIn(r.original.Annotations, key) || text == valueIn(r.Node.Annotations, key) {
			setIn(a.annotations, key, text)
		}
	}
	if Differs(written, r.Node) {
		a.notes, a.Unlabelled = r.notesAfter(made), before.Unlabelled
	}
	return a
}

// acceptedIn returns the planned keys that are someone else's. One that does not have its
// planned value keeps its earlier entry.
func (r Result) acceptedIn(node *v1.Node, earlier map[Slot]Value) (accepted map[Slot]Value) {
	accept := func(slot Slot, o *Outcome) {
		value := earlier[slot]
		if valueAt(node, slot) == valueOf(o.Value) {
			value = valueOf(o.Value)
		} else if o.Kind == KindTaint {
			return
		}
		if accepted == nil {
			accepted = map[Slot]Value{}
		}
		if value != Absent {
			accepted[slot] = value
		}
	}
	for key, o := range r.want.labels {
		if !r.recorded.owns(KindLabel, key) {
			accept(slotOf(KindLabel, key), o)
		}
	}
	for key, o := range r.want.annotations {
		if !r.recorded.owns(KindAnnotation, key) {
			accept(slotOf(KindAnnotation, key), o)
		}
	}
	for id, o := range r.want.taints {
		if _, owned := r.recorded.taints[id]; !owned {
			accept(id.slot(), o)
		}
	}
	return accepted
}
