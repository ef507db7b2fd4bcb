package labeler

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/nodes"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/testbed"
	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

func TestApprovedRenameIsNotUndoneByLostValues(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r, names := fleetOf20(b, "rules: [{labels: {role: old}}]")
		r = r.restart(with("rules: [{labels: {title: new}}]")...)
		r.have(names, "role=old", 18, 18)
		r.approve()
		r.have(names, "role=old", 0, 0)
		b.Sleep(15 * time.Minute)
		r.restart().have(names, "title=new", 18, 18)
	})
}

func TestLabelThatIsAddedDuringAPauseCannotGetAWrongValue(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r, names := fleetOf20(b)
		b.AWS.Tag("web", fakeaws.Tags{"Team": "oops", teem: "a"})
		r.have(names, teem+"=a", 20, 18)
		b.AWS.Tag("web", fakeaws.Tags{teem: "b"})
		r.have(names, teem+"=b", 2, 18)
	})
}

func TestHookLeavesARunningNodeToTheLimit(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r, names := fleetOf20(b)
		r.stop()
		r = inProcess(b, with(taintAll)...)
		r.have(names, "oops:NoSchedule", 2, 18)
		for _, name := range names {
			b.Cluster.Edit(name, addTaint(harness.Uninitialized))
			node := b.Cluster.Get(name)
			node.Spec.Taints = node.Spec.Taints[:len(node.Spec.Taints)-1]
			if _, err := r.c.Hook(b.Cluster.Client).CoreV1().Nodes().Update(b.Context(), node, metav1.UpdateOptions{}); err != nil {
				b.Fatal(err)
			}
		}
		r.have(names, "oops:NoSchedule", 2, 18)
	})
}

func TestNewStartupTaintKeyIsNotLiftedFromOlderNodes(t *testing.T) {
	dedicated := v1.Taint{Key: "dedicated", Effect: v1.TaintEffectNoSchedule}
	for _, other := range []string{limit + "100%", limit + "10%", "--" + policy.FlagDryRun} {
		t.Run(other, func(t *testing.T) {
			testbed.Run(t, func(b *testbed.Bed) {
				r, names := fleetOf20(b)
				r.editAll(names, addTaint(dedicated))
				for range 2 {
					r = r.restart(with("--"+policy.FlagStartupTaint+"=dedicated", other)...)
					r.have(names, "dedicated:NoSchedule", 20, 0)
				}
				joined := b.Cluster.Create(harness.NodeFor(b.AWS.Launch(web), dedicated))
				if r.have([]string{joined}, "dedicated:NoSchedule", 0, 0); r.warned(nodes.StartupTaintKept) != 20 {
					b.Errorf("got %v", r.status().Warnings)
				}
			})
		})
	}
}

func TestStartupTaintKeyOfTheFirstInstallIsLifted(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		name := b.Cluster.Create(harness.NodeFor(b.AWS.Launch(web), v1.Taint{Key: "wait", Effect: v1.TaintEffectNoSchedule}))
		b.Sleep(time.Hour)
		standalone(b, "--"+policy.FlagStartupTaint+"=wait").have([]string{name}, "wait:NoSchedule", 0, 0)
	})
}

func TestPercentageIsOfTheInstances(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r := standalone(b, with()...)
		for i := range 36 {
			b.Cluster.Create(&v1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("fargate-", i)}, Spec: v1.NodeSpec{ProviderID: "aws:///us-east-1a/abc/fargate"}})
		}
		names, _ := r.joinGroup(4)
		b.AWS.Untag("web", "Team")
		r.expect(names, "", 1, 3)
	})
}

func TestPoolLimitSavesASmallPool(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r := standalone(b, with("--"+policy.FlagMaxPoolDisruption+"=50%")...)
		r.joinGroup(36)
		var names, ids []string
		for range 4 {
			name, id := r.join(fakeaws.Instance{Tags: fakeaws.Tags{"karpenter.sh/nodepool": "gpu", pci: "true"}})
			names, ids = append(names, name), append(ids, id)
		}
		r.have(names, pci+"=true", 4, 0)
		for _, id := range ids {
			b.AWS.Untag(id, pci)
		}
		r.have(names, pci+"=true", 2, 2)
		r.restart(groupTags, importTeam, allowPCI).have(names, pci+"=true", 2, 2)
	})
}

func TestRaisedLimitLetsMoreThrough(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r, names := fleetOf20(b)
		b.AWS.Untag("web", "Team")
		r.expect(names, "", 2, 18)
		b.Sleep(time.Hour)
		r.restart(with(limit+"50%")...).expect(names, "", 10, 10)
	})
}

func TestLoweredLimitLetsNoMoreThroughAsTheFleetGrows(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r, names := fleetOf20(b)
		b.AWS.Untag("web", "Team")
		r.expect(names, "web", 18, 18)
		r = r.restart(with(poolLimit + "25%")...)
		r.joinMany(20, fakeaws.Instance{Group: "web"})
		r.expect(names, "web", 18, 18)
	})
}

func TestStatusThatCannotBeReadNeverWidensTheLimit(t *testing.T) {
	for name, args := range map[string][]string{"with the limit": {limit + "10%"}, "with lost values": nil} {
		t.Run(name, func(t *testing.T) {
			testbed.Run(t, func(b *testbed.Bed) {
				r, names := fleetOf20(b)
				r.stop()
				b.Cluster.FailStatus(func(string) error { return apierrors.NewInternalError(errors.New("etcd is slow")) })
				r = standalone(b, args...)
				b.Sleep(5 * time.Minute)
				if joined, _ := r.join(web); r.timeToOpen(joined) > time.Second || b.Cluster.Attempts() != 21 {
					b.Errorf("a Node was held, or running ones were written: %d writes", b.Cluster.Attempts())
				}
				b.Cluster.FailStatus(nil)
				r.expect(names, "", 3, 17)
			})
		})
	}
}

func TestUnsealedNodeWithPodsIsRunningAlthoughItIsHeld(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r, names := fleetOf20(b)
		r.stop()
		for _, name := range names {
			b.Cluster.Place(name)
		}
		r.editAll(names, addTaint(harness.Startup))
		r = standalone(b, with(taintAll)...)
		r.have(names, "oops:NoSchedule", 2, 18)
		r.have(names, harness.Startup.ToString(), 0, 18)
	})
}

func TestOnlyNodesThatOpenedWithAMistakeFollowOthersBack(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r := standalone(b, with(limit+"2")...)
		running, _ := r.joinGroup(3)
		b.AWS.Tag("web", fakeaws.Tags{"Team": "oops"})
		r.have(running, team+"=oops", 2, 1)
		during, _ := r.joinMany(10, fakeaws.Instance{Tags: fakeaws.Tags{"Team": "ml"}})
		b.AWS.Tag("web", fakeaws.Tags{"Team": "web"})
		b.Sleep(20 * time.Minute)
		after, _ := r.joinMany(10, fakeaws.Instance{Tags: fakeaws.Tags{"Team": "oops"}})
		r = r.restart()
		r.expect(slices.Concat(running, during, after), "", 2, 21)
	})
}

func TestGrantsDoNotPileUpWhileWritesAreRefused(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r := standalone(b, with(limit+"2")...)
		names, ids := r.joinMany(8, fakeaws.Instance{Tags: fakeaws.Tags{"Team": "a"}})
		b.Cluster.Admit(func(*v1.Node) error { return errors.New("frozen") })
		for _, id := range ids {
			b.AWS.Tag(id, fakeaws.Tags{"Team": "oops"})
			b.Sleep(7 * time.Minute)
		}
		b.Cluster.Admit(nil)
		b.Sleep(20 * time.Minute)
		r.have(names, team+"=oops", 2, 6)
	})
}

func TestNewStartupTaintKeyIsNotLiftedWhileTheStatusIsOutOfReach(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r, names := fleetOf20(b)
		r.editAll(names, addTaint(v1.Taint{Key: "dedicated", Effect: v1.TaintEffectNoSchedule}))
		b.Cluster.FailStatus(func(string) error { return apierrors.NewTooManyRequests("later", 1) })
		r = r.restart(with("--" + policy.FlagStartupTaint + "=dedicated")...)
		b.Sleep(time.Minute)
		b.Cluster.FailStatus(nil)
		r.have(names, "dedicated:NoSchedule", 20, 0)
	})
}
