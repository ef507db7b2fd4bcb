package labeler

import (
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/nodes"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
)

// A repair is a write that undoes another writer's change to a Node. The delay doubles
// with each repair, and is reset once a Node has gone without one for twice
// maxRepairDelay. Delays under minRepairDelay are skipped, so the first three repairs are
// made at once.
const (
	firstRepairDelay = minRepairDelay / 4
	minRepairDelay   = time.Second
	maxRepairDelay   = 5 * time.Minute
)

// countRepair slows down the next repair of a Node that another writer
// keeps changing.
func (c *Controller) countRepair(node *v1.Node, state *nodeState) {
	c.repairs.Next(string(node.UID), time.Now())
	if delay := c.repairs.Get(string(node.UID)); delay >= minRepairDelay {
		state.repairAt = time.Now().Add(delay)
	} else {
		c.Events.Set(node, nodes.LabelConflict)
	}
}

// reportConflict raises an Event that names the keys that another writer keeps changing.
func (c *Controller) reportConflict(node *v1.Node, result plan.Result) {
	const format = "Another writer keeps changing the %s %q, so repairs are slowed down; stop that writer (see managedFields)%s"
	var notes []string
	for _, change := range result.Changes {
		remedy := ", which may be a second release of aws-node-labeler"
		if change.Kind != plan.KindTaint && change.Action != plan.Remove && !policy.InNamespace(change.Key) {
			remedy = fmt.Sprintf(", or take the %s out of the tags and the rules", change.Kind)
		}
		notes = append(notes, fmt.Sprintf(format, change.Kind, change.Key, remedy))
	}
	if len(notes) == 0 || result.Record == plan.RecordTampered {
		notes = append(notes, fmt.Sprintf(format, "annotation", plan.RecordAnnotation, ""))
	}
	c.Events.Set(node, nodes.LabelConflict, notes...)
}
