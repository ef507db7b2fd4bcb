package wanted

import (
	"fmt"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
)

// Verdict is the fate of one tag or rule entry.
type Verdict string

// Verdicts are shown by the plugin and, with dashes for spaces, in metrics.
const (
	Applied          Verdict = "applied"
	Overridden       Verdict = "overridden"
	NotSelected      Verdict = "not selected"
	InvalidKey       Verdict = "invalid key"
	InvalidValue     Verdict = "invalid value"
	InvalidTaint     Verdict = "invalid taint"
	Misspelt         Verdict = "misspelt"
	Protected        Verdict = "protected"
	Denied           Verdict = "denied"
	NotAllowed       Verdict = "not allowed"
	ForeignTaint     Verdict = "lifecycle taint"
	WouldEvict       Verdict = "would evict"
	Weakened         Verdict = "weakened"
	LeftAlone        Verdict = "left alone"
	Hint             Verdict = "hint"
	NoMatch          Verdict = "no match"
	NoFact           Verdict = "no fact"
	Unread           Verdict = "unread"
	IdentityMismatch Verdict = "identity mismatch"
)

// Blocked reports whether the policy refuses a well-formed key.
func (v Verdict) Blocked() bool {
	return v == Protected || v == Denied || v == NotAllowed
}

// Skipped reports whether the tag cannot be applied as it is written.
func (v Verdict) Skipped() bool {
	return v == InvalidKey || v == InvalidValue || v == InvalidTaint || v == Misspelt || v == WouldEvict
}

// Outcome is what one tag or rule entry yields, and what becomes of that.
type Outcome struct {
	// Source is a tag's key or, if FromRule is set, a place in the policy file.
	Source   string
	FromRule bool
	RuleName string
	TagValue string

	keys.Slot
	Value string

	Verdict Verdict
	// Detail gives the cause and the remedy of any verdict but Applied.
	Detail string
	// Quiet is set on a refusal that costs nothing: the Node already has the label
	// or taint from elsewhere, or the tag was never meant to be applied.
	Quiet bool
	// Owner says whose the key is, if the Node already has the wanted value. plan.Outcomes sets it.
	Owner Owner

	// FromAutoscaler is set for one of cluster-autoscaler's node-template tags.
	FromAutoscaler bool
	// Rule is the index of the rule.
	Rule int
	// changing is set if the rule's entry depends on a fact that changes.
	changing bool
}

// Owner is who a planned key belongs to.
type Owner string

const (
	// Ours is a key that goes with its tag.
	Ours Owner = ""
	// Theirs is a key that someone else set, so that the labeler never removes it.
	Theirs Owner = "someone else's"
	// Adopted is a key that this plan makes the labeler's.
	Adopted Owner = "adopted"
)

// WantsAdopting reports whether the operator should hear that the key is someone else's. The
// labels that an autoscaler tag describes are usually the kubelet's, and meant to be.
func (o Outcome) WantsAdopting() bool {
	return o.Owner == Theirs && (o.Kind != keys.Label || !o.FromAutoscaler)
}

// Warns reports whether the operator should hear of the outcome.
func (o Outcome) Warns() bool {
	return !o.Quiet && (o.Verdict.Skipped() || o.Verdict.Blocked())
}

// Target is the label or taint, as kubectl label and kubectl taint take it.
func (o Outcome) Target() string {
	if o.Key == "" {
		return ""
	}
	return o.Holding(o.Value)
}

// Origin is the Source, with the name of the rule if that has one.
func (o Outcome) Origin() string {
	if o.RuleName == "" {
		return o.Source
	}
	return o.Source + " (" + o.RuleName + ")"
}

// Cause names the tag or the rule entry.
func (o Outcome) Cause() string {
	if o.FromRule {
		return o.Origin()
	}
	return fmt.Sprintf("tag %q", o.Source)
}

// Message is the outcome as one sentence of an Event.
func (o Outcome) Message() string {
	if o.FromRule {
		return fmt.Sprintf("%s yields %q: %s", o.Origin(), o.Target(), o.Detail)
	}
	return fmt.Sprintf("tag %q=%q: %s", o.Source, o.TagValue, o.Detail)
}

// hasBadTaintValue reports whether a taint is refused although its effect is known.
func (o Outcome) hasBadTaintValue() bool {
	return o.Kind == keys.Taint && o.Effect != "" && (o.Verdict == InvalidValue || o.Verdict == InvalidTaint)
}

func (o *Outcome) refuse(verdict Verdict, detail string) {
	o.Verdict, o.Detail = verdict, detail
}
