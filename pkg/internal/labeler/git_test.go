package labeler

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/record"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/testbed"
	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
)

const (
	approving = "--" + policy.FlagApprovedChanges + "="
	adopting  = "--" + policy.FlagAdopt + "="
)

func TestApprovedChangeNeitherWaitsNorCounts(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r, names := fleetOf20(b, "rules: [{labels: {role: old}}]")
		r = r.restart(with(approving+"role-,unused=*", "rules: [{labels: {title: new}}]")...)
		b.Sleep(10 * time.Second)
		if idle := r.status().IdleApprovals; !slices.Equal(idle, []string{"unused=*"}) {
			b.Errorf("before the second read, %v are idle", idle)
		}
		r.have(names, "role=old", 0, 0)
		if s := r.status(); len(s.Rollout.Counts) > 0 || len(s.IdleApprovals) != 2 {
			b.Errorf("got %+v", s)
		}
		b.Log("lost values approve nothing, and the rename was no mistake")
		r.restart().have(names, "title=new", 18, 18)
	})
}

func TestOtherChangesBesideAnApprovedOneAreLimitedAndUndone(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r, names := fleetOf20(b, approving+team+"=shop")
		b.AWS.Tag("web", fakeaws.Tags{"Team": "shop"})
		r = r.restart(with(approving+team+"=shop", taintAll)...)
		r.have(names, team+"=shop", 20, 18)
		r.have(names, "oops:NoSchedule", 2, 18)
		r.restart(with(limit+"0")...).have(names, "oops:NoSchedule", 0, 0)
	})
}

func TestEntriesOfTheStatusLetThroughAllThatWaits(t *testing.T) {
	const before = "rules: [{labels: {gone: x, id: x}, annotations: {example.com/url: x}, taints: [{key: hard, effect: NoExecute}]}]"
	const after = "rules: [{labels: {id: '${instance-id}'}, annotations: {example.com/url: 'https://a,b'}, taints: [{key: soft, value: x, effect: NoSchedule}]}]"
	testbed.Run(t, func(b *testbed.Bed) {
		r, names := fleetOf20(b, before)
		r = r.restart(with(limit+"0", after)...)
		r.have(names, "gone=x", 20, 20)
		entries := strings.Join(r.status().Rollout.ToApprove, ",")
		if entries != "example.com/url=*,gone-,hard:NoExecute-,id=*,soft=x:NoSchedule" {
			b.Errorf("got %s", entries)
		}
		r.restart(with(limit+"0", approving+entries, after)...).have(names, "gone=x", 0, 0)
	})
}

func TestApprovalLiftsANewStartupTaintKeyFromOlderNodes(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r, names := fleetOf20(b)
		r.editAll(names, addTaint(v1.Taint{Key: "wait", Effect: v1.TaintEffectNoSchedule}))
		r = r.restart(with("--"+policy.FlagStartupTaint+"=wait", approving+"wait:NoSchedule-")...)
		r.have(names, "wait:NoSchedule", 0, 0)
	})
}

func TestAdoptedKeysGoWithTheirTagsWithinTheLimit(t *testing.T) {
	const rule = "rules: [{labels: {" + pci + ": x, tier: x}, annotations: {" + owner + ": x}, taints: [{key: soft, effect: NoSchedule}]}]"
	testbed.Run(t, func(b *testbed.Bed) {
		r, names := fleetOf20(b)
		r.editAll(names, func(node *v1.Node) {
			node.Labels[pci], node.Labels["tier"], node.Labels["unplanned"], node.Annotations[owner] = "x", "x", "x", "x"
			addTaint(v1.Taint{Key: "soft", Effect: v1.TaintEffectNoSchedule})(node)
		})
		r = r.restart(with(rule)...)
		if r.have(names, pci+"=x", 20, 0); r.status().Unadopted != 20 {
			b.Errorf("got %+v", r.status())
		}
		r = r.restart(with(limit+"0", adopting+pci+",tier,example.com,soft,unplanned", rule)...)
		if r.have(names, pci+"=x", 20, 0); r.status().Unadopted != 0 || len(b.Events("")) > 0 {
			b.Errorf("got %+v and %v", r.status(), b.Events(""))
		}
		r = r.restart(with()...)
		for _, entry := range []string{pci + "=x", "tier=x", owner + "=x", "soft:NoSchedule"} {
			r.have(names, entry, 18, 18)
		}
		r.have(names, "unplanned=x", 20, 18)
	})
}

func TestKeyThatIsAdoptedUnderOneLeaderIsStillLimited(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r, names := fleetOf20(b, adopting+"tier", "rules: [{labels: {tier: '${tag:Tier}'}}]")
		r.editAll(names, setLabel("tier", "x"))
		b.AWS.Tag("web", fakeaws.Tags{"Tier": "x"})
		if r.have(names, "tier=x", 20, 0); !strings.Contains(b.Cluster.Get(names[0]).Annotations[record.Annotation], "tier") {
			b.Error("it is not adopted")
		}
		b.AWS.Untag("web", "Tier")
		r.have(names, "tier=x", 18, 18)
	})
}

func TestApprovedChangeMakesEarlierOnesFinalOnItsOwnNodeOnly(t *testing.T) {
	for approved, wait := range map[int]int{1: 0, 20: 18} {
		t.Run(fmt.Sprint(approved), func(t *testing.T) {
			testbed.Run(t, func(b *testbed.Bed) {
				r := standalone(b, importTeam)
				names, ids := r.joinMany(20, fakeaws.Instance{Tags: fakeaws.Tags{"Team": "web"}})
				r = r.restart(importTeam, approving+team+"=shop", "rules: [{labels: {oops: x}}]")
				b.Sleep(3 * time.Minute)
				for _, id := range ids[:approved] {
					b.AWS.Tag(id, fakeaws.Tags{"Team": "shop"})
				}
				r.have(names, team+"=shop", approved, 0)
				r.restart(importTeam).have(names, "oops=x", wait, wait)
			})
		})
	}
}
