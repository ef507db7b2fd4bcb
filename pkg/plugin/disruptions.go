package plugin

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rollout"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/status"
)

// disruptions is the limit's verdict on a plan.
type disruptions struct {
	Nodes int `json:"nodes"`
	rollout.Limits
	// Allowed is how many Nodes the limit for the fleet allows, and Used how many count against it
	// already, for the kind in the plan that has used the most.
	Allowed *int `json:"allowed,omitempty"`
	Used    int  `json:"used,omitempty"`
	// PoolsOver has the pools in which more Nodes would be disrupted than their limit allows.
	PoolsOver []string `json:"poolsOver,omitempty"`
	Pauses    bool     `json:"pauses"`
	ToApprove []string `json:"toApprove"`

	isPaused bool
}

// disruptionsOf returns nil if there are none. For a part of the fleet, it gives no verdict.
func disruptionsOf(reports []nodeReport, s session, isPart bool) *disruptions {
	d, now := &disruptions{isPaused: s.rollout.IsPaused()}, time.Now()
	var edits []policy.Edit
	var members []rollout.Member
	steps := map[string][]plan.Step{}
	for _, r := range reports {
		if r.Instance != "" {
			members = append(members, rollout.Member{Name: r.Node, Pool: r.pool, Read: r.Unknown == ""})
		}
		if r.Unknown == "" {
			steps[r.Node] = r.disruptions
		}
		for _, step := range r.disruptions {
			edits = append(edits, step.Edit())
			d.Used = max(d.Used, s.rollout.Counts[step.Disruption].Used(now))
		}
		d.Nodes += min(1, len(r.disruptions))
	}
	if d.Nodes == 0 {
		return nil
	}
	if d.ToApprove = policy.EntriesFor(edits); isPart {
		return d
	}
	next := s.rollout.Preview(rollout.LimitsOf(s.policy), members, steps, now)
	d.Limits, d.Allowed = next.Limits, new(next.Limit.Of(len(members)))
	d.Pauses, d.PoolsOver = next.IsPaused(), poolsOver(next, members)
	return d
}

// poolsOver returns the pools whose limit has no room for their Nodes that wait.
func poolsOver(s rollout.State, members []rollout.Member) []string {
	over := sets.New[string]()
	for _, count := range s.Counts {
		sizes, asking := map[string]int{}, map[string]int{}
		for _, member := range members {
			node := rollout.DigestOf(member.Name)
			sizes[member.Pool]++
			if _, counted := count.Disrupted[node]; counted || count.Waiting.Has(node) {
				asking[member.Pool]++
			}
		}
		for pool, n := range asking {
			if len(count.Waiting) > 0 && pool != "" && n > s.PoolLimit.Of(sizes[pool]) {
				over.Insert(pool)
			}
		}
	}
	return sets.List(over)
}

func (d *disruptions) String() string {
	text := fmt.Sprintf("Nodes with unapproved disruptions: %d.", d.Nodes)
	if d.Allowed == nil {
		return text + " Plan for all Nodes to compare that with the limit."
	}
	text += fmt.Sprintf(" The limit of %s allows %d.", d.Limit, *d.Allowed)
	if d.Used > 0 {
		text += fmt.Sprintf(" Earlier changes have used %d.", d.Used)
	}
	if len(d.PoolsOver) > 0 {
		text += fmt.Sprintf(" These pools are over their limit of %s: %s.", d.PoolLimit, strings.Join(d.PoolsOver, ", "))
	}
	switch {
	case d.Pauses && d.isPaused:
		text += " The labeler is paused, and would pause with this plan too."
	case d.Pauses:
		text += " So the labeler would pause."
	}
	return text
}

// notes returns the verdict, and how to approve the disruptions. d may be nil.
func (d *disruptions) notes(approved []string, words wording) []string {
	if d == nil {
		return nil
	}
	entries := withEntriesInForce(d.ToApprove, approved)
	if words == inFlags {
		return []string{d.String(), "To approve them, set this flag:", fmt.Sprintf("  --%s='%s'", policy.FlagApprovedChanges, strings.Join(entries, ","))}
	}
	return append([]string{d.String()}, pasteNotes(entries)...)
}

// withEntriesInForce returns the whole list that the values need, since a list in one values
// file replaces that of another.
func withEntriesInForce(entries, inForce []string) []string {
	if len(entries) == 0 {
		return nil
	}
	return sets.List(sets.New(entries...).Insert(inForce...))
}

func entriesToPaste(s status.Status) []string {
	return withEntriesInForce(s.Rollout.ToApprove, s.Settings.Flags[policy.FlagApprovedChanges])
}

// pasteNotes returns the lines that show how to approve the entries with a commit.
func pasteNotes(entries []string) []string {
	if len(entries) == 0 {
		return nil
	}
	// A JSON list is YAML too, and strings cannot fail to be encoded.
	list, _ := json.Marshal(entries)
	return []string{"To approve them, set this under nodeLabeler in the values:", "  approvedChanges: " + strings.ReplaceAll(string(list), `","`, `", "`)}
}
