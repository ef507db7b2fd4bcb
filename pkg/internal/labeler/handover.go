package labeler

import (
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/join"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/status"
)

// This file is about what a leader takes over from the one before it, apart from the limit's state.

// TakeOver is part of status.Labeler. Running Nodes have waited for it.
func (c *Controller) TakeOver(handover status.Handover) {
	c.handover.Store(&handover)
	for _, name := range c.Nodes.Names() {
		c.queue.Add(name)
	}
}

// subjectOf chooses the policy for a Node. One that is older than the startup taint's key may have a
// real taint of that name, which is then not lifted.
func (c *Controller) subjectOf(node *v1.Node, stage join.Stage) subject {
	s := subject{node: node, stage: stage, policy: c.Policy, handover: c.handover.Load()}
	if !stage.JustRegistered() && s.mayPredateKey() && !c.approvesLifting(node) {
		s.policy = c.withDefaultKey
	}
	return s
}

func (s subject) mayPredateKey() bool {
	if s.handover == nil || s.handover.Unreachable {
		return true
	}
	since := s.handover.StartupTaint.Since
	return !since.IsZero() && !s.node.CreationTimestamp.After(since)
}

// keepsKey reports whether the Node has a taint with the startup taint's key that is not to be lifted.
func (c *Controller) keepsKey(s subject) bool {
	return s.policy != c.Policy && keys.HasTaint(s.node, c.Policy.StartupTaint)
}

// mayHaveHold reports whether only the status can tell if one of the Node's taints is a hold.
func (c *Controller) mayHaveHold(s subject) bool {
	return s.handover == nil && c.keepsKey(s)
}

// approvesLifting reports whether the Node has the startup taint's key, and the approved
// changes include its removal.
func (c *Controller) approvesLifting(node *v1.Node) bool {
	key := c.Policy.StartupTaint
	return keys.HasTaint(node, key) && !slices.ContainsFunc(node.Spec.Taints, func(taint v1.Taint) bool {
		return taint.Key == key && !c.Policy.Approved.Cover(removalOf(taint))
	})
}

func removalOf(taint v1.Taint) policy.Edit {
	return policy.Edit{Key: taint.Key, Effect: taint.Effect, Removes: true}
}

// withDefaultStartupTaint returns p itself if it lifts only the built-in holds.
func withDefaultStartupTaint(p *policy.Policy) *policy.Policy {
	if p.StartupTaint == "" || slices.Contains(keys.BuiltInHolds, p.StartupTaint) {
		return p
	}
	copied := *p
	copied.StartupTaint = ""
	return &copied
}
