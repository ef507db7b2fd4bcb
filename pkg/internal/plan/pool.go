package plan

import (
	"cmp"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/record"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/wanted"
)

// A running Node notes what a Slot was before a mistake. A Node that opens with the mistake has no
// such past, so it takes the Note of its pool. That is the only way in which one Node bears on the
// plan of another.

// Peer is what a running Node shows to the younger Nodes of its pool.
type Peer struct {
	// Rank is higher for a Node that opened later.
	Rank int
	// MayTakeNotes is set for a Node that has only just opened itself.
	MayTakeNotes bool

	entries entries
	// offers has the Slots that the Node has noted, or that wait for a change that would be noted.
	// It is sorted by Slot. A map would take many times the memory, on each of thousands of Nodes.
	offers []offer
}

// offer is a Note, with the value that is wanted in place of what it says.
type offer struct {
	slot   keys.Slot
	wanted keys.Value
	note   *record.Note
}

// PeerOf returns the Peer of a Node that has this Ledger now. waiting has the Steps that are
// not yet applied.
func PeerOf(want *wanted.Node, ledger Ledger, waiting []Step) Peer {
	peer := Peer{entries: ledger.entries}
	willBeNoted := Filter(waiting, func(s Step) bool { return s.Reason == Disrupt && isOffered(s.Entry) })
	for _, entry := range ledger.with(willBeNoted).list() {
		if isOffered(entry) {
			peer.offers = append(peer.offers, offer{slot: entry.Slot, wanted: want.Of(entry.Slot).Value, note: entry.Note})
		}
	}
	return peer
}

func isOffered(entry record.Entry) bool {
	return entry.Note != nil && entry.Note.Kind != record.ByHand
}

// offerOf is for a Slot that is among the Peer's offers.
func (p Peer) offerOf(slot keys.Slot) offer {
	i, _ := slices.BinarySearchFunc(p.offers, slot, func(o offer, slot keys.Slot) int { return o.slot.Compare(slot) })
	return p.offers[i]
}

// HasOffers reports whether the Node has any Note for others to take.
func (p Peer) HasOffers() bool { return len(p.offers) > 0 }

// OffersTheSame reports whether two Peers have Notes for the same values.
func (p Peer) OffersTheSame(other Peer) bool {
	return slices.EqualFunc(p.offers, other.offers, func(a, b offer) bool { return a.slot == b.slot && a.wanted == b.wanted })
}

// hasUnnoted reports whether the Node has the value, and has no Note of having had another.
func (p Peer) hasUnnoted(slot keys.Slot, value keys.Value, undo record.Span) bool {
	if slot.Effect == v1.TaintEffectNoExecute && value == keys.Absent && !p.hasUnnoted(slot.WithEffect(v1.TaintEffectNoSchedule), value, undo) {
		// The Node has, or has just lost, the taint's stand-in.
		return false
	}
	entry := p.entries.of(slot)
	return entry.Value == value && !undo.Has(entry.Note)
}

// WithPoolNotes returns the Steps of a Node that has just opened, or is opening, along with the Notes
// that it takes from the older Nodes of its pool. It takes one if they have the Slot noted or waiting
// for the same value as this Node has, and none of them has that value without a Note.
func WithPoolNotes(steps []Step, want *wanted.Node, ledger Ledger, node *v1.Node, older []Peer, undo record.Span) []Step {
	offering := peersOffering(want, older, undo)
	if len(offering) == 0 {
		return steps
	}
	last := make(map[keys.Slot]int, len(steps))
	for i, step := range steps {
		last[step.Slot] = i
	}
	steps = slices.Clone(steps)
	for _, slot := range slices.SortedFunc(maps.Keys(offering), keys.Slot.Compare) {
		if isVetoed(slot, offering[slot][0], older, undo) {
			continue
		}
		note := commonestNote(slot, offering[slot])
		if i, hasStep := last[slot]; hasStep {
			steps[i] = steps[i].taking(note)
		} else if entry := ledger.of(slot); entry.Note == nil {
			steps = append(steps, position{entry: entry, has: keys.ValueOn(node, slot)}.stay().taking(note))
		}
	}
	return steps
}

// peersOffering returns, for each Slot, the Peers that have a Note for what this Node is to have,
// the oldest first.
func peersOffering(want *wanted.Node, older []Peer, undo record.Span) map[keys.Slot][]*Peer {
	offering := map[keys.Slot][]*Peer{}
	for i := range older {
		for _, o := range older[i].offers {
			if w := want.Of(o.slot); w.Value == o.wanted && !w.Unknown && undo.Has(o.note) {
				offering[o.slot] = append(offering[o.slot], &older[i])
			}
		}
	}
	for slot, peers := range offering {
		slices.SortFunc(peers, func(a, b *Peer) int {
			return cmp.Or(cmp.Compare(a.Rank, b.Rank), cmp.Compare(a.offerOf(slot).note.At, b.offerOf(slot).note.At))
		})
	}
	return offering
}

// commonestNote returns the Note of the value that most of the Peers had from the labeler, or else
// of the oldest one's. The few Nodes that an earlier change reached before it was approved still
// have a Note from before that change, which is not what the pool would go back to.
func commonestNote(slot keys.Slot, peers []*Peer) *record.Note {
	given := func(peer *Peer) keys.Value {
		if note := peer.offerOf(slot).note; note.Kind != record.Overwritten {
			return note.Was
		}
		return keys.Absent
	}
	counts := map[keys.Value]int{}
	for _, peer := range peers {
		counts[given(peer)]++
	}
	return slices.MaxFunc(peers, func(a, b *Peer) int { return counts[given(a)] - counts[given(b)] }).offerOf(slot).note
}

// isVetoed reports whether the value is nothing new in the pool. A Peer that may yet take the same
// Note does not show that.
func isVetoed(slot keys.Slot, from *Peer, older []Peer, undo record.Span) bool {
	value := from.offerOf(slot).wanted
	return slices.ContainsFunc(older, func(peer Peer) bool {
		willTakeIt := peer.MayTakeNotes && peer.Rank > from.Rank
		return !willTakeIt && peer.hasUnnoted(slot, value, undo)
	})
}

// taking returns the Step with a pool's Note, unless it is a change with a past of its own.
func (s Step) taking(note *record.Note) Step {
	hasOwnPast := s.Entry.Note != nil || s.Unconfirmed || !s.IsNoOp() && s.Reason != Open
	if hasOwnPast {
		return s
	}
	taken := *note
	switch {
	case note.Was != keys.Absent && note.Was == s.To:
		// The Node has the old value from someone else, and the undo must not take that over.
		taken.Kind = record.Overwritten
	case note.Was == keys.Absent || note.Kind == record.Overwritten:
		// The Slot was not the labeler's, so going back gives this Node what it had itself.
		taken.Was, taken.Kind = s.Entry.Found, record.Changed
		if s.Entry.Found != keys.Absent {
			taken.Kind = record.Overwritten
		}
	}
	s.Entry.Note = &taken
	if s.Reason == Accept {
		s.Reason = Record
	}
	return s
}
