package labeler

import (
	"maps"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/status"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/wanted"
)

// share is what one Node adds to the gauges and to the status.
type share struct {
	standing status.NodeState
	held     bool
	skipped  []wanted.Verdict
	remarks  remarks
	// wasHeld and labelled are set for good, and serve to measure the time to label.
	wasHeld, labelled bool
}

// remarks is what the status says about a Node.
type remarks struct {
	// standing is Held for any Node that is held, whereas the gauge goes by the cause.
	standing status.NodeState
	// theirs is set if a planned key is someone else's.
	theirs bool
	// spared is set if the Node is left for the labeler's own pods.
	spared bool
	// untainted is set if the Node lacks a planned taint, and will not get it from the labeler.
	untainted bool
	// owedInstall is set if an unfinished first install has yet to reach the Node, and can.
	owedInstall bool
	// approved has the planned changes that the configuration approves.
	approved []policy.Edit
}

// measure brings the Node's share of the gauges up to date.
func (c *Controller) measure(d decision, p permit, done result, outcomes []wanted.Outcome, state *nodeState) {
	state.share.wasHeld = state.share.wasHeld || d.held
	c.setHeld(state, d.held && !c.Policy.DryRun)
	c.setSkipped(state, outcomes)
	r := remarks{theirs: slices.ContainsFunc(outcomes, wanted.Outcome.WantsAdopting), spared: len(p.spared) > 0}
	if done.standing != "" {
		c.setStanding(state, done.standing)
	}
	r.standing = state.share.standing
	if state.share.held && !done.hasPlan {
		r.standing = status.Held
	}
	r.untainted = slices.ContainsFunc(outcomes, func(o wanted.Outcome) bool {
		isRefused := o.Verdict == wanted.LeftAlone || o.Verdict == wanted.WouldEvict
		return o.Kind == keys.Taint && isRefused && keys.ValueOn(d.node, o.Slot) == keys.Absent
	})
	r.owedInstall = state.install.isOwed(d.node.Name, d.handover) && !done.obstacle.mayLast()
	for _, step := range d.steps {
		if step.Reason == plan.Approved {
			r.approved = append(r.approved, step.Edit())
		}
	}
	c.setRemarks(state, r)
	if done.hasPlan && !state.share.labelled {
		state.share.labelled = true
		c.observeTimeToLabel(d.node, state)
	}
}

func (c *Controller) setStanding(state *nodeState, next status.NodeState) {
	if last := state.share.standing; last != next {
		if last != "" {
			c.Metrics.Nodes.WithLabelValues(string(last)).Dec()
		}
		if next != "" {
			c.Metrics.Nodes.WithLabelValues(string(next)).Inc()
		}
	}
	state.share.standing = next
}

func (c *Controller) setRemarks(state *nodeState, next remarks) {
	c.remarksMu.Lock()
	defer c.remarksMu.Unlock()
	add := func(delta int) {
		if s := state.share.remarks.standing; s != "" {
			c.standings[s] += delta
		}
		if state.share.remarks.theirs {
			c.unadopted += delta
		}
		if state.share.remarks.owedInstall {
			c.owedInstall += delta
		}
		for i, entry := range c.Policy.Approved {
			if slices.ContainsFunc(state.share.remarks.approved, entry.Covers) {
				c.dueByApproval[i] += delta
			}
		}
	}
	add(-1)
	state.share.remarks = next
	add(+1)
	include := func(nodes sets.Set[string], included bool) {
		if included {
			nodes.Insert(state.name)
		} else {
			nodes.Delete(state.name)
		}
	}
	include(c.spared, next.spared)
	include(c.held, next.standing == status.Held)
	include(c.untainted, next.untainted)
}

// Describe fills in the labeler's part of the status.
func (c *Controller) Describe(s *status.Status) {
	c.remarksMu.Lock()
	defer c.remarksMu.Unlock()
	s.Nodes, s.Unadopted = maps.Clone(c.standings), c.unadopted
	maps.DeleteFunc(s.Nodes, func(_ status.NodeState, n int) bool { return n == 0 })
	s.Spared = strings.Join(sets.List(c.spared), ", ")
	s.Held, s.Untainted = status.SampleOf(c.held), status.SampleOf(c.untainted)
	s.Rollout.Installing = s.Rollout.Installing && !c.isInstallOverLocked()
	for i, entry := range c.Policy.Approved {
		if c.dueByApproval[i] == 0 && !c.Policy.DryRun {
			s.IdleApprovals = append(s.IdleApprovals, entry.String())
		}
	}
}

func (c *Controller) setHeld(state *nodeState, held bool) {
	switch {
	case held && !state.share.held:
		c.Metrics.HeldNodes.Inc()
	case !held && state.share.held:
		c.Metrics.HeldNodes.Dec()
	}
	state.share.held = held
}

func (c *Controller) setSkipped(state *nodeState, outcomes []wanted.Outcome) {
	add := func(delta float64) {
		for _, verdict := range state.share.skipped {
			c.Metrics.SkippedTags.WithLabelValues(strings.ReplaceAll(string(verdict), " ", "-")).Add(delta)
		}
	}
	add(-1)
	state.share.skipped = nil
	for _, outcome := range outcomes {
		if outcome.Warns() {
			state.share.skipped = append(state.share.skipped, outcome.Verdict)
		}
	}
	add(+1)
}

// forget takes a deleted Node out of the gauges, its pool and the back-off.
func (c *Controller) forget(state *nodeState) {
	c.setStanding(state, "")
	c.setHeld(state, false)
	c.setSkipped(state, nil)
	c.setRemarks(state, remarks{})
	c.pools.forget(state.name)
	c.backoff.DeleteEntry(string(state.uid))
}

// observeTimeToLabel is for a Node that was held, or that joined after this controller started.
func (c *Controller) observeTimeToLabel(node *v1.Node, state *nodeState) {
	if c.Policy.DryRun {
		return
	}
	// The creation time is rounded down to a second, so when the Node was seen
	// within that second, that is the better estimate.
	joined := node.CreationTimestamp.Add(time.Second)
	if seen := c.states.FirstSeen(node); seen.Before(joined) {
		joined = seen
	}
	if state.share.wasHeld || joined.After(c.startedAt) {
		c.Metrics.TimeToLabel.Observe(time.Since(joined).Seconds())
	}
}
