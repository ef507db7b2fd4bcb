package labeler

import (
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/nodes"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
)

// The delay doubles with each repair, and starts again once a Node has gone
// without one for twice the longest delay. Delays under minRepairDelay are
// skipped, so the first three repairs are made at once.
const (
	firstRepairDelay = minRepairDelay / 4
	minRepairDelay   = time.Second
	maxRepairDelay   = 5 * time.Minute
)

// countRepair slows down the next repair of a Node whose labels another writer
// keeps changing.
func (c *Controller) countRepair(node *v1.Node, state *nodeState) {
	c.repairs.Next(string(node.UID), time.Now())
	if delay := c.repairs.Get(string(node.UID)); delay >= minRepairDelay {
		state.repairAt = time.Now().Add(delay)
	} else {
		c.reportConflict(node, nil)
	}
}

// contestedKeys returns the labels that a plan changes, and the record if
// someone has edited it.
func contestedKeys(result plan.Result) []string {
	var keys []string
	for _, change := range result.Changes {
		if change.Kind == plan.KindLabel {
			keys = append(keys, change.Key)
		}
	}
	if result.Record == plan.RecordTampered {
		keys = append(keys, plan.RecordAnnotation)
	}
	return keys
}

func (c *Controller) reportConflict(node *v1.Node, keys []string) {
	var notes []string
	for _, key := range keys {
		notes = append(notes, fmt.Sprintf("Another writer keeps changing %q, so repairs are slowed down; stop that writer (see managedFields), or change the tag, or add the key to --%s",
			key, policy.FlagDeniedPrefixes))
	}
	c.Events.Set(node, nodes.LabelConflict, notes...)
}
