package plan

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
)

// This file has the ways in which a Node's notes change its plan.

// theirValue returns the value of someone else's that the labeler has lately overwritten,
// or Absent.
func (e *edit) theirValue(kind Kind, key string) Value {
	if len(e.notes.Keys) == 0 {
		return Absent
	}
	entry, _ := e.notes.last(slotOf(kind, key), overwritten)
	if kind == KindAnnotation {
		return entry.Was
	}
	text := entry.Was.text()
	if keys.InNamespace(key) || keys.TierOf(key, text) == keys.Protected || len(validation.IsValidLabelValue(text)) > 0 ||
		isGuarded(key) && e.record.overwritten[key] != overwriteOf(text, time.Unix(entry.At, 0)) {
		return Absent
	}
	return entry.Was
}

// overwrite is the record's word that a note on a guarded label is genuine. Its time is
// rounded down, so that Nodes that changed together keep the same seal.
type overwrite struct {
	Was string `json:"was"`
	At  int64  `json:"at"`
}

func overwriteOf(was string, at time.Time) overwrite {
	return overwrite{Was: was, At: at.Truncate(10 * time.Minute).Unix()}
}

// setEntry gives a label or an annotation its planned value. The key becomes the labeler's,
// unless that is the value that someone else had given it.
func (e *edit) setEntry(o *Outcome) {
	entries := metadataOf(e.node, o.Kind)
	was, present := entries[o.Key]
	entries[o.Key] = o.Value
	switch owned := e.record.owns(o.Kind, o.Key); {
	case o.Kind == KindLabel && keys.InNamespace(o.Key):
	case owned && e.theirValue(o.Kind, o.Key) == valueOf(o.Value):
		e.record.disown(o.Kind, o.Key)
	case !owned:
		e.record.keysOf(o.Kind).Insert(o.Key)
		if present && e.phase == Running && !kubeletMaySet(o.Kind, o.Key) {
			e.record.overwritten[o.Key] = overwriteOf(was, e.past.Now)
		}
	}
}

// revokeEntry takes away a label or an annotation that is no longer planned.
func (e *edit) revokeEntry(kind Kind, key string) {
	setIn(metadataOf(e.node, kind), key, e.theirValue(kind, key))
	e.record.disown(kind, key)
}

// remembersByHand reports whether to keep the record's entry about a change that someone
// made by hand, although its tag is gone. The tag may have gone by mistake.
func (e *edit) remembersByHand(slot Slot) bool {
	if e.past.Baseline == nil {
		return false
	}
	if !slices.ContainsFunc(e.expired, func(entry note) bool { return entry.Slot == slot && entry.Kind == byHand }) {
		e.byHand = append(e.byHand, slot)
	}
	return true
}

// wasRemoved reports whether a running Node lacks this NoExecute taint because of a mistake:
// the labeler has lately removed it, or the Node opened while it was not planned.
func (e *edit) wasRemoved(o *Outcome) bool {
	slot := idOf(o.taint()).slot()
	entry, _ := e.notes.last(slot, changed)
	return entry.Was != Absent || e.past.followsBack(e.node, e.notes, Change{Kind: KindTaint, Key: o.Key, Slot: slot, To: valueOf(o.Value)})
}

// standIn keeps new pods off a Node that cannot have its NoExecute taint back.
func (e *edit) standIn(o *Outcome) {
	id := idOf(o.taint())
	e.record.standIns.Insert(id)
	e.record.passed.Insert(id)
	o.refuse(Weakened, "the Node lost this taint by mistake, and it would evict pods now, so the Node has it as NoSchedule; add the NoExecute with kubectl taint, or replace the Node")

	weak := id.asNoSchedule()
	_, owned := e.record.taints[weak]
	switch i := e.findTaint(weak); {
	case e.want.taints[weak] != nil || e.record.passed.Has(weak):
	case i < 0:
		e.node.Spec.Taints = append(e.node.Spec.Taints, v1.Taint{Key: o.Key, Value: o.Value, Effect: v1.TaintEffectNoSchedule})
		e.record.taints[weak] = o.Value
	case owned:
		e.node.Spec.Taints[i].Value, e.record.taints[weak] = o.Value, o.Value
	}
}

// asNoExecute counts the change of a stand-in as one of the taint that it stands in for.
func (r Result) asNoExecute(c Change) Change {
	strong := idOf(v1.Taint{Key: c.Key, Effect: v1.TaintEffectNoExecute})
	isStandIn := r.owned.standIns.Has(strong) || r.recorded.standIns.Has(strong)
	if !isStandIn || c.taint != strong.asNoSchedule() || r.want.taints[c.taint] != nil {
		return c
	}
	c.Slot = strong.slot()
	if valueAt(r.Node, c.Slot) != Absent {
		// Someone has added the real taint, so the Node loses nothing.
		c.From = c.To
	}
	return c
}
