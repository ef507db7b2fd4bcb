package plan

import (
	"fmt"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
)

func (e *edit) setLabels() {
	for key, o := range e.want.labels {
		value, present := e.node.Labels[key]
		switch {
		case present && value == o.Value:
			// If someone else set it, it stays theirs.
		case present && policy.TierOf(key, value) == policy.Protected:
			o.refuse(Protected, fmt.Sprintf("the Node's value %q marks the control plane and is never changed; remove the tag from this instance", value))
		case present && e.uncertain && e.phase == Running:
		case e.phase == Creating && policy.TierOf(key, o.Value) != policy.Ordinary:
			// NodeRestriction runs again after mutation, and would refuse the
			// whole registration.
		default:
			e.node.Labels[key] = o.Value
			if !policy.InNamespace(key) {
				e.record.labels.Insert(key)
			}
		}
	}
}

func (e *edit) removeLabels() {
	for key, value := range e.node.Labels {
		ours := policy.InNamespace(key) || e.record.labels.Has(key)
		if ours && policy.TierOf(key, value) != policy.Protected && e.labelRevoked(key) {
			delete(e.node.Labels, key)
		}
	}
	for key := range e.record.labels {
		if _, present := e.node.Labels[key]; !present {
			e.record.labels.Delete(key)
		}
	}
}

func (e *edit) labelRevoked(key string) bool {
	switch {
	case e.uncertain || e.want.labels[key] != nil:
		return false
	case e.phase != Running && policy.InNamespace(key):
		// The kubelet brought it along, and must not open with it.
		return true
	default:
		return e.before != nil && e.before.labels[key] == nil
	}
}
