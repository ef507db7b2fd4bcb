// Package wanted works out what AWS and the policy call for on a Node, and gives a reason for every
// tag and rule entry. It depends on the Node's name, but on nothing else in the Node.
package wanted

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
)

// Node is all that is wanted on one Node. It is never changed.
type Node struct {
	// Outcomes has one for each tag and rule entry that yields something, in rising order of precedence.
	Outcomes []Outcome
	// Identity says why the Node fails the identity check, if it does.
	Identity error
	// Tagless is set if the instance shows no tags at all, which may only mean that they are late.
	Tagless bool

	policy   *policy.Policy
	instance *machine.Instance
	// impostor is set if the Node's name is not that of the instance. It then gets only taints.
	impostor bool
	// winners has the outcome that gives each Slot its value, and refused one that may not.
	winners, refused map[keys.Slot]*Outcome
	changing         []changingEntry
	// previous is what the read before this one called for. It is nil if there was none to go by.
	previous *Node
}

// Want is what one Slot should hold.
type Want struct {
	// Value is Absent if no tag or rule gives the Slot, as far as is known.
	Value keys.Value
	// Unknown is set if a running Node has to keep what it has, because a fact that has a say
	// is unread, or because the instance has been detached.
	Unknown bool
	// Described is set for a label from an autoscaler tag. Such a tag says what a new Node has, and
	// the label is usually the kubelet's.
	Described bool
	// Basis is empty unless a fact that changes has a say. It is then a digest of all else that has.
	Basis string
	// Alarmed is set if the Value would be another on an instance with which all is well.
	Alarmed bool
}

// For returns what is wanted on the Node of this name, by the last two reads of its instance.
func For(p *policy.Policy, nodeName string, reads machine.Reads) *Node {
	w := forOneRead(p, nodeName, reads.Current)
	switch {
	case reads.Previous == nil || w.Tagless:
	case reads.Previous == reads.Current:
		w.previous = w
	case reads.Previous.Tagless() == reads.Current.Tagless():
		w.previous = forOneRead(p, nodeName, reads.Previous)
	}
	return w
}

func forOneRead(p *policy.Policy, nodeName string, instance *machine.Instance) *Node {
	w := &Node{
		Outcomes: judged(p, Candidates(p, instance)),
		Identity: CheckIdentity(p, nodeName, instance),
		policy:   p,
		instance: instance,
		impostor: !nameMatches(p, nodeName, instance),
		winners:  map[keys.Slot]*Outcome{},
		changing: changingEntries(p, instance),
	}
	// A kubelet must not be able to keep its labels by claiming an instance that has no tags.
	w.Tagless = instance.Tagless() && !w.impostor
	for i := range slices.Backward(w.Outcomes) {
		w.rank(&w.Outcomes[i])
	}
	return w
}

// rank gives an outcome its Slot, unless one that takes precedence already has it.
func (w *Node) rank(o *Outcome) {
	if o.Verdict == Applied && w.impostor && o.Kind != keys.Taint {
		o.refuse(IdentityMismatch, "a Node that fails the identity check gets no "+string(o.Kind)+"s")
	}
	winner, taken := w.winners[o.Slot]
	switch {
	case o.Verdict != Applied:
		if w.refused == nil {
			w.refused = map[keys.Slot]*Outcome{}
		}
		w.refused[o.Slot] = o
	case taken:
		o.refuse(Overridden, fmt.Sprintf("%q sets the same key and takes precedence", winner.Origin()))
	default:
		w.winners[o.Slot] = o
	}
}

// Of returns what a Slot should hold.
func (w *Node) Of(slot keys.Slot) Want {
	want := Want{Unknown: w.IsDetached()}
	winner := w.winners[slot]
	if winner != nil {
		want.Value = keys.ValueOf(winner.Value)
		want.Described = winner.FromAutoscaler && slot.Kind == keys.Label && !slot.IsNamespaceLabel()
	}
	entries := w.entriesFor(slot)
	for _, entry := range entries {
		want.Unknown = want.Unknown || entry.unread && entry.overrides(winner)
		want.Alarmed = want.Alarmed || entry.alarmed
	}
	want.Basis = w.basisOf(slot, entries)
	return want
}

// Previously returns what the read before this one wanted of a Slot, if there was such a read.
func (w *Node) Previously(slot keys.Slot) (want Want, known bool) {
	if w.previous == nil {
		return Want{}, false
	}
	return w.previous.Of(slot), true
}

// Slots yields those that are wanted, and those that a fact that changes could give. It may
// yield one twice.
func (w *Node) Slots() iter.Seq[keys.Slot] {
	return func(yield func(keys.Slot) bool) {
		for slot := range w.winners {
			if !yield(slot) {
				return
			}
		}
		for _, entry := range w.changing {
			if entry.slot.Key != "" && !yield(entry.slot) {
				return
			}
		}
	}
}

// LabelKeys returns the keys of the labels that either read calls for. It may have one twice.
func (w *Node) LabelKeys() (labelKeys []string) {
	for _, read := range []*Node{w, cmp.Or(w.previous, w)} {
		for slot := range read.winners {
			if slot.Kind == keys.Label {
				labelKeys = append(labelKeys, slot.Key)
			}
		}
	}
	return labelKeys
}

// IsDetached reports whether kOps has taken the instance out of its group in order to replace it.
// It has lost the group's tags by that, but it still runs its pods.
func (w *Node) IsDetached() bool {
	_, detached := w.instance.Tags[policy.DetachedTag]
	return detached && !w.impostor
}

// IsForeignTaint reports whether a tag names the Slot, but only as another agent's startup taint.
func (w *Node) IsForeignTaint(slot keys.Slot) bool {
	o := w.refused[slot]
	return o != nil && o.Verdict == ForeignTaint
}

// DriverNeeds reports whether to keep a label that the labeler once set, but whose tag now has the
// verdict Hint because a driver sets that label. The driver would not put it back until it
// restarts. A label with the wrong zone is not kept, because it stops the driver from registering.
func (w *Node) DriverNeeds(slot keys.Slot, value keys.Value) bool {
	o := w.refused[slot]
	wrongZone := strings.HasSuffix(slot.Key, "/zone") && value.Text() != w.instance.Zone
	return o != nil && o.Verdict == Hint && !wrongZone
}

// NoCause is the cause of a removal that no tag or rule has a hand in.
const NoCause = "no tag or rule calls for it"

// CauseOf names the tag or the rule behind a change, for an Event.
func (w *Node) CauseOf(change keys.Change) string {
	winner, refused := w.winners[change.Slot], w.refused[change.Slot]
	switch {
	case winner != nil && (change.To == keys.ValueOf(winner.Value) || change.To == keys.Absent):
		return winner.Cause()
	case change.To == keys.Absent && refused != nil:
		return refused.Cause()
	case change.To == keys.Absent:
		return NoCause
	case change.Kind == keys.Taint:
		return "in place of a NoExecute"
	default:
		return "its earlier value"
	}
}
