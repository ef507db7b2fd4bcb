package labeler

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/nodes"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/status"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/testbed"
	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

const (
	limit      = "--" + policy.FlagMaxDisruption + "="
	poolLimit  = "--" + policy.FlagMaxPoolDisruption + "="
	importTeam = "--" + policy.FlagImportTags + "=Team=team"
	taintAll   = "rules: [{taints: [{key: oops, effect: NoSchedule}]}]"
)

func TestLosingTheValuesReachesOnlyTheLimitAndCanBeUndone(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		good := []string{groupTags, importTeam, limit + "10%"}
		r := standalone(b, good...)
		names, _ := r.joinGroup(25)
		r = r.restart()
		r.expect(names, "", 3, 22)

		b.Log("the pause outlasts the window and restarts, and is quiet")
		for range 3 {
			b.Sleep(time.Hour)
			r = r.restart()
			r.expect(names, "", 3, 22)
		}
		writes, events := b.Cluster.Attempts()+b.Cluster.StatusWrites(), len(b.Events(""))
		b.Sleep(time.Hour)
		if b.Cluster.Attempts()+b.Cluster.StatusWrites() != writes || len(b.Events("")) != events {
			b.Error("something was written during the pause")
		}
		r.restart(good...).expect(names, "web", 25, 0)
	})
}

func TestStatusIsNotWrittenAtRest(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r := standalone(b, groupTags, importTeam, limit+"5", poolLimit+"5")
		names, _ := r.joinGroup(3)
		b.AWS.Tag("web", fakeaws.Tags{"Team": "shop"})
		r.expect(names, "shop", 3, 0)
		writes := b.Cluster.StatusWrites()
		if b.Sleep(time.Hour); b.Cluster.StatusWrites() != writes {
			b.Errorf("made %d writes at rest", b.Cluster.StatusWrites()-writes)
		}
	})
}

func TestChangesThatAreFarApartNeverPause(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r := standalone(b, importTeam, limit+"1")
		names, ids := r.joinGroup(3)
		for i, value := range []string{"a", "b"} {
			for _, id := range ids {
				b.AWS.Tag(id, fakeaws.Tags{"Team": value})
				// A new label is no disruption, so only the second value needs the time.
				b.Sleep(time.Duration(i) * 12 * time.Minute)
			}
			r.expect(names, value, 3, 0)
		}
	})
}

func TestApprovalCoversOnlyWhatWasWaiting(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r := standalone(b, groupTags, importTeam, limit+"2")
		names, _ := r.joinGroup(10)
		approve := func(seen status.Found) {
			if err := seen.Approve(b.Context(), b.Cluster.Client); err != nil {
				b.Fatal(err)
			}
		}
		set := func(value string) { b.AWS.Tag("web", fakeaws.Tags{"Team": value}) }
		set("a")
		r.expect(names, "a", 2, 8)
		seen := r.status()
		set("b")
		r.expect(names, "b", 2, 8)
		approve(seen)
		r.expect(names, "b", 2, 8)

		approve(r.status())
		r = r.restart(groupTags, importTeam, limit+"2")
		r.expect(names, "b", 10, 0)
		set("c")
		r.expect(names, "c", 2, 8)
		r.restart(unlimited(groupTags, importTeam)...).expect(names, "c", 10, 0)
	})
}

func TestPauseHoldsBackNeitherJoinsNorNewLabelsNorRepairs(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r := standalone(b, groupTags, importTeam, limit+"0")
		names, _ := r.joinGroup(2)
		meddle := func() {
			b.Cluster.Edit(names[0], func(node *v1.Node) { node.Labels[team], node.Labels[keys.Namespace+"unbacked"] = "forged", "x" })
		}
		meddle()
		r.expect(names, "web", 2, 0)

		r = r.restart(groupTags, importTeam, taintAll)
		r.expect(names, "web", 2, 2)
		meddle()
		b.AWS.Tag("web", fakeaws.Tags{keys.Namespace + "new": "x"})
		joined, _ := r.join(fakeaws.Instance{Group: "web"})
		r.expect(append(names, joined), "web", 3, 2)
		if node := b.Cluster.Get(names[0]); node.Labels[keys.Namespace+"new"] != "x" || node.Labels[keys.Namespace+"unbacked"] != "" || len(node.Spec.Taints) > 0 {
			b.Errorf("the waiting Node has %v and %v", node.Labels, node.Spec.Taints)
		}
		if taints := b.Cluster.Get(joined).Spec.Taints; len(taints) != 1 || taints[0].Key != "oops" {
			b.Errorf("the new Node has %v", taints)
		}
	})
}

func TestPauseEndsWhenTheWaitingNodesAreGone(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r := standalone(b, groupTags, importTeam, limit+"0")
		names, _ := r.joinGroup(2)
		b.AWS.Untag("web", "Team")
		r.expect(names, "web", 2, 2)

		b.Log("a status that is deleted under a running leader is put back")
		if err := b.Cluster.Client.CoreV1().ConfigMaps("kube-system").Delete(b.Context(), r.status().Name, metav1.DeleteOptions{}); err != nil {
			b.Fatal(err)
		}
		b.Cluster.Delete(names[0])
		r.expect(names[1:], "web", 1, 1)
		r.stop()
		b.Cluster.Delete(names[1])
		standalone(b).expect(nil, "", 0, 0)
	})
}

func TestOneNodeStaysFreeForTheLabelersOwnPods(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r := standalone(b)
		names, _ := r.joinGroup(3)
		// The second leader runs on a Node that the first has tainted.
		for _, own := range names[:2] {
			r.stop()
			r = start(b, Config{OwnNode: own}, unlimited("rules: [{labels: {"+pci+": x}, taints: [{key: oops, effect: NoSchedule}]}]"))
			b.Sleep(time.Minute)
			for i, name := range names {
				node := b.Cluster.Get(name)
				if tainted := len(node.Spec.Taints) > 0; tainted != (i > 0) || tainted != (node.Labels[pci] == "x") {
					b.Errorf("under the leader on %s, Node %d has %v and %v", own, i, node.Labels, node.Spec.Taints)
				}
			}
		}
		if events := b.Events(nodes.TagSkipped); len(events) != 2 || events[1].Node != names[0] || r.status().Spared != names[0] {
			b.Errorf("got %v and %q", events, r.status().Spared)
		}
	})
}

func TestLeadersNodeIsSparedOnlyIfItsPodHasNoOtherPlace(t *testing.T) {
	const rule = "rules: [{match: {'tag:Pool': pci}, labels: {" + pci + ": x}, taints: [{key: pci, effect: NoSchedule}]}]"
	for name, test := range map[string]struct {
		pod    v1.PodSpec
		others func(*v1.Node)
		want   int
	}{
		"three others are free":  {want: 1},
		"they are cordoned":      {others: func(node *v1.Node) { node.Spec.Unschedulable = true }},
		"they are tainted":       {others: addTaint(controlPlaneTaint)},
		"the pod tolerates that": {others: addTaint(controlPlaneTaint), pod: v1.PodSpec{Tolerations: []v1.Toleration{{Key: controlPlane}}}, want: 1},
		"it selects its Node":    {pod: v1.PodSpec{NodeSelector: map[string]string{"system": "x"}}},
		"it tolerates the taint": {pod: v1.PodSpec{NodeSelector: map[string]string{"system": "x"}, Tolerations: []v1.Toleration{{Key: "pci"}}}, want: 1},
	} {
		t.Run(name, func(t *testing.T) {
			testbed.Run(t, func(b *testbed.Bed) {
				r := standalone(b)
				names, ids := r.joinGroup(4)
				b.Cluster.Edit(names[0], setLabel("system", "x"))
				if test.others != nil {
					r.editAll(names[1:], test.others)
				}
				pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "labeler-1"}, Spec: test.pod}
				pod.Spec.NodeName = names[0]
				if _, err := b.Cluster.Client.CoreV1().Pods("kube-system").Create(b.Context(), pod, metav1.CreateOptions{}); err != nil {
					b.Fatal(err)
				}
				r.stop()
				b.AWS.Tag(ids[0], fakeaws.Tags{"Pool": "pci"})
				r = start(b, Config{OwnNode: names[0], OwnPod: pod.Name}, []string{rule})
				r.have(names, "pci:NoSchedule", test.want, 0)
				r.have(names, pci+"=x", test.want, 0)
				if spared := r.status().Spared; (spared == "") != (test.want == 1) {
					b.Errorf("the status names %q as spared", spared)
				}
			})
		})
	}
}

func TestRollbackUndoesWhatTheMistakeDidWithoutBeingCounted(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		good := []string{groupTags, importTeam, limit + "2"}
		r := standalone(b, good...)
		names, _ := r.joinGroup(10)
		r = r.restart(groupTags, "--"+policy.FlagImportTags+"=Team=teem", taintAll)
		r.expect(names, "", 2, 8)
		joined, _ := r.joinGroup(3)
		b.Sleep(time.Hour)

		names = append(names, joined...)
		r.restart(good...).expect(names, "web", 13, 0)
		for _, name := range names {
			if node := b.Cluster.Get(name); len(node.Spec.Taints) > 0 || node.Labels[keys.Namespace+"teem"] != "" {
				b.Errorf("%s has %v and %v", name, node.Labels, node.Spec.Taints)
			}
		}
	})
}

func TestNodesThatJoinWithoutAHoldDoNotCount(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r := standalone(b, limit+"0", taintAll)
		b.Sleep(time.Second)
		node := harness.NodeFor(b.AWS.Launch(web))
		node.Labels[team], node.Labels[keys.Namespace+"unbacked"] = "forged", "x"
		r.expect([]string{b.Cluster.Create(node)}, "web", 1, 0)
		if node = b.Cluster.Get(node.Name); len(node.Spec.Taints) != 1 || node.Labels[keys.Namespace+"unbacked"] != "" {
			b.Errorf("got %v and %v", node.Labels, node.Spec.Taints)
		}
	})
}

func TestApprovalOutlastsARestartOnlyForTheSameChanges(t *testing.T) {
	const taintMeant = "rules: [{taints: [{key: meant, effect: NoSchedule}]}]"
	for next, wait := range map[string]int{taintMeant: 0, taintAll: 4} {
		t.Run(next, func(t *testing.T) {
			testbed.Run(t, func(b *testbed.Bed) {
				r := standalone(b, groupTags, importTeam, limit+"0")
				names, _ := r.joinGroup(4)
				r = r.restart(taintMeant)
				r.expect(names, "web", 4, 4)
				r = r.restart(taintMeant)
				// The approval is taken, and the changes wait for the removal's second read.
				r.approve()
				b.Sleep(10 * time.Second)
				r.restart(next).expect(names, "web", wait, wait)
			})
		})
	}
}

func TestPauseEndsAlthoughAWaitingInstanceCannotBeRead(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r := standalone(b, groupTags, importTeam, limit+"0")
		_, ids := r.joinGroup(2)
		r = r.restart(groupTags, importTeam, taintAll)
		r.expect(nil, "", 0, 2)
		b.AWS.Forget(ids[0])
		r.restart(groupTags, importTeam).expect(nil, "", 0, 0)
	})
}

func TestOverwritingAnotherWritersAnnotationIsADisruption(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r := standalone(b, groupTags, importTeam, limit+"1", "rules: [{annotations: {example.com/owner: '${tag:Owner}'}}]")
		names, _ := r.joinGroup(3)
		for _, name := range names {
			b.Cluster.Edit(name, func(node *v1.Node) { node.Annotations["example.com/owner"] = "theirs" })
		}
		r.expect(names, "web", 3, 0)
		b.AWS.Tag("web", fakeaws.Tags{"Owner": "ours"})
		r.expect(names, "web", 3, 2)
	})
}
