package plan

import (
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/record"
)

// This file has the plans that need nothing from AWS.

// Release returns the Steps that lift every hold and change nothing else.
func Release(p *policy.Policy, node *v1.Node) (steps []Step) {
	for _, taint := range node.Spec.Taints {
		if p.IsHold(taint.Key) {
			steps = append(steps, Step{Change: keys.Change{Slot: keys.TaintSlot(taint), From: keys.ValueOf(taint.Value)}, Reason: Lift})
		}
	}
	return steps
}

// ForOtherNode returns the Steps for a Node that is not an EC2 instance. They remove every hold and
// all namespace labels, since no tag can be behind those.
func ForOtherNode(p *policy.Policy, node *v1.Node) (steps []Step) {
	for _, key := range slices.Sorted(maps.Keys(node.Labels)) {
		if keys.InNamespace(key) {
			steps = append(steps, Step{Change: keys.Change{Slot: keys.LabelSlot(key), From: keys.ValueOf(node.Labels[key])}, Reason: Repair})
		}
	}
	return append(steps, Release(p, node)...)
}

// Cleanup returns the Node without all that the labeler has put on it, and with what it had found
// there. A found isolation label does not come back, since this is no undo.
func Cleanup(p *policy.Policy, node *v1.Node) (*v1.Node, []keys.Change, record.State) {
	contents := record.Read(p, node, nil, record.Span{})
	if contents.State == record.Newer {
		return node, nil, contents.State
	}
	var steps []Step
	for _, entry := range contents.Entries {
		at := position{entry: entry, has: keys.ValueOn(node, entry.Slot)}
		if entry.Owner != record.Labeler || at.has != entry.Value || at.isProtected() {
			continue
		}
		if entry.IsIsolationLabel() || p.Adopted.Match(entry.Key) {
			entry.Found = keys.Absent
		}
		steps = append(steps, at.move(Approved, entry.Found, record.Entry{}))
	}
	steps = append(steps, Release(p, node)...)
	next := Edit(node, steps)
	record.Texts{}.PutOn(next)
	return next, Changes(steps), contents.State
}
