// Package plan decides what to change on a Node. Given a
// policy, an instance and a Node, it returns the changes to make and a reason for every
// tag. It writes nothing itself, so the controllers, the webhook and the kubectl plugin
// all share it.
package plan

import (
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
)

// Result is the plan for one Node.
type Result struct {
	// Node is the Node as it should be. It shares all but its labels,
	// annotations and taints with the Node that was given.
	Node *v1.Node
	// Changes is what a write of Node would change, apart from the record and the notes.
	Changes []Change
	// Planned has the changes that AWS or the configuration calls for on a running Node, each
	// with its Weight. Unlike Changes, it is measured from the baseline.
	Planned []Change
	// Refused has the changes that a newly planned NoExecute taint makes on joining Nodes only.
	Refused  []Change
	Outcomes []Outcome
	// Identity says why the Node failed the identity check, if it did.
	Identity error
	Record   RecordState

	want wanted
	// before is as in edit, and awaited has the entries that an unread fact leaves undecided.
	before  *wanted
	awaited []basis
	past    Past
	// original is the Node that was given, and base is what the plan started from.
	original, base *v1.Node
	// owned is the record that the Node had, and recorded is that of the planned Node. lazy
	// is as in edit.
	owned, recorded, lazy record
	// earlier has the notes that the Node had, apart from the expired ones, and notes has
	// those of the planned Node.
	earlier, notes notes
	expired        []note
	byHand         []Slot
	approved       bool
}

// ForNode plans the labels, annotations and taints of a Node whose instance has been read.
func ForNode(p *policy.Policy, node *v1.Node, phase Phase, reads machine.Reads, past Past) Result {
	if IsSealed(node) && phase == Creating {
		// A kubelet cannot write a seal, so this Node is being restored, as from a backup.
		// Adding to its record here would break the seal.
		return Result{Node: node, original: node}
	}
	if phase == Returning {
		phase = Running
	}
	e := edit{
		policy: p,
		phase:  phase,
		node:   editable(node),
		past:   past,
		lazy:   newRecord(),
		want:   derive(p, node.Name, reads.Current),
		// An instance without tags may only be new, so nothing is removed. That does not apply
		// if the Node's name is wrong, or a kubelet could keep its labels by claiming such an
		// instance.
		uncertain: reads.Current.Tagless() && nameMatches(p, node.Name, reads.Current),
	}
	switch {
	case e.uncertain || reads.Previous == nil:
	case reads.Previous == reads.Current:
		e.before = &e.want
	case reads.Previous.Tagless() == reads.Current.Tagless():
		before := derive(p, node.Name, reads.Previous)
		e.before = &before
	}
	awaited := e.want.awaited()
	e.settleUndecided()
	r := e.begin(node)
	if r.Record == RecordNewer {
		return Result{Node: node, Record: r.Record}
	}

	e.setLabels()
	e.removeLabels()
	e.setAnnotations()
	e.removeAnnotations()
	if phase != Creating {
		e.removeTaints()
		e.setTaints()
		liftHolds(p, e.node)
	}
	e.quietenRefusals()
	e.recordBases()

	r.before, r.awaited = e.before, awaited
	r.Node, r.Outcomes, r.Identity, r.Refused = e.node, e.want.outcomes, e.want.identity, e.refused
	r.want, r.recorded, r.lazy, r.byHand = e.want, e.record, e.lazy, e.byHand
	switch phase {
	case Running:
		for _, change := range diff(r.base, e.node) {
			r.Planned = append(r.Planned, r.weigh(p, r.asNoExecute(change)))
		}
		return r.finished()
	case Held:
		r.recorded.add(e.lazy)
	}
	r.recorded.write(e.node, phase == Held)
	r.Changes = diff(node, e.node)
	return r
}

// begin reads the record and the notes, and rewinds the Node to its baseline.
func (e *edit) begin(node *v1.Node) Result {
	r := Result{original: node, base: node, past: e.past}
	baseline := e.past.Baseline
	if baseline != nil {
		setIn(e.node.Annotations, RecordAnnotation, valueIn(baseline.annotations, RecordAnnotation))
	}
	r.owned, r.Record = readRecord(e.policy, e.node, e.plannedKeys())
	e.owned, e.record, e.tampered = r.owned, r.owned.clone(), r.Record == RecordTampered

	switch {
	case baseline != nil:
		if r.Record == RecordIntact && valueIn(node.Annotations, RecordAnnotation) != valueIn(e.node.Annotations, RecordAnnotation) {
			r.Record = RecordTampered
		}
		e.rewind(baseline)
		r.base = editable(e.node)
		e.notes, e.expired = baseline.notes.since(e.past.Horizon)
	case e.past.New:
		e.notes, e.claimsOnly = readNotes(node), !IsSealed(node)
		e.notes.Keys = nil
		e.notes.write(e.node)
		if e.phase == Running {
			r.base = editable(e.node)
		}
	case e.phase == Running:
		e.notes, e.expired = readNotes(node).since(e.past.Horizon)
	}
	for _, entry := range e.expired {
		if entry.Kind == byHand && e.want.plans(entry.Slot) {
			e.record.forget(entry)
		}
	}
	r.earlier, r.expired = e.notes, e.expired
	return r
}

// finished puts the record and the notes on a running Node's plan. What is not worth a write
// of its own, such as dropping old notes, is done only if the Node is written anyway. An answer
// that is no longer awaited is worth one, or the next leader would let its own first answer pass.
func (r Result) finished() Result {
	r.notes = r.notesAfter(r.Planned)
	r.recorded.write(r.Node, true)
	setNotes(r.Node, valueIn(r.base.Annotations, NotesAnnotation))
	if !Differs(r.original, r.Node) && slices.Equal(r.notes.Keys, r.earlier.Keys) && len(r.notes.Awaits) >= len(r.earlier.Awaits) {
		r.Changes, r.notes.Keys = nil, slices.Concat(r.expired, r.earlier.Keys)
		return r
	}
	tidied := r.recorded.clone()
	tidied.add(r.lazy)
	for _, entry := range r.expired {
		tidied.forget(entry)
	}
	tidied.write(r.Node, true)
	r.notes.write(r.Node)
	r.Changes = diff(r.original, r.Node)
	return r
}

// Opening returns a joining Node's plan with the time noted, which tells later whether the
// Node opened during a mistake. It also notes which answers the Node opens without.
func (r Result) Opening(now time.Time) Result {
	r.Node, r.notes = editable(r.Node), notes{Opened: now.Unix(), Awaits: r.awaited, Keys: r.notes.Keys}
	r.notes.write(r.Node)
	return r
}

// ForOtherNode plans for a Node that is not an EC2 instance. It removes every hold
// and all namespace labels, since no tag can be behind them.
func ForOtherNode(p *policy.Policy, node *v1.Node) Result {
	next := editable(node)
	liftHolds(p, next)
	maps.DeleteFunc(next.Labels, func(key, _ string) bool { return keys.InNamespace(key) })
	return Result{Node: next, Changes: diff(node, next), original: node}
}

// Cleanup plans the removal of all that the labeler put on the Node.
func Cleanup(p *policy.Policy, node *v1.Node) Result {
	owned, state := readRecord(p, node, nil)
	if state == RecordNewer {
		return Result{Node: node, Record: state}
	}
	e := edit{policy: p, node: editable(node), record: owned, before: &wanted{}}
	e.removeLabels()
	e.removeAnnotations()
	e.removeTaints()
	liftHolds(p, e.node)
	newRecord().write(e.node, false)
	notes{}.write(e.node)
	return Result{Node: e.node, Changes: diff(node, e.node), Record: state}
}

// edit holds the working state while one Node is planned.
type edit struct {
	policy *policy.Policy
	phase  Phase
	node   *v1.Node
	// owned is the record to fall back on for a change that is not made, and record is the new one.
	owned, record record
	// lazy entries go into the record only if the Node is written anyway. They are about
	// things that are already as planned, and an upgrade must not write to every
	// Node just to add them.
	lazy     record
	tampered bool
	// claimsOnly is set if the record may be the kubelet's own work. What it lists and the plan
	// does not give is then removed at once, so that it cannot be a disruption later.
	claimsOnly bool
	want       wanted
	// before is what the previous read wanted. While it is nil, nothing that
	// the labeler set is removed.
	before *wanted
	// uncertain is set if the instance showed no tags, which may only be late. The plan may
	// then add things, but it removes nothing and changes no value on a running Node.
	uncertain bool

	past    Past
	notes   notes
	expired []note
	// byHand has the Slots for which remembersByHand has kept an entry.
	byHand  []Slot
	refused []Change
}

// plannedKeys returns the label keys that either read calls for.
func (e *edit) plannedKeys() []string {
	keys := slices.Collect(maps.Keys(e.want.labels))
	if e.before != nil {
		keys = slices.AppendSeq(keys, maps.Keys(e.before.labels))
	}
	return keys
}

// quietenRefusals turns off the warning for a refused label or taint that the Node has
// anyway, such as a role that kOps sets.
func (e *edit) quietenRefusals() {
	for i := range e.want.outcomes {
		o, has := &e.want.outcomes[i], false
		switch {
		case o.Kind == KindLabel && o.Verdict.Blocked():
			value, present := e.node.Labels[o.Key]
			has = present && value == o.Value
		case o.Kind == KindTaint && (o.Verdict.Blocked() || o.Verdict == InvalidTaint):
			has = slices.ContainsFunc(e.node.Spec.Taints, func(t v1.Taint) bool {
				return t.Key == o.Key && t.Value == o.Value && (o.Effect == "" || o.Effect == t.Effect)
			})
		}
		if has {
			o.Quiet, o.Detail = true, "the Node has it from elsewhere, so nothing is lost"
		}
	}
}

// editable copies the parts of a Node that a plan changes.
func editable(node *v1.Node) *v1.Node {
	next := *node
	next.Labels, next.Annotations = copyOf(node.Labels), copyOf(node.Annotations)
	next.Spec.Taints = slices.Clone(node.Spec.Taints)
	return &next
}

// copyOf returns a copy that is never nil.
func copyOf(entries map[string]string) map[string]string {
	copied := make(map[string]string, len(entries))
	maps.Copy(copied, entries)
	return copied
}
