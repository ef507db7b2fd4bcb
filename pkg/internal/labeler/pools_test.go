package labeler

import (
	"fmt"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/testbed"
	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
)

const roleRule = "rules: [{labels: {role: '${tag:Role}'}}]"

// grow opens Nodes in a group.
func (r rig) grow(group string, n int) []string {
	names, _ := r.joinMany(n, fakeaws.Instance{Group: group})
	return names
}

func TestChangeInAnotherPoolLendsNoUndo(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r := standalone(b, groupTags, roleRule)
		b.AWS.Tag("web", fakeaws.Tags{"Role": "web"})
		names := r.grow("web", 8)
		other, ids := r.joinMany(1, fakeaws.Instance{Group: "db"})
		b.AWS.Tag(ids[0], fakeaws.Tags{"Role": "web"})
		r.have(other, "role=web", 1, 0)
		names = append(names, r.grow("web", 20)...)
		r.restart().have(names, "role=web", 25, 25)
	})
}

func TestValueThatAnOlderNodeHasAlwaysHadLendsNoUndo(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r := standalone(b, roleRule)
		withRole := fakeaws.Instance{Group: "web", Tags: fakeaws.Tags{"Role": "web"}}
		_, ids := r.joinMany(1, fakeaws.Instance{Group: "web"})
		names, _ := r.joinMany(1, withRole)
		b.AWS.Tag(ids[0], withRole.Tags)
		b.Sleep(2 * time.Minute)
		for range 2 {
			// The second half joins before the new leader has read the running Nodes.
			joined, _ := r.joinMany(9, withRole)
			names, r = append(names, joined...), r.restart(roleRule)
		}
		r.restart().have(names, "role=web", 17, 17)
	})
}

func TestRepeatedMistakeIsLimitedOnNodesThatJoinedDuringTheFirst(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r, names := fleetOf20(b)
		b.AWS.Tag("web", fakeaws.Tags{"Team": "wrong"})
		r.expect(names, "wrong", 2, 18)
		names = append(names, r.grow("web", 20)...)
		r.expect(names, "wrong", 22, 18)
		b.AWS.Tag("web", fakeaws.Tags{"Team": "web"})
		r.expect(names, "web", 40, 0)
		b.AWS.Tag("web", fakeaws.Tags{"Team": "wrong"})
		r.expect(names, "wrong", 4, 36)
	})
}

func TestSwappedTagsArePutRightInPoolsThatHaveGrown(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		tag := func(ofWeb, ofDB string) {
			b.AWS.Tag("web", fakeaws.Tags{"Team": ofWeb})
			b.AWS.Tag("db", fakeaws.Tags{"Team": ofDB})
		}
		r := standalone(b, groupTags, importTeam)
		tag("web", "db")
		webs, dbs := r.grow("web", 10), r.grow("db", 10)
		tag("db", "web")
		webs, dbs = append(webs, r.grow("web", 6)...), append(dbs, r.grow("db", 6)...)
		tag("web", "db")
		r.expect(webs, "web", 16, 0)
		r.expect(dbs, "db", 16, 0)
	})
}

func TestRevertInOnePoolReachesItsNewNodesWhileAnotherStillWaits(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r, _ := fleetOf20(b, limit+"0")
		b.AWS.Tag("small", fakeaws.Tags{"Team": "small"})
		small := r.grow("small", 2)
		b.AWS.Tag("web", fakeaws.Tags{"Team": "shop"})
		b.AWS.Tag("small", fakeaws.Tags{"Team": "shop"})
		small = append(small, r.grow("small", 6)...)
		b.AWS.Tag("small", fakeaws.Tags{"Team": "small"})
		r.expect(small, "small", 8, 20)
	})
}

func TestRollbackNeedsNoStatus(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r, names := fleetOf20(b)
		r = r.restart(with(taintAll)...)
		b.Sleep(countTime)
		names = append(names, r.grow("web", 10)...)
		r.have(names, "oops:NoSchedule", 12, 18)
		r.pruneStatus()
		r.restart(with()...).have(names, "oops:NoSchedule", 0, 0)
	})
}

func TestPoolThatGrowsFromZeroHasNoNoteToTake(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r, _ := fleetOf20(b)
		r = r.restart(with(taintAll)...)
		names := r.grow("new", 10)
		r.restart(with(limit+"0")...).have(names, "oops:NoSchedule", 10, 10)
	})
}

func TestNodesInNoPoolTakeEachOthersNotes(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r := standalone(b, limit+"0")
		names, _ := r.joinMany(3, fakeaws.Instance{})
		// A Node that is no instance is never planned, and must not be waited for.
		b.Cluster.Create(&v1.Node{ObjectMeta: metav1.ObjectMeta{Name: "fargate"}})
		r = r.restart(taintAll)
		joined, _ := r.joinMany(3, fakeaws.Instance{})
		r.restart().have(slices.Concat(names, joined), "oops:NoSchedule", 0, 0)
	})
}

func TestNodeTakesItsPoolsNoteInTheWriteThatOpensIt(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r, _ := fleetOf20(b)
		r.stop()
		r = inProcess(b, with(taintAll)...)
		b.Sleep(time.Minute)
		writes := b.Cluster.Attempts()
		r.grow("web", 5)
		r.initializeBurst(5, naming["providerID"], time.Second)
		b.Sleep(5 * time.Minute)
		if got := b.Cluster.Attempts() - writes; got != 10 {
			b.Errorf("made %d writes for 10 Nodes", got)
		}
	})
}

func TestPauseEndsAlthoughAWaitingNodesGroupIsGone(t *testing.T) {
	for _, restarts := range []bool{false, true} {
		t.Run(fmt.Sprint("restart: ", restarts), func(t *testing.T) {
			testbed.Run(t, func(b *testbed.Bed) {
				r, names := fleetOf20(b, limit+"0")
				b.AWS.Tag("doomed", fakeaws.Tags{"Team": "web"})
				r.grow("doomed", 2)
				for _, group := range []string{"web", "doomed"} {
					b.AWS.Untag(group, "Team")
				}
				r.expect(names, "web", 20, 22)
				b.AWS.Forget("doomed")
				b.AWS.Tag("web", fakeaws.Tags{"Team": "web"})
				if restarts {
					r = r.restart(with()...)
				}
				r.expect(names, "web", 20, 0)
			})
		})
	}
}

func TestNewNodeGoesBackToWhatItsPoolLastApproved(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r, names := fleetOf20(b)
		b.AWS.Tag("web", fakeaws.Tags{"Team": "shop"})
		r.expect(names, "shop", 2, 18)
		if err := r.status().Approve(b.Context(), b.Cluster.Client); err != nil {
			b.Fatal(err)
		}
		r.expect(names, "shop", 20, 0)

		// The first two Nodes still have a note of the value before shop.
		b.AWS.Tag("web", fakeaws.Tags{"Team": "typo"})
		r = r.restart(with()...)
		r.expect(names, "typo", 2, 18)
		names = append(names, r.grow("web", 5)...)
		b.AWS.Tag("web", fakeaws.Tags{"Team": "shop"})
		r.expect(names, "shop", 25, 0)
	})
}
