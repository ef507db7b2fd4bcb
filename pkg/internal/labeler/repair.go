package labeler

import (
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/record"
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

func causeOf(d decision, p permit) cause {
	return cause{reads: d.snapshot.Reads, withheld: p.withheld(d)}
}

// isRepair reports whether the Node was in line with this same cause before. Only repairs are
// slowed down. Otherwise a kubelet could delay a revocation by changing its Node again and again.
func (r *repairs) isRepair(why cause) bool {
	return why == r.settled
}

// delay returns how long a write has to wait.
func (r *repairs) delay(why cause) time.Duration {
	if !r.isRepair(why) {
		return 0
	}
	return time.Until(r.next)
}

// slowRepairs slows down the next repair of a Node that another writer keeps changing.
func (c *Controller) slowRepairs(state *nodeState) {
	c.backoff.Next(string(state.uid), time.Now())
	if delay := c.backoff.Get(string(state.uid)); delay >= minRepairDelay {
		state.repairs.next = time.Now().Add(delay)
	} else {
		state.repairs.conflict = nil
	}
}

func conflictOf(node *v1.Node, repair plan.Write) (notes []string) {
	const format = "Another writer keeps changing the %s %q, so repairs are slowed down; stop that writer (see managedFields)%s"
	for _, change := range plan.Changes(repair.Steps) {
		remedy := ", which may be a second release of aws-node-labeler"
		if change.Kind != keys.Taint && change.Action() != keys.Remove && !keys.InNamespace(change.Key) {
			remedy = fmt.Sprintf(", or take the %s out of the tags and the rules", change.Kind)
		}
		notes = append(notes, fmt.Sprintf(format, change.Kind, change.Key, remedy))
	}
	if len(notes) == 0 || !record.MatchesSeal(node) {
		notes = append(notes, fmt.Sprintf(format, "annotation", record.Annotation, ""))
	}
	return notes
}
