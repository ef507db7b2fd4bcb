package wanted

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rules"
)

// Some facts change while a Node runs. Two things follow from that:
//
//   - Such a fact may be unread. The Slots that depend on it are then unknown.
//   - A change that such a fact causes is no mistake, unlike one that comes from the configuration
//     or from a tag. The two are told apart by the Slot's basis: if that is as it was, then only
//     a fact can have changed.

// changingEntry is a rule entry that depends on a fact that changes, and that no other fact rules out.
type changingEntry struct {
	rules.Entry
	// slot has no Key if a fact that changes is part of the key.
	slot keys.Slot
	// rule is the rule's index.
	rule int
	// unread is set if an unread fact decides whether the entry applies, or what it gives.
	unread bool
	// alarmed is set if the entry would give something else to an instance with which all is well.
	alarmed bool
	basis   string
}

func changingEntries(p *policy.Policy, instance *machine.Instance) (entries []changingEntry) {
	steady := func(fact rules.Fact) (string, rules.Presence) {
		if p.Changes(fact) {
			return "", rules.Unread
		}
		return instance.Fact(fact)
	}
	well := func(fact rules.Fact) (string, rules.Presence) {
		if p.Changes(fact) {
			return p.WhenWell(fact)
		}
		return instance.Fact(fact)
	}
	for i, rule := range p.Rules {
		for slot, entry := range rule.Slots() {
			if entry.Formula == "" || rule.Yield(entry, steady).Presence == rules.Absent {
				continue
			}
			slot.Key, _ = entry.Key.Expand(steady)
			now := rule.Yield(entry, instance.Fact)
			entries = append(entries, changingEntry{
				Entry: entry, slot: slot, rule: i,
				unread:  now.Presence == rules.Unread,
				alarmed: now.Presence != rules.Unread && now != rule.Yield(entry, well),
				basis:   basisOfEntry(p, slot, entry, steady),
			})
		}
	}
	return entries
}

func (c changingEntry) mayGive(slot keys.Slot) bool {
	if c.slot.Key != "" {
		return slot == c.slot
	}
	return slot.Kind == c.slot.Kind && slot.Effect == c.slot.Effect && c.KeyPattern.MatchString(slot.Key)
}

// overrides reports whether the entry takes precedence over an outcome, which may be nil.
func (c changingEntry) overrides(o *Outcome) bool {
	return o == nil || !o.FromRule || o.Rule <= c.rule
}

// entriesFor returns the changing entries that have a say in a Slot.
func (w *Node) entriesFor(slot keys.Slot) (entries []changingEntry) {
	if w.impostor && slot.Kind != keys.Taint {
		return nil
	}
	for _, entry := range w.changing {
		if entry.mayGive(slot) && !w.policy.Denied.Match(slot.Key) {
			entries = append(entries, entry)
		}
	}
	return entries
}

// HasUnread reports whether some Slot is unknown because a fact that changes is unread.
func (w *Node) HasUnread() bool {
	return slices.ContainsFunc(w.changing, func(entry changingEntry) bool { return entry.unread })
}

// A Node's record holds the bases, so the two functions below are a stored format. A release that
// worked them out otherwise would write to every Node that has such a Slot.

func basisOfEntry(p *policy.Policy, slot keys.Slot, entry rules.Entry, steady rules.Lookup) string {
	inputs := fmt.Sprint(slot.Kind, entry.Effect, entry.Formula, p.SanitizeValues)
	for _, fact := range entry.Facts() {
		value, _ := steady(fact)
		inputs += "\n" + value
	}
	return digest(inputs)
}

func (w *Node) basisOf(slot keys.Slot, entries []changingEntry) string {
	if len(entries) == 0 {
		return ""
	}
	var inputs string
	for _, entry := range entries {
		inputs += entry.basis
	}
	for i := range w.Outcomes {
		if o := &w.Outcomes[i]; !o.changing && o.Slot == slot {
			// It matters which of the entries can override this value.
			first := slices.IndexFunc(entries, func(entry changingEntry) bool { return entry.overrides(o) })
			inputs += fmt.Sprintf("\n%d %s", first, o.Value)
		}
	}
	return digest(inputs)
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:6])
}
