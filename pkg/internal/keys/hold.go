package keys

import "errors"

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

// ControlPlaneTaints returns the keys with which the distributions taint their control plane.
func ControlPlaneTaints() []string {
	keys := make([]string, len(controlPlaneRoles))
	for i, role := range controlPlaneRoles {
		keys[i] = roleDomain + "/" + role
	}
	return keys
}

// CheckStartupTaint says why a key cannot be that of a hold. An empty key is the default.
func CheckStartupTaint(key string) error {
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
