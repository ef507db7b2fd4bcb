package labeler

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/nodes"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/record"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/testbed"
	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
)

func TestRollbackReachesNodesThatJoinedDuringTheMistake(t *testing.T) {
	for _, size := range []string{"0", "10%"} {
		t.Run(size, func(t *testing.T) {
			testbed.Run(t, func(b *testbed.Bed) {
				r, names := fleetOf20(b)
				r = r.restart(with(limit+size, taintAll)...)
				joined, _ := r.joinGroup(5)
				r.have(joined, "oops:NoSchedule", 5, len(r.status().Rollout.Waiting))
				r = r.restart(with(limit + size)...)
				r.have(append(names, joined...), "oops:NoSchedule", 0, 0)

				b.Log("the same mistake again is no undo")
				b.Sleep(15 * time.Minute)
				r.restart(with(limit+"0", taintAll)...).have(append(names, joined...), "oops:NoSchedule", 0, 25)
			})
		})
	}
}

func TestRollbackOfManyRenamesOnManyNodes(t *testing.T) {
	rule := func(prefix string) string {
		var labels []string
		for i := range 20 {
			labels = append(labels, fmt.Sprintf("%s-%d: x", prefix, i))
		}
		return "rules: [{labels: {" + strings.Join(labels, ", ") + "}}]"
	}
	testbed.Run(t, func(b *testbed.Bed) {
		r := standalone(b, with(rule("right"))...)
		var names []string
		for range 8 {
			// The fake's watch holds only so many changes at once.
			joined, _ := r.joinGroup(10)
			names = append(names, joined...)
		}
		r = r.restart(with(rule("wrong"))...)
		r.have(names, "wrong-19=x", 80, 72)
		r = r.restart(with(rule("right"))...)
		r.have(names, "wrong-19=x", 0, 0)
		r.have(names, "right-19=x", 80, 0)
	})
}

func TestAdditionCanBeUndoneForAnHour(t *testing.T) {
	for after, wait := range map[time.Duration]int{50 * time.Minute: 0, time.Hour: 18} {
		t.Run(after.String(), func(t *testing.T) {
			testbed.Run(t, func(b *testbed.Bed) {
				r, names := fleetOf20(b)
				r = r.restart(with("rules: [{labels: {wrong: x}}]")...)
				r.have(names, "wrong=x", 20, 0)
				writes := b.Cluster.Attempts()
				if b.Sleep(after); b.Cluster.Attempts() != writes {
					b.Error("the notes caused a write")
				}
				r.restart(with()...).have(names, "wrong=x", wait, wait)
			})
		})
	}
}

func TestOverwrittenValueComesBack(t *testing.T) {
	// An isolation label comes back only by an undo.
	for after, trusted := range map[time.Duration]int{0: 20, time.Hour: 0, 48 * time.Hour: 0} {
		t.Run(after.String(), func(t *testing.T) {
			testbed.Run(t, func(b *testbed.Bed) {
				r, names := fleetOf20(b)
				r.editAll(names, func(node *v1.Node) {
					node.Labels["tier"], node.Labels[gpu], node.Labels[pci], node.Annotations[owner] = "gold", "gold", "gold", "gold"
				})
				r = r.restart(unlimited("rules: [{labels: {tier: x, " + gpu + ": x, " + pci + ": x}, annotations: {" + owner + ": x}}]")...)
				r.have(names, "tier=x", 20, 0)
				if r.label(names[0], record.SealLabel) != r.label(names[19], record.SealLabel) {
					b.Error("the seals differ")
				}
				r.stop()
				b.Sleep(after)
				r = r.restart(unlimited()...)
				for key, want := range map[string]int{"tier": 20, gpu: 20, owner: 20, pci: trusted} {
					r.have(names, key+"=gold", want, 0)
					r.have(names, key+"=x", 0, 0)
				}
				if annotations := b.Cluster.Get(names[0]).Annotations; annotations[record.Annotation] != "" {
					b.Errorf("the labeler still owns something: %v", annotations)
				}
			})
		})
	}
}

func TestRemovedNoExecuteComesBackAsNoSchedule(t *testing.T) {
	const rule = "rules: [{taints: [{key: hard, value: x, effect: NoExecute}]}]"
	for size, lost := range map[string]int{limit + "100%": 20, limit + "10%": 2} {
		t.Run(size, func(t *testing.T) {
			testbed.Run(t, func(b *testbed.Bed) {
				r, names := fleetOf20(b, size, poolLimit+"20", rule)
				r = r.restart(with(size)...)
				r.have(names, "hard=x:NoExecute", 20-lost, 20-lost)
				for range 2 {
					r = r.restart(with(size, rule)...)
					r.have(names, "hard=x:NoSchedule", lost, 0)
					if b.Sleep(2 * time.Hour); r.warned(nodes.TaintWeakened) != lost {
						b.Fatalf("got %v", r.status().Warnings)
					}
				}
				r = r.restart(with(limit+"0", rule)...)
				r.editAll(names, func(node *v1.Node) {
					if node.Spec.Taints[0].Effect == v1.TaintEffectNoSchedule {
						addTaint(v1.Taint{Key: "hard", Value: "x", Effect: v1.TaintEffectNoExecute})(node)
					}
				})
				if r.have(names, "hard=x:NoSchedule", 0, 0); len(r.status().Warnings) > 0 {
					b.Errorf("got %v", r.status().Warnings)
				}
			})
		})
	}
}

func TestStandInGoesWithItsTag(t *testing.T) {
	const rule = "rules: [{taints: [{key: hard, effect: NoExecute}]}]"
	testbed.Run(t, func(b *testbed.Bed) {
		r, names := fleetOf20(b, unlimited(rule)...)
		for _, want := range []int{0, 20, 0, 20, 0} {
			args := with(unlimited()...)
			if want > 0 {
				args = append(args, rule)
			}
			r = r.restart(args...)
			if r.have(names, "hard:NoSchedule", want, 0); r.warned(nodes.TaintWeakened) != want {
				b.Fatalf("got %v", r.status().Warnings)
			}
		}
	})
}

func TestChangesByHandOutlastAMistake(t *testing.T) {
	const rule = "rules: [{taints: [{key: soft, effect: NoSchedule}]}]"
	testbed.Run(t, func(b *testbed.Bed) {
		autoscaler := "--" + policy.FlagAutoscalerTags
		r, names := fleetOf20(b, autoscaler, rule)
		r.editAll(names, setLabel("state", "serving"))
		b.AWS.Tag("web", fakeaws.Tags{caLabel + "state": "serving"})
		b.Sleep(3 * time.Minute)
		r.editAll(names[:5], func(node *v1.Node) { node.Spec.Taints, node.Labels["state"] = nil, "retiring" })

		b.AWS.Untag("web", caLabel+"state")
		r = r.restart(with(autoscaler)...)
		b.Sleep(3 * time.Hour)
		r = r.restart(with(autoscaler, rule)...)
		b.Sleep(3 * time.Minute)
		b.AWS.Tag("web", fakeaws.Tags{caLabel + "state": "serving"})
		r.have(names[:5], "soft:NoSchedule", 0, 0)
		r.have(names[:5], "state=retiring", 5, 0)
		r.have(names[5:], "soft:NoSchedule", 15, 0)
	})
}

func TestTaintThatWasRemovedByHandComesBackWithANewTag(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r := standalone(b, with(taintAll)...)
		names, _ := r.joinGroup(1)
		r.editAll(names, dropTaints)
		r = r.restart(with()...)
		b.Sleep(2 * time.Hour)
		r.restart(with(taintAll)...).have(names, "oops:NoSchedule", 1, 0)
	})
}

func TestPauseNamesANodeThatCannotBeRead(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r, names := fleetOf20(b)
		r = r.restart(with(taintAll)...)
		r.have(names, "oops:NoSchedule", 2, 18)
		b.AWS.Set(fakeaws.Knobs{Fail: fakeaws.FailOurs(fakeaws.Internal, describeGroups)})
		r = r.restart(with()...)
		r.have(names, "oops:NoSchedule", 2, 18)
		if s := r.status().Rollout; len(s.Unread) == 0 || len(s.Summary) != 1 {
			b.Errorf("got %v and %v", s.Unread, s.Summary)
		}
	})
}

func TestTakeoverThatWaitsIsNotForgotten(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r, names := fleetOf20(b, limit+"0", "--"+policy.FlagAutoscalerTags)
		r.editAll(names, setLabel("state", "old"))
		r = r.restart(with(limit+"0", "--"+policy.FlagAutoscalerTags)...)
		b.Sleep(3 * time.Minute)
		b.AWS.Tag("web", fakeaws.Tags{caLabel + "state": "new"})
		r.have(names, "state=old", 20, 20)
		r.approve()
		r.have(names, "state=new", 20, 0)
	})
}

func TestRollbackOfATightenedTaintReachesNodesThatJoined(t *testing.T) {
	const right, wrong = "rules: [{taints: [{key: gpu, effect: NoSchedule}]}]", "rules: [{taints: [{key: gpu, effect: NoExecute}]}]"
	testbed.Run(t, func(b *testbed.Bed) {
		r, _ := fleetOf20(b, right)
		r = r.restart(with(wrong)...)
		b.Sleep(3 * time.Minute)
		joined, _ := r.joinGroup(10)
		r = r.restart(with(right)...)
		r.have(joined, "gpu:NoSchedule", 10, 0)
		r.have(joined, "gpu:NoExecute", 0, 0)
	})
}

func TestDryRunEndsAPauseWhoseCauseIsGone(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r, names := fleetOf20(b)
		r = r.restart(with(taintAll)...)
		r.have(names, "oops:NoSchedule", 2, 18)
		r.restart(with("--"+policy.FlagDryRun)...).have(names, "oops:NoSchedule", 2, 0)
	})
}

func TestRollbackReachesANodeThatJoinedWithASecondWrongValue(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r, names := fleetOf20(b, limit+"0")
		for _, wrong := range []string{"a", "b"} {
			b.AWS.Tag("web", fakeaws.Tags{"Team": wrong})
			joined, _ := r.joinMany(1, fakeaws.Instance{Group: "web"})
			names = append(names, joined...)
		}
		b.AWS.Tag("web", fakeaws.Tags{"Team": "web"})
		r.expect(names, "web", 22, 0)
	})
}

func TestUndoAfterALongPauseOutlastsAStatusThatIsOutOfReach(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r, names := fleetOf20(b, "rules: [{labels: {role: web}}]")
		r = r.restart(with("rules: [{labels: {typo: web}}]")...)
		r.have(names, "role=web", 18, 18)
		b.Sleep(90 * time.Minute)
		r.stop()

		b.Log("the rollback writes to two Nodes, but cannot know yet that the pause has stopped the hour")
		b.Cluster.FailStatus(func(string) error { return errors.New("etcd is down") })
		r = standalone(b, with("rules: [{labels: {role: web}}]")...)
		b.Sleep(3 * time.Minute)
		for _, name := range names {
			if r.label(name, "role") != "web" || r.label(name, "typo") != "web" {
				b.Errorf("%s has the labels %v, want both for now", name, b.Cluster.Get(name).Labels)
			}
		}
		b.Cluster.FailStatus(nil)
		r.have(names, "typo=web", 0, 0)
	})
}
