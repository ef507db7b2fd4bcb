package wanted

import (
	"fmt"
	"slices"
	"strings"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rules"
)

// judged gives each candidate its verdict. A taint whose value is refused is followed by the same
// taint with an empty value, because a Node that should be dedicated must not open to all pods.
func judged(p *policy.Policy, outcomes []Outcome) []Outcome {
	for i := range slices.Backward(outcomes) {
		o := &outcomes[i]
		if o.Verdict == "" {
			Judge(p, o)
		}
		if !o.hasBadTaintValue() {
			continue
		}
		emptied := *o
		emptied.Value, emptied.Verdict, emptied.Detail = "", "", ""
		Judge(p, &emptied)
		if emptied.Verdict == Applied {
			o.Detail += "; until then, the taint is set with an empty value"
			outcomes = slices.Insert(outcomes, i+1, emptied)
		}
	}
	return outcomes
}

// Judge gives a candidate its verdict, by its final key and value.
func Judge(p *policy.Policy, o *Outcome) {
	if o.Kind == keys.Annotation {
		// An annotation's key is literal, and was checked with the policy file. Its value may
		// be any text.
		o.Verdict = Applied
		if p.Denied.Match(o.Key) {
			o.refuse(Denied, deniedDetail)
		}
		return
	}
	if p.SanitizeValues {
		o.Value = rules.Sanitize(o.Value)
	}
	tier := keys.TierOf(o.Key, o.Value)
	keyErr, valueErr := keys.CheckKey(o.Key), keys.CheckValue(o.Value)
	hintLabel := o.FromAutoscaler && o.Kind == keys.Label
	switch {
	case o.Kind == keys.Taint && (p.IsForeignTaint(o.Key) || !o.FromRule && keys.IsRuleOnlyTaint(o.Key)):
		o.refuse(ForeignTaint, "startup and lifecycle taints are never added or removed; register the Node with it")
	case tier == keys.Protected && o.FromAutoscaler && !keys.MarksControlPlane(o.Key, o.Value):
		o.refuse(Protected, hintDetail+"the key belongs to another component")
		o.Quiet = true
	case tier == keys.Protected:
		o.refuse(Protected, protectedDetail)
	case p.Denied.Match(o.Key):
		o.refuse(Denied, deniedDetail)
		o.Quiet = o.FromAutoscaler
	case keyErr != nil && strings.TrimSpace(o.Key) != o.Key:
		o.refuse(InvalidKey, "the key starts or ends with a space; rename it")
	case keyErr != nil:
		o.refuse(InvalidKey, fmt.Sprintf("%v; rename it", keyErr))
	case hintLabel && keys.IsCSITopology(o.Key):
		o.refuse(Hint, hintDetail+"the CSI driver sets this label from the machine")
	case hintLabel && keys.IsDiscovered(o.Key) && !p.Allowed.Match(o.Key):
		o.refuse(Hint, fmt.Sprintf("%sa driver sets this label from the machine; if none runs, grant it with --%s=%s", hintDetail, policy.FlagAllowedPrefixes, o.Key))
	case o.Kind == keys.Label && tier == keys.Restricted && !o.FromRule && !p.Allowed.Match(o.Key):
		o.refuse(NotAllowed, fmt.Sprintf("the key is restricted; grant it with --%s=%s", policy.FlagAllowedPrefixes, o.Key))
	case valueErr == nil:
		o.Verdict = Applied
	case rules.Sanitize(o.Value) == o.Value:
		o.refuse(InvalidValue, "the value has no letter or digit to keep; change it")
	case keys.TierOf(o.Key, rules.Sanitize(o.Value)) == keys.Protected:
		o.refuse(InvalidValue, fmt.Sprintf("%v; change it", valueErr))
	case o.FromRule:
		o.refuse(InvalidValue, fmt.Sprintf("%v; change it, add the filter |sanitize, or set --%s", valueErr, policy.FlagSanitizeValues))
	default:
		o.refuse(InvalidValue, fmt.Sprintf("%v; change it, or set --%s", valueErr, policy.FlagSanitizeValues))
	}
}

const deniedDetail = "the key is denied; to set it, take it out of --" + policy.FlagDeniedPrefixes + " or the policy file's deniedPrefixes"

const hintDetail = "it only informs cluster-autoscaler's simulation, since "

const protectedDetail = "the key marks the control plane or belongs to another component, and no flag allows it; use another key"
