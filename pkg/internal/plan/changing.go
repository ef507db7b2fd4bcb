package plan

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rules"
)

// Some facts change while a Node runs. This file deals with the two things that follow:
//
//   - Such a fact may be unread. The keys that depend on it are then undecided, and stay as they are.
//   - A change that such a fact causes is no mistake, unlike one that comes from the configuration
//     or a tag. To tell the two apart, the record has the basis of each such key.

// firstAnswerTime is how long after its creation a Node may get its first answers past the limit.
const firstAnswerTime = 10 * time.Minute

// basis is a digest of all that decides a Slot, apart from the values of the facts that change.
// It is empty for a Slot in which those have no say.
type basis string

const basisBytes = 6

// changingEntry is a rule entry that depends on a fact that changes, and that no other fact rules out.
type changingEntry struct {
	rules.Entry
	kind Kind
	// rule is the rule's index.
	rule int
	// key is empty if a fact that changes is part of it.
	key       string
	undecided bool
	basis     basis
}

func (c changingEntry) mayGive(slot Slot) bool {
	kind, key, effect := slot.parts()
	return c.kind == kind && c.Effect == effect && (key == c.key || c.key == "" && c.KeyPattern.MatchString(key))
}

func changingEntries(p *policy.Policy, instance *machine.Instance) (entries []changingEntry) {
	// steady shows the instance as if no fact that changes had been read.
	steady := func(fact rules.Fact) (string, rules.Presence) {
		if p.Changes(fact) {
			return "", rules.Unread
		}
		return instance.Fact(fact)
	}
	for i, rule := range p.Rules {
		for entry, o := range entriesOf(rule) {
			if entry.Formula == "" || fateOf(rule, entry, steady) == rules.Absent {
				continue
			}
			c := changingEntry{Entry: entry, kind: o.Kind, rule: i, undecided: fateOf(rule, entry, instance.Fact) == rules.Unread}
			c.key, _ = entry.Key.Expand(steady)
			inputs := fmt.Sprint(c.kind, entry.Effect, entry.Formula, p.SanitizeValues)
			for _, fact := range entry.Facts() {
				value, _ := steady(fact)
				inputs += "\n" + value
			}
			c.basis = basis(digest(inputs, basisBytes))
			entries = append(entries, c)
		}
	}
	return entries
}

// fateOf says whether a rule gives one of its entries.
func fateOf(rule rules.Rule, entry rules.Entry, lookup rules.Lookup) rules.Presence {
	condition, decided := unmet(rule, lookup)
	_, presence := lacks(entry, lookup)
	switch {
	case condition != nil && decided || presence == rules.Absent:
		return rules.Absent
	case condition != nil:
		return rules.Unread
	default:
		return presence
	}
}

// entriesFor returns the changing entries that have a say in a Slot.
func (w *wanted) entriesFor(slot Slot) (entries []changingEntry) {
	for _, entry := range w.changing {
		if entry.mayGive(slot) && w.mayHave(slot) {
			entries = append(entries, entry)
		}
	}
	return entries
}

// mayHave reports whether the Node could get the Slot at all.
func (w *wanted) mayHave(slot Slot) bool {
	kind, key, _ := slot.parts()
	return !w.denied.Match(key) && (kind == KindTaint || !w.impostor)
}

// isUndecided reports whether an unread fact could give the Slot another value.
func (w *wanted) isUndecided(slot Slot) bool {
	return slices.ContainsFunc(w.entriesFor(slot), func(entry changingEntry) bool {
		winner := w.winnerOf(slot)
		return entry.undecided && (winner == nil || !winner.FromRule || winner.rule <= entry.rule)
	})
}

// mayPlan reports whether the Slot is planned, or may be once all facts are read.
func (w *wanted) mayPlan(slot Slot) bool {
	return w.plans(slot) || w.isUndecided(slot)
}

// settleUndecided decides what becomes of the undecided keys. They stay on a Node that has been
// labelled. On any other, only its kubelet can have set them.
func (e *edit) settleUndecided() {
	if IsSealed(e.node) || e.phase == Running && !e.past.New {
		e.want.keepUndecided()
		return
	}
	e.want.takeUnreadAsAbsent()
	if e.before != nil {
		e.before.takeUnreadAsAbsent()
	}
}

// keepUndecided takes the undecided keys out of a running Node's plan. A tag or an earlier
// rule may give such a key, but that is only what a joining Node has until the answer comes.
func (w *wanted) keepUndecided() {
	for i := range w.outcomes {
		o := &w.outcomes[i]
		if slot := o.slot(); len(w.changing) > 0 && o.Verdict == Applied && w.isUndecided(slot) {
			o.refuse(Unread, "a rule that depends on an unread fact may set the same key, so that stays as it is")
			w.withdraw(slot)
		}
	}
}

func (w *wanted) takeUnreadAsAbsent() {
	for i := range w.changing {
		w.changing[i].undecided = false
	}
}

// awaited returns what stands for each undecided entry in a Node's notes.
func (w *wanted) awaited() (marks []basis) {
	for _, entry := range w.changing {
		if entry.undecided {
			marks = append(marks, w.markOf(entry))
		}
	}
	return marks
}

// markOf changes with anything but a fact that could change the entry's key, so that a later
// mistake does not pass for the answer that was awaited.
func (w *wanted) markOf(entry changingEntry) basis {
	if entry.key == "" {
		return entry.basis
	}
	slot := Outcome{Kind: entry.kind, Key: entry.key, Effect: entry.Effect}.slot()
	return basis(digest(string(entry.basis+w.basisOf(slot)), basisBytes))
}

func (w *wanted) basisOf(slot Slot) basis {
	entries := w.entriesFor(slot)
	if len(entries) == 0 {
		return ""
	}
	var inputs string
	for _, entry := range entries {
		inputs += string(entry.basis)
	}
	for _, o := range w.outcomes {
		if !o.changing && o.slot() == slot {
			// It matters which of the entries this value overrides.
			firstLater := slices.IndexFunc(entries, func(entry changingEntry) bool { return !o.FromRule || entry.rule >= o.rule })
			inputs += fmt.Sprintf("\n%d %s", firstLater, o.Value)
		}
	}
	return basis(digest(inputs, basisBytes))
}

// recordBases brings the record's bases in line with the planned Node. A key that has yet to
// follow the plan keeps the basis that it had.
func (e *edit) recordBases() {
	if len(e.want.changing)+len(e.record.bases) == 0 || e.uncertain {
		return
	}
	for _, o := range e.want.outcomes {
		if slot := o.slot(); o.Verdict == Applied && valueAt(e.node, slot) == valueOf(o.Value) {
			e.record.bases[slot] = e.want.basisOf(slot)
		}
	}
	maps.DeleteFunc(e.record.bases, func(slot Slot, b basis) bool {
		return b == "" || !e.record.ownsSlot(slot) || valueAt(e.node, slot) == Absent
	})
}

// followsFact reports whether nothing but a fact that changes has caused the change.
func (r Result) followsFact(c Change) bool {
	now := r.want.basisOf(c.Slot)
	if now == "" {
		return false
	}
	if c.From != Absent {
		return r.owned.bases[c.Slot] == now
	}
	// The record has nothing on a key that the Node lacks, so ask the previous read.
	return r.before != nil && !r.before.mayPlan(c.Slot) && r.before.basisOf(c.Slot) == now
}

// wasAwaited reports whether the change comes from the answer that the Node got its first plan without.
func (r Result) wasAwaited(c Change) bool {
	return slices.ContainsFunc(r.want.entriesFor(c.Slot), func(entry changingEntry) bool {
		return slices.Contains(r.earlier.Awaits, r.want.markOf(entry))
	})
}

// isEarly reports whether an answer that was awaited still passes the limit.
func (r Result) isEarly() bool {
	return r.past.Now.Sub(r.original.CreationTimestamp.Time) < firstAnswerTime
}

// HasUndecided reports whether the plan leaves keys as they are because a fact is unread.
func (r Result) HasUndecided() bool {
	return len(r.awaited) > 0
}

// LeavesUndecided reports whether the plan leaves the edit's key as it is because a fact is unread.
func (r Result) LeavesUndecided(edit policy.Edit) bool {
	if edit.Effect != "" {
		return r.want.isUndecided(Outcome{Kind: KindTaint, Key: edit.Key, Effect: edit.Effect}.slot())
	}
	return r.want.isUndecided(slotOf(KindLabel, edit.Key)) || r.want.isUndecided(slotOf(KindAnnotation, edit.Key))
}
