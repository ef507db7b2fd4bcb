// Package join is about a Node's way from its registration to running pods: its stage, the holds
// that keep pods off it meanwhile, and whether a taint could evict a pod from it.
package join

import (
	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/record"
)

// Stage is how far a Node has come with one leader. It only moves towards Running, so that a
// Node that is held again is not taken for a new one.
type Stage int32

const (
	// Inherited Nodes have been held since before the leader started. Their pods tell whether
	// they are new.
	Inherited Stage = iota
	// Creating Nodes are in the webhook, as part of a kubelet's request. They get only what that
	// kubelet could have set itself.
	Creating
	// Held Nodes have registered under this leader, and have never been open.
	Held
	// Exposed Nodes are new and not labelled yet, but are open or have pods.
	Exposed
	// Running Nodes are the only ones that the disruption limit applies to.
	Running
)

// Opened returns the Stage of a Node that is known to have been open.
func (s Stage) Opened() Stage {
	if s.JustRegistered() {
		return Exposed
	}
	return Running
}

// JustRegistered reports whether the leader knows that the Node has not been labelled since it registered.
func (s Stage) JustRegistered() bool { return s == Held || s == Exposed }

// MayHavePods reports whether a NoExecute taint could evict a pod from the Node.
func (s Stage) MayHavePods() bool { return s == Exposed || s == Running }

// Seeing returns the Stage once the Node has been seen as it is now. The labeler seals a Node
// only as it opens it, or later, and a kubelet cannot write a seal at all.
func (s Stage) Seeing(node *v1.Node, held bool) Stage {
	if held && !record.IsSealed(node) {
		return s
	}
	return s.Opened()
}
