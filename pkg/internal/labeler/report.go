package labeler

import (
	"fmt"

	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/nodes"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
)

// report raises the Events of a plan. skipped has notes on what was taken out of it.
func (c *Controller) report(node *v1.Node, result plan.Result, skipped ...string) {
	var blocked, tampered []string
	for _, outcome := range result.Outcomes {
		switch {
		case !outcome.Warns():
		case outcome.Verdict.Skipped():
			skipped = append(skipped, outcome.Message())
		case !plan.IsUninitialized(node):
			// While the Node is uninitialized, its cloud controller manager may still set the
			// same label, so the warning waits.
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
