// Package plan decides what to change on a Node, and makes those changes on a copy of it.
//
//	want := wanted.For(policy, name, reads)       // what AWS and the policy call for
//	steps := plan.Steps(want, ledger, node, terms) // what to do about each Slot
//	next, ledger := plan.Apply(node, ledger, steps)
//
// To withhold a change is to leave its Step out of Apply. The package reads nothing and calls
// nothing back, so the reconciler, the hook, the webhook and the kubectl plugin all share it.
// docs/development/ledger.md follows one label through it.
package plan

import (
	"slices"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/record"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/wanted"
)

// Step is one decision about one Slot.
type Step struct {
	// Change is what the Step does to the Node. That may be nothing.
	keys.Change
	Reason Reason
	// Disruption says which count the Step falls under, if its Reason is Disrupt.
	Disruption Disruption
	// Unconfirmed is set for a removal that only the latest read of AWS calls for. It must not be
	// applied until a second read agrees.
	Unconfirmed bool
	// Entry is what the ledger says about the Slot once the Step is applied.
	Entry record.Entry
	// Refusal is set if the Slot does not get the value that is wanted.
	Refusal Refusal

	// byFact is set if nothing but a fact that changes has caused the Step.
	byFact bool
}

// Refusal says why this Node does not get what a tag or a rule gives.
type Refusal struct {
	Verdict wanted.Verdict
	Detail  string
}

// Reason says why a Step is taken. Only Disrupt is limited.
type Reason int

// The first three change only the ledger.
const (
	// Accept takes note of something that is not worth a write of its own.
	Accept Reason = iota + 1
	// Record takes note of something that the next leader has to know too.
	Record
	// Adopt makes a Slot the labeler's that already has its wanted value.
	Adopt

	// Lift takes a hold off.
	Lift
	// Repair puts back what the labeler last wrote or accepted.
	Repair
	// Open gives a new Node its first plan.
	Open
	// Add sets a label or an annotation that the Node did not have.
	Add
	// FollowFact follows a fact that has changed, in a way that is not limited.
	FollowFact
	// Undo takes a Slot back to what its Note says.
	Undo
	// Approved is a change that someone has approved.
	Approved
	// Disrupt is any other change to a running Node.
	Disrupt
)

// Disruption is one of the three kinds of change that the limit counts. Each has a count and a
// pause of its own, so that a typo cannot hold back a revocation or a retirement. The names are
// stored in the status.
type Disruption string

const (
	// Revocation removes or changes an isolation label.
	Revocation Disruption = "revocation"
	// Mark keeps pods or traffic off a Node because of a fact that changes.
	Mark Disruption = "mark"
	// Change is any other disruption.
	Change Disruption = "change"
)

// Disruptions lists the kinds. Revocations come first, since a Node's Changes wait for them.
var Disruptions = [...]Disruption{Revocation, Mark, Change}

// Edit returns the Step as an operator would approve it.
func (s Step) Edit() policy.Edit {
	return policy.EditOf(s.Change)
}

// Confirmed returns the Steps that need no further read of AWS.
func Confirmed(steps []Step) []Step {
	return Filter(steps, func(s Step) bool { return !s.Unconfirmed })
}

// Filter returns the Steps that are to be kept, in their order.
func Filter(steps []Step, keep func(Step) bool) (kept []Step) {
	for _, step := range steps {
		if keep(step) {
			kept = append(kept, step)
		}
	}
	return kept
}

// Except returns the Steps that change the Node, and are not among those that were applied.
func Except(steps, applied []Step) []Step {
	made := make(map[keys.Change]bool, len(applied))
	for _, step := range applied {
		made[step.Change] = true
	}
	return Filter(steps, func(s Step) bool { return !s.IsNoOp() && !made[s.Change] })
}

// Changes returns what the Steps do to the Node, with one Change for each Slot that changes.
func Changes(steps []Step) (changes []keys.Change) {
	for _, step := range steps {
		if last := len(changes) - 1; last >= 0 && changes[last].Slot == step.Slot {
			changes[last].To = step.To
		} else {
			changes = append(changes, step.Change)
		}
	}
	return slices.DeleteFunc(changes, keys.Change.IsNoOp)
}
