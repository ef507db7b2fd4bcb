package labeler

import (
	"errors"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/nodes"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/status"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/testbed"
	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
)

const isolationRule = "rules: [{match: {'tag:Pool': pci}, labels: {" + pci + ": x}, taints: [{key: pci, effect: NoSchedule}]}]"

func TestLimitIsOnByDefault(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r := standalone(b, groupTags, importTeam)
		names, _ := r.joinGroup(20)
		b.AWS.Untag("web", "Team")
		r.expect(names, "", 2, 18)
	})
}

func TestLimitOf100PercentIsNotRemembered(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r := standalone(b, unlimited(groupTags, importTeam)...)
		names, _ := r.joinGroup(20)
		r.restart().expect(names, "", 2, 18)
	})
}

func TestTwoNewLabelsAreDisruptions(t *testing.T) {
	for key, want := range map[string]int{pci: 2, "a." + pci: 2, v1.LabelNodeExcludeBalancers: 2, gpu: 20} {
		t.Run(key, func(t *testing.T) {
			testbed.Run(t, func(b *testbed.Bed) {
				r, names := fleetOf20(b)
				r = r.restart(with("rules: [{labels: {" + key + ": x}}]")...)
				r.have(names, key+"=x", want, 20-want)
				r.restart(with(limit+"0")...).have(names, key+"=x", 0, 0)
			})
		})
	}
}

func TestNoNodeHasAnIsolationLabelWithoutItsTaint(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r, names := fleetOf20(b, isolationRule)
		b.Cluster.Admit(func(node *v1.Node) error {
			if node.Labels[pci] != "" && !hasTaint(node, "pci") {
				b.Errorf("%s has the label alone", node.Name)
			}
			return nil
		})
		b.AWS.Tag("web", fakeaws.Tags{"Pool": "pci"})
		b.Log("a kubelet that makes each write of the taints conflict does not get the label alone either")
		b.Cluster.Flood(true)
		r.have(names, pci+"=x", 0, 18)
		b.Cluster.Flood(false)
		r.have(names, pci+"=x", 2, 18)
		r.approve()
		r.have(names, "pci:NoSchedule", 20, 0)

		b.Sleep(2 * time.Hour)
		b.AWS.Untag("web", "Pool")
		r.have(names, pci+"=x", 18, 18)
		r.have(names, "pci:NoSchedule", 18, 18)
	})
}

func TestUndoGivesNoIsolationLabelWhileItsTaintWaits(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		ruleWith := func(value string) string {
			return "rules: [{labels: {" + pci + ": x}, taints: [{key: pci, value: " + value + ", effect: NoSchedule}]}]"
		}
		r, names := fleetOf20(b, ruleWith("a"))
		b.Cluster.Admit(func(node *v1.Node) error {
			if node.Labels[pci] != "" && !hasTaint(node, "pci") {
				b.Errorf("%s has the label alone", node.Name)
			}
			return nil
		})
		r = r.restart(with()...)
		b.Sleep(3 * time.Minute)
		joined, _ := r.joinGroup(10)

		b.Log("the rule comes back with another taint, so only the label is an undo")
		r = r.restart(with(ruleWith("b"))...)
		r.have(append(names, joined...), "pci=b:NoSchedule", 3, 27)
		r.approve()
		r.have(joined, pci+"=x", 10, 0)
		r.have(joined, "pci=b:NoSchedule", 10, 0)
	})
}

func TestNewIsolationLabelDoesNotWaitForAMark(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r := standalone(b, with("rules:"+leavingRule)...)
		names, ids := r.joinMany(20, fakeaws.Instance{Group: "web"})
		r.retire(ids[:2])
		r.have(names, leaving, 2, 0)
		r.retire(ids[2:3])
		b.AWS.Tag(ids[2], fakeaws.Tags{pci: "true"})
		r.have(names, pci+"=true", 1, 1)
	})
}

func TestTypoHoldsBackNeitherARevocationNorAMark(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r := standalone(b, with("rules:"+leavingRule)...)
		b.AWS.Tag("web", fakeaws.Tags{"Team": "web"})
		names, ids := r.joinMany(20, fakeaws.Instance{Group: "web", Tags: fakeaws.Tags{pci: "true"}})
		b.AWS.Tag("web", fakeaws.Tags{"Team": "typo"})
		r.expect(names, "typo", 2, 18)
		b.AWS.Untag(ids[7], pci)
		r.retire(ids[:1])
		r.have(names, pci+"=true", 19, 18)
		r.have(names, leaving, 1, 18)

		b.Log("nor does one that has just been reverted")
		b.Sleep(11 * time.Minute)
		b.AWS.Tag("web", fakeaws.Tags{"Team": "web"})
		r.expect(names, "web", 20, 0)
		r.retire(ids[10:12])
		r.have(names, leaving, 3, 0)
	})
}

func TestDeadlinesAreNeverHeldBack(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r := standalone(b, "--"+policy.FlagConfig+"=../../../docs/recipes/deadline.yaml")
		names, ids := r.joinGroup(20)
		r.have(names, "example.com/deadline=9999999999", 20, 0)
		r.retire(ids[:10])
		r.have(names, "example.com/deadline=9999999999", 10, 0)
	})
}

func TestOverwritingLabelsOfAnyOriginSharesOneAllowance(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r := standalone(b, with("rules: [{labels: {tier: '${tag:Tier}'}}]")...)
		byHand, _ := r.joinGroup(10)
		r.editAll(byHand, setLabel("tier", "old"))
		ours, _ := r.joinMany(10, fakeaws.Instance{Group: "web", Tags: fakeaws.Tags{"Tier": "old"}})
		b.AWS.Tag("web", fakeaws.Tags{"Tier": "new"})
		r.have(slices.Concat(byHand, ours), "tier=new", 2, 18)
	})
}

func TestShortPausesDoNotKeepAnUndoAlive(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r, names := fleetOf20(b, limit+"0")
		b.AWS.Tag("web", fakeaws.Tags{teem: "x"})
		for range 4 {
			b.Sleep(47 * time.Minute)
			b.AWS.Tag("web", fakeaws.Tags{"Team": "typo"})
			b.TimeUntil(func() bool { return r.status().Rollout.IsPaused() })
			b.AWS.Tag("web", fakeaws.Tags{"Team": "web"})
			r.expect(names, "web", 20, 0)
		}
		b.AWS.Untag("web", teem)
		r.have(names, teem+"=x", 20, 20)
	})
}

func (r rig) pruneStatus() {
	r.stop()
	if err := r.Cluster.Client.CoreV1().ConfigMaps("kube-system").Delete(r.Context(), statusName, metav1.DeleteOptions{}); err != nil {
		r.Fatal(err)
	}
}

// A change of mode is the same, since each mode has a status of its own.
func TestLostStatusDelaysDisruptionsForTenMinutesAndIsNoPause(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r, names := fleetOf20(b)
		b.AWS.Untag("web", "Team")
		r.expect(names, "", 2, 18)
		r.pruneStatus()
		for range 3 {
			r = r.restart(with()...)
			r.expect(names, "", 2, 0)
		}
		if joined, _ := r.join(web); r.timeToOpen(joined) > 0 || r.count(status.Pending) != 18 {
			b.Errorf("a Node was held, or the status counts %v", r.status().Nodes)
		}
		r.expect(names, "", 5, 15)
	})
}

func TestRefusedStatusDelaysDisruptionsAndLeavesNoTrace(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r := standalone(b, allowPCI)
		names, ids := r.joinMany(20, web)
		b.Cluster.FailStatus(func(verb string) error {
			if verb == "patch" {
				return apierrors.NewForbidden(v1.Resource("configmaps"), statusName, errors.New("the quota is used up"))
			}
			return nil
		})
		b.AWS.Untag(ids[0], pci)
		b.Sleep(time.Hour)
		r.have(names, pci+"=true", 20, 0)
		b.HasOneEvent(nodes.LabelsPending, "status ConfigMap cannot be read or written")
		b.Cluster.FailStatus(nil)
		b.AWS.Untag(ids[1], pci)
		r.have(names, pci+"=true", 18, 0)
	})
}

const gpuRule = "rules: [{match: {'tag:Pool': gpu}, labels: {example.com/gpu: x}, taints: [{key: gpu, effect: NoSchedule}]}]"

func TestNewLabelAndTaintArriveInOneWrite(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r, names := fleetOf20(b, gpuRule)
		before := b.Cluster.Attempts()
		b.AWS.Tag("web", fakeaws.Tags{"Pool": "gpu"})
		r.have(names, "gpu:NoSchedule", 2, 18)
		r.have(names, "example.com/gpu=x", 20, 18)
		if writes := b.Cluster.Attempts() - before; writes != len(names) {
			b.Errorf("got %d writes, want one for each of %d Nodes", writes, len(names))
		}
	})
}

func TestNewLabelWaitsOnlyBrieflyForATaintThatCannotBeCounted(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r, names := fleetOf20(b, gpuRule)
		b.Cluster.FailStatus(func(string) error { return errors.New("etcd is down") })
		b.AWS.Tag("web", fakeaws.Tags{"Pool": "gpu"})
		took := b.TimeUntil(func() bool { return r.label(names[1], "example.com/gpu") == "x" })
		// The read itself takes under a second.
		if most := r.c.Policy.ResyncPeriod + time.Second + countWait; took > most || hasTaint(b.Cluster.Get(names[1]), "gpu") {
			b.Errorf("the label took %v, want it within %v and without the taint", took, most)
		}
	})
}

func TestRefusedTaintHoldsBackOnlyAnIsolationLabel(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r, names := fleetOf20(b, unlimited(gpuRule)...)
		b.Cluster.Admit(func(node *v1.Node) error {
			if hasTaint(node, "gpu") {
				return apierrors.NewForbidden(v1.Resource("nodes"), node.Name, errors.New("a policy forbids this taint"))
			}
			return nil
		})
		b.AWS.Tag("web", fakeaws.Tags{"Pool": "gpu", pci: "true"})
		r.have(names, "example.com/gpu=x", 20, 0)
		r.have(names, pci+"=true", 0, 0)
		if s := r.status(); s.Nodes[status.Pending] != 20 || r.warned(nodes.LabelsPending) != 20 {
			b.Errorf("got the Nodes %v and the Warnings %v, want all to be pending", s.Nodes, s.Warnings)
		}
		b.Cluster.Admit(nil)
		b.Sleep(5 * time.Minute)
		r.have(names, pci+"=true", 20, 0)
	})
}

func TestPauseEventNamesTheKindOfEachChange(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r := standalone(b, allowPCI, limit+"0")
		_, id := r.join(web)
		b.Sleep(2 * time.Minute)
		b.AWS.Untag(id, pci)
		b.AWS.Untag(id, team)
		b.Sleep(3 * time.Minute)
		b.HasOneEvent(nodes.RolloutPaused, `remove label "`+pci+`=true" (a revocation)`, `remove label "`+team+`=web" (a change)`)
	})
}

func TestWriteThatAWebhookRevertsIsReportedAndTriedAgain(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r := standalone(b)
		names, ids := r.joinMany(1, web)
		b.Cluster.Admit(func(node *v1.Node) error {
			b.Cluster.Get(node.Name).DeepCopyInto(node)
			return nil
		})
		b.AWS.Tag(ids[0], fakeaws.Tags{teem: "x"})
		r.have(names, teem+"=x", 0, 0)
		b.HasOneEvent(nodes.LabelsPending, "mutating webhooks")
		b.Cluster.Admit(nil)
		r.have(names, teem+"=x", 1, 0)
	})
}
