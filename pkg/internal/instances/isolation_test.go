package instances_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"golang.org/x/time/rate"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
)

func TestOneBadSharedThingHoldsOnlyItsOwnNodes(t *testing.T) {
	const rules = "rules: [{labels: {a: '${subnet-tag:A|default:x}', b: '${vcpus}'}}]"
	for _, bad := range []string{"group-0", "subnet-00000000000000000", "c5.large"} {
		for code, within := range map[string]time.Duration{"ValidationError": 2 * time.Second, fakeaws.Internal: 20 * time.Second, fakeaws.Hang: 20 * time.Second} {
			t.Run(bad+" "+code, func(t *testing.T) {
				run(t, []string{groupTags, rules}, func(r *rig) {
					r.AWS.Set(fakeaws.Knobs{Latency: 20 * time.Millisecond, Fail: func(call fakeaws.Call) string {
						if slices.Contains(call.Shared, bad) {
							return code
						}
						return ""
					}})
					ids := r.launch(1, fakeaws.Instance{Group: "group-0", Subnet: "subnet-00000000000000000", Type: "c5.large"})
					for i := 1; i < 10; i++ {
						ids = append(ids, r.launch(1, fakeaws.Instance{Group: fmt.Sprint("group-", i), Subnet: fmt.Sprintf("subnet-%017d", i)})...)
					}
					// The bad one is asked for in the middle, so that it shares its calls.
					seen := time.Now()
					for _, id := range slices.Concat(ids[1:5], ids[:1], ids[5:]) {
						r.Join(id, seen)
					}
					if took := r.join(ids[1:]...); took > within || r.Join(ids[0], seen).Current != nil {
						r.Errorf("the others took %s, or the bad one is known", took)
					}
				})
			})
		}
	}
}

func TestThrottledBatchKeepsItsPlace(t *testing.T) {
	run(t, []string{"--node-labeler-resync-period=15s"}, func(r *rig) {
		ids := r.launch(1500, fakeaws.Instance{})
		r.join(ids...)
		r.Sleep(time.Minute)
		quota := rate.NewLimiter(rate.Every(7*time.Second), 1)
		r.AWS.Set(fakeaws.Knobs{Latency: 100 * time.Millisecond, Fail: func(fakeaws.Call) string {
			if quota.Allow() {
				return ""
			}
			return fakeaws.Throttled
		}})
		r.Sleep(time.Minute)
		for _, id := range ids {
			r.AWS.Tag(string(id), fakeaws.Tags{"Team": "new"})
		}
		before := len(r.AWS.Calls())
		r.TimeUntil(func() bool {
			return !slices.ContainsFunc(ids, func(id machine.InstanceID) bool { return r.Follow(id).Current.Tags["Team"] == "" })
		})
		if good := len(slices.DeleteFunc(r.AWS.Calls()[before:], func(call fakeaws.Call) bool { return call.Code != "" })); good > 9 {
			r.Errorf("it took %d good calls to reach all", good)
		}
	})
}

func TestNodegroupThatEKSHasNeverShownIsAbsent(t *testing.T) {
	run(t, []string{"--node-labeler-nodegroup-tags"}, func(r *rig) {
		own := r.launch(1, fakeaws.Instance{Tags: fakeaws.Tags{"eks:cluster-name": fakeaws.ClusterID, "eks:nodegroup-name": "own-workers"}})[0]
		managed := r.launch(1, fakeaws.Instance{Nodegroup: "ml"})[0]
		r.AWS.Tag(fakeaws.NodegroupID("ml"), fakeaws.Tags{"Team": "ml"})
		r.join(own, managed)
		r.AWS.Forget(fakeaws.NodegroupID("ml"))
		r.Sleep(5 * time.Minute)
		if first, second := r.Follow(own), r.Follow(managed); first.Err != nil || second.Err == nil || second.Current.NodegroupTags["Team"] != "ml" {
			r.Errorf("got %+v and %+v", first, second)
		}
	})
}

func TestSourceThatStaysDeniedCostsNoAssembly(t *testing.T) {
	run(t, []string{groupTags, "rules: [{labels: {a: '${health}'}}]"}, func(r *rig) {
		ids := r.launch(1, fakeaws.Instance{Group: "web"})
		r.join(ids...)
		r.AWS.Set(fakeaws.Knobs{Fail: fakeaws.FailOurs(fakeaws.Unauthorized, "DescribeInstanceStatus", describeGroups)})
		r.Sleep(5 * time.Minute)
		before := r.Peek(ids[0])
		r.Sleep(5 * time.Minute)
		// Each assembly makes new errors.
		if after := r.Peek(ids[0]); len(after.Gaps) != 1 || after.Gaps[0] != before.Gaps[0] || after.Err == nil || !after.ReadAt.After(before.ReadAt) {
			t.Errorf("got %+v and then %+v", before, after)
		}

		r.AWS.Set(fakeaws.Knobs{})
		r.Sleep(70 * time.Second)
		if after := r.Peek(ids[0]); len(after.Gaps) > 0 || after.Err != nil {
			t.Errorf("once the right is granted, got %+v", after)
		}
	})
}
