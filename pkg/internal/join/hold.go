package join

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/wanted"
)

// HoldOn returns the key of the Node's hold, with any effect, or "" if it has none.
func HoldOn(p *policy.Policy, node *v1.Node) string {
	for _, taint := range node.Spec.Taints {
		if p.IsHold(taint.Key) {
			return taint.Key
		}
	}
	return ""
}

// HasHold reports whether the Node has a taint that the labeler is to lift.
func HasHold(p *policy.Policy, node *v1.Node) bool {
	return HoldOn(p, node) != ""
}

// IsUninitialized reports whether the Node waits for a cloud controller manager.
func IsUninitialized(node *v1.Node) bool {
	return keys.HasTaint(node, cloudproviderapi.TaintExternalCloudProvider)
}

// AwaitsProviderID reports whether the Node has yet to show which instance it is.
func AwaitsProviderID(node *v1.Node) bool {
	return node.Spec.ProviderID == "" && IsUninitialized(node)
}

// isControlPlane reports whether the Node has the control plane's taint. Such a Node is never
// held, since the cluster may need it to come up.
func isControlPlane(node *v1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t v1.Taint) bool {
		return keepsPodsOff(t) && slices.Contains(keys.ControlPlaneTaints(), t.Key)
	})
}

func keepsPodsOff(taint v1.Taint) bool {
	return taint.Effect != v1.TaintEffectPreferNoSchedule
}

// effectiveHolds returns the holds on the Node that keep pods off it.
func effectiveHolds(p *policy.Policy, node *v1.Node) []v1.Taint {
	return slices.DeleteFunc(slices.Clone(node.Spec.Taints), func(t v1.Taint) bool {
		return !p.IsHold(t.Key) || !keepsPodsOff(t)
	})
}

// Hold returns the Node with a hold added, unless it has one or belongs to the control plane.
func Hold(p *policy.Policy, node *v1.Node) *v1.Node {
	next := keys.Editable(node)
	if len(effectiveHolds(p, node)) == 0 && !isControlPlane(node) {
		next.Spec.Taints = append(next.Spec.Taints, v1.Taint{Key: p.HoldFor(node.Labels), Effect: v1.TaintEffectNoSchedule})
	}
	return next
}

// MustStayHeld reports whether a joining Node is to be kept closed. That is so if it fails the
// identity check, and would otherwise have got a label, an annotation or a taint. Opening it would
// let pods onto a Node that is not as its operator described it.
func MustStayHeld(want *wanted.Node, node *v1.Node) bool {
	if want.Identity == nil || isControlPlane(node) {
		return false
	}
	return slices.ContainsFunc(want.Outcomes, func(o wanted.Outcome) bool {
		return o.Verdict == wanted.Applied || o.Verdict == wanted.IdentityMismatch
	})
}
