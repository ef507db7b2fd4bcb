package plan

import (
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/record"
)

// A kubelet can make the write of a whole plan fail. It can change its Node so often that every write
// conflicts, or fill it until nothing more fits. An admission policy can refuse a label or a taint too.
// The functions here choose the Steps that can still be written. The next plan picks up what is left.

// Revokes reports whether a Step removes a label or an annotation, or changes its value.
func Revokes(steps []Step) bool {
	return slices.ContainsFunc(Changes(steps), func(c keys.Change) bool { return c.Kind != keys.Taint && c.From != keys.Absent })
}

// ExceptTaints returns the Steps that can be written although those of the taints cannot.
func ExceptTaints(steps []Step) []Step {
	return KeepIsolated(steps, Filter(steps, func(s Step) bool { return s.Kind != keys.Taint }))
}

// Write is a Node to be written, with the Steps that lead to it and the Ledger that follows from it.
type Write struct {
	Node   *v1.Node
	Ledger Ledger
	Steps  []Step
}

// WriteOf applies the Steps.
func WriteOf(node *v1.Node, ledger Ledger, steps []Step) Write {
	next, ledger := Apply(node, ledger, steps)
	return Write{Node: next, Ledger: ledger, Steps: steps}
}

// Fallbacks returns the Writes to try after the API server has refused the whole plan, the best
// first. They remove or change the labels that are already the labeler's, or add the taints, or write
// all but the taints.
func Fallbacks(node *v1.Node, ledger Ledger, steps []Step) []Write {
	revoking := Filter(steps, func(s Step) bool {
		return s.Kind == keys.Label && ledger.of(s.Slot).Owner == record.Labeler && keys.ValueOn(node, s.Slot) != keys.Absent
	})
	tainting := Filter(steps, func(s Step) bool { return s.Kind == keys.Taint && s.From == keys.Absent && s.setsValue() })
	writes := []Write{withoutRecord(node, ledger, revoking), withoutRecord(node, ledger, onlyRemoving(node, revoking))}
	if len(tainting) > 0 {
		// A write with the record also needs all that the plan takes note of, or that would be lost.
		noting := Filter(steps, func(s Step) bool { return s.IsNoOp() || slices.Contains(tainting, s) })
		writes = append(writes, WriteOf(node, ledger, noting), withoutRecord(node, ledger, tainting))
	}
	if slices.ContainsFunc(steps, func(s Step) bool { return s.Kind == keys.Taint && !s.IsNoOp() }) {
		writes = append(writes, WriteOf(node, ledger, ExceptTaints(steps)))
	}
	writes = slices.DeleteFunc(writes, func(w Write) bool { return !keys.Differs(node, w.Node) })
	return slices.CompactFunc(writes, func(a, b Write) bool { return !keys.Differs(a.Node, b.Node) })
}

// withoutRecord applies the Steps but leaves the record and the notes as they are on the Node. The
// Ledger keeps what they lack, for the next write that fits.
func withoutRecord(node *v1.Node, ledger Ledger, steps []Step) Write {
	next := Edit(node, steps)
	ledger = ledger.after(steps)
	ledger.seal = record.TextsOn(node).Narrowed(ledger.list()).Seal
	keys.Set(next, keys.LabelSlot(record.SealLabel), ledger.seal)
	return Write{Node: next, Ledger: ledger, Steps: steps}
}

// onlyRemoving removes each label whose value is to change, so that the Node cannot grow.
func onlyRemoving(node *v1.Node, steps []Step) []Step {
	steps = slices.Clone(steps)
	for i := range steps {
		step := &steps[i]
		switch {
		case step.To == keys.Absent, step.To == keys.ValueOn(node, step.Slot):
		case step.Reason == Repair:
			step.To = keys.Absent
		case step.Entry.Owner == record.Labeler:
			*step = step.removing()
		default:
			// The found value stays in the ledger, and is given back once it fits.
			step.Entry = record.Entry{Slot: step.Slot, Owner: record.Labeler, Found: step.To}
			step.To = keys.Absent
		}
	}
	return steps
}
