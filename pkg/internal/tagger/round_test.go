package tagger

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/nodes"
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
	c, err := New(Config{Policy: p.Policy, Nodes: p.Nodes, AWS: p.AWS, Store: p.Store, Events: p.Events, Metrics: p.Metrics})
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
		if calls, events := r.writes(), b.Events(""); calls > 4 || len(events) > 0 {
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
