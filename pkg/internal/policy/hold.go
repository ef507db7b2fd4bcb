package policy

import (
	"slices"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
)

// IsHold reports whether the labeler lifts the taint with this key.
func (p *Policy) IsHold(key string) bool {
	return slices.Contains(keys.BuiltInHolds, key) || p.StartupTaint != "" && key == p.StartupTaint
}

// HoldFor returns the key with which to hold a Node that has these labels. The chart's
// MutatingAdmissionPolicy makes the same choice.
func (p *Policy) HoldFor(labels map[string]string) string {
	if p.StartupTaint != "" {
		return p.StartupTaint
	}
	if _, launchedByKarpenter := labels[keys.NodePoolLabel]; launchedByKarpenter {
		return keys.KarpenterHold
	}
	return keys.AutoscalerHold
}
