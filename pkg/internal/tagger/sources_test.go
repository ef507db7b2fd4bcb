package tagger

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/nodes"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/testbed"
	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

const (
	inheritAll = "--instance-tagger-inherit-tags=*"
	fromPods   = "instanceTags: {Batch: '${pod-label:batch|default:idle}'}"
)

var pool = fakeaws.NodegroupID("ml")

func (r rig) joinPool(tags fakeaws.Tags) (name, id string) {
	instance := r.AWS.Launch(fakeaws.Instance{Group: "web", Nodegroup: "ml", Tags: tags})
	return r.Cluster.Create(harness.NodeFor(instance)), instance.ID
}

// has lets three resyncs pass, and then asserts the value of a tag.
func (r rig) has(id, key, want string) {
	r.Helper()
	r.Sleep(3 * time.Minute)
	if got := r.AWS.TagsOf(id)[key]; got != want {
		r.Fatalf("the tag %s is %q, want %q; Events: %v", key, got, want, r.Events(""))
	}
}

func TestInheritedTagsFollowTheirSource(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r := start(b, inheritAll)
		b.AWS.Tag(pool, fakeaws.Tags{"Team": "pool", "Same": "x"})
		_, id := r.joinPool(fakeaws.Tags{"Same": "x"})
		r.has(id, "Team", "pool")
		b.AWS.Tag("web", fakeaws.Tags{"Team": "group"})
		r.has(id, "Team", "group")
		b.AWS.Untag("web", "Team")
		r.has(id, "Team", "pool")

		r.stop()
		b.AWS.Untag(pool, "Team", "Same")
		r = start(b, inheritAll)
		r.has(id, "Team", "")
		r.has(id, "Same", "x")
		if calls, events := r.writes(), b.Events(""); calls != 4 || len(events) > 0 {
			b.Errorf("made %d writes, and raised %v", calls, events)
		}
	})
}

func TestSourceThatCannotBeReadRemovesNothing(t *testing.T) {
	for _, action := range []string{"DescribeNodegroup", "DescribeAutoScalingGroups"} {
		t.Run(action, func(t *testing.T) {
			testbed.Run(t, func(b *testbed.Bed) {
				r := start(b, inheritAll)
				b.AWS.Tag(pool, fakeaws.Tags{"Team": "pool"})
				name, id := r.joinPool(nil)
				r.has(id, "Team", "pool")
				r.stop()
				b.AWS.Set(fakeaws.Knobs{Fail: fakeaws.FailOurs(fakeaws.Unauthorized, action)})
				r = start(b, inheritAll)
				b.Cluster.Edit(name, func(node *v1.Node) { node.Labels["job"] = "a" })
				r.has(id, "Team", "pool")
				r.has(id, "Job", "a")
				b.HasOneEvent(nodes.TaggingFailed, action)
			})
		})
	}
}

func TestKubeletCannotKeepAnInheritedTag(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r := start(b, inheritAll)
		b.AWS.Tag(pool, fakeaws.Tags{"Team": "pool"})
		name, id := r.joinPool(nil)
		r.has(id, "Team", "pool")
		b.Cluster.Admit(func(*v1.Node) error { return errors.New("the Node is full") })
		b.Cluster.Edit(name, func(node *v1.Node) { node.Annotations[policy.TagRecordAnnotation] = `{"version":2}` })
		b.AWS.Untag(pool, "Team")
		r.has(id, "Team", "")
	})
}

func TestKubeletCannotKeepItsValueFromTheLaunch(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		b.AWS.Tag(pool, fakeaws.Tags{"Team": "admins"})
		name, id := rig{Bed: b}.joinPool(fakeaws.Tags{"Team": "admins"})
		b.Cluster.Edit(name, func(node *v1.Node) { node.Annotations[policy.TagRecordAnnotation] = `{"version":2}` })
		b.Cluster.Admit(func(*v1.Node) error { return errors.New("the Node is full") })
		r := start(b, inheritAll)
		r.has(id, "Team", "admins")
		b.AWS.Tag(pool, fakeaws.Tags{"Team": "quarantine"})
		r.has(id, "Team", "quarantine")
	})
}

func TestForgedClaimsAreNeitherUsedNorSealed(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		b.AWS.Set(fakeaws.Knobs{Fail: fakeaws.FailOurs(fakeaws.Internal, "DescribeTags")})
		b.AWS.Tag(pool, fakeaws.Tags{"Team": "ml"})
		instance := b.AWS.Launch(fakeaws.Instance{Nodegroup: "ml", Tags: fakeaws.Tags{"Cost": "7"}})
		node := harness.NodeFor(instance)
		node.Annotations = map[string]string{policy.TagRecordAnnotation: fmt.Sprintf(`{"version":1,"tags":{%q:{"Cost":"7"},%q:{"Backup":"daily"}}}`, instance.ID, instance.Volumes[0].ID)}
		b.Cluster.Create(node)
		r := start(b, "--instance-tagger-inherit-tags=Team", "--instance-tagger-resources=instance,volume", "instanceTags: {Cost: '${nodegroup-tag:CC}'}")
		r.has(instance.ID, "Team", "ml")
		r.has(instance.ID, "Cost", "7")
		if record := b.Cluster.Get(node.Name).Annotations[policy.TagRecordAnnotation]; strings.Contains(record, "Backup") {
			b.Errorf("sealed %s", record)
		}
	})
}

func TestRollbackPutsBackWhatAWildcardOverwrote(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		b.AWS.Tag(pool, fakeaws.Tags{"Env": "wrong", "Extra": "x"})
		r := start(b, inheritAll)
		name, id := r.joinPool(fakeaws.Tags{"Env": "prod"})
		r.has(id, "Env", "wrong")
		r.stop()
		start(b).has(id, "Env", "prod")
		r.has(id, "Extra", "x")
		if record := b.Cluster.Get(name).Annotations[policy.TagRecordAnnotation]; !strings.Contains(record, "Extra") {
			b.Errorf("cleanup cannot find the other tag in %s", record)
		}
	})
}

func (r rig) runPod(name, node, batch string, edits ...func(*v1.Pod)) {
	pod := harness.PodFor(name, nil)
	pod.UID, pod.ResourceVersion, pod.Labels, pod.Spec.NodeName = types.UID(name), "1", map[string]string{"batch": batch}, node
	for _, edit := range edits {
		edit(pod)
	}
	if _, err := r.Cluster.Client.CoreV1().Pods(pod.Namespace).Create(r.Context(), pod, metav1.CreateOptions{}); err != nil {
		r.Fatal(err)
	}
	r.Sleep(0)
}

func (r rig) endPod(name string) {
	if err := r.Cluster.Client.CoreV1().Pods(metav1.NamespaceDefault).Delete(r.Context(), name, metav1.DeleteOptions{}); err != nil {
		r.Fatal(err)
	}
	r.Sleep(0)
}

func TestPodLabel(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r := start(b, fromPods)
		name, id := r.join("")
		r.runPod("agent", name, "x", func(pod *v1.Pod) {
			pod.OwnerReferences = []metav1.OwnerReference{{Kind: "DaemonSet", Controller: new(true)}}
		})
		r.runPod("static", name, "x", func(pod *v1.Pod) { pod.Annotations = map[string]string{v1.MirrorPodAnnotationKey: "1"} })
		r.runPod("done", name, "x", func(pod *v1.Pod) { pod.Status.Phase = v1.PodSucceeded })
		r.has(id, "Batch", "idle")
		r.runPod("a1", name, "a")
		r.runPod("a2", name, "a")
		r.has(id, "Batch", "a")
		r.runPod("b", name, "b")
		r.has(id, "Batch", "multiple")
		r.endPod("a1")
		r.endPod("a2")
		r.endPod("b")
		r.has(id, "Batch", "b")

		b.Log("the last value outlasts a restart")
		r.stop()
		start(b, fromPods).has(id, "Batch", "b")
	})
}

func TestPodChurnIsPacedAndDelaysNoOtherNode(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r := start(b, fromPods)
		busy, busyID := r.join("")
		quiet, quietID := r.join("")
		r.has(busyID, "Batch", "idle")
		before := r.writes()
		for i := range 600 {
			r.runPod(fmt.Sprint(i), busy, fmt.Sprint("job-", i))
			b.Sleep(100 * time.Millisecond)
			r.endPod(fmt.Sprint(i))
			if i == 300 {
				if r.runPod("other", quiet, "other"); b.AWS.TagsOf(quietID)["Batch"] != "other" {
					b.Error("the other Node had to wait")
				}
			}
		}
		if r.has(busyID, "Batch", "job-599"); r.writes()-before > 15 {
			b.Errorf("made %d calls in a minute", r.writes()-before)
		}
	})
}

func TestTagThatReadsTheTaggersOwnRecordIsQuiet(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		const file = "instanceTags: {Name: x, A: '${label:" + policy.TagSealLabel + "|default:none}', B: '${annotation:" + policy.TagRecordAnnotation + "}'}"
		r := start(b, file)
		_, id := r.joinPool(nil)
		r.has(id, "A", "none")
		if calls, warnings := r.writes(), testbed.Policy(b.T, file).Warnings; calls != 1 || len(warnings) != 2 {
			b.Errorf("made %d writes, with the warnings %q", calls, warnings)
		}
	})
}
