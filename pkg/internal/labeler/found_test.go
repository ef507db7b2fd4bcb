package labeler

import (
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/record"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/testbed"
	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

// joinAsGold opens Nodes whose kubelets register with tier=gold.
func (r rig) joinAsGold(n int) (names []string) {
	for range n {
		node := harness.NodeFor(r.AWS.Launch(fakeaws.Instance{Group: "web"}), harness.Startup)
		node.Labels["tier"] = gold
		names = append(names, r.Cluster.Create(node))
	}
	r.Sleep(2 * time.Minute)
	return names
}

const silverRule = "rules: [{labels: {tier: silver}}]"

func TestKubeletsValueFromTheJoinComesBack(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r := standalone(b)
		names := r.joinAsGold(20)
		r = r.restart(silverRule)
		b.Sleep(countTime)
		names = append(names, r.joinAsGold(10)...)
		r.have(names, "tier=silver", 12, 18)
		if r.label(names[20], record.SealLabel) != r.label(names[29], record.SealLabel) {
			b.Error("Nodes with the same found value have different seals")
		}
		r.restart(limit+"0").have(names, "tier=gold", 30, 0)
	})
}

func TestFoundValueIsGivenUpOnlyOnRequest(t *testing.T) {
	for name, test := range map[string]struct {
		// meanwhile is deployed with the rule, and then is taken out again along with it.
		meanwhile, then []string
		gold, silver    int
	}{
		"nothing":                   {gold: 2, silver: 18},
		"an approved return":        {then: []string{approving + "tier=gold"}, gold: 20},
		"an approved removal":       {then: []string{approving + "tier-"}},
		"an earlier adoption":       {meanwhile: []string{adopting + "tier"}, then: unlimited()},
		"an adoption with its loss": {then: unlimited(adopting + "tier")},
	} {
		t.Run(name, func(t *testing.T) {
			testbed.Run(t, func(b *testbed.Bed) {
				r := standalone(b, silverRule)
				names := r.joinAsGold(20)
				r = r.restart(append(test.meanwhile, silverRule)...)
				r.have(names, "tier=silver", 20, 0)
				r = r.restart(test.then...)
				r.have(names, "tier=gold", test.gold, test.silver)
				r.have(names, "tier=silver", test.silver, test.silver)
				if entries := r.status().Rollout.ToApprove; test.silver > 0 && !slices.Equal(entries, []string{"tier=gold"}) {
					b.Errorf("the status advises approving %v", entries)
				}
			})
		})
	}
}

func TestApprovedRemovalBeatsTheUndoOfAnOverwrite(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r := standalone(b)
		names := r.joinAsGold(4)
		r = r.restart(unlimited(silverRule)...)
		r.have(names, "tier=silver", 4, 0)
		r = r.restart(approving + "tier-")
		r.have(names, "tier=silver", 0, 0)
		r.have(names, "tier=gold", 0, 0)
	})
}

func TestWhatWasPutBackByHandIsTheLabelersAgain(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		b.AWS.Tag("web", fakeaws.Tags{"Pool": "pci"})
		r, names := fleetOf20(b, isolationRule)
		r = r.restart()
		r.have(names, pci+"=x", 18, 18)
		r.editAll(names, func(node *v1.Node) {
			if node.Labels[pci] == "" {
				node.Labels[pci] = "x"
				addTaint(v1.Taint{Key: "pci", Effect: v1.TaintEffectNoSchedule})(node)
			}
		})
		r = r.restart(with(unlimited(isolationRule)...)...)
		r.have(names, pci+"=x", 20, 0)
		b.Sleep(2 * time.Hour)
		b.AWS.Untag("web", "Pool")
		r.have(names, pci+"=x", 0, 0)
		r.have(names, "pci:NoSchedule", 0, 0)
	})
}

func TestWrongRuleThatFiresLaterIsUndone(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r := standalone(b)
		names, ids := r.joinGroup(20)
		r = r.restart("rules: [{match: {health: impaired}, labels: {wrong: x}}]")
		b.Sleep(2 * time.Hour)
		r.impair(ids[:10], "system")
		r.have(names, "wrong=x", 10, 0)
		r.restart().have(names, "wrong=x", 0, 0)
	})
}

func TestRemovalGetsItsSecondReadWhateverTheResyncPeriod(t *testing.T) {
	for _, period := range []string{"0", "24h"} {
		t.Run(period, func(t *testing.T) {
			testbed.Run(t, func(b *testbed.Bed) {
				resync := "--" + policy.FlagResyncPeriod + "=" + period
				r, names := fleetOf20(b, resync)
				r = r.restart(with(resync, "rules: [{labels: {wrong: x}}]")...)
				r.have(names, "wrong=x", 20, 0)
				r = r.restart(with(resync)...)
				r.have(names, "wrong=x", 0, 0)
				calls := len(b.AWS.Calls())
				if b.Sleep(time.Hour); len(b.AWS.Calls()) != calls {
					b.Errorf("made %d more calls afterwards", len(b.AWS.Calls())-calls)
				}
			})
		})
	}
}

func TestNodeThatKopsHasDetachedIsLeftAsItIs(t *testing.T) {
	const rule = "rules: [{match: {'group-tag:Pool': pci}, labels: {" + pci + ": x}, taints: [{key: pci, effect: NoSchedule}]}]"
	testbed.Run(t, func(b *testbed.Bed) {
		r := standalone(b, unlimited(rule)...)
		b.AWS.Tag("web", fakeaws.Tags{"Pool": "pci"})
		names, ids := r.joinGroup(2)
		b.AWS.Tag(ids[0], fakeaws.Tags{policy.DetachedTag: "web"})
		for _, id := range ids {
			b.AWS.Edit(id, func(instance *fakeaws.Instance) { instance.Group = "" })
			b.AWS.Untag(id, machine.GroupNameTag)
		}
		for range 2 {
			r.have(names[:1], pci+"=x", 1, 0)
			r.have(names[:1], "pci:NoSchedule", 1, 0)
			r = r.restart(unlimited(rule)...)
		}
		b.Log("any other instance without a group has none")
		r.have(names[1:], pci+"=x", 0, 0)
	})
}

func TestFoundIsolationLabelDoesNotReturnThroughALaterNote(t *testing.T) {
	for name, restarts := range map[string]bool{"one leader": false, "new leaders": true} {
		t.Run(name, func(t *testing.T) {
			testbed.Run(t, func(b *testbed.Bed) {
				r := standalone(b, allowPCI)
				names, ids := r.joinMany(1, fakeaws.Instance{})
				r.editAll(names, setLabel(pci, "true"))
				for _, value := range []string{"false", "true"} {
					b.AWS.Tag(ids[0], fakeaws.Tags{pci: value})
					b.Sleep(3 * time.Hour)
				}
				b.AWS.Tag(ids[0], fakeaws.Tags{pci: "false"})
				r.have(names, pci+"=false", 1, 0)
				if restarts {
					r.restart(allowPCI)
				}
				b.AWS.Untag(ids[0], pci)
				b.Sleep(time.Hour)
				if value, has := b.Cluster.Get(names[0]).Labels[pci]; has {
					b.Errorf("the Node has %s=%s with no tag behind it", pci, value)
				}
			})
		})
	}
}

func TestPoolsNoteDoesNotTakeOverAKubeletsValue(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		const rule = "rules: [{labels: {tier: gold}}]"
		r := standalone(b, rule)
		r.grow("web", 20)
		r = r.restart()
		b.Sleep(3 * time.Minute)
		joined := r.joinAsGold(5)
		r = r.restart(rule)
		b.Sleep(3 * time.Hour)
		r.restart(unlimited()...).have(joined, "tier=gold", 5, 0)
	})
}
