package labeler

import (
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
)

// standing is what the labeler has made of a Node. It is a metric's label.
type standing string

const (
	stateLabelled standing = "labelled"
	stateHeld     standing = "held"
	stateUnknown  standing = "unknown"
	stateMismatch standing = "identity-mismatch"
	stateOther    standing = "other"
)

// counts is one Node's share of the gauges.
type counts struct {
	standing standing
	held     bool
	skipped  []plan.Verdict
}

func (c *Controller) countAs(state *nodeState, next standing) {
	if before := state.counted.standing; before != "" {
		c.Metrics.Nodes.WithLabelValues(string(before)).Dec()
	}
	if state.counted.standing = next; next != "" {
		c.Metrics.Nodes.WithLabelValues(string(next)).Inc()
	}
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

// countLabelled counts a Node that has what was planned. It also times one that
// joined while this controller was in charge, or that waited for it.
func (c *Controller) countLabelled(node *v1.Node, state *nodeState, result plan.Result) {
	if result.Identity != nil {
		c.countAs(state, stateMismatch)
	} else {
		c.countAs(state, stateLabelled)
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
