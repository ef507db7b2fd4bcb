package labeler

import (
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/nodes"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
)

// spareOwnNode takes out of a plan the taints that would keep this controller's own
// pods off their last Node. Without it, a taint rule that matches every Node would
// lock out the rollback that repairs it.
func (c *Controller) spareOwnNode(node *v1.Node, result plan.Result) (_ plan.Result, notes []string) {
	withheld := slices.DeleteFunc(slices.Clone(result.Changes), func(change plan.Change) bool { return !change.Repels() })
	if len(withheld) == 0 || !c.isLastPlace(node) {
		return result, nil
	}
	for _, change := range withheld {
		notes = append(notes, fmt.Sprintf("The taint %q is not set, because the labeler's own pods may have no other Node to run on; if it is meant, add it with kubectl taint", change.Target))
	}
	return result.Without(withheld), notes
}

// isLastPlace holds for the leader's own Node. After a failover, that may be one
// that the last leader has tainted, so the Node that the last leader spared counts too.
func (c *Controller) isLastPlace(node *v1.Node) bool {
	own := c.Nodes.Get(c.OwnNode)
	if own == nil {
		return false
	}
	refuge := c.Brake.refuge(c.OwnNode, !plan.HasOwnNoSchedule(c.Policy, own))
	return node.Name == c.OwnNode || node.Name == refuge
}

// admit is restrain for a joining Node, which the limit does not hold back.
func (c *Controller) admit(node *v1.Node, state *nodeState, result plan.Result) {
	if limit, known := c.Brake.limit(); limit.IsOn() || !known {
		// Only what the plan calls for will count as agreed, and nothing that the kubelet brought.
		state.agreed = &metadata{}
		c.Brake.joined(node.Name, result.Outcomes)
	}
}

// restrain takes out of a running Node's plan what the disruption limit holds back.
func (c *Controller) restrain(node *v1.Node, state *nodeState, result plan.Result, reads plan.Reads) (plan.Result, answer) {
	limit, known := c.Brake.limit()
	if known && !limit.IsOn() {
		state.agreed = nil
		return result, allowed
	}
	if state.agreed == nil {
		state.agreed = metadataOf(node)
	}

	// The Brake goes by what a second read would confirm. That way a Node waits for
	// the same changes before and after that read, and across a restart.
	due := c.disruptions(node, state, result, reads)
	ahead := due
	if reads.Previous != reads.Current {
		confirmed, _ := c.spareOwnNode(node, plan.ForNode(c.Policy, node, plan.Running, plan.Reads{Current: reads.Current, Previous: reads.Current}))
		ahead = c.disruptions(node, state, confirmed, reads)
	}
	if len(ahead) == 0 {
		c.Brake.settle(node.Name)
		c.Events.Set(node, nodes.RolloutPaused)
	} else {
		// A mistake in a label's key adds one label as it removes another.
		c.Brake.excuse(node.Name, slices.DeleteFunc(slices.Clone(result.Changes), func(change plan.Change) bool {
			return change.Kind == plan.KindTaint || change.Action != plan.Add
		}))
	}
	if len(due) == 0 {
		return result, allowed
	}

	verdict := c.Brake.ask(node.Name, due, ahead)
	switch verdict {
	case allowed:
		c.Events.Set(node, nodes.RolloutPaused)
		return result, allowed
	case paused:
		c.Events.Set(node, nodes.RolloutPaused, fmt.Sprintf("The Node waits to %s, because --%s=%s is reached; undo the change that causes this, or let it through with kubectl node-labeler approve",
			strings.Join(describe(ahead), ", "), policy.FlagMaxDisruption, limit))
	case deferred:
	}
	return result.Without(due), verdict
}

// disruptions leaves out new labels and annotations, repairs of what someone else has changed, and the
// undoing of what a mistake did without being counted.
func (c *Controller) disruptions(node *v1.Node, state *nodeState, result plan.Result, reads plan.Reads) []plan.Change {
	return slices.DeleteFunc(slices.Clone(result.Changes), func(change plan.Change) bool {
		if c.Brake.isExcused(node.Name, change) {
			return true
		}
		if change.Kind == plan.KindTaint {
			return change.Key == c.Policy.StartupTaint || change.Action == plan.Add && reads == state.settled && !state.restrained
		}
		value, had := state.agreed.of(change.Kind)[change.Key]
		if !had && change.Kind == plan.KindAnnotation {
			// Only a new rule or a new tag overwrites an annotation that was never planned.
			return change.Action != plan.Update
		}
		return change.Action == plan.Add || !had || value != metadataOf(node).of(change.Kind)[change.Key]
	})
}
