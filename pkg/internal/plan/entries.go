package plan

import (
	"slices"
	"unique"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/record"
)

// entries has a Node's Entries, sorted by Slot, and is never changed in place. Similar Nodes have
// equal Entries, apart from those with a Note, and the handles let them share one copy of each.
type entries []unique.Handle[record.Entry]

func entriesOf(sorted []record.Entry) entries {
	es := make(entries, len(sorted))
	for i, entry := range sorted {
		es[i] = unique.Make(entry)
	}
	return es
}

func (es entries) list() []record.Entry {
	sorted := make([]record.Entry, len(es))
	for i, handle := range es {
		sorted[i] = handle.Value()
	}
	return sorted
}

// of returns the Slot's Entry, or an empty one.
func (es entries) of(slot keys.Slot) record.Entry {
	i, found := slices.BinarySearchFunc(es, slot, func(handle unique.Handle[record.Entry], slot keys.Slot) int {
		return handle.Value().Compare(slot)
	})
	if found {
		return es[i].Value()
	}
	return emptyEntry(slot)
}

// with returns the entries as they are after the Steps.
func (es entries) with(steps []Step) entries {
	if len(steps) == 0 {
		return es
	}
	// Of the Entries of one Slot, the last Step's comes first here, and is the one that is kept.
	all := make([]record.Entry, 0, len(steps)+len(es))
	for _, step := range slices.Backward(steps) {
		all = append(all, step.Entry)
	}
	for _, handle := range es {
		all = append(all, handle.Value())
	}
	slices.SortStableFunc(all, func(a, b record.Entry) int { return a.Compare(b.Slot) })
	all = slices.CompactFunc(all, func(a, b record.Entry) bool { return a.Slot == b.Slot })
	return entriesOf(slices.DeleteFunc(all, func(e record.Entry) bool { return e == emptyEntry(e.Slot) }))
}

// emptyEntry is that of a Slot about which there is nothing to know.
func emptyEntry(slot keys.Slot) record.Entry {
	if slot.IsNamespaceLabel() {
		return record.Entry{Slot: slot, Owner: record.Labeler}
	}
	return record.Entry{Slot: slot}
}
