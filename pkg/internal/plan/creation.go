package plan

import (
	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/join"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/record"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/wanted"
)

// AtCreation returns a Node with as much of its plan as its kubelet could have registered it with.
func AtCreation(p *policy.Policy, node *v1.Node, reads machine.Reads) *v1.Node {
	if record.IsSealed(node) {
		// A kubelet cannot write a seal, so this Node is being restored, as from a backup.
		// Adding to its record here would break the seal.
		return node
	}
	want, terms := wanted.For(p, node.Name, reads), Terms{Policy: p, Stage: join.Creating}
	ledger := ReadLedger(want, node, terms)
	next, _ := Apply(node, ledger, Steps(want, ledger, node, terms))
	return next
}
