package plan

import (
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
)

// HasOwnNoSchedule reports whether the labeler has given the Node a NoSchedule taint.
func HasOwnNoSchedule(p *policy.Policy, node *v1.Node) bool {
	owned, _ := readRecord(p, node, nil)
	return slices.ContainsFunc(node.Spec.Taints, func(t v1.Taint) bool {
		_, ours := owned.taints[idOf(t)]
		return ours && t.Effect == v1.TaintEffectNoSchedule
	})
}

func (e *edit) findTaint(id taintID) int {
	return slices.IndexFunc(e.node.Spec.Taints, func(t v1.Taint) bool { return idOf(t) == id })
}

func (e *edit) removeTaints() {
	for id, value := range e.record.taints {
		i := e.findTaint(id)
		switch {
		case i < 0 || e.node.Spec.Taints[i].Value != value:
			// Someone removed or replaced it, and their decision stands.
			delete(e.record.taints, id)
			e.record.passed.Insert(id)
		case e.taintRevoked(id) && !e.standsInForNoExecute(e.node.Spec.Taints[i]):
			delete(e.record.taints, id)
			e.node.Spec.Taints = slices.Delete(e.node.Spec.Taints, i, i+1)
		}
	}
	for id := range e.record.passed {
		// Keep the entry for another agent's taint while its tag exists, since removing the
		// entry is not worth a write.
		if !e.taintRevoked(id) || e.want.has(func(o Outcome) bool { return o.Verdict == ForeignTaint && idOf(o.taint()) == id }) {
			continue
		}
		removedByHand := e.findTaint(id) < 0 && !id.slot().isNoExecute()
		if !removedByHand || !e.isStandIn(id) && !e.remembersByHand(id.slot()) {
			e.record.passed.Delete(id)
		}
	}
	for id := range e.record.standIns {
		_, owned := e.record.taints[id.asNoSchedule()]
		awaitsRemoval := owned && e.want.taints[id.asNoSchedule()] == nil
		if !awaitsRemoval && (e.taintRevoked(id) || e.findTaint(id) >= 0) {
			e.record.standIns.Delete(id)
		}
	}
}

// isStandIn reports whether the taint takes the place of a NoExecute that is still planned.
func (e *edit) isStandIn(id taintID) bool {
	for strong := range e.record.standIns {
		if strong.asNoSchedule() == id && !e.taintRevoked(strong) {
			return true
		}
	}
	return false
}

func (e *edit) taintRevoked(id taintID) bool {
	return e.before != nil && !e.before.mayPlan(id.slot()) && !e.want.mayPlan(id.slot())
}

// standsInForNoExecute reports whether the taint's tag was tightened to NoExecute, which a
// running Node does not get. Removing the old taint as well would let pods onto a Node
// that the operator meant to keep them off.
func (e *edit) standsInForNoExecute(taint v1.Taint) bool {
	taint.Effect = v1.TaintEffectNoExecute
	strong := idOf(taint)
	planned := e.want.taints[strong] != nil || e.record.standIns.Has(strong) && !e.taintRevoked(strong)
	return planned && e.findTaint(strong) < 0
}

func (e *edit) setTaints() {
	for _, id := range slices.Sorted(maps.Keys(e.want.taints)) {
		o, i := e.want.taints[id], e.findTaint(id)
		value, owned := e.record.taints[id]
		evicts := o.Effect == v1.TaintEffectNoExecute && e.phase == Running
		switch {
		case owned && (value == o.Value || e.uncertain):
		case owned && evicts:
			o.refuse(WouldEvict, "changing a NoExecute taint would evict pods; it reaches new Nodes only, so replace this one")
		case owned:
			e.node.Spec.Taints[i].Value, e.record.taints[id] = o.Value, o.Value
		case i >= 0 && e.node.Spec.Taints[i].Value == o.Value && e.adopts(o):
			e.record.taints[id] = o.Value
			e.record.passed.Delete(id)
		case i >= 0:
			e.pass(o)
			if e.node.Spec.Taints[i].Value != o.Value {
				o.refuse(LeftAlone, "the Node has a taint with this key and effect from elsewhere, which stays")
			}
		case evicts && (e.record.standIns.Has(id) || e.wasRemoved(o)):
			e.standIn(o)
		case e.record.passed.Has(id):
			o.refuse(LeftAlone, "someone removed this taint, or it is a NoExecute that came after the Node opened; add it with kubectl taint")
		case evicts:
			e.pass(o)
			e.noteRefused(o)
			o.refuse(WouldEvict, "NoExecute is never added to a running Node; use NoSchedule, or replace the Node")
		default:
			e.node.Spec.Taints = append(e.node.Spec.Taints, o.taint())
			e.record.taints[id] = o.Value
		}
	}
}

// noteRefused lists what a joining Node gets and this one does not: the NoExecute, and the loss
// of the NoSchedule that it replaces.
func (e *edit) noteRefused(o *Outcome) {
	id := idOf(o.taint())
	e.refused = append(e.refused, Change{Kind: KindTaint, Key: o.Key, Slot: id.slot(), To: valueOf(o.Value)})
	if value, kept := e.record.taints[id.asNoSchedule()]; kept && e.want.taints[id.asNoSchedule()] == nil {
		e.refused = append(e.refused, Change{Kind: KindTaint, Key: o.Key, Slot: id.asNoSchedule().slot(), From: valueOf(value)})
	}
}

// pass records a planned taint that is not the labeler's to add.
func (e *edit) pass(o *Outcome) {
	if strings.HasPrefix(o.Key, "node.kubernetes.io/") {
		// Records from earlier releases leave out the taints of this domain. Adding one is not
		// worth a write of its own, so it is lazy.
		e.lazy.passed.Insert(idOf(o.taint()))
	} else {
		e.record.passed.Insert(idOf(o.taint()))
	}
}
