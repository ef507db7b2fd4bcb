package labeler

import (
	"errors"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/record"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/testbed"
	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

const installedRule = "rules: [{labels: {role: web}, taints: [{key: web, effect: NoSchedule}]}]"

// runningNodes returns 20 that have never met the labeler.
func runningNodes(b *testbed.Bed) (names []string) {
	for range 20 {
		names = append(names, b.Cluster.Create(harness.NodeFor(b.AWS.Launch(web))))
	}
	return names
}

func TestWhatTheFirstInstallGaveIsNoMistake(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		names := runningNodes(b)
		const rule = "rules: [{labels: {role: web}}]"
		r := standalone(b, with("--"+policy.FlagDryRun, rule)...)
		r.have(names, "role=web", 0, 0)
		r = r.restart(with(rule)...)
		r.have(names, "role=web", 20, 18)
		r.have(names, pci+"=true", 2, 18)
		for _, name := range names {
			if notes, noted := b.Cluster.Get(name).Annotations[record.NotesAnnotation]; noted {
				b.Errorf("%s has the notes %s", name, notes)
			}
		}
		r.restart().have(names, "role=web", 18, 18)
	})
}

func TestFirstInstallOutlastsItsLeader(t *testing.T) {
	for name, interrupt := range map[string]func(*testbed.Bed){
		"in a pause":               func(b *testbed.Bed) { b.Sleep(3 * time.Minute) },
		"before Nodes are counted": func(b *testbed.Bed) { b.Sleep(time.Second) },
		"before its writes land": func(b *testbed.Bed) {
			b.Cluster.Admit(func(*v1.Node) error { return errors.New("the connection is lost") })
			b.Sleep(3 * time.Second)
		},
	} {
		t.Run(name, func(t *testing.T) {
			testbed.Run(t, func(b *testbed.Bed) {
				names := runningNodes(b)
				r := standalone(b, with(installedRule)...)
				interrupt(b)
				r.stop()
				b.Cluster.Admit(nil)
				r = standalone(b, with(unlimited(installedRule)...)...)
				r.have(names, "web:NoSchedule", 20, 0)
				if r.status().Rollout.Installing {
					b.Error("the install is not over")
				}

				b.Log("so values that are lost reach only the limit")
				b.Sleep(11 * time.Minute)
				r = r.restart()
				r.have(names, "role=web", 18, 18)
				r.have(names, "web:NoSchedule", 18, 18)
			})
		})
	}
}

func TestNodeThatCannotBeReadDoesNotKeepTheFirstInstallGoing(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		runningNodes(b)
		b.Cluster.Create(harness.NodeFor(b.AWS.Launch(fakeaws.Instance{VisibleAt: time.Now().Add(time.Hour)})))
		r := standalone(b, with(unlimited(installedRule)...)...)
		b.Sleep(time.Minute)
		if s := r.status(); s.Rollout.Installing {
			b.Errorf("the install is not over, with the Nodes %v", s.Nodes)
		}
	})
}

func TestUnfinishedInstallLeavesTheUndoToNodesThatJoinedSince(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		runningNodes(b)
		r := standalone(b, with(installedRule)...)
		b.Sleep(time.Minute)
		joined, _ := r.joinMany(5, web)
		r = r.restart(with("rules: [{labels: {role: web, typo: x}, taints: [{key: web, effect: NoSchedule}]}]")...)
		r.have(joined, "typo=x", 5, 18)
		r.restart(with(installedRule)...).have(joined, "typo=x", 0, 18)
	})
}
