package labeler

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/record"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/testbed"
	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

func forgeRecord(key string) func(*v1.Node) {
	return func(node *v1.Node) {
		node.Labels[key], node.Annotations[record.Annotation] = "x", `{"version":1,"labels":["`+key+`"]}`
	}
}

func TestRepairDuringAPausePutsBackTheOldValue(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r, names := fleetOf20(b)
		b.AWS.Tag("web", fakeaws.Tags{"Team": "oops"})
		r.expect(names, "web", 18, 18)
		r.editAll(names, func(node *v1.Node) { delete(node.Labels, team) })
		r.expect(names, "web", 18, 18)
	})
}

func TestAdministratorsWordOnARestrictedLabelStandsDuringAPause(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		b.AWS.Tag("web", fakeaws.Tags{pci: "old"})
		r, names := fleetOf20(b, limit+"0")
		b.AWS.Tag("web", fakeaws.Tags{pci: "new"})
		r.have(names, pci+"=old", 20, 20)
		r.editAll(names[:3], setLabel(pci, "new"))
		r.editAll(names[3:5], func(node *v1.Node) { delete(node.Labels, pci) })
		r.have(names, pci+"=old", 15, 17)
		r.have(names, pci+"=new", 3, 17)
		b.AWS.Untag("web", pci)
		r.have(names, pci+"=old", 15, 18)
	})
}

func TestKubeletCannotUseUpTheLimit(t *testing.T) {
	for name, meddle := range map[string]func(*v1.Node){"a forged record": forgeRecord("own"), "a key that a tag is about to set": setLabel("tier", "x")} {
		t.Run(name, func(t *testing.T) {
			testbed.Run(t, func(b *testbed.Bed) {
				r := standalone(b, with("--"+policy.FlagAutoscalerTags, "rules: [{labels: {tier: '${tag:Tier}'}}]")...)
				names, _ := r.joinGroup(9)
				victim, id := r.join(web)
				r.editAll(names, meddle)
				b.AWS.Tag("web", fakeaws.Tags{"Tier": "a"})
				b.Sleep(3 * time.Minute)
				b.AWS.Untag(id, pci)
				if b.Sleep(3 * time.Minute); r.label(victim, pci) != "" {
					b.Errorf("the revoked label stays: %+v", r.status().Rollout)
				}
			})
		})
	}
}

func TestKubeletCannotDodgeAnApproval(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r := standalone(b, with(limit+"0", "--"+policy.FlagAutoscalerTags)...)
		name, id := r.join(web)
		b.AWS.Untag(id, pci)
		for i := range 3 * 200 {
			if i == 3*180 {
				r.approve()
			}
			b.Cluster.Edit(name, forgeRecord(fmt.Sprint("own-", i%7)))
			b.Sleep(time.Second / 3)
		}
		if r.label(name, pci) != "" {
			b.Error("the approval missed it")
		}
	})
}

func TestPartialWriteLeavesOthersLabelsAlone(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r := standalone(b, allowPCI)
		name, id := r.join(fakeaws.Instance{})
		b.Cluster.Edit(name, setLabel(pci, "theirs"))
		for _, refuses := range []func(*v1.Node) bool{
			func(node *v1.Node) bool { return node.Labels[pci] == "ours" },
			func(node *v1.Node) bool { return strings.Contains(node.Annotations[record.Annotation], pci) },
		} {
			b.Cluster.Admit(func(node *v1.Node) error {
				if refuses(node) {
					return errors.New("no")
				}
				return nil
			})
			b.AWS.Tag(id, fakeaws.Tags{pci: "ours"})
			r.have([]string{name}, pci+"=theirs", 1, 0)
		}
	})
}

func TestKubeletsThatWaitDoNotStopTheWindowForOthers(t *testing.T) {
	for _, registered := range []string{"", "a"} {
		t.Run("registered with "+registered, func(t *testing.T) {
			testbed.Run(t, func(b *testbed.Bed) {
				r := standalone(b, with(limit+"2", "rules: [{labels: {tier: '${tag:Tier}'}}]")...)
				var meddlers []string
				for range 3 {
					node := harness.NodeFor(b.AWS.Launch(fakeaws.Instance{Group: "web"}), harness.Startup)
					if registered != "" {
						node.Labels["tier"] = registered
					}
					meddlers = append(meddlers, b.Cluster.Create(node))
				}
				victims, ids := r.joinMany(4, fakeaws.Instance{Tags: fakeaws.Tags{pci: "true"}})
				r.editAll(meddlers, setLabel("tier", "z"))
				b.AWS.Tag("web", fakeaws.Tags{"Tier": "a"})
				for _, id := range ids {
					b.Sleep(6 * time.Minute)
					b.AWS.Untag(id, pci)
				}
				r.have(victims, pci+"=true", 0, 1)
			})
		})
	}
}

func TestWhatAKubeletRegistersWithCountsForNothing(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r := standalone(b, with(limit+"0", "--"+policy.FlagAutoscalerTags)...)
		b.Sleep(time.Second)
		for _, holds := range [][]v1.Taint{nil, {harness.Startup}} {
			node := harness.NodeFor(b.AWS.Launch(web), holds...)
			node.Annotations = map[string]string{record.NotesAnnotation: `{"keys":[{"key":"label made-up","at":4000000000}]}`}
			forgeRecord("own")(node)
			name := b.Cluster.Create(node)
			r.have([]string{name}, pci+"=true", 1, 0)
			if notes := b.Cluster.Get(name).Annotations[record.NotesAnnotation]; strings.Contains(notes, "made-up") {
				b.Errorf("the notes are %s", notes)
			}
		}
	})
}

func TestKubeletCannotStretchTheHourOfAnOverwrittenLabel(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r := standalone(b, allowPCI)
		names, ids := r.joinMany(1, fakeaws.Instance{})
		r.editAll(names, setLabel(pci, "true"))
		b.AWS.Tag(ids[0], fakeaws.Tags{pci: "false"})
		b.Sleep(75 * time.Minute)
		r.editAll(names, func(node *v1.Node) {
			const format = `{"keys":[{"key":"label %s","was":"=true","at":%d,"kind":"overwritten"}]}`
			node.Annotations[record.NotesAnnotation] = fmt.Sprintf(format, pci, time.Now().Add(-30*time.Minute).Unix())
		})
		b.AWS.Untag(ids[0], pci)
		r.have(names, pci+"=true", 0, 0)
	})
}

func TestKubeletsWriteBeforeALeadersFirstReadIsRepaired(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		const rule = "rules: [{labels: {tier: gold}}]"
		r := standalone(b, rule)
		names := r.joinAsGold(20)
		r.stop()
		b.AWS.Set(fakeaws.Knobs{Fail: fakeaws.FailOurs(fakeaws.Throttled, "DescribeInstances")})
		r = standalone(b, rule)
		b.Sleep(30 * time.Second)
		r.editAll(names[:5], setLabel("tier", "bronze"))
		b.Sleep(time.Second)
		b.AWS.Set(fakeaws.Knobs{})
		b.Sleep(5 * time.Minute)
		r.have(names, "tier=gold", 20, 0)
	})
}

// Once a damaged record is rebuilt, nothing shows that a label with an old value was the labeler's.
// So whatever rebuilds it must note that the label's tag has changed.
func TestDamagedRecordDoesNotFreezeALabelFromAnAutoscalerTag(t *testing.T) {
	const revTag, autoscalerTags = caLabel + "rev", "--node-labeler-cluster-autoscaler-tags"
	play := func(name string, room int, firstLeader ...string) {
		t.Run(name, func(t *testing.T) {
			testbed.Run(t, func(b *testbed.Bed) {
				b.Cluster.Admit(func(node *v1.Node) error { return apivalidation.ValidateAnnotationsSize(node.Annotations) })
				b.AWS.Tag("web", fakeaws.Tags{revTag: "old"})
				// These make the whole record longer than that of a taint alone.
				for i := range 10 {
					b.AWS.Tag("web", fakeaws.Tags{fmt.Sprint(revTag, "-of-something-else-", i): "x"})
				}
				r := standalone(b, unlimited(autoscalerTags)...)
				names, _ := r.joinMany(1, fakeaws.Instance{Group: "web"})
				r.stop()
				b.Cluster.Edit(names[0], func(node *v1.Node) {
					node.Annotations = map[string]string{"p": strings.Repeat("x", apivalidation.TotalAnnotationSizeLimitB-room)}
				})
				b.AWS.Tag("web", fakeaws.Tags{revTag: "new", caTaint + "soft": ":NoSchedule"})
				r = standalone(b, unlimited(append(firstLeader, autoscalerTags)...)...)
				b.Sleep(3 * time.Minute)

				b.Cluster.Edit(names[0], func(node *v1.Node) { delete(node.Annotations, "p") })
				r.restart(unlimited(autoscalerTags)...).have(names, "rev=new", 1, 0)
			})
		})
	}
	play("a wrong cluster ID", 10_000, "--node-labeler-cluster-id=other")
	for room := 50; room < 500; room += 100 {
		play(fmt.Sprint("room for ", room), room)
	}
}
