package tagger

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/nodes"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/testbed"
	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

// rig is a running tagger that copies the label job to the tag Job.
type rig struct {
	*testbed.Bed
	stop func()
}

func start(b *testbed.Bed, args ...string) rig {
	p := b.NewProcess(append([]string{"--node-labeler-cluster-id=" + fakeaws.ClusterID, "--instance-tagger-labels=job=Job"}, args...)...)
	c, err := New(Config{Policy: p.Policy, Nodes: p.Nodes, AWS: p.AWS, Store: p.Store, Events: p.Events, Metrics: p.Metrics, Pods: b.Cluster.Client.CoreV1()})
	if err != nil {
		b.Fatal(err)
	}
	return rig{Bed: b, stop: p.Start(func(ctx context.Context) { c.Run(ctx, b.Cluster.Client) })}
}

func (r rig) join(job string) (name, id string) {
	instance := r.AWS.Launch(fakeaws.Instance{})
	node := harness.NodeFor(instance)
	node.Labels["job"] = job
	return r.Cluster.Create(node), instance.ID
}

func (r rig) timeToTag(id, want string) time.Duration {
	r.Helper()
	return r.TimeUntil(func() bool { return r.AWS.TagsOf(id)["Job"] == want })
}

func (r rig) writes() int { return len(r.AWS.OurCalls("CreateTags", "DeleteTags")) }

func TestBurstIsGatheredIntoOneCallForEachValue(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r := start(b)
		ids := map[string]string{}
		for i := range 60 {
			job := fmt.Sprint("job-", i%2)
			_, id := r.join(job)
			ids[id] = job
		}
		for id, job := range ids {
			r.timeToTag(id, job)
		}
		b.Sleep(time.Hour)
		if calls, events := r.writes(), b.Events(""); calls > 6 || len(events) > 0 {
			b.Errorf("made %d writes in an hour, and raised %v", calls, events)
		}
	})
}

func TestWriteThatShowsLateIsNotMadeAgain(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		b.AWS.Set(fakeaws.Knobs{WriteLag: 1500 * time.Millisecond})
		r := start(b, "--node-labeler-resync-period=1s")
		name, id := r.join("a")
		r.timeToTag(id, "a")
		b.Cluster.Edit(name, func(node *v1.Node) { delete(node.Labels, "job") })
		r.timeToTag(id, "")
		b.Sleep(time.Minute)
		if calls := r.writes(); calls != 2 {
			b.Errorf("made %d writes, want one to create and one to delete", calls)
		}
	})
}

func TestNoTagIsWrittenBeforeItsRecord(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r := start(b)
		b.Cluster.Admit(func(*v1.Node) error { return errors.New("annotations are frozen") })
		_, id := r.join("a")
		b.Sleep(10 * time.Minute)
		if calls := r.writes(); calls > 0 {
			b.Errorf("made %d writes without a record", calls)
		}
		b.HasOneEvent(nodes.TaggingFailed, "annotations are frozen")
		b.Cluster.Admit(nil)
		r.timeToTag(id, "a")
	})
}

func TestThrottlingPausesTheRounds(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		b.AWS.Set(fakeaws.Knobs{Fail: fakeaws.FailOurs(fakeaws.Throttled, "CreateTags")})
		r := start(b)
		var id string
		for i := range 20 {
			_, id = r.join(fmt.Sprint("job-", i))
		}
		b.Sleep(5 * time.Minute)
		before := r.writes()
		b.Sleep(10 * time.Minute)
		// That is one call for each pause of 30 s, with the SDK's three attempts.
		if calls := r.writes() - before; calls > 60 {
			b.Errorf("made %d calls in ten minutes", calls)
		}
		b.AWS.Set(fakeaws.Knobs{})
		if took := r.timeToTag(id, "job-19"); took > 2*time.Minute {
			b.Errorf("caught up after %s", took)
		}
	})
}

func TestRefusedTagIsTriedAgainAfterFiveResyncs(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		b.AWS.Set(fakeaws.Knobs{Fail: fakeaws.FailOurs(fakeaws.Unauthorized, "CreateTags")})
		r := start(b)
		_, id := r.join("a")
		b.Sleep(time.Minute)
		b.AWS.Set(fakeaws.Knobs{})
		if took := r.timeToTag(id, "a"); took < 4*time.Minute || took > 5*time.Minute || r.writes() != 2 {
			b.Errorf("tagged after %s more, with %d calls", took, r.writes())
		}
		b.HasOneEvent(nodes.TaggingFailed, `tag "Job"`, "IAM")
	})
}

func TestTagIsRemovedAlthoughTheAnswerToItsWriteWasLost(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r := start(b)
		name, id := r.join("a")
		for _, before := range []string{"a", ""} {
			r.timeToTag(id, before)
			b.AWS.Set(fakeaws.Knobs{Fail: fakeaws.FailOurs(fakeaws.Lost, "CreateTags")})
			b.Cluster.Edit(name, func(node *v1.Node) { node.Labels["job"] = "b" })
			r.timeToTag(id, "b")
			b.Cluster.Edit(name, func(node *v1.Node) { delete(node.Labels, "job") })
			r.timeToTag(id, "")
			b.Sleep(5 * time.Minute)
		}
	})
}

func TestLoneChangeWaitsForNothing(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r := start(b)
		name, id := r.join("a")
		b.Sleep(10 * time.Second)
		b.Cluster.Edit(name, func(node *v1.Node) { node.Labels["job"] = "b" })
		if took := r.timeToTag(id, "b"); took > 0 {
			b.Errorf("took %s", took)
		}
	})
}

func TestChangeOvertakesABacklog(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		b.AWS.Set(fakeaws.Knobs{Latency: 200 * time.Millisecond, Buckets: true})
		r := start(b)
		var names, ids []string
		for i := range 300 {
			name, id := r.join(fmt.Sprint("job-", i))
			names, ids = append(names, name), append(ids, id)
		}
		began := time.Now()
		b.Sleep(3 * time.Second)
		i := slices.IndexFunc(ids, func(id string) bool { return b.AWS.TagsOf(id)["Job"] == "" })
		b.Cluster.Edit(names[i], func(node *v1.Node) { node.Labels["job"] = "urgent" })
		if took := r.timeToTag(ids[i], "urgent"); took > 2*time.Second {
			b.Errorf("the change waited %s", took)
		}
		b.TimeUntil(func() bool {
			return !slices.ContainsFunc(ids, func(id string) bool { return b.AWS.TagsOf(id)["Job"] == "" })
		})
		// EC2's bucket holds 100 calls, and gains 10 a second.
		if took := time.Since(began); took > 28*time.Second || r.writes() > 301 {
			b.Errorf("the backlog took %s and %d calls", took, r.writes())
		}
	})
}

func TestRefusalCostsOnlyThatTagOnThatResource(t *testing.T) {
	for _, code := range []string{"TagPolicyViolation", fakeaws.Unauthorized, "NeverSeenBefore"} {
		t.Run(code, func(t *testing.T) {
			testbed.Run(t, func(b *testbed.Bed) {
				r, refused := rig{Bed: b}, map[string]bool{}
				for i := range 80 {
					_, id := r.join("a")
					refused[id] = i%4 > 0
				}
				b.AWS.Set(fakeaws.Knobs{Fail: func(call fakeaws.Call) string {
					if call.Tags["Job"] != "" && slices.ContainsFunc(call.IDs, func(id string) bool { return refused[id] }) {
						return code
					}
					return ""
				}})
				start(b, "instanceTags: {Other: x}")
				for id := range refused {
					b.TimeUntil(func() bool {
						tags := b.AWS.TagsOf(id)
						return tags["Other"] == "x" && (tags["Job"] == "a") != refused[id]
					})
				}
				if events := b.Events(nodes.TaggingFailed); !slices.ContainsFunc(events, func(e testbed.Event) bool { return strings.Contains(e.Message, code) }) {
					b.Errorf("got %v", events)
				}
			})
		})
	}
}

func TestLaunchTemplatesValueComesBack(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r := rig{Bed: b}
		name, id := r.join("a")
		b.AWS.Tag(id, fakeaws.Tags{"Job": "template"})
		r = start(b)
		r.timeToTag(id, "a")
		r.stop()
		b.Cluster.Edit(name, func(node *v1.Node) { delete(node.Labels, "job") })
		b.AWS.Set(fakeaws.Knobs{Fail: fakeaws.FailOurs(fakeaws.Lost, "CreateTags")})
		start(b).timeToTag(id, "template")
		b.AWS.Set(fakeaws.Knobs{})
		b.Sleep(time.Hour)
		if node := b.Cluster.Get(name); b.AWS.TagsOf(id)["Job"] != "template" || len(node.Annotations) > 0 || node.Labels[policy.TagSealLabel] != "" {
			b.Errorf("left %v and %v", b.AWS.TagsOf(id), node.ObjectMeta)
		}
	})
}

func TestKubeletThatFlipsALabelGetsFewCalls(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r := start(b)
		name, id := r.join("a")
		for i := range 600 {
			b.Cluster.Edit(name, func(node *v1.Node) { node.Labels["job"] = fmt.Sprint(i) })
			b.Sleep(100 * time.Millisecond)
		}
		if r.timeToTag(id, "599"); r.writes() > 27 {
			b.Errorf("made %d calls in a minute", r.writes())
		}
	})
}

func TestUnansweredValueIsRemovedWhateverComesBetween(t *testing.T) {
	for _, restart := range []bool{false, true} {
		t.Run(fmt.Sprint("restart=", restart), func(t *testing.T) {
			testbed.Run(t, func(b *testbed.Bed) {
				r := start(b)
				name, id := r.join("a")
				r.has(id, "Job", "a")
				for _, step := range [][2]string{{"b", fakeaws.Lost}, {"c", fakeaws.Internal}} {
					b.AWS.Set(fakeaws.Knobs{Fail: fakeaws.FailOurs(step[1], "CreateTags")})
					b.Cluster.Edit(name, func(node *v1.Node) { node.Labels["job"] = step[0] })
					b.Sleep(5 * time.Second)
				}
				if restart {
					r.stop()
				}
				b.Cluster.Edit(name, func(node *v1.Node) { delete(node.Labels, "job") })
				if restart {
					start(b)
				}
				r.has(id, "Job", "")
			})
		})
	}
}

func TestOldValueDoesNotOverwriteANewerOne(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r := rig{Bed: b}
		name, id := r.join("a")
		b.AWS.Tag(id, fakeaws.Tags{"Job": "template"})
		start(b).has(id, "Job", "a")
		b.Sleep(20 * time.Second)
		b.AWS.Tag(id, fakeaws.Tags{"Job": "by hand"})
		b.Cluster.Edit(name, func(node *v1.Node) { delete(node.Labels, "job") })
		r.has(id, "Job", "by hand")
	})
}

func TestLateReadOfADeletedValueIsNotRestored(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		b.AWS.Set(fakeaws.Knobs{WriteLag: 5 * time.Second})
		r := start(b, "--node-labeler-resync-period=1s")
		name, id := r.join("a")
		r.has(id, "Job", "a")
		b.Cluster.Edit(name, func(node *v1.Node) { delete(node.Labels, "job") })
		b.Sleep(4 * time.Second)
		b.Cluster.Edit(name, func(node *v1.Node) { node.Labels["job"] = "b" })
		r.has(id, "Job", "b")
		b.Cluster.Edit(name, func(node *v1.Node) { delete(node.Labels, "job") })
		r.has(id, "Job", "")
	})
}

func TestTagThatIsRefusedEverywhereCostsFewCalls(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		b.AWS.Set(fakeaws.Knobs{Latency: 50 * time.Millisecond, Fail: fakeaws.FailOurs("TagPolicyViolation", "CreateTags")})
		r := rig{Bed: b}
		for range 200 {
			r.join("a")
		}
		start(b)
		b.Sleep(30 * time.Minute)
		before := r.writes()
		if b.Sleep(10 * time.Minute); r.writes()-before > 80 {
			b.Errorf("made %d calls in ten minutes", r.writes()-before)
		}
	})
}
