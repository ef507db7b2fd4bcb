package plan

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
)

// Past is what the planner knows about a Node's earlier states, beyond the Node itself.
type Past struct {
	// Baseline is nil if there is no disruption limit. The plan then starts from the Node as
	// it is, and notes only overwritten values and removed NoExecute taints.
	Baseline *Baseline
	// Horizon is the time of the oldest change that can still be undone.
	Now, Horizon time.Time
	// New is set for a Node that has not been labelled since it registered. Its kubelet may have
	// made up its notes and its record.
	New bool
	// Installing is set during a first install, which is no mistake to be undone.
	Installing bool
	// Fleet must be set if Baseline is.
	Fleet Fleet
}

// Fleet is what the other Nodes have to do with one Node's undo.
type Fleet interface {
	// ApprovedAt returns when a change of the Slot was last approved on any Node.
	ApprovedAt(Slot) time.Time
	// FollowsBack reports whether the change takes back a mistake that the Node has no note of.
	FollowsBack(Change, Follower) bool
}

// Follower is what a Node's notes say about its past with one Slot.
type Follower struct {
	Opened time.Time
	// Changed is when the labeler last changed the Slot, if it has. Followed is set if the
	// Node then followed others back.
	Changed  time.Time
	Followed bool
}

// Weight is what a change means for the disruption limit.
type Weight int

const (
	// Repair puts back what someone else has changed, or tidies up after the labeler.
	Repair Weight = iota
	// Addition sets a label or an annotation that the Node did not have.
	Addition
	// Exempt is a removal because a fact has changed, or a new Node's first answer for such a fact.
	Exempt
	// Undo takes a key back to what it was before an unapproved change.
	Undo
	// Approved would be a disruption or an addition, but is among the policy's approved changes.
	Approved
	// Disruption is any other change. Only it is limited.
	Disruption
	// Doubtful would be no disruption, had someone not set the key since the labeler first saw
	// the Node. That may have been the kubelet.
	Doubtful
)

// Disrupts reports whether the limit applies.
func (w Weight) Disrupts() bool {
	return w >= Disruption
}

// weigh says what a change of a running Node amounts to. It measures the change from the
// baseline value, and so may correct its Action and From.
func (r Result) weigh(p *policy.Policy, c Change) Change {
	a := r.past.Baseline
	if a != nil && c.Kind != KindTaint && r.owned.owns(c.Kind, c.Key) {
		c.From = valueIn(a.entries(c.Kind), c.Key)
		if c.Action == Add && c.From != Absent {
			c.Action = Update
		}
	}
	if c.From == c.To || c.Kind == KindTaint && p.IsHold(c.Key) || a != nil && c.To != Absent && a.accepted[c.Slot] == c.To {
		c.Weight = Repair
		return c
	}
	edit, adds := r.editOf(c), c.From == Absent && c.Kind != KindTaint
	awaited := r.wasAwaited(c)
	c.ByFact = awaited || r.followsFact(c)
	if awaited && r.isEarly() || c.ByFact && edit.Removes {
		c.Weight = Exempt
		return c
	}
	if !adds {
		c.Edit = edit
	}
	switch {
	case !c.ByFact && (r.undone(r.earlier, c) >= 0 || r.past.followsBack(r.original, r.earlier, c)):
		c.Weight = Undo
	case p.Approved.Cover(edit):
		c.Weight = Approved
	case adds:
		c.Weight = Addition
	case a != nil && a.mayBeKubelets(c):
		c.Weight = Doubtful
	default:
		c.Weight = Disruption
	}
	return c
}

// editOf returns a change as an operator would approve it. Giving someone else's value back
// counts as the removal that causes it.
func (r Result) editOf(c Change) policy.Edit {
	edit := policy.Edit{Key: c.Key, Removes: c.To == Absent || !r.want.plans(c.Slot)}
	if !edit.Removes {
		edit.Value = c.To.text()
	}
	_, _, edit.Effect = c.Slot.parts()
	return edit
}

// undone returns the index of the note that the change goes back to, or -1.
func (r Result) undone(n notes, c Change) int {
	if len(n.Keys) == 0 || r.past.Baseline == nil {
		return n.undoneBy(c, time.Time{})
	}
	return n.undoneBy(c, r.past.Fleet.ApprovedAt(c.Slot))
}

func (p Past) followsBack(node *v1.Node, n notes, c Change) bool {
	if p.Baseline == nil {
		return false
	}
	follower := Follower{Opened: node.CreationTimestamp.Time}
	if n.Opened != 0 {
		follower.Opened = time.Unix(n.Opened, 0)
	}
	for _, entry := range n.Keys {
		if entry.Slot == c.Slot && entry.Kind != byHand {
			follower.Changed, follower.Followed = time.Unix(entry.At, 0), entry.Final
		}
	}
	return p.Fleet.FollowsBack(c, follower)
}

// notesAfter returns the Node's notes once these changes are made.
func (r Result) notesAfter(changes []Change) notes {
	n, now := r.earlier, r.past.Now.Unix()
	n.Awaits = slices.DeleteFunc(slices.Clone(n.Awaits), func(b basis) bool { return !slices.Contains(r.awaited, b) })
	if r.past.Installing {
		n.Awaits = r.awaited
	}
	for _, c := range changes {
		entry := note{Slot: c.Slot, Was: c.From, At: now}
		if c.Kind != KindTaint && c.From != Absent && !r.owned.owns(c.Kind, c.Key) {
			entry.Kind = overwritten
		}
		back := r.undone(n, c)
		switch {
		case c.Weight == Repair:
			continue
		case back >= 0:
			n = n.backTo(back)
			continue
		case c.Kind != KindTaint && !r.recorded.owns(c.Kind, c.Key):
			// The key is someone else's again.
			n = n.without(func(old note) bool { return old.Slot == c.Slot && old.Kind == overwritten })
		}
		if c.ByFact && entry.Kind != overwritten {
			continue
		}
		// A Node that has followed others back is marked, so that it does so only once.
		entry.Final = c.Weight == Undo || r.past.Installing
		if entry.changesThePlan() || r.past.Baseline != nil && !r.past.Installing {
			n = n.with(entry)
		}
	}
	for _, slot := range r.byHand {
		if _, noted := n.last(slot, byHand); !noted {
			n = n.with(note{Slot: slot, At: now, Kind: byHand})
		}
	}
	if len(n.Keys) > 0 {
		n = n.without(func(entry note) bool { return entry.Kind == byHand && r.want.plans(entry.Slot) })
	}
	if r.approved {
		return n.approved(func(note) bool { return true })
	}
	if endorsed := r.endorsedBy(changes); len(endorsed) > 0 {
		return n.approved(func(entry note) bool { return slices.Contains(endorsed, entry.Slot) })
	}
	return n
}

// Endorsed returns the Slots that the policy's approved changes make final: their own, and
// those of the additions that came with them, as in a rename.
func (r Result) Endorsed() []Slot {
	return r.endorsedBy(r.Planned)
}

func (r Result) endorsedBy(changes []Change) (slots []Slot) {
	if !slices.ContainsFunc(changes, func(c Change) bool { return c.Weight == Approved }) {
		return nil
	}
	for _, c := range changes {
		if c.Weight == Approved || c.Weight == Addition {
			slots = append(slots, c.Slot)
		}
	}
	// The new name of a rename may have been added long before the old one may go.
	if !slices.ContainsFunc(changes, func(c Change) bool { return c.Weight == Approved && c.Edit.Removes }) {
		return slots
	}
	for _, entry := range r.earlier.Keys {
		if kind, _ := entry.Slot.split(); entry.Was == Absent && entry.Kind == changed && kind != KindTaint {
			slots = append(slots, entry.Slot)
		}
	}
	return slots
}

// Approved returns the plan as it is written with an approval, and the Slots that can then
// no longer be undone.
func (r Result) Approved() (Result, []Slot) {
	var slots []Slot
	for _, entry := range r.notes.Keys {
		// A note on any other key is not about this change, and may be forged.
		if r.want.plans(entry.Slot) || slices.ContainsFunc(r.Planned, func(c Change) bool { return c.Slot == entry.Slot }) {
			slots = append(slots, entry.Slot)
		}
	}
	r.approved, r.Node = true, editable(r.Node)
	return r.finished(), slices.Compact(slots)
}

// ValueOf returns what the plan gives a Slot. For a taint, that is what a new Node would get,
// since a running one may not follow.
func (r Result) ValueOf(slot Slot) Value {
	kind, key := slot.split()
	if kind != KindTaint || r.want.isUndecided(slot) {
		return valueAt(r.Node, slot)
	}
	if o := r.want.taints[taintID(key)]; o != nil {
		return valueOf(o.Value)
	}
	return Absent
}
