package plan

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/join"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/record"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/wanted"
)

// Terms is what a plan depends on, apart from AWS, the Node and its Ledger.
type Terms struct {
	Policy *policy.Policy
	Stage  join.Stage
	// Undo is the time in which a change can still be undone. It ends at the present.
	Undo record.Span
	// FirstInstall is set until a running Node has had all that a first install gives it. That is
	// no mistake to be undone.
	FirstInstall bool
}

// planner has the inputs of Steps.
type planner struct {
	Terms
	want   *wanted.Node
	ledger Ledger
	node   *v1.Node
}

// position is where one Slot stands.
type position struct {
	entry record.Entry
	// has is what the Node has.
	has  keys.Value
	want wanted.Want
}

// Steps returns what is to be done about each Slot of a Node. A Slot can have two Steps. The first
// deals with what others have done to it since the labeler last looked (catchup.go). The second
// takes it to what is wanted (follow.go), and is the only one that may have to wait.
func Steps(want *wanted.Node, ledger Ledger, node *v1.Node, terms Terms) []Step {
	p := planner{Terms: terms, want: want, ledger: ledger, node: node}
	var steps []Step
	for _, slot := range p.slots() {
		at := position{entry: p.ledger.of(slot), has: keys.ValueOn(node, slot), want: p.wantOf(slot)}
		if step := p.catchUp(at); at.isMovedBy(step) {
			steps = append(steps, step)
			at.entry, at.has = step.Entry, step.To
		}
		if step := p.follow(at); at.isMovedBy(step) {
			steps = append(steps, step)
		}
	}
	p.keepTaintsWithIsolation(steps)
	return steps
}

// slots returns those that are wanted, are in the ledger, or are the labeler's to remove. Their
// order is a stored format, because an approval is a hash of a Node's changes.
func (p planner) slots() []keys.Slot {
	var slots []keys.Slot
	for slot := range p.want.Slots() {
		slots = append(slots, slot)
		if slot.Effect == v1.TaintEffectNoExecute {
			slots = append(slots, slot.WithEffect(v1.TaintEffectNoSchedule))
		}
	}
	for _, entry := range p.ledger.entries {
		slots = append(slots, entry.Value().Slot)
	}
	for key := range p.node.Labels {
		if keys.InNamespace(key) {
			slots = append(slots, keys.LabelSlot(key))
		}
	}
	for _, taint := range p.node.Spec.Taints {
		if p.Policy.IsHold(taint.Key) {
			slots = append(slots, keys.TaintSlot(taint))
		}
	}
	slices.SortFunc(slots, func(a, b keys.Slot) int {
		if a.Kind == keys.Taint && b.Kind == keys.Taint {
			return cmp.Or(cmp.Compare(p.placeOf(a), p.placeOf(b)), a.Compare(b))
		}
		return a.Compare(b)
	})
	return slices.Compact(slots)
}

// placeOf puts the taints that the Node has in their order, and new ones after them.
func (p planner) placeOf(taint keys.Slot) int {
	if i := keys.TaintIndex(p.node, taint); i >= 0 {
		return i
	}
	return len(p.node.Spec.Taints)
}

// stay returns a Step that does nothing.
func (at position) stay() Step {
	return at.remember(Accept, at.entry)
}

// remember returns a Step that changes only the ledger.
func (at position) remember(reason Reason, entry record.Entry) Step {
	if entry == at.entry {
		reason = Accept
	}
	return at.move(reason, at.has, entry)
}

// move returns a Step that gives the Slot a value.
func (at position) move(reason Reason, to keys.Value, entry record.Entry) Step {
	return Step{Change: keys.Change{Slot: at.entry.Slot, From: at.has, To: to}, Reason: reason, Entry: entry}
}

func (s Step) refusing(verdict wanted.Verdict, detail string) Step {
	s.Refusal = Refusal{Verdict: verdict, Detail: detail}
	return s
}

func (at position) isMovedBy(step Step) bool {
	return step.Reason != Accept || step.Entry != at.entry || step.Refusal.Verdict != ""
}

// released returns the Entry of a Slot that is no longer anybody's. It keeps its Note.
func (at position) released() record.Entry {
	entry := emptyEntry(at.entry.Slot)
	entry.Note = at.entry.Note
	return entry
}

// isProtected reports whether the Node's value marks the control plane, or is otherwise out of reach.
func (at position) isProtected() bool {
	return at.entry.Kind == keys.Label && at.has != keys.Absent && keys.TierOf(at.entry.Key, at.has.Text()) == keys.Protected
}

// isUnknown reports whether the Slot must keep what it has, because nobody knows what it should have.
// A Node that has never been labelled has nothing to keep: only its kubelet can have set the Slot.
func (p planner) isUnknown(at position) bool {
	if p.want.Tagless && p.Stage.MayHavePods() && at.has != keys.Absent {
		return true
	}
	return at.want.Unknown && p.wasLabelled()
}

func (p planner) wasLabelled() bool {
	return p.Stage == join.Running || record.IsSealed(p.node)
}
