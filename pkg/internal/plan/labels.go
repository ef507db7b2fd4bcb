package plan

import (
	"fmt"
	"maps"
	"strings"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
)

func (e *edit) setLabels() {
	for key, o := range e.want.labels {
		value, present := e.node.Labels[key]
		switch {
		case present && value == o.Value:
			e.adoptEntry(o)
			e.noteOwner(o)
		case e.want.identity != nil:
			// Only the cluster check has failed, perhaps by a mistake in the flags.
			o.refuse(IdentityMismatch, "a Node that fails the identity check gets no new labels")
			if e.phase != Running && keys.InNamespace(key) {
				delete(e.node.Labels, key)
			}
		case present && keys.TierOf(key, value) == keys.Protected:
			o.refuse(Protected, fmt.Sprintf("the Node's value %q marks the control plane and is never changed; remove the tag from this instance", value))
		case present && e.uncertain && e.phase == Running:
		case e.phase == Creating && keys.TierOf(key, o.Value) != keys.Ordinary:
			// NodeRestriction runs again after mutation, and would refuse the
			// whole registration.
		case e.ownerChanged(o):
			e.record.theirs[key] = o.Value
			o.refuse(LeftAlone, "an autoscaler tag describes a new Node, and this label's owner has changed it since; a change of the tag is still applied")
		default:
			e.noteTakeover(o)
			e.setEntry(o)
			delete(e.record.theirs, key)
		}
	}
}

// describesTheirs reports whether the outcome comes from an autoscaler tag and names a
// label that the labeler did not set.
func (e *edit) describesTheirs(o *Outcome) bool {
	return o.fromAutoscaler && !keys.InNamespace(o.Key) && !e.record.labels.Has(o.Key)
}

// noteOwner records the value of a tag that agrees with someone else's label. When
// the two differ later, that tells which of them has changed.
func (e *edit) noteOwner(o *Outcome) {
	switch _, noted := e.record.theirs[o.Key]; {
	case !e.describesTheirs(o):
	case noted || e.tagChanged(o):
		e.record.theirs[o.Key] = o.Value
	default:
		e.lazy.theirs[o.Key] = o.Value
	}
}

// noteTakeover remembers that an autoscaler tag, and not the label, has changed. The write may
// have to wait for longer than the last two reads show that.
func (e *edit) noteTakeover(o *Outcome) {
	described, present := e.node.Labels[o.Key]
	if _, noted := e.owned.theirs[o.Key]; noted || !present || !e.describesTheirs(o) {
		return
	}
	if e.tagChanged(o) && e.before.labels[o.Key] != nil {
		described = e.before.labels[o.Key].Value
	}
	e.owned.theirs[o.Key] = described
}

// ownerChanged reports whether a label differs from its autoscaler tag because the
// label has changed, and not the tag.
func (e *edit) ownerChanged(o *Outcome) bool {
	if !e.describesTheirs(o) || e.phase != Running {
		return false
	}
	if value, noted := e.record.theirs[o.Key]; noted {
		return value == o.Value
	}
	if e.tampered {
		// A kubelet may have damaged the record. That must neither stop the labeler from
		// setting an ordinary label, nor bring back a guarded label that its owner has
		// removed.
		return isGuarded(o.Key) && !e.tagChanged(o)
	}
	_, present := e.node.Labels[o.Key]
	return present && !e.tagChanged(o)
}

// tagChanged reports whether the previous read called for something else.
func (e *edit) tagChanged(o *Outcome) bool {
	return e.before != nil && (e.before.labels[o.Key] == nil || e.before.labels[o.Key].Value != o.Value)
}

func (e *edit) removeLabels() {
	for key, value := range e.node.Labels {
		if e.record.owns(KindLabel, key) && keys.TierOf(key, value) != keys.Protected && e.labelRevoked(key) && !e.driverNeeds(key, value) {
			e.revokeEntry(KindLabel, key)
		}
	}
	for key := range e.record.labels {
		if _, present := e.node.Labels[key]; !present {
			e.record.disown(KindLabel, key)
		}
	}
	maps.DeleteFunc(e.record.theirs, func(key, described string) bool {
		if !e.labelRevoked(key) {
			return false
		}
		return valueIn(e.node.Labels, key) == valueOf(described) || !e.remembersByHand(slotOf(KindLabel, key))
	})
}

func (e *edit) labelRevoked(key string) bool {
	switch {
	case e.uncertain || e.want.labels[key] != nil || e.want.isUndecided(slotOf(KindLabel, key)):
		return false
	case e.phase != Running && keys.InNamespace(key):
		// The kubelet registered with this namespace label, and the Node must not open with it.
		return true
	case e.claimsOnly && e.record.labels.Has(key):
		return true
	default:
		return e.before != nil && !e.before.mayPlan(slotOf(KindLabel, key))
	}
}

// driverNeeds reports whether to keep a label that the labeler once set, but whose tag now
// has the verdict Hint because a driver sets that label. The driver would not put it back
// until it restarts. A label with the wrong zone is not kept, because it stops the driver
// from registering.
func (e *edit) driverNeeds(key, value string) bool {
	wrongZone := strings.HasSuffix(key, "/zone") && value != e.want.zone
	return !wrongZone && e.want.has(func(o Outcome) bool { return o.Verdict == Hint && o.Key == key })
}
