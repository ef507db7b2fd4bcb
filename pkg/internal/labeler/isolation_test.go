package labeler

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/testbed"
	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
)

// forbidLabelAlone fails the test if a write gives a Node one of these values without the taint.
func forbidLabelAlone(b *testbed.Bed, values ...string) {
	b.Cluster.Admit(func(node *v1.Node) error {
		for _, value := range values {
			if node.Labels[pci] == value && !hasTaint(node, "pci") {
				b.Errorf("%s has %s=%s without the taint", node.Name, pci, value)
			}
		}
		return nil
	})
}

func TestRevocationGrantsNoNewValueWhileItsTaintWaits(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		const rules = `rules:
- {match: {'tag:Pool': open}, labels: {` + pci + `: old}}
- {match: {'tag:Pool': pci}, labels: {` + pci + `: x}, taints: [{key: pci, effect: NoSchedule}]}`
		forbidLabelAlone(b, "x")
		b.AWS.Tag("web", fakeaws.Tags{"Team": "web"})
		r := standalone(b, with(rules)...)
		r.joinGroup(19)
		moved, ids := r.joinMany(1, fakeaws.Instance{Tags: fakeaws.Tags{"Pool": "open"}})
		b.AWS.Tag("web", fakeaws.Tags{"Team": "typo"})
		b.Sleep(3 * time.Minute)

		b.AWS.Tag(ids[0], fakeaws.Tags{"Pool": "pci"})
		r.have(moved, pci+"=old", 0, 18)

		b.AWS.Tag("web", fakeaws.Tags{"Team": "web"})
		b.Sleep(3 * time.Minute)
		if err := r.status().Approve(b.Context(), b.Cluster.Client); err != nil {
			b.Fatal(err)
		}
		r.have(moved, pci+"=x", 1, 0)
	})
}

func TestUndoRemovesNoTaintWhileTheRevocationWaits(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		forbidLabelAlone(b, "x", "b")
		r, _ := fleetOf20(b)
		r = r.restart(with("rules: [{labels: {" + pci + ": '${tag:Tenant|default:x}'}, taints: [{key: pci, effect: NoSchedule}]}]")...)
		b.Sleep(time.Minute)
		// These take the pool's note of the taint, but have another value of the label.
		joined, _ := r.joinMany(10, fakeaws.Instance{Group: "web", Tags: fakeaws.Tags{"Tenant": "b"}})
		r = r.restart(with()...)
		r.have(joined, "pci:NoSchedule", 7, 7)
		if err := r.status().Approve(b.Context(), b.Cluster.Client); err != nil {
			b.Fatal(err)
		}
		r.have(joined, "pci:NoSchedule", 0, 0)
	})
}

func TestNoExecuteComesBackInAPoolThatHasItInBothForms(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		good, lost := unlimited("rules: [{taints: [{key: hard, effect: NoExecute}]}]"), unlimited()
		r := standalone(b, good...)
		names := r.grow("web", 1)
		// After the first round, two Nodes have the stand-in and one has the real taint.
		for range 2 {
			r = r.restart(lost...)
			b.Sleep(3 * time.Minute)
			names = append(names, r.grow("web", 1)...)
			r = r.restart(good...)
			b.Sleep(2 * time.Hour)
			r.have(names, "hard:NoSchedule", len(names), 0)
			names = append(names, r.grow("web", 1)...)
		}
	})
}

func TestFloodedNodeGetsNoNewValueWithoutItsTaint(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		const rules = `rules:
- {match: {'tag:Pool': open}, labels: {` + pci + `: old}}
- {match: {'tag:Pool': pci}, labels: {` + pci + `: x}, taints: [{key: pci, effect: NoSchedule}]}`
		forbidLabelAlone(b, "x")
		r := standalone(b, unlimited(allowPCI, rules)...)
		moved, ids := r.joinMany(1, fakeaws.Instance{Tags: fakeaws.Tags{"Pool": "open"}})

		b.Cluster.Flood(true)
		b.AWS.Tag(ids[0], fakeaws.Tags{"Pool": "pci"})
		r.have(moved, pci+"=old", 0, 0)
		b.Cluster.Flood(false)
		r.have(moved, pci+"=x", 1, 0)
	})
}

func TestIsolationLabelBringsItsNoExecuteAsNoSchedule(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		forbidLabelAlone(b, "x")
		r, old := fleetOf20(b)
		r = r.restart(with("rules: [{labels: {" + pci + ": x}, taints: [{key: pci, effect: NoExecute}]}]")...)
		r.have(old, pci+"=x", 2, 18)
		r.have(old, "pci:NoSchedule", 2, 18)
		r.have(old, "pci:NoExecute", 0, 18)
		joined := r.grow("web", 10)
		r.have(joined, "pci:NoExecute", 10, 18)

		b.Log("the revert is an undo, on the old Nodes and on the new")
		r = r.restart(with()...)
		r.have(old, "pci:NoSchedule", 0, 0)
		r.have(joined, "pci:NoExecute", 0, 0)
		r.have(append(old, joined...), pci+"=x", 0, 0)
	})
}
