package labeler

import (
	"fmt"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/nodes"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
)

// report raises the Events of a plan.
func (c *Controller) report(node *v1.Node, result plan.Result) {
	var skipped, blocked, tampered []string
	for _, outcome := range result.Outcomes {
		switch {
		case !outcome.Warns():
		case outcome.Verdict.Skipped():
			skipped = append(skipped, outcome.Message())
		case !plan.IsUninitialized(node):
			// Until then, the other controller manager may yet set the same label.
			blocked = append(blocked, outcome.Message())
		}
	}
	if result.Record == plan.RecordTampered {
		tampered = append(tampered, fmt.Sprintf("The annotation %s did not match its seal and is rebuilt; the taints and ordinary labels that it listed may outlive their tags. Find who edited it: a kubelet can, unless the chart's admission policy is on",
			plan.RecordAnnotation))
	}
	c.Events.Set(node, nodes.TagSkipped, skipped...)
	c.Events.Set(node, nodes.TagBlocked, blocked...)
	c.Events.Set(node, nodes.RecordTampered, tampered...)
	c.Events.SetIdentity(node, result.Identity)
}

func (c *Controller) reportConflict(node *v1.Node, keys []string) {
	var notes []string
	for _, key := range keys {
		notes = append(notes, fmt.Sprintf("Another writer keeps changing %q, so repairs are slowed down; stop that writer (see managedFields), or change the tag, or add the key to --%s",
			key, policy.FlagDeniedPrefixes))
	}
	c.Events.Set(node, nodes.LabelConflict, notes...)
}

// counts is one Node's share of the gauges.
type counts struct {
	held    bool
	skipped []plan.Verdict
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

// uncount takes a deleted Node out of the gauges.
func (c *Controller) uncount(state *nodeState) {
	c.countHeld(state, false)
	c.countSkipped(state, nil)
}

// countLabelled times a Node that joined while this controller was in charge,
// or that waited for it.
func (c *Controller) countLabelled(node *v1.Node, state *nodeState) {
	if state.labelled || c.Policy.DryRun {
		return
	}
	state.labelled = true
	// The creation time is rounded down to a second, so when the Node was seen
	// within that second, that is the better estimate.
	joined := node.CreationTimestamp.Add(time.Second)
	if state.seenAt.Before(joined) {
		joined = state.seenAt
	}
	if state.wasHeld || joined.After(c.startedAt) {
		c.Metrics.TimeToLabel.Observe(time.Since(joined).Seconds())
	}
}
