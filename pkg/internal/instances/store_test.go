package instances_test

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/facts"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/instances"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/metrics"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/testbed"
	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
)

const (
	groupTags      = "--node-labeler-autoscaling-group-tags"
	noResync       = "--node-labeler-resync-period=0"
	describeGroups = "DescribeAutoScalingGroups"
)

// rig is a running Store for which every instance has a Node, until gone is set.
type rig struct {
	*testbed.Bed
	*instances.Store
	gone atomic.Bool
}

func run(t *testing.T, flags []string, test func(*rig)) {
	testbed.Run(t, func(b *testbed.Bed) {
		p := b.NewProcess(flags...)
		r := &rig{Bed: b, Store: p.Store}
		p.Store.HasNode = func(string) bool { return !r.gone.Load() }
		p.Start()
		test(r)
	})
}

func (r *rig) launch(n int, template fakeaws.Instance) []machine.InstanceID {
	ids := make([]machine.InstanceID, n)
	for i := range ids {
		ids[i] = machine.InstanceID(r.AWS.Launch(template).ID)
	}
	return ids
}

// join has the Nodes join now, and returns how long it takes to know them all.
func (r *rig) join(ids ...machine.InstanceID) time.Duration {
	r.Helper()
	seen := time.Now()
	return r.TimeUntil(func() bool {
		ids = slices.DeleteFunc(slices.Clone(ids), func(id machine.InstanceID) bool { return r.Join(id, seen).Current != nil })
		return len(ids) == 0
	})
}

func (r *rig) follow(ids ...machine.InstanceID) (allKnown bool) {
	return len(slices.DeleteFunc(slices.Clone(ids), func(id machine.InstanceID) bool { return r.Follow(id).Current != nil })) == 0
}

func TestLoneRequestIsSentAtOnce(t *testing.T) {
	run(t, nil, func(r *rig) {
		r.AWS.Set(fakeaws.Knobs{Latency: 50 * time.Millisecond})
		for range 30 {
			seen := time.Now()
			if snapshot := r.Await(r.Context(), r.launch(1, fakeaws.Instance{})[0], seen); snapshot.Current == nil || time.Since(seen) != 50*time.Millisecond {
				r.Fatalf("got %+v after %s, want an answer after one call", snapshot, time.Since(seen))
			}
			r.Sleep(time.Second)
		}
	})
}

func TestBurstAndItsResyncsShareCalls(t *testing.T) {
	run(t, []string{groupTags}, func(r *rig) {
		r.AWS.Set(fakeaws.Knobs{Latency: 50 * time.Millisecond})
		var ids []machine.InstanceID
		for i := range 1000 {
			ids = append(ids, r.launch(1, fakeaws.Instance{Group: fmt.Sprint("group-", i%10)})...)
			r.Join(ids[i], time.Now())
			r.Sleep(3 * time.Millisecond)
		}
		// With default flags, the stock controller needs this long for them.
		r.Sleep(164 * time.Second)
		if calls := len(r.AWS.Calls()); calls > 40 || !r.follow(ids...) {
			r.Errorf("made %d calls, want at most 40 that read every instance", calls)
		}
	})
}

func TestJoiningNodeTakesOnlyReadsThatBeganRecently(t *testing.T) {
	run(t, []string{groupTags}, func(r *rig) {
		ids := r.launch(3, fakeaws.Instance{Group: "web"})
		for i, step := range []struct {
			after     time.Duration
			tag, want string
		}{{0, "first", "first"}, {4 * time.Second, "second", "first"}, {2 * time.Second, "third", "third"}} {
			r.Sleep(step.after)
			r.AWS.Tag("web", fakeaws.Tags{"a": step.tag})
			if got := r.Await(r.Context(), ids[i], time.Now()).Current.GroupTags["a"]; got != step.want {
				r.Errorf("Node %d got %q, want %q", i, got, step.want)
			}
		}
	})
}

func TestSlowAnswersStillOpenANode(t *testing.T) {
	run(t, []string{groupTags}, func(r *rig) {
		r.AWS.Set(fakeaws.Knobs{Latency: 3 * time.Second, LatencyOf: map[string]time.Duration{describeGroups: 5500 * time.Millisecond}})
		if took, calls := r.join(r.launch(1, fakeaws.Instance{Group: "web"})...), len(r.AWS.Calls()); took > 8600*time.Millisecond || calls != 2 {
			r.Errorf("took %s and %d calls, want its two calls", took, calls)
		}
	})
}

func TestLargeBatchesFitIntoTheTimeout(t *testing.T) {
	// At the slower speed, a full batch times out and must be split.
	for perID, within := range map[time.Duration]time.Duration{25 * time.Millisecond: 6 * time.Second, 120 * time.Millisecond: 20 * time.Second} {
		t.Run(perID.String(), func(t *testing.T) {
			run(t, []string{noResync}, func(r *rig) {
				r.AWS.Set(fakeaws.Knobs{LatencyPerID: perID})
				if took := r.join(r.launch(450, fakeaws.Instance{})...); took > within {
					r.Errorf("took %s, want at most %s", took, within)
				}
				for _, call := range r.AWS.Calls() {
					if len(call.IDs) > 200 {
						r.Errorf("a call named %d instances", len(call.IDs))
					}
				}
			})
		})
	}
}

// hangFor returns knobs under which every call that names one of the instances hangs.
func hangFor(ids []machine.InstanceID) fakeaws.Knobs {
	return fakeaws.Knobs{Latency: 50 * time.Millisecond, Fail: func(call fakeaws.Call) string {
		if slices.ContainsFunc(call.IDs, func(id string) bool { return slices.Contains(ids, machine.InstanceID(id)) }) {
			return fakeaws.Hang
		}
		return ""
	}}
}

func TestZoneThatHangsDoesNotStarveTheOthers(t *testing.T) {
	run(t, nil, func(r *rig) {
		impaired, healthy := r.launch(230, fakeaws.Instance{Zone: "us-east-1a"}), r.launch(400, fakeaws.Instance{Zone: "us-east-1b"})
		r.TimeUntil(func() bool { return r.follow(slices.Concat(impaired, healthy)...) })
		r.AWS.Set(hangFor(impaired))
		r.Sleep(8 * time.Minute)
		for _, id := range healthy {
			if age := time.Since(r.Follow(id).ReadAt); age > 61*time.Second {
				r.Fatalf("%s has not been read for %s", id, age)
			}
		}
	})
}

func TestInstancesThatHangDoNotHoldUpOtherJoiningNodes(t *testing.T) {
	run(t, nil, func(r *rig) {
		stuck := r.launch(60, fakeaws.Instance{})
		r.AWS.Set(hangFor(stuck))
		for _, id := range stuck {
			r.Join(id, time.Now())
		}
		for range 30 {
			r.Sleep(7 * time.Second)
			if took := r.join(r.launch(1, fakeaws.Instance{})...); took > 100*time.Millisecond {
				r.Fatalf("a healthy Node waited %s", took)
			}
		}
	})
}

func TestNewNodeInheritsNeitherAnErrorNorABackOff(t *testing.T) {
	run(t, []string{groupTags}, func(r *rig) {
		ids := r.launch(2, fakeaws.Instance{Group: "web"})
		r.AWS.Set(fakeaws.Knobs{Fail: fakeaws.FailOurs(fakeaws.Unauthorized, describeGroups)})
		r.Join(ids[0], time.Now())
		r.Sleep(8*time.Minute + 10*time.Second)
		r.AWS.Set(fakeaws.Knobs{Latency: 50 * time.Millisecond})
		if snapshot := r.Await(r.Context(), ids[1], time.Now()); snapshot.Current == nil {
			r.Errorf("got %v", snapshot.Err)
		}
	})
}

func TestJoiningNodeGoesBeforeRunningOnesAfterARestart(t *testing.T) {
	run(t, []string{groupTags}, func(r *rig) {
		r.AWS.Set(fakeaws.Knobs{Latency: 3 * time.Second})
		r.follow(r.launch(5000, fakeaws.Instance{Group: "running"})...)
		r.Sleep(time.Second)
		if took := r.join(r.launch(1, fakeaws.Instance{Group: "new"})...); took > 6100*time.Millisecond {
			r.Errorf("took %s, want its own two calls", took)
		}
	})
}

func TestResyncOfFiveThousandTakesFullBatches(t *testing.T) {
	run(t, []string{groupTags}, func(r *rig) {
		for group := range 250 {
			r.follow(r.launch(20, fakeaws.Instance{Group: fmt.Sprint("group-", group)})...)
		}
		r.Sleep(30 * time.Second)
		before := len(r.AWS.Calls())
		r.Sleep(time.Minute)
		if calls := len(r.AWS.Calls()) - before; calls != 28 {
			r.Errorf("made %d calls, want 25 for the instances and 3 for the groups", calls)
		}
	})
}

func TestEveryInstanceGetsItsTurnUnderThrottling(t *testing.T) {
	run(t, nil, func(r *rig) {
		var ids []machine.InstanceID
		for _, zone := range []string{"a", "b", "c"} {
			ids = append(ids, r.launch(500, fakeaws.Instance{Zone: fakeaws.Region + zone})...)
		}
		r.TimeUntil(func() bool { return r.follow(ids...) })

		// A resync needs eight calls, and each minute has tokens for five.
		var tokens atomic.Int32
		r.AWS.Set(fakeaws.Knobs{Fail: func(fakeaws.Call) string {
			if tokens.Add(-1) < 0 {
				return fakeaws.Throttled
			}
			return ""
		}})
		r.Sleep(time.Until(time.Now().Truncate(time.Minute).Add(59 * time.Second)))
		for minute := range 8 {
			tokens.Store(5)
			r.Sleep(time.Minute)
			for _, id := range ids {
				if age := time.Since(r.Follow(id).ReadAt); minute > 0 && age > 3*time.Minute {
					r.Fatalf("after %d minutes, %s has not been read for %s", minute+1, id, age)
				}
			}
		}
	})
}

func TestThrottlingBacksOffAndLeavesTheTokensToJoiningNodes(t *testing.T) {
	run(t, nil, func(r *rig) {
		ids := r.launch(1000, fakeaws.Instance{})
		r.TimeUntil(func() bool { return r.follow(ids...) })
		r.AWS.Set(fakeaws.Knobs{Fail: fakeaws.FailOurs(fakeaws.Throttled)})
		r.Sleep(5 * time.Minute)
		before, joiner := len(r.AWS.Calls()), r.launch(1, fakeaws.Instance{})
		r.Sleep(time.Minute)
		// That is two batches for each pause of 30 s, with the SDK's three attempts.
		throttled := r.AWS.Calls()[before:]
		if len(throttled) > 18 || slices.ContainsFunc(throttled, func(call fakeaws.Call) bool { return len(call.IDs) < 200 }) {
			r.Errorf("made %d calls in a minute, or split a batch", len(throttled))
		}

		r.AWS.Set(fakeaws.Knobs{})
		if took := r.join(joiner...); took > 10*time.Millisecond {
			r.Errorf("the joining Node waited %s for the running ones' pause", took)
		}
	})
}

func TestEachSourceKeepsItsLastGoodAnswer(t *testing.T) {
	run(t, []string{groupTags}, func(r *rig) {
		r.AWS.Tag("web", fakeaws.Tags{"a": "group"})
		id := r.launch(1, fakeaws.Instance{Group: "web", Tags: fakeaws.Tags{"b": "instance"}})[0]
		r.join(id)
		r.AWS.Forget("web")
		r.AWS.Untag(string(id), "b")
		r.Sleep(2 * time.Minute)

		snapshot := r.Follow(id)
		for _, read := range []*machine.Instance{snapshot.Current, snapshot.Previous} {
			if read == nil || read.GroupTags["a"] != "group" || read.Tags["b"] != "" {
				r.Errorf("got %+v, want the group's old tags and the instance's new ones", read)
			}
		}
		if got, want := fmt.Sprint(snapshot.Err), `reading Auto Scaling group "web" in us-east-1: AWS does not show the group: it is too new, or was deleted`; got != want {
			r.Errorf("got %q, want %q", got, want)
		}
		if joined := r.Join(id, time.Now()); joined.Current != nil {
			r.Error("a joining Node was given the old answer")
		}
	})
}

func TestRemovalsHaveTwoReadsOfEachSource(t *testing.T) {
	run(t, []string{groupTags}, func(r *rig) {
		r.AWS.Set(fakeaws.Knobs{LatencyOf: map[string]time.Duration{describeGroups: 5 * time.Second}})
		id := r.launch(1, fakeaws.Instance{Group: "web"})[0]
		r.Follow(id)
		r.Sleep(61 * time.Second)
		if snapshot := r.Follow(id); snapshot.Current == nil || snapshot.Previous != nil {
			r.Errorf("after two reads of the instance and one of its group: %+v", snapshot)
		}
		r.Sleep(5 * time.Second)
		if snapshot := r.Follow(id); snapshot.Previous != snapshot.Current {
			r.Errorf("after two equal reads of both: %+v", snapshot)
		}
	})
}

func TestSlowCallDoesNotUndoALaterOne(t *testing.T) {
	run(t, []string{noResync}, func(r *rig) {
		id := r.launch(1, fakeaws.Instance{Tags: fakeaws.Tags{"a": "old"}})[0]
		r.AWS.Set(fakeaws.Knobs{Latency: 8 * time.Second})
		r.Follow(id)
		r.Sleep(time.Second)
		r.AWS.Set(fakeaws.Knobs{})
		r.AWS.Tag(string(id), fakeaws.Tags{"a": "new"})
		r.join(id)
		r.Sleep(10 * time.Second)
		if got := r.Follow(id).Current.Tags["a"]; got != "new" {
			r.Errorf("got %q", got)
		}
	})
}

func TestNewInstanceWithoutTagsIsUnknownUntilItIsFiveMinutesOld(t *testing.T) {
	run(t, nil, func(r *rig) {
		bare := r.launch(1, fakeaws.Instance{Foreign: true, Age: time.Minute})
		if took := r.join(bare...); took < 4*time.Minute || took > 5*time.Minute {
			r.Errorf("an instance of one minute without tags was known after %s", took)
		}
		if took := r.join(r.launch(1, fakeaws.Instance{Foreign: true, Age: time.Hour})...); took > time.Second {
			r.Errorf("an old instance without tags was known after %s", took)
		}
	})
}

func TestMissingInstancesAreRetriedTogetherAndEverLessOften(t *testing.T) {
	run(t, []string{noResync}, func(r *rig) {
		ids := r.launch(60, fakeaws.Instance{VisibleAt: time.Now().Add(20 * time.Minute)})
		for _, id := range ids {
			r.Join(id, time.Now())
			r.Sleep(time.Second)
		}
		r.Sleep(9 * time.Minute)
		before := len(r.AWS.Calls())
		r.Sleep(9 * time.Minute)
		if calls := len(r.AWS.Calls()) - before; calls > 40 || !errors.Is(r.Follow(ids[0]).Err, facts.Instance.NotShown) {
			r.Errorf("made %d calls in nine minutes, and the cause is %v", calls, r.Follow(ids[0]).Err)
		}
		if took := r.TimeUntil(func() bool { return r.follow(ids...) }); took > 95*time.Second {
			r.Errorf("they showed after a minute, and were known after %s", took)
		}
	})
}

func TestAwaitDoesNotWaitWhileCallsFail(t *testing.T) {
	run(t, nil, func(r *rig) {
		r.AWS.Set(fakeaws.Knobs{Fail: fakeaws.FailOurs(fakeaws.Unauthorized)})
		seen := time.Now()
		if snapshot := r.Await(r.Context(), r.launch(1, fakeaws.Instance{})[0], seen); snapshot.Err == nil || time.Since(seen) > 0 {
			r.Errorf("got %+v after %s", snapshot, time.Since(seen))
		}
	})
}

func TestInstancesWithoutANodeAreForgotten(t *testing.T) {
	run(t, []string{groupTags}, func(r *rig) {
		r.join(r.launch(1, fakeaws.Instance{Group: "web"})...)
		r.Join("i-0000000000000dead", time.Now())
		r.gone.Store(true)
		r.Sleep(25 * time.Second)
		before := len(r.AWS.Calls())
		r.Sleep(time.Hour)
		if calls, cached := len(r.AWS.Calls())-before, r.Gauge(r.Metrics.CacheEntries.WithLabelValues("instances")); calls > 0 || cached > 0 {
			r.Errorf("made %d more calls, and keeps %v instances", calls, cached)
		}
	})
}

func TestResyncAgeGrowsOnlyWhileCallsFail(t *testing.T) {
	run(t, []string{groupTags, "rules: [{labels: {a: '${storage}'}}]"}, func(r *rig) {
		r.follow(append(r.launch(1, fakeaws.Instance{Group: "web"}), "i-0000000000000dead")...)
		for _, step := range []struct {
			code     string
			min, max float64
		}{{"", 0, 60}, {fakeaws.Unauthorized, 590, 660}, {"", 0, 60}} {
			r.AWS.Set(fakeaws.Knobs{Fail: fakeaws.FailOurs(step.code, describeGroups)})
			r.Sleep(10 * time.Minute)
			if age := r.Gauge(r.Metrics.ResyncAge); age < step.min || age > step.max {
				r.Errorf("%+v: the age is %v", step, age)
			}
		}
		if calls := r.AWS.OurCalls("DescribeInstanceTypes"); len(calls) != 1 {
			r.Errorf("read the instance type %d times", len(calls))
		}
	})
}

// The benchmark has the whole process's peak. This test is not parallel, because
// it measures the heap.
func TestFullSizeInstancesAreSmallOnceRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const n = 400
		aws := fakeaws.New()
		var ids []machine.InstanceID
		for range n {
			ids = append(ids, machine.InstanceID(aws.Launch(fakeaws.Instance{FullSize: true}).ID))
		}
		heap := func() int64 {
			var stats runtime.MemStats
			runtime.GC()
			runtime.GC()
			runtime.ReadMemStats(&stats)
			return int64(stats.HeapAlloc)
		}
		client, p := testbed.Client(aws, metrics.New()), testbed.Policy(t)
		before := heap()
		snapshots, err := instances.ReadOnce(t.Context(), client, p, ids, func(string, int, int) {})
		if each := (heap() - before) / n; err != nil || len(snapshots[ids[0]].Current.Tags) != 50 || each > 8<<10 {
			t.Errorf("each instance keeps %d bytes (%v)", each, err)
		}
		runtime.KeepAlive(aws)
	})
}

func TestNodesShareTheReadsOfSubnetsNodegroupsAndTypes(t *testing.T) {
	run(t, []string{"rules: [{labels: {a: '${subnet-tag:a}${nodegroup-tag:a}${vcpus}'}}]"}, func(r *rig) {
		r.AWS.Set(fakeaws.Knobs{Latency: 50 * time.Millisecond, Buckets: true})
		var ids []machine.InstanceID
		for i := range 1000 {
			ids = append(ids, r.launch(1, fakeaws.Instance{Nodegroup: fmt.Sprint("pool-", i%10), Subnet: fmt.Sprint("subnet-", i%6)})...)
		}
		if took := r.join(ids...); took > 2*time.Second {
			t.Errorf("the Nodes waited %s", took)
		}
		r.Sleep(90 * time.Second)
		others := func() int { return len(r.AWS.OurCalls()) - len(r.AWS.OurCalls("DescribeInstances")) }
		before := others()
		if r.Sleep(time.Minute); others()-before != 11 {
			t.Errorf("a resync made %d calls beside those for instances, want one for the subnets and one for each node group", others()-before)
		}
	})
}
