package plugin

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mitchellh/go-wordwrap"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/config"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/nodes"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/status"
)

// statusWidth leaves room for the headings within 100 columns.
const statusWidth = 82

func (v overview) rows() (rows [][]string) {
	section := func(heading string, texts ...string) {
		for _, text := range texts {
			for _, line := range wrap(text) {
				rows, heading = append(rows, []string{heading, line}), ""
			}
		}
	}
	v.describe(section)
	// An entry is never wrapped, so that it can be pasted.
	if entries := entriesToPaste(v.Status); len(entries) > 0 {
		rows = append(rows, []string{"To approve:", "approvedChanges:"})
		for _, entry := range entries {
			rows = append(rows, []string{"", "- " + strconv.Quote(entry)})
		}
	}
	for _, other := range v.Others {
		section("Also:", other.ConfigMap)
		other.describe(section)
	}
	if len(v.Attention) == 0 {
		section("Attention:", "Nothing needs a person.")
	}
	section("Attention:", v.Attention...)
	return rows
}

func (v overview) describe(section func(heading string, texts ...string)) {
	section("Controller:", fmt.Sprintf("%s, version %s, in %s", v.Mode, v.ProductVersion, v.Region))
	if v.VersionSkew != "" {
		section("Version skew:", v.VersionSkew)
	}
	section("Leader:", v.leader())
	section("Settings:", v.settings()...)
	if v.Labeler {
		section("Hold:", v.hold()...)
		section("Limit:", v.limits()...)
		section("Used:", v.used()...)
		section("Nodes:", v.nodes())
		if held := v.Held; held.Nodes > 0 {
			section("Held:", fmt.Sprintf("%s; see: kubectl node-labeler explain %s", countNodes(held.Nodes), held.Example))
		}
	}
	section("Pods:", v.misfits()...)
	section("AWS calls:", v.calls()...)
	var waiting, warnings []string
	for _, c := range v.Rollout.Summary {
		waiting = append(waiting, countNodes(c.Nodes)+": "+c.Change)
	}
	section("Waiting:", waiting...)
	for _, w := range v.Warnings {
		if w.Reason != nodes.RolloutPaused {
			warnings = append(warnings, fmt.Sprintf("%s on %s, such as %s: %s", w.Reason, countNodes(w.Nodes), w.Example, w.Message))
		}
	}
	section("Warnings:", warnings...)
	section("Notes:", v.notes()...)
}

// notes has what is worth knowing, but needs nobody.
func (v overview) notes() (notes []string) {
	if v.Unadopted > 0 {
		notes = append(notes, fmt.Sprintf("On %s, a planned key is someone else's, and so would outlive its tag. kubectl node-labeler plan shows which, "+
			"and nodeLabeler.adopt takes it over.", countNodes(v.Unadopted)))
	}
	if n := v.Untainted; n.Nodes > 0 {
		notes = append(notes, fmt.Sprintf("A planned taint is missing from %s, and the labeler will not add it; see: kubectl node-labeler explain %s",
			countNodes(n.Nodes), n.Example))
	}
	// A Node that has not been read may still be due for any of them.
	if len(v.IdleApprovals) > 0 && v.Nodes[status.Unknown] == 0 {
		notes = append(notes, "Nothing waits for these approvedChanges, so you can take them out: "+strings.Join(v.IdleApprovals, ", "))
	}
	return notes
}

// wrap indents the lines after the first, and cuts a word that is longer than a line.
func wrap(text string) (lines []string) {
	indent := ""
	for line := range strings.SplitSeq(wordwrap.WrapString(printable(text), statusWidth-2), "\n") {
		for piece := range slices.Chunk([]rune(line), statusWidth-2) {
			lines, indent = append(lines, indent+string(piece)), "  "
		}
	}
	return lines
}

func (v overview) leader() string {
	switch {
	case v.Leader == "":
		return "unknown, since leader election is off"
	case v.liveness == status.Gone:
		return "none; the last was " + v.Leader
	default:
		return v.Leader
	}
}

func (v overview) settings() []string {
	var flags []string
	for _, name := range slices.Sorted(maps.Keys(v.Settings.Flags)) {
		if name == policy.FlagMaxDisruption || name == policy.FlagMaxPoolDisruption {
			continue
		}
		key := "--" + name
		if config.IsFlag(name) {
			_, key = config.ValuesKey(name)
		}
		flags = append(flags, key+"="+strings.Join(v.Settings.Flags[name], ","))
	}
	lines := []string{cmp.Or(strings.Join(flags, " "), "no flag differs from its default")}
	if p := policyOf(v.Status); p != nil && len(v.Settings.PolicyFile) > 0 {
		return append(lines, fmt.Sprintf("a policy file (rules: %d, instance tags: %d)", len(p.Rules), len(p.InstanceTags)))
	}
	if len(v.Settings.PolicyFile) > 0 || v.PolicyLeftOut {
		lines = append(lines, "a policy file")
	}
	return lines
}

// hold says what keeps pods off a new Node. An earlier release's status does not tell.
func (v overview) hold() []string {
	_, dryRun := v.Settings.Flags[policy.FlagDryRun]
	switch h := v.Hold; {
	case h.By == "":
		return nil
	case dryRun:
		return []string{"none, since this is a dry run"}
	case h.By == status.ByNothing && v.Mode == "in-process":
		return []string{"by the uninitialized taint, with which Nodes register"}
	case h.By == status.ByNothing:
		return []string{"none, so a pod can land on a new Node before its labels, unless the Node registers with the taint " + keys.RegisteredHold}
	case !h.Armed:
		return []string{fmt.Sprintf("not armed yet, so the %s holds no Node", h.By)}
	case h.By == status.ByPolicy:
		return []string{"by the MutatingAdmissionPolicy, which also holds new Nodes while the labeler is down"}
	default:
		return []string{"by the webhook, which lets a new Node pass if the API server reaches no replica"}
	}
}

func (v overview) limits() []string {
	r := v.Rollout
	describe := func(limit, remembered policy.Limit, flag, scope string) string {
		text := fmt.Sprintf("%s of %s may be disrupted in 10 minutes", limit, scope)
		switch _, given := v.Settings.Flags[flag]; {
		case limit == "":
			return "none for " + scope
		case given:
			return text
		case remembered != "":
			return text + " (kept from an earlier configuration)"
		default:
			return text + " (the default)"
		}
	}
	lines := []string{
		describe(r.Limit, r.Remembered.Limit, policy.FlagMaxDisruption, "the Nodes"),
		describe(r.PoolLimit, r.Remembered.PoolLimit, policy.FlagMaxPoolDisruption, "each pool's Nodes"),
	}
	if r.IsLost(time.Now()) {
		lines = append(lines, "the last leader's status was lost, so none may be for 10 minutes after "+r.LostAt.Format(time.RFC3339))
	}
	return lines
}

// used says how many Nodes count against the limits, for each kind that has any.
func (v overview) used() (lines []string) {
	fleet := v.NodeCount() - v.Nodes[status.Other]
	for _, kind := range plan.Disruptions {
		count := v.Rollout.Counts[kind]
		text := fmt.Sprintf("%s had a %s lately", countNodes(count.Used(time.Now())), kind)
		if limit := v.Rollout.Limit; limit != policy.AllNodes {
			text += fmt.Sprintf(", of %d allowed", limit.Of(fleet))
		}
		if len(count.Waiting) > 0 {
			lines = append(lines, fmt.Sprintf("%s, and that kind is paused for %s", text, countNodes(len(count.Waiting))))
		} else if count.Used(time.Now()) > 0 {
			lines = append(lines, text)
		}
	}
	return lines
}

func (v overview) nodes() string {
	var parts []string
	total := 0
	for _, state := range status.NodeStates {
		if n := v.Nodes[state]; n > 0 {
			parts, total = append(parts, fmt.Sprint(n, " ", state)), total+n
		}
	}
	if total == 0 {
		return "none"
	}
	return fmt.Sprintf("%d in all: %s", total, strings.Join(parts, ", "))
}

func (v overview) calls() (lines []string) {
	var working, unused []string
	for _, call := range v.Calls {
		switch {
		case call.Error != "":
			lines = append(lines, "FAILING: "+call.Error)
		case call.Called:
			working = append(working, string(call.Action))
		default:
			unused = append(unused, string(call.Action))
		}
	}
	if len(working) > 0 {
		lines = append(lines, "working: "+strings.Join(working, ", "))
	}
	if len(unused) > 0 {
		lines = append(lines, "not made yet: "+strings.Join(unused, ", "))
	}
	return lines
}
