package labeler

import (
	"strconv"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/join"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/record"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/status"
)

// nodeState is what the reconciler remembers about a Node. None of it is needed after a
// restart. Apart from stage, only the worker that has the Node's name touches it.
type nodeState struct {
	name  string
	uid   types.UID
	stage sharedStage
	// ledger is set once a running Node has been planned. Until then, asFirstSeen keeps the Node
	// to read it from, since nothing that the kubelet writes meanwhile may count.
	ledger      *plan.Ledger
	asFirstSeen *v1.Node
	install     install

	lastWrite lastWrite
	repairs   repairs
	share     share
	// uncountedSince is when a disruption began to wait for the status to be stored.
	uncountedSince time.Time
	// askedByName is set once the instance has been asked for by the Node's name.
	askedByName bool
}

// sharedStage is a Stage that the hook can read from its own goroutine.
type sharedStage struct{ value atomic.Int32 }

func (s *sharedStage) get() join.Stage      { return join.Stage(s.value.Load()) }
func (s *sharedStage) set(stage join.Stage) { s.value.Store(int32(stage)) }

// subject is a Node as one sync finds it.
type subject struct {
	node  *v1.Node
	stage join.Stage
	held  bool
	// policy differs from the Controller's if the startup taint's key is not lifted from this Node.
	policy *policy.Policy
	// handover is nil until the status has been asked for.
	handover *status.Handover
}

// observe returns a Node and its state. The state is nil if there is nothing to do for now.
func (c *Controller) observe(name string) (subject, *nodeState) {
	node := c.Nodes.Get(name)
	if node == nil {
		c.states.Forget(name)
		c.Events.Forget(name)
		c.Brake.Report(name, nil, false)
		c.arrivals.Delete(name)
		return subject{}, nil
	}
	state := c.states.For(node)
	state.name, state.uid = name, node.UID
	if state.lastWrite.isAheadOf(node) {
		// A plan made from the cached Node could undo our own last write.
		c.queue.AddAfter(name, 100*time.Millisecond)
		return subject{}, nil
	}
	if c.hasArrived(node) && !state.share.labelled {
		state.stage.set(join.Held)
	}
	c.arrivals.CompareAndDelete(name, node.UID)

	s := c.subjectOf(node, state.stage.get())
	s.held = c.isInitializing(node) || join.HasHold(s.policy, node) || c.mayHaveHold(s)
	s.stage = s.stage.Seeing(node, s.held)
	c.advance(state, node, s.stage)
	return s, state
}

// advance moves a Node on to a stage.
func (c *Controller) advance(state *nodeState, node *v1.Node, stage join.Stage) {
	state.stage.set(stage)
	if stage != join.Running || state.ledger != nil || state.asFirstSeen != nil || c.Policy.DryRun {
		return
	}
	if _, isEC2 := machine.ParseProviderID(node.Spec.ProviderID); isEC2 {
		state.asFirstSeen, state.install.wasBare = node, !record.IsLabelled(node)
		c.pools.expect(node.Name)
	}
}

// noteAdded is the informer's word that a Node is new to the cache.
func (c *Controller) noteAdded(node *v1.Node, inFirstList bool) {
	if !inFirstList {
		c.arrivals.Store(node.Name, node.UID)
	} else if record.IsLabelled(node) {
		c.foundLabelled.Store(true)
	}
}

func (c *Controller) hasArrived(node *v1.Node) bool {
	uid, _ := c.arrivals.Load(node.Name)
	return uid == node.UID
}

// isAheadOf reports whether the informer has yet to deliver the last write.
func (w lastWrite) isAheadOf(node *v1.Node) bool {
	cached, cachedErr := strconv.ParseUint(node.ResourceVersion, 10, 64)
	produced, producedErr := strconv.ParseUint(w.produced, 10, 64)
	if cachedErr != nil || producedErr != nil {
		return node.ResourceVersion == w.replaced
	}
	return cached < produced
}
