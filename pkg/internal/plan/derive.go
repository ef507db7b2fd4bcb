package plan

import (
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rules"
)

// taintID identifies a taint: a Node has one for each key and effect.
type taintID string

func idOf(taint v1.Taint) taintID {
	return taintID(taint.Key + ":" + string(taint.Effect))
}

// asNoSchedule returns the NoSchedule taint that has the same key.
func (id taintID) asNoSchedule() taintID {
	key, _, _ := strings.Cut(string(id), ":")
	return idOf(v1.Taint{Key: key, Effect: v1.TaintEffectNoSchedule})
}

// wanted is what the policy calls for, given one read of AWS. It depends on the Node's
// name, but on nothing else in the Node.
type wanted struct {
	outcomes []Outcome
	// These maps point to the outcome that won each key.
	labels, annotations map[string]*Outcome
	taints              map[taintID]*Outcome
	changing            []changingEntry
	identity            error
	// impostor is set if the Node's name is not that of the instance.
	impostor bool
	denied   keys.Prefixes
	zone     string
}

func (w *wanted) plans(slot Slot) bool {
	return w.winnerOf(slot) != nil
}

func (w *wanted) winnerOf(slot Slot) *Outcome {
	switch kind, key := slot.split(); kind {
	case KindLabel:
		return w.labels[key]
	case KindAnnotation:
		return w.annotations[key]
	default:
		return w.taints[taintID(key)]
	}
}

func (w *wanted) withdraw(slot Slot) {
	switch kind, key := slot.split(); kind {
	case KindLabel:
		delete(w.labels, key)
	case KindAnnotation:
		delete(w.annotations, key)
	default:
		delete(w.taints, taintID(key))
	}
}

func derive(p *policy.Policy, nodeName string, instance *machine.Instance) wanted {
	w := wanted{
		outcomes: judged(p, candidates(p, instance)),
		labels:   map[string]*Outcome{},
		taints:   map[taintID]*Outcome{},
		identity: CheckIdentity(p, nodeName, instance),
		changing: changingEntries(p, instance),
		impostor: !nameMatches(p, nodeName, instance),
		denied:   p.Denied,
		zone:     instance.Zone,
	}
	for i := range slices.Backward(w.outcomes) {
		o := &w.outcomes[i]
		switch {
		case o.Verdict != Applied:
		case o.Kind == KindTaint:
			claim(w.taints, idOf(o.taint()), o)
		case w.impostor:
			o.refuse(IdentityMismatch, "a Node that fails the identity check gets no "+string(o.Kind)+"s")
		case o.Kind == KindAnnotation:
			if w.annotations == nil {
				w.annotations = map[string]*Outcome{}
			}
			claim(w.annotations, o.Key, o)
		default:
			claim(w.labels, o.Key, o)
		}
	}
	return w
}

// claim gives the key to o, unless an outcome that takes precedence already has it.
func claim[K comparable](winners map[K]*Outcome, key K, o *Outcome) {
	if winner, taken := winners[key]; taken {
		o.refuse(Overridden, fmt.Sprintf("%q sets the same key and takes precedence", winner.Origin()))
		return
	}
	winners[key] = o
}

// has reports whether some outcome matches.
func (w *wanted) has(matches func(Outcome) bool) bool {
	return slices.ContainsFunc(w.outcomes, matches)
}

// judged gives each candidate its verdict. A taint whose value is refused is followed by the same
// taint with an empty value, because a Node that should be dedicated must not open to all pods.
func judged(p *policy.Policy, outcomes []Outcome) []Outcome {
	for i := range slices.Backward(outcomes) {
		o := &outcomes[i]
		if o.Verdict == "" {
			judge(p, o)
		}
		if !o.hasBadTaintValue() {
			continue
		}
		emptied := *o
		emptied.Value, emptied.Verdict, emptied.Detail = "", "", ""
		judge(p, &emptied)
		if emptied.Verdict == Applied {
			o.Detail += "; until then, the taint is set with an empty value"
			outcomes = slices.Insert(outcomes, i+1, emptied)
		}
	}
	return outcomes
}

// judge gives a candidate its verdict, by its final key and value.
func judge(p *policy.Policy, o *Outcome) {
	if o.Kind == KindAnnotation {
		// An annotation's key is literal, and was checked with the policy file. Its value may
		// be any text.
		if o.Verdict = Applied; p.Denied.Match(o.Key) {
			o.refuse(Denied, deniedDetail)
		}
		return
	}
	if p.SanitizeValues {
		o.Value = rules.Sanitize(o.Value)
	}
	tier := keys.TierOf(o.Key, o.Value)
	keyErr, valueErr := keys.CheckKey(o.Key), keys.CheckValue(o.Value)
	hintLabel := o.fromAutoscaler && o.Kind == KindLabel
	switch {
	case o.Kind == KindTaint && (p.IsForeignTaint(o.Key) || !o.FromRule && keys.IsNamedNotReady(o.Key)):
		o.refuse(ForeignTaint, "startup and lifecycle taints are never added or removed; register the Node with it")
	case tier == keys.Protected && o.fromAutoscaler && !keys.MarksControlPlane(o.Key, o.Value):
		o.refuse(Protected, hintDetail+"the key belongs to another component")
		o.Quiet = true
	case tier == keys.Protected:
		o.refuse(Protected, protectedDetail)
	case p.Denied.Match(o.Key):
		o.refuse(Denied, deniedDetail)
		o.Quiet = o.fromAutoscaler
	case keyErr != nil && strings.TrimSpace(o.Key) != o.Key:
		o.refuse(InvalidKey, "the key starts or ends with a space; rename it")
	case keyErr != nil:
		o.refuse(InvalidKey, fmt.Sprintf("%v; rename it", keyErr))
	case hintLabel && keys.IsCSITopology(o.Key):
		o.refuse(Hint, hintDetail+"the CSI driver sets this label from the machine")
	case hintLabel && keys.IsDiscovered(o.Key) && !p.Allowed.Match(o.Key):
		o.refuse(Hint, fmt.Sprintf("%sa driver sets this label from the machine; if none runs, grant it with --%s=%s", hintDetail, policy.FlagAllowedPrefixes, o.Key))
	case o.Kind == KindLabel && tier == keys.Restricted && !o.FromRule && !p.Allowed.Match(o.Key):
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
