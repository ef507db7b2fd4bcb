package labeler

import (
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/klog/v2"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/instances"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/join"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/nodes"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/record"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/status"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/wanted"
)

// aim is what a sync sets out to do.
type aim int

const (
	// wait leaves the Node, and any change of it that waits, as they are.
	wait aim = iota
	// giveUp leaves the Node alone, and withdraws what it has asked of the Brake.
	giveUp
	// keepHeld leaves a joining Node held, because it fails the identity check. Its plan is
	// written only if the startup timeout releases it.
	keepHeld
	// lift only takes the hold off.
	lift
	// tidy is for a Node that is not an EC2 instance.
	tidy
	// open gives a new Node its first plan, which no limit holds back.
	open
	// update brings a running Node in line.
	update
)

// decision is a plan, or the obstacle to one.
type decision struct {
	subject
	aim      aim
	snapshot instances.Snapshot
	// want is nil, and ledger is empty, unless the Steps come from a read of AWS.
	want   *wanted.Node
	ledger plan.Ledger
	steps  []plan.Step
	// obstacle may also be set beside a plan, which is then out of date.
	obstacle obstacle
	// standing is the Node's state in the status, unless a write of the plan changes that.
	standing status.NodeState
}

// labels reports whether the aim is to give the Node what AWS calls for.
func (d decision) labels() bool { return d.aim == open || d.aim == update }

// writeOf applies some of the decision's Steps.
func (d decision) writeOf(steps []plan.Step) plan.Write {
	if d.want == nil {
		return plan.Write{Node: plan.Edit(d.node, steps), Steps: steps}
	}
	return plan.WriteOf(d.node, d.ledger, steps)
}

// decide asks the store and the planner.
func (c *Controller) decide(ctx context.Context, s subject, state *nodeState) (decision, error) {
	node := s.node
	id, isEC2 := machine.ParseProviderID(node.Spec.ProviderID)
	switch {
	case c.isInitializing(node) && (!s.stage.MayHavePods() || !isEC2):
		// The hook labels the Node in the stock controller's own write, so a write here would
		// be an extra one.
		if c.hooked() {
			c.readEarly(node, state)
		}
		return decision{subject: s, standing: status.Held}, nil
	case c.mayHaveHold(s):
		return decision{subject: s, standing: status.Unknown}, nil
	case c.Policy.DryRun && join.HasHold(s.policy, node):
		// This is the one write of a dry run, since nobody else would lift the taint.
		return decision{subject: s, aim: lift, steps: plan.Release(s.policy, node)}, nil
	case join.AwaitsProviderID(node):
		return decision{subject: s, standing: status.Held, obstacle: c.afterGrace(node, errNoProviderID)}, nil
	case !isEC2:
		return decision{subject: s, aim: tidy, standing: status.Other, steps: plan.ForOtherNode(s.policy, node)}, nil
	}

	var snapshot instances.Snapshot
	if s.stage == join.Running {
		snapshot = c.Store.Follow(id)
	} else {
		// An exposed Node can get pods at any moment, so its read is as urgent as a held Node's.
		snapshot = c.Store.Join(id, c.states.FirstSeen(node))
	}
	d, err := c.identify(ctx, s, snapshot, c.client.CoreV1())
	if d.want == nil {
		return d, err
	}
	c.advance(state, node, d.stage)
	if d.stage == join.Running && d.handover == nil {
		// TakeOver queues the Node again.
		return decision{subject: d.subject, snapshot: snapshot, standing: status.Unknown}, nil
	}
	terms := c.termsOf(d.subject)
	terms.FirstInstall = d.stage == join.Running && d.handover.Installing && state.install.isOwed(node.Name, d.handover)
	if c.Policy.DryRun && state.share.wasHeld {
		// A dry run has already lifted the hold, but it reports the plan of a held Node.
		terms.Stage = join.Held
	}
	d = c.planned(d, state.ledgerFor(d, terms), terms)
	c.readAgainIfNeeded(d)
	return d, nil
}

// identify works out what is wanted on an instance's Node, and whether that Node is new. The
// decision has no want if that cannot be done yet.
func (c *Controller) identify(ctx context.Context, s subject, snapshot instances.Snapshot, pods corev1client.PodsGetter) (decision, error) {
	d := decision{subject: s, snapshot: snapshot, standing: status.Unknown, obstacle: c.obstacleOf(s.node, snapshot, s.stage != join.Running)}
	if snapshot.Current == nil {
		// The store queues the Node again when there is news.
		if !s.stage.MayHavePods() && errors.Is(snapshot.Err, instances.ErrSlow) {
			d.standing = status.Held
		}
		return d, nil
	}
	want := wanted.For(s.policy, s.node.Name, snapshot.Reads)
	if !s.stage.MayHavePods() {
		var err error
		if d.stage, err = c.stageByPods(ctx, s, want, snapshot.Current, pods); err != nil {
			d.standing, d.obstacle = status.Held, c.afterGrace(s.node, errNoPodList)
			return d, err
		}
	}
	d.want = want
	return d, nil
}

// stageByPods is for a Node that has been held for as long as this leader has known it.
func (c *Controller) stageByPods(ctx context.Context, s subject, want *wanted.Node, instance *machine.Instance, client corev1client.PodsGetter) (join.Stage, error) {
	stakes := join.StakesOf(s.stage, s.node, want)
	if !stakes.DependOnPods() {
		return s.stage, nil
	}
	pods, err := nodes.PodsOn(ctx, client, s.node.Name)
	switch {
	case apierrors.IsForbidden(err):
		c.podsForbidden.Do(func() {
			klog.FromContext(ctx).Info("The right to list pods is missing, so a held Node's age decides whether it may get a NoExecute taint")
		})
		return stakes.ByAge(c.states.FirstSeen(s.node)), nil
	case err != nil:
		return s.stage, err
	default:
		return stakes.ByPods(s.policy, instance, pods), nil
	}
}

func (c *Controller) termsOf(s subject) plan.Terms {
	undo := c.Brake.State().UndoSpan(time.Now())
	undo.MayGrow = s.handover != nil && s.handover.Unreachable
	return plan.Terms{Policy: s.policy, Stage: s.stage, Undo: undo}
}

// ledgerFor returns the Node's Ledger. That of a running Node is read only once, unless someone
// else has sealed the Node since.
func (state *nodeState) ledgerFor(d decision, terms plan.Terms) plan.Ledger {
	if first := state.asFirstSeen; first != nil {
		ledger := plan.ReadLedger(d.want, first, terms)
		if first.ResourceVersion != d.node.ResourceVersion {
			ledger = ledger.Seeing(d.want, first, terms)
		}
		state.ledger, state.asFirstSeen = &ledger, nil
	}
	if state.ledger != nil && state.ledger.Describes(d.node) {
		return state.ledger.Within(terms.Undo)
	}
	ledger := plan.ReadLedger(d.want, d.node, terms)
	if state.ledger != nil {
		state.ledger = &ledger
	}
	return ledger
}

// planned returns the decision with its Steps and its aim.
func (c *Controller) planned(d decision, ledger plan.Ledger, terms plan.Terms) decision {
	if ledger.State() == record.Newer {
		return decision{subject: d.subject, aim: giveUp, standing: status.Other, obstacle: obstacle{cause: errNewerRecord}}
	}
	d.ledger, d.steps = ledger, plan.Steps(d.want, ledger, d.node, terms)
	if older := c.pools.olderPeers(d.node.Name, d.snapshot.Current.Pool(), d.stage); len(older) > 0 {
		d.steps = plan.WithPoolNotes(d.steps, d.want, ledger, d.node, older, terms.Undo)
	}
	switch {
	case d.stage == join.Running:
		d.aim = update
	case d.held && !c.Policy.DryRun && join.MustStayHeld(d.want, d.node):
		d.aim, d.standing, d.obstacle = keepHeld, status.Mismatch, obstacle{cause: d.want.Identity}
	default:
		d.aim = open
	}
	return d
}

const (
	// secondReadDelay is how long a removal waits for its second read, if the resync is too far off.
	secondReadDelay = 30 * time.Second
	// rereadPeriod is for a Node that a failed check holds.
	rereadPeriod = time.Minute
)

// readAgainIfNeeded is for a resync that is rare or off. A removal still has to get its second
// read, and a held Node has to open once someone has corrected its instance's tags.
func (c *Controller) readAgainIfNeeded(d decision) {
	if period := c.Policy.ResyncPeriod; period > 0 && period <= rereadPeriod {
		return
	}
	var delay time.Duration
	switch {
	case d.aim == keepHeld:
		delay = rereadPeriod
	case slices.ContainsFunc(d.steps, func(step plan.Step) bool { return step.Unconfirmed }):
		delay = secondReadDelay
	default:
		return
	}
	c.Store.ReadAgain(d.snapshot.Current.ID, delay)
	c.queue.AddAfter(d.node.Name, delay)
}
