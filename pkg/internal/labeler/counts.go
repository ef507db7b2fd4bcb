package labeler

import (
	"maps"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/status"
)

// counts is one Node's share of the gauges.
type counts struct {
	standing status.NodeState
	held     bool
	skipped  []plan.Verdict
}

func (c *Controller) countAs(state *nodeState, next status.NodeState) {
	c.countsMu.Lock()
	defer c.countsMu.Unlock()
	add := func(delta int) {
		if s := state.counted.standing; s != "" {
			c.counts[s] += delta
			c.Metrics.Nodes.WithLabelValues(string(s)).Set(float64(c.counts[s]))
		}
	}
	add(-1)
	state.counted.standing = next
	add(+1)
}

// Counts returns the number of Nodes in each state that has any.
func (c *Controller) Counts() map[status.NodeState]int {
	c.countsMu.Lock()
	defer c.countsMu.Unlock()
	counts := maps.Clone(c.counts)
	maps.DeleteFunc(counts, func(_ status.NodeState, n int) bool { return n == 0 })
	return counts
}

func (c *Controller) countHeld(state *nodeState, held bool) {
	switch {
	case held && !state.counted.held:
		c.Metrics.HeldNodes.Inc()
	case !held && state.counted.held:
		c.Metrics.HeldNodes.Dec()
	}
	state.counted.held = held
}

func (c *Controller) countSkipped(state *nodeState, outcomes []plan.Outcome) {
	add := func(delta float64) {
		for _, verdict := range state.counted.skipped {
			c.Metrics.SkippedTags.WithLabelValues(strings.ReplaceAll(string(verdict), " ", "-")).Add(delta)
		}
	}
	add(-1)
	state.counted.skipped = nil
	for _, outcome := range outcomes {
		if outcome.Warns() {
			state.counted.skipped = append(state.counted.skipped, outcome.Verdict)
		}
	}
	add(+1)
}

// forget takes a deleted Node out of the gauges and the back-off.
func (c *Controller) forget(state *nodeState) {
	c.countAs(state, "")
	c.countHeld(state, false)
	c.countSkipped(state, nil)
	c.repairs.DeleteEntry(string(state.uid))
}

// countLabelled updates the gauges for a Node whose plan has been applied. The first time,
// it also observes the time to label, if the Node was held or joined after this controller
// started.
func (c *Controller) countLabelled(node *v1.Node, state *nodeState, result plan.Result, verdict answer) {
	switch {
	case verdict == paused:
		c.countAs(state, status.Paused)
	case result.Identity != nil:
		c.countAs(state, status.Mismatch)
	default:
		c.countAs(state, status.Labelled)
	}
	first := !state.labelled
	if state.labelled = true; !first || c.Policy.DryRun {
		return
	}
	// The creation time is rounded down to a second, so when the Node was seen
	// within that second, that is the better estimate.
	joined := node.CreationTimestamp.Add(time.Second)
	if seen := c.states.FirstSeen(node); seen.Before(joined) {
		joined = seen
	}
	if state.wasHeld || joined.After(c.startedAt) {
		c.Metrics.TimeToLabel.Observe(time.Since(joined).Seconds())
	}
}
