package policy

import (
	"errors"
	"slices"
)

// A hold is a taint that keeps pods off a new Node until the labeler has labelled it. No one
// key suits both autoscalers, so there is one for each.
const (
	// KarpenterHold is in the domain that Karpenter, from 1.13, takes for temporary.
	KarpenterHold = "readiness.k8s.io/aws-node-labeler"
	// AutoscalerHold is in the domain that cluster-autoscaler takes for temporary.
	AutoscalerHold = "startup-taint.cluster-autoscaler.kubernetes.io/node-labeler"
	// RegisteredHold is the key for a node group to register its Nodes with.
	RegisteredHold = Namespace + "pending"
)

// NodePoolLabel is on each Node that Karpenter launches.
const NodePoolLabel = "karpenter.sh/nodepool"

// BuiltInHolds are the keys that the labeler lifts under any configuration.
var BuiltInHolds = []string{KarpenterHold, AutoscalerHold, RegisteredHold}

// IsHold reports whether the labeler lifts the taint with this key.
func (p *Policy) IsHold(key string) bool {
	return slices.Contains(BuiltInHolds, key) || p.StartupTaint != "" && key == p.StartupTaint
}

// HoldFor returns the key with which to hold a Node that has these labels. The chart's
// MutatingAdmissionPolicy makes the same choice.
func (p *Policy) HoldFor(labels map[string]string) string {
	if p.StartupTaint != "" {
		return p.StartupTaint
	}
	if _, launchedByKarpenter := labels[NodePoolLabel]; launchedByKarpenter {
		return KarpenterHold
	}
	return AutoscalerHold
}

// ControlPlaneTaints returns the keys with which the distributions taint their control plane.
func ControlPlaneTaints() []string {
	keys := make([]string, len(controlPlaneRoles))
	for i, role := range controlPlaneRoles {
		keys[i] = roleDomain + "/" + role
	}
	return keys
}

func checkStartupTaint(key string) error {
	if key == "" {
		return nil
	}
	if err := CheckKey(key); err != nil {
		return err
	}
	if isAgentTaint(key) || TierOf(key, "") == Protected {
		return errors.New("the labeler would lift a taint that belongs to another component; choose a key of your own")
	}
	return nil
}
