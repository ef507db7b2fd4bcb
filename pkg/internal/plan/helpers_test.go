package plan

import (
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/join"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/record"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/testbed"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/wanted"
)

const (
	ns      = keys.Namespace
	caLabel = policy.NodeTemplatePrefix + "label/"
	caTaint = policy.NodeTemplatePrefix + "taint/"
	pci     = "node-restriction.kubernetes.io/pci"
	role    = "node-role.kubernetes.io/"

	autoscalerTags = "--" + policy.FlagAutoscalerTags
	sanitizing     = "--" + policy.FlagSanitizeValues
	allow          = "--" + policy.FlagAllowedPrefixes + "="

	nodeName = testbed.NodeName
)

type tags = map[string]string

// shown is the inverse of nodeWith, sorted and without the seal.
func shown(node *v1.Node) string {
	var entries []string
	for key, value := range node.Labels {
		if key != record.SealLabel {
			entries = append(entries, key+"="+value)
		}
	}
	for _, taint := range node.Spec.Taints {
		entries = append(entries, taint.ToString())
	}
	slices.Sort(entries)
	return strings.Join(entries, " ")
}

func twice(instance *machine.Instance) machine.Reads {
	return machine.Reads{Current: instance, Previous: instance}
}

// warnings returns the outcomes that would raise an Event.
func warnings(result planned) []wanted.Outcome {
	return slices.DeleteFunc(slices.Clone(result.Outcomes), func(o wanted.Outcome) bool { return !o.Warns() })
}

var policyOf, instanceWith, nodeWith = testbed.Policy, testbed.InstanceWith, testbed.NodeWith

// now is when every plan in these tests is made, unless a test says otherwise.
var now = time.Unix(1_800_000_000, 0)

// planned is a Node's whole plan, applied.
type planned struct {
	Write
	Changes  []keys.Change
	Outcomes []wanted.Outcome
	// Record is the state in which the record was found.
	Record record.State
}

// planFor plans as a leader does that sees the Node for the first time, and lets every change through.
func planFor(p *policy.Policy, node *v1.Node, stage join.Stage, reads machine.Reads) planned {
	return planAt(now, p, node, stage, reads)
}

func planAt(at time.Time, p *policy.Policy, node *v1.Node, stage join.Stage, reads machine.Reads) planned {
	want, terms := wanted.For(p, node.Name, reads), Terms{Policy: p, Stage: stage, Undo: record.Span{From: at.Add(-time.Hour), Now: at}}
	ledger := ReadLedger(want, node, terms)
	steps := Confirmed(Steps(want, ledger, node, terms))
	return planned{Write: WriteOf(node, ledger, steps), Changes: Changes(steps), Outcomes: Outcomes(want, ledger, node, steps), Record: ledger.State()}
}

func cleaned(p *policy.Policy, node *v1.Node) *v1.Node {
	next, _, _ := Cleanup(p, node)
	return next
}
