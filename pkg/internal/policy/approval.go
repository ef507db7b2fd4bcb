package policy

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
)

// ApprovalForms says how to write an approved change, for error messages.
const ApprovalForms = "write KEY-, KEY=VALUE or KEY=* for a label or an annotation, and KEY:EFFECT-, KEY:EFFECT or KEY=VALUE:EFFECT for a taint"

// anyValue stands for every value in an approved change.
const anyValue = "*"

// Edit is a change to one key of a Node, as kubectl label and kubectl taint write it.
type Edit struct {
	Key string
	// Effect is set for a taint.
	Effect v1.TaintEffect
	// Value is the new value. It means nothing if the Edit removes the key.
	Value   string
	Removes bool
}

// EditOf returns a change as an operator would approve it.
func EditOf(change keys.Change) Edit {
	return Edit{Key: change.Key, Effect: change.Effect, Value: change.To.Text(), Removes: change.To == keys.Absent}
}

// Approvals are the edits that are no disruptions.
type Approvals []Edit

// ParseApproval parses one entry of the approved changes.
func ParseApproval(entry string) (Edit, error) {
	var e Edit
	text := entry
	if withoutDash := strings.TrimSuffix(entry, "-"); keys.IsTaintValue(withoutDash) {
		// IsTaintValue has ruled out an error.
		text, e.Effect, _ = keys.ParseTaintValue(withoutDash)
		e.Removes = withoutDash != entry
	}
	key, value, hasValue := strings.Cut(text, "=")
	if e.Effect == "" && !hasValue {
		key, e.Removes = strings.CutSuffix(key, "-")
	}
	e.Key, e.Value = strings.TrimSpace(key), strings.TrimSpace(value)

	switch {
	case strings.Contains(text, ":"):
		return Edit{}, fmt.Errorf("a colon comes only before NoSchedule, PreferNoSchedule or NoExecute; %s", ApprovalForms)
	case strings.Contains(e.Value, ","):
		return Edit{}, fmt.Errorf("a value with a comma is approved with KEY=*; %s", ApprovalForms)
	case keys.CheckKey(e.Key) != nil:
		return Edit{}, fmt.Errorf("%q is not a valid key; %s", e.Key, ApprovalForms)
	case e.Effect == "" && !hasValue && !e.Removes:
		return Edit{}, fmt.Errorf("it names no change; %s", ApprovalForms)
	case e.Effect != "" && e.Value != anyValue && !plainValue.MatchString(e.Value):
		return Edit{}, fmt.Errorf("%q is not a valid value for a taint; %s", e.Value, ApprovalForms)
	}
	if e.Removes {
		// Like kubectl taint, a removal goes by the key and the effect alone.
		e.Value = ""
	}
	return e, nil
}

// plainValue matches the values that can stand in an entry as they are, in YAML and in a flag.
var plainValue = regexp.MustCompile(`^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$`)

// String returns an entry that approves the Edit.
func (e Edit) String() string {
	text := e.Key
	switch {
	case e.Removes, e.Effect != "" && e.Value == "":
	case plainValue.MatchString(e.Value):
		text += "=" + e.Value
	default:
		text += "=" + anyValue
	}
	if e.Effect != "" {
		text += ":" + string(e.Effect)
	}
	if e.Removes {
		text += "-"
	}
	return text
}

// Covers reports whether this entry approves the edit.
func (e Edit) Covers(edit Edit) bool {
	return e.Key == edit.Key && e.Effect == edit.Effect && e.Removes == edit.Removes &&
		(e.Removes || e.Value == anyValue || e.Value == edit.Value)
}

// Cover reports whether any entry approves the edit.
func (a Approvals) Cover(edit Edit) bool {
	return slices.ContainsFunc(a, func(entry Edit) bool { return entry.Covers(edit) })
}

// maxValuesListed is how many values of one key EntriesFor names one by one.
const maxValuesListed = 3

// EntriesFor returns a short, sorted list of entries that approves all of the edits.
func EntriesFor(edits []Edit) []string {
	// The keys of this map have no Value.
	byPlace := map[Edit]map[string]bool{}
	for _, edit := range edits {
		place := Edit{Key: edit.Key, Effect: edit.Effect, Removes: edit.Removes}
		if byPlace[place] == nil {
			byPlace[place] = map[string]bool{}
		}
		byPlace[place][edit.String()] = true
	}
	var entries []string
	for place, texts := range byPlace {
		place.Value = anyValue
		if len(texts) > maxValuesListed || texts[place.String()] {
			entries = append(entries, place.String())
		} else {
			entries = slices.AppendSeq(entries, maps.Keys(texts))
		}
	}
	slices.Sort(entries)
	return entries
}
