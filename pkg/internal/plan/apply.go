package plan

import (
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/record"
)

// Edit returns the Node with the changes of the Steps, and leaves its record as it is.
func Edit(node *v1.Node, steps []Step) *v1.Node {
	next := keys.Editable(node)
	for _, step := range steps {
		if !step.IsNoOp() {
			keys.Set(next, step.Slot, step.To)
		}
	}
	return next
}

// Apply returns the Node and its Ledger as they are after the Steps. The Node has the Ledger's record
// and notes, whatever a kubelet has made of them.
func Apply(node *v1.Node, ledger Ledger, steps []Step) (*v1.Node, Ledger) {
	next := Edit(node, steps)
	ledger = ledger.after(steps)
	ledger.texts.PutOn(next)
	ledger.seal, ledger.state = ledger.texts.Seal, record.Intact
	return next, ledger
}

// after encodes the Ledger anew only if it has to. So an upgrade writes to no Node, although this
// release would spell a few things otherwise.
func (l Ledger) after(steps []Step) Ledger {
	l.entries = l.with(steps)
	if slices.ContainsFunc(steps, func(s Step) bool { return s.Reason == Approved }) {
		// An approved change makes final all that the labeler has changed on this Node.
		l = l.withoutNotes(func(note *record.Note) bool { return note.Kind != record.ByHand })
	}
	if l.outdated || slices.ContainsFunc(steps, func(s Step) bool { return s.Reason != Accept }) {
		l.texts, l.outdated = record.Encode(l.list()).Shared(), false
	}
	if l.unsealed {
		l.texts.Seal = keys.Absent
	}
	return l
}
