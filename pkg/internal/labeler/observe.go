package labeler

import (
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rollout"
)

// life is where a Node stands with this leader. It only moves towards running, so a Node
// that is held again is not taken for a new one.
type life int32

const (
	// inherited Nodes have been held since before this leader started. Their pods tell
	// whether they are new.
	inherited life = iota
	// joining Nodes have registered under this leader, and are held.
	joining
	// exposed Nodes are new and not labelled yet, but are open or have pods.
	exposed
	// running Nodes are the only ones that the disruption limit applies to.
	running
)

// opened returns the life of a Node that is known to have been open.
func (l life) opened() life {
	if l.isNew() {
		return exposed
	}
	return running
}

func (l life) isNew() bool   { return l == joining || l == exposed }
func (l life) wasOpen() bool { return l == exposed || l == running }

// sharedLife is a life that the hook can read from its own goroutine.
type sharedLife struct{ value atomic.Int32 }

func (s *sharedLife) get() life  { return life(s.value.Load()) }
func (s *sharedLife) set(l life) { s.value.Store(int32(l)) }

// nodeState is what the reconciler remembers about a Node. None of it is needed after a
// restart. Apart from life, only the worker that has the Node's name touches it.
type nodeState struct {
	uid  types.UID
	life sharedLife
	// baseline is set for a running Node while there is a disruption limit.
	baseline *plan.Baseline

	lastWrite lastWrite
	repairs   repairs
	counted   counts
	// askedByName is set once the instance has been asked for by the Node's name.
	askedByName bool
}

// observe returns a Node and its state, or nil if there is nothing to do for now.
func (c *Controller) observe(name string) (*v1.Node, *nodeState) {
	node := c.Nodes.Get(name)
	if node == nil {
		c.states.Forget(name)
		c.Events.Forget(name)
		c.Brake.Forget(name)
		c.arrivals.Delete(name)
		return nil, nil
	}
	state := c.states.For(node)
	state.uid = node.UID
	if state.lastWrite.replaced == node.ResourceVersion {
		// The informer has yet to deliver our own write, and will queue it.
		return nil, nil
	}
	if isOlderVersion(node.ResourceVersion, state.lastWrite.produced) {
		// The cached Node is older than our last write. A plan made from it could undo that
		// write, since PatchAnyVersion does not check the resourceVersion.
		c.queue.AddAfter(name, 100*time.Millisecond)
		return nil, nil
	}
	if c.hasArrived(node) && !state.counted.labelled {
		state.life.set(joining)
	}
	c.arrivals.CompareAndDelete(name, node.UID)
	return node, state
}

func (c *Controller) hasArrived(node *v1.Node) bool {
	uid, _ := c.arrivals.Load(node.Name)
	return uid == node.UID
}

// newVisit starts a pass over a Node that was at this point of its life.
func (c *Controller) newVisit(node *v1.Node, l life) *visit {
	v := &visit{node: node, life: l, terms: c.Brake.Terms(), policy: c.Policy}
	if !l.isNew() && mayPredateKey(node, v.terms) && !c.approvesLifting(node) {
		v.policy = c.withDefaultKey
	}
	v.past = plan.Past{Now: time.Now(), Horizon: v.terms.Horizon}
	return v
}

// mayPredateKey reports whether the Node may be older than the startup taint's key, so that
// a taint of that name may be somebody's real one.
func mayPredateKey(node *v1.Node, terms rollout.Terms) bool {
	switch terms.Origin {
	case rollout.NotRead, rollout.Unreachable:
		return true
	default:
		return !node.CreationTimestamp.After(terms.StartupTaintSince) && !terms.StartupTaintSince.IsZero()
	}
}

// approvesLifting reports whether the Node has the startup taint's key, and the approved
// changes include its removal.
func (c *Controller) approvesLifting(node *v1.Node) bool {
	key := c.Policy.StartupTaint
	return plan.HasTaint(node, key) && !slices.ContainsFunc(node.Spec.Taints, func(taint v1.Taint) bool {
		return taint.Key == key && !c.Policy.Approved.Cover(policy.Edit{Key: key, Effect: taint.Effect, Removes: true})
	})
}

// withDefaultStartupTaint returns p itself if it lifts only the built-in holds.
func withDefaultStartupTaint(p *policy.Policy) *policy.Policy {
	if p.StartupTaint == "" || slices.Contains(keys.BuiltInHolds, p.StartupTaint) {
		return p
	}
	copied := *p
	copied.StartupTaint = ""
	return &copied
}

// advance moves the Node on in its life. It takes a running Node's baseline as soon as it
// can, since nothing that the kubelet writes after that may count.
func (c *Controller) advance(v *visit, to life) {
	v.life = to
	state := v.state
	if state == nil {
		return
	}
	state.life.set(to)
	switch {
	case to != running || c.Policy.DryRun || !v.mayBeLimited():
		state.baseline = nil
		return
	case !state.baseline.Describes(v.node):
		state.baseline = plan.BaselineOf(v.node)
	}
	v.past.Baseline, v.past.Fleet = state.baseline, fleetOf{c.Brake, v.node.Name}
	v.past.Installing = v.terms.Installing && state.baseline.Unlabelled
}

func (v *visit) mayBeLimited() bool {
	return v.terms.Limited || v.terms.Origin == rollout.NotRead
}

// isOlderVersion compares two resource versions of a Node. It is false unless both are numbers.
func isOlderVersion(version, other string) bool {
	first, firstErr := strconv.ParseUint(version, 10, 64)
	second, secondErr := strconv.ParseUint(other, 10, 64)
	return firstErr == nil && secondErr == nil && first < second
}
