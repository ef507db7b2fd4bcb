package plan

import (
	"fmt"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/join"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/record"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/wanted"
)

// These are on users' Nodes. They must never change.
const (
	recordV1 = `{"version":1,"labels":["node-role.kubernetes.io/gpu","tier"],"taints":{"dedicated:NoSchedule":"ml"},"passed":["theirs:NoSchedule"]}`
	sealV1   = "affac02eff853a011d38a3da15b90f70.33f32b1a1eaac967"
)

func nodeWithRecordV1() *v1.Node {
	node := nodeWith(role+"gpu=", role+"admins=", "tier=batch", "own=x", "dedicated=ml:NoSchedule", "theirs:NoSchedule", record.SealLabel+"="+sealV1)
	node.Annotations[record.Annotation] = recordV1
	return node
}

func TestRecordsOfVersion1(t *testing.T) {
	p := policyOf(t, autoscalerTags, allow+role)
	instance := instanceWith(tags{role + "gpu": "", caLabel + "tier": "batch", caTaint + "dedicated": "ml:NoSchedule", caTaint + "theirs": ":NoSchedule"})
	written := planFor(p, nodeWith(role+"admins=", "own=x", "theirs:NoSchedule"), join.Held, twice(instance)).Node
	if written.Annotations[record.Annotation] != recordV1 || written.Labels[record.SealLabel] != sealV1 {
		t.Errorf("wrote %s and %s", written.Annotations[record.Annotation], written.Labels[record.SealLabel])
	}
	result := planFor(p, nodeWithRecordV1(), join.Running, twice(instanceWith(nil)))
	if got, want := shown(result.Node), role+"admins= own=x theirs:NoSchedule"; got != want || result.Record != record.Intact {
		t.Errorf("got %s (%s), want %s", got, result.Record, want)
	}
}

func TestSealDoesNotDependOnLabelValues(t *testing.T) {
	p := policyOf(t, autoscalerTags)
	sealFor := func(value string) string {
		return planFor(p, nodeWith(), join.Held, twice(instanceWith(tags{caLabel + "zone": value}))).Node.Labels[record.SealLabel]
	}
	if a, b := sealFor("a"), sealFor("b"); a != b || a == "" {
		t.Errorf("similar groups got the seals %q and %q", a, b)
	}
}

func TestBrokenSeal(t *testing.T) {
	p, instance := policyOf(t, allow+role), instanceWith(nil)
	node := nodeWithRecordV1()
	delete(node.Annotations, record.Annotation)
	result := planFor(p, node, join.Running, twice(instance))
	if got, want := shown(result.Node), "dedicated=ml:NoSchedule "+role+"admins= own=x theirs:NoSchedule tier=batch"; got != want || result.Record != record.Tampered {
		t.Errorf("with the owned keys recovered from the seal: got %s (%s), want %s", got, result.Record, want)
	}

	// Among many, the search still finds a set that is close to what is planned.
	for i := range 30 {
		node.Labels[fmt.Sprint("k8s.io/admin-", i)] = ""
	}
	if _, kept := planFor(p, node, join.Running, twice(instance)).Node.Labels[role+"admins"]; !kept {
		t.Error("among 30 other restricted labels, the administrator's was removed")
	}

	// If the seal matches nothing, every granted key that no tag backs goes.
	node.Labels[record.SealLabel] = "0.0"
	if labels := planFor(p, node, join.Running, twice(instance)).Node.Labels; len(labels) != 30+2 || labels["own"] == "" || labels["tier"] == "" {
		t.Errorf("with a useless seal: got %v", labels)
	}
}

func TestUnsealedRecordClaimsOnlyWhatThePolicyCouldYield(t *testing.T) {
	node := nodeWith("example.com/granted=x", "administrators=x")
	node.Annotations[record.Annotation] = `{"version":1,"labels":["administrators","example.com/granted"]}`
	if got := shown(planFor(policyOf(t, allow+"example.com"), node, join.Running, twice(instanceWith(nil))).Node); got != "administrators=x" {
		t.Errorf("got %s", got)
	}
}

func TestWebhookLeavesASealedRecordWhole(t *testing.T) {
	p, instance := policyOf(t, autoscalerTags), instanceWith(tags{caLabel + "new": "x"})
	created := AtCreation(p, join.Hold(p, nodeWithRecordV1()), machine.Reads{Current: instance})
	if result := planFor(p, created, join.Held, machine.Reads{Current: instance}); result.Record != record.Intact || !join.HasHold(p, created) {
		t.Errorf("a restored Node's record is %s", result.Record)
	}
}

func TestKubeletGainsNothingFromARestrictedLabelThatIsNotOurs(t *testing.T) {
	p, granted := policyOf(t, autoscalerTags, allow+pci), instanceWith(tags{caLabel + pci: "true"})
	node := planFor(p, nodeWith(pci+"=true"), join.Held, twice(granted)).Node

	want, terms := wanted.For(p, node.Name, machine.Reads{Current: instanceWith(tags{caLabel + pci: "false"}), Previous: granted}), Terms{Policy: p, Stage: join.Running}
	ledger := ReadLedger(want, node, terms)
	parts := Fallbacks(node, ledger, Steps(want, ledger, node, terms))
	if len(parts) > 0 {
		t.Errorf("a label would be taken over without a record of that: %v", parts)
	}
	delete(node.Labels, pci)
	node.Annotations[record.Annotation] = "{"
	if got := shown(planFor(p, node, join.Running, twice(granted)).Node); got != "" {
		t.Errorf("a spoilt record brought back %s", got)
	}
}
