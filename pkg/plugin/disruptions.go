package plugin

import (
	"encoding/json"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rollout"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/status"
)

// disruptions compares a plan with the limits. It leaves out what is used up.
type disruptions struct {
	Nodes int `json:"nodes"`
	rollout.Limits
	// Allowed is how many Nodes the limit for the fleet allows, if there is one.
	Allowed *int `json:"allowed,omitempty"`
	// PoolsOver has the pools in which more Nodes would be disrupted than their limit allows.
	PoolsOver []string `json:"poolsOver,omitempty"`
	Pauses    bool     `json:"pauses"`
	ToApprove []string `json:"toApprove"`

	isPart bool
}

// disruptionsOf returns nil if there are none. For a part of the fleet, it takes no limits.
func disruptionsOf(reports []nodeReport, limits rollout.Limits, isPart bool) *disruptions {
	if isPart {
		limits = rollout.Limits{}
	}
	d := &disruptions{Limits: limits, isPart: isPart}
	var edits []policy.Edit
	instances, sizes := 0, map[string]int{}
	// disrupted counts the Nodes of each pool, for each kind.
	disrupted := map[plan.Disruption]map[string]int{plan.Revocation: {}, plan.Mark: {}, plan.Change: {}}
	for _, r := range reports {
		if r.Instance != "" {
			instances++
			sizes[r.pool]++
		}
		kinds := sets.New[plan.Disruption]()
		for _, step := range r.disruptions {
			kinds.Insert(step.Disruption)
			edits = append(edits, step.Edit())
		}
		for kind := range kinds {
			disrupted[kind][r.pool]++
		}
		d.Nodes += min(1, len(kinds))
	}
	if d.Nodes == 0 {
		return nil
	}
	d.ToApprove = policy.EntriesFor(edits)
	if isPart {
		return d
	}
	d.Allowed = new(limits.Limit.Of(instances))
	over := sets.New[string]()
	for _, byPool := range disrupted {
		total := 0
		for pool, n := range byPool {
			total += n
			if pool != "" && n > limits.PoolLimit.Of(sizes[pool]) {
				over.Insert(pool)
			}
		}
		d.Pauses = d.Pauses || total > *d.Allowed || len(over) > 0
	}
	d.PoolsOver = sets.List(over)
	return d
}

func (d *disruptions) String() string {
	text := fmt.Sprintf("Nodes with unapproved disruptions: %d.", d.Nodes)
	if d.isPart {
		return text + " Plan for all Nodes to compare that with the limit."
	}
	text += fmt.Sprintf(" The limit of %s allows %d.", d.Limit, *d.Allowed)
	if len(d.PoolsOver) > 0 {
		text += fmt.Sprintf(" These pools are over their limit of %s: %s.", d.PoolLimit, strings.Join(d.PoolsOver, ", "))
	}
	if d.Pauses {
		text += " So the labeler would pause."
	}
	return text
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
