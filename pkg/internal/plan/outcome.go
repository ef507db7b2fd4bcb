package plan

import (
	"fmt"

	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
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

// Kind says what an outcome or a change is about.
type Kind string

// The things that the product sets.
const (
	KindLabel      Kind = "label"
	KindAnnotation Kind = "annotation"
	KindTaint      Kind = "taint"
	KindTag        Kind = "tag"
)

// Outcome is what one tag or rule entry yields, and what becomes of that.
type Outcome struct {
	// Source is a tag's key or, if FromRule is set, a place in the policy file.
	Source   string
	FromRule bool
	RuleName string
	TagValue string

	Kind       Kind
	Key, Value string
	Effect     v1.TaintEffect

	Verdict Verdict
	// Detail gives the cause and the remedy of any verdict but Applied.
	Detail string
	// Quiet is set on a refusal that costs nothing: the Node already has the label
	// or taint from elsewhere, or the tag was never meant to be applied.
	Quiet bool
	// Owner says whose the key is, if the Node already has the planned value.
	Owner Owner

	fromAutoscaler bool
	// rule is the index of the rule, and changing is set if its entry depends on a fact that changes.
	rule     int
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
	return o.Owner == Theirs && (o.Kind != KindLabel || !o.fromAutoscaler)
}

// Warns reports whether the operator should hear of the outcome.
func (o Outcome) Warns() bool {
	return !o.Quiet && (o.Verdict.Skipped() || o.Verdict.Blocked())
}

// Target is the label or taint, as kubectl label and kubectl taint take it.
func (o Outcome) Target() string {
	switch {
	case o.Key == "":
		return ""
	case o.Kind == KindTaint:
		taint := o.taint()
		return taint.ToString()
	default:
		return o.Key + "=" + o.Value
	}
}

// Origin is the Source, with the name of the rule if that has one.
func (o Outcome) Origin() string {
	if o.RuleName == "" {
		return o.Source
	}
	return o.Source + " (" + o.RuleName + ")"
}

func (o Outcome) cause() string {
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

func (o Outcome) taint() v1.Taint {
	return v1.Taint{Key: o.Key, Value: o.Value, Effect: o.Effect}
}

// hasBadTaintValue reports whether a taint is refused although its effect is known.
func (o Outcome) hasBadTaintValue() bool {
	return o.Kind == KindTaint && o.Effect != "" && (o.Verdict == InvalidValue || o.Verdict == InvalidTaint)
}

func (o Outcome) slot() Slot {
	if o.Kind == KindTaint {
		return idOf(o.taint()).slot()
	}
	return slotOf(o.Kind, o.Key)
}

func (o *Outcome) refuse(verdict Verdict, detail string) {
	o.Verdict, o.Detail = verdict, detail
}

// Action is what a change does.
type Action string

// The ways in which a label, taint or tag can change.
const (
	Add    Action = "add"
	Update Action = "change"
	Remove Action = "remove"
)

// Change is one difference between what is and what is planned.
type Change struct {
	Action Action
	Kind   Kind
	Key    string
	// Target is the new label, taint or tag; for a removal, the old one.
	Target string
	// Old is the label, taint or tag that an Update replaces.
	Old string
	// Cause names the tag or rule behind the change, if there is one.
	Cause string

	// Slot, From and To are not set for a tag. Weight is set only in Result.Planned.
	Slot     Slot
	From, To Value
	Weight   Weight
	// ByFact is set if a fact that changes while a Node runs is the cause. That is no mistake to undo.
	ByFact bool
	// Edit is set if the change is a disruption, or would be without an undo or an approval.
	Edit policy.Edit

	taint taintID
}

// place is where the change is written. Only for a stand-in is that not its Slot.
func (c Change) place() Slot {
	if c.Kind == KindTaint {
		return c.taint.slot()
	}
	return c.Slot
}

// Repels reports whether the change adds a NoSchedule taint or changes its value.
func (c Change) Repels() bool {
	return c.Kind == KindTaint && c.Action != Remove && c.taint == idOf(v1.Taint{Key: c.Key, Effect: v1.TaintEffectNoSchedule})
}

// Describe is String with the old value and the cause.
func (c Change) Describe() string {
	text := c.String()
	if c.Action == Update {
		text = fmt.Sprintf("%s %s %q to %q", c.Action, c.Kind, c.Old, c.Target)
	}
	if c.Cause != "" {
		text += " (" + c.Cause + ")"
	}
	return text
}

func (c Change) String() string {
	return fmt.Sprintf("%s %s %q", c.Action, c.Kind, c.Target)
}
