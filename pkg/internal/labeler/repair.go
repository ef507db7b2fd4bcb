package labeler

import (
	"fmt"
	"time"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
)

// A repair is a write that undoes another writer's change to a Node. The delay doubles
// with each repair, and is reset once a Node has gone without one for peaceTime. Delays
// under minRepairDelay are skipped, so the first three repairs are made at once.
const (
	firstRepairDelay = minRepairDelay / 4
	minRepairDelay   = time.Second
	maxRepairDelay   = 5 * time.Minute
	peaceTime        = 2 * maxRepairDelay
)

// repairs is the back-off of one Node's repairs.
type repairs struct {
	// settled is what the Node was last brought in line with.
	settled cause
	// next is when the next repair may be made.
	next time.Time
	// conflict names the keys that another writer keeps changing.
	conflict []string
}

// cause is all that can call for a write, apart from another writer's change.
type cause struct {
	reads    machine.Reads
	withheld int
}

func (v *visit) cause() cause {
	return cause{reads: v.reads, withheld: v.withheld}
}

// isRepair reports whether the Node was in line with this same cause before. Only repairs are
// slowed down. Otherwise a kubelet could delay a revocation by changing its Node again and again.
func (v *visit) isRepair() bool {
	return v.cause() == v.state.repairs.settled
}

// putsOffRepair reports whether the write is a repair that must wait.
func (c *Controller) putsOffRepair(v *visit) bool {
	delay := time.Until(v.state.repairs.next)
	if delay <= 0 || !v.isRepair() {
		return false
	}
	v.state.repairs.conflict = conflictOf(v.result)
	c.queue.AddAfter(v.node.Name, delay)
	return true
}

// countRepair slows down the next repair of a Node that another writer keeps changing.
func (c *Controller) countRepair(state *nodeState) {
	c.backoff.Next(string(state.uid), time.Now())
	if delay := c.backoff.Get(string(state.uid)); delay >= minRepairDelay {
		state.repairs.next = time.Now().Add(delay)
	} else {
		state.repairs.conflict = nil
	}
}

func conflictOf(result plan.Result) (notes []string) {
	const format = "Another writer keeps changing the %s %q, so repairs are slowed down; stop that writer (see managedFields)%s"
	for _, change := range result.Changes {
		remedy := ", which may be a second release of aws-node-labeler"
		if change.Kind != plan.KindTaint && change.Action != plan.Remove && !keys.InNamespace(change.Key) {
			remedy = fmt.Sprintf(", or take the %s out of the tags and the rules", change.Kind)
		}
		notes = append(notes, fmt.Sprintf(format, change.Kind, change.Key, remedy))
	}
	if len(notes) == 0 || result.Record == plan.RecordTampered {
		notes = append(notes, fmt.Sprintf(format, "annotation", plan.RecordAnnotation, ""))
	}
	return notes
}
