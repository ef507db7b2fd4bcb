package labeler

import (
	"errors"
	"fmt"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/nodes"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/status"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/testbed"
	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

func TestNodeOpensInOneWriteAndIsThenLeftAlone(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r := standalone(b, groupTags)
		b.AWS.Set(fakeaws.Knobs{Latency: 50 * time.Millisecond})
		name, _ := r.join(web)
		if r.count(status.Held) != 1 || r.timeToOpen(name) != 100*time.Millisecond || r.label(name, team) != "web" {
			b.Errorf("the Node did not open labelled after its two calls: %v", b.Cluster.Get(name))
		}
		b.Sleep(time.Hour)
		if writes, events := b.Cluster.Attempts(), b.Events(""); writes != 1 || len(events) > 0 || r.count(status.Labelled) != 1 || r.count(status.Held) != 0 {
			b.Errorf("after an hour: %d writes, the Events %v, and %v labelled Nodes", writes, events, r.count(status.Labelled))
		}
		b.Cluster.Delete(name)
		if n := r.count(status.Labelled); n != 0 {
			b.Errorf("%v Nodes are still counted", n)
		}
	})
}

func TestNewNodeWithoutAHoldGoesBeforeRunningOnes(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		for range 1000 {
			b.Cluster.Create(harness.NodeFor(b.AWS.Launch(fakeaws.Instance{})))
		}
		b.AWS.Set(fakeaws.Knobs{Latency: 2 * time.Second})
		r := standalone(b)
		b.Sleep(time.Second)
		name := b.Cluster.Create(harness.NodeFor(b.AWS.Launch(web)))
		if took := b.TimeUntil(func() bool { return r.label(name, team) != "" }); took > 2100*time.Millisecond {
			b.Errorf("took %s, want its own call", took)
		}
		b.Sleep(time.Minute)
		if events := b.Events(nodes.LabelsPending); len(events) > 0 {
			b.Errorf("a slow start raised %d Events on running Nodes", len(events))
		}
	})
}

func TestInstanceTagsAreFollowedWhileTheGroupIsGone(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r := standalone(b, groupTags, allowPCI)
		b.AWS.Tag("web", fakeaws.Tags{team: "group"})
		name, id := r.join(web)
		b.AWS.Forget("web")
		b.AWS.Untag(id, pci)
		b.Sleep(2*time.Minute + countTime)
		if r.label(name, pci) != "" || r.label(name, team) != "group" {
			b.Errorf("want only the instance's label to go, got %v", b.Cluster.Get(name).Labels)
		}
		b.Sleep(time.Hour)
		b.HasOneEvent(nodes.LabelsPending, `Auto Scaling group "web"`, fakeaws.Region, "does not show the group")
	})
}

func TestOneFailedResyncRaisesNoEvent(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		standalone(b).join(web)
		b.AWS.Set(fakeaws.Knobs{Fail: fakeaws.FailOurs(fakeaws.Internal)})
		b.Sleep(90 * time.Second)
		b.AWS.Set(fakeaws.Knobs{})
		b.Sleep(time.Hour)
		if events := b.Events(""); len(events) > 0 {
			b.Errorf("got %v", events)
		}
	})
}

func TestRefusedWriteBacksOffForGood(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r := standalone(b)
		b.Cluster.Admit(func(*v1.Node) error { return errors.New("that label is banned") })
		name, _ := r.join(web)
		b.Sleep(5 * time.Minute)
		writes, calls := b.Cluster.Attempts(), len(b.AWS.Calls())
		b.Sleep(10 * time.Minute)
		if writes, calls = b.Cluster.Attempts()-writes, len(b.AWS.Calls())-calls; writes > 20 || calls != 10 {
			b.Errorf("in ten minutes it tried %d writes and made %d calls, want one write in 30 s and only the resyncs", writes, calls)
		}
		b.HasOneEvent(nodes.LabelsPending, "that label is banned")
		b.Cluster.Admit(nil)
		if took := r.timeToOpen(name); took > 31*time.Second {
			b.Errorf("opened %s after the policy went", took)
		}
	})
}

func TestNodeInAnotherRegionIsUnknownAndSaysSo(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r := standalone(b)
		b.Cluster.Create(harness.NodeFor(fakeaws.Instance{ID: "i-0000000000000dead", PrivateDNSName: "far", Zone: "us-west-2a"}))
		b.Sleep(time.Hour)
		b.HasOneEvent(nodes.LabelsPending, "the Node is in us-west-2 but the labeler reads us-east-1")
		if n := r.count(status.Unknown); n != 1 {
			b.Errorf("%v Nodes count as unknown", n)
		}
	})
}

func TestStartupTimeoutReleasesANodeOnTime(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r := standalone(b, groupTags, "--node-labeler-startup-timeout=1m")
		b.AWS.Set(fakeaws.Knobs{Fail: fakeaws.FailOurs(fakeaws.Unauthorized, describeGroups)})
		name, _ := r.join(web)
		if took := r.timeToOpen(name); took < time.Minute || took > 62*time.Second || r.label(name, team) != "" {
			b.Errorf("opened after %s with %v", took, b.Cluster.Get(name).Labels)
		}
		b.HasOneEvent(nodes.StartupTimeout, `Auto Scaling group "web"`, "IAM")
		b.AWS.Set(fakeaws.Knobs{})
		b.TimeUntil(func() bool { return r.label(name, team) == "web" })
	})
}

func TestRepairsBackOffAndRecover(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r := standalone(b, "--node-labeler-resync-period=0")
		name, _ := r.join(web)
		repairTime := func() time.Duration {
			b.Cluster.Edit(name, setLabel(team, "rival"))
			return b.TimeUntil(func() bool { return r.label(name, team) == "web" })
		}
		var delays []time.Duration
		for range 16 {
			delays = append(delays, repairTime())
		}
		for i := range delays {
			delays[i] = delays[i].Truncate(time.Second)
		}
		if got, want := fmt.Sprint(delays[:6], delays[15].Round(time.Minute)), "[0s 0s 0s 1s 2s 4s] 5m0s"; got != want {
			b.Errorf("got %s, want %s", got, want)
		}
		b.HasOneEvent(nodes.LabelConflict, team)

		b.Sleep(11 * time.Minute)
		if took := repairTime() + repairTime(); took > 0 {
			b.Errorf("after a long peace, two repairs took %s", took)
		}
	})
}

func TestLabelThatThePolicyOfTheClusterRefusesDoesNotHoldBackARevocation(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r := standalone(b, allowPCI)
		name, id := r.join(web)
		b.Cluster.Admit(func(node *v1.Node) error {
			if node.Labels[team] == "banned" {
				return errors.New("that value is banned")
			}
			return nil
		})
		b.AWS.Tag(id, fakeaws.Tags{team: "banned"})
		b.AWS.Untag(id, pci)
		b.Sleep(2*time.Minute + countTime)
		if r.label(name, pci) != "" || r.label(name, team) != "" {
			b.Errorf("want both old values to go, got %v", b.Cluster.Get(name).Labels)
		}
		b.HasOneEvent(nodes.LabelsPending, "that value is banned")

		b.Log("the record still lists the revoked key, but an administrator's label there is safe")
		b.Cluster.Edit(name, setLabel(pci, "theirs"))
		b.Cluster.Admit(nil)
		b.Sleep(5 * time.Minute)
		if r.label(name, pci) != "theirs" || r.label(name, team) != "banned" || len(b.Events(nodes.RecordTampered)) > 0 {
			b.Errorf("got %v and %v", b.Cluster.Get(name).Labels, b.Events(""))
		}
	})
}

func TestFightDoesNotDelayARevocation(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r := standalone(b, allowPCI)
		name, id := r.join(web)
		fight := func(d time.Duration) {
			for end := time.Now().Add(d); time.Now().Before(end); b.Sleep(time.Second) {
				b.Cluster.Edit(name, func(node *v1.Node) { node.Annotations = nil })
			}
		}
		fight(20 * time.Minute)
		b.AWS.Untag(id, pci)
		fight(2*time.Minute + countTime)
		if r.label(name, pci) != "" {
			b.Error("the label is still there after two periods")
		}
	})
}

func TestPassingErrorLeadsToNoPartialWrite(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r := standalone(b, "rules: [{match: {'tag:Spot': x}, taints: [{key: spot, effect: NoSchedule}]}]")
		name, id := r.join(web)
		failures := 0
		b.Cluster.Admit(func(node *v1.Node) error {
			if failures++; failures <= 3 {
				return apierrors.NewInternalError(errors.New("etcdserver: leader changed"))
			}
			if node.Labels[team] == "" {
				b.Error("the label was removed")
			}
			return nil
		})
		b.AWS.Tag(id, fakeaws.Tags{team: "db", "Spot": "x"})
		b.Sleep(2 * time.Minute)
		b.AWS.Untag(id, "Spot")
		b.Sleep(3 * time.Minute)
		if taints := b.Cluster.Get(name).Spec.Taints; len(taints) > 0 || r.label(name, team) != "db" {
			b.Errorf("the Node has %v and %v", taints, b.Cluster.Get(name).Labels)
		}
	})
}

func TestFullNodeCannotGetAroundTheBackOff(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r := standalone(b, allowPCI)
		name, id := r.join(fakeaws.Instance{Tags: fakeaws.Tags{team: "web"}})
		b.Cluster.Admit(func(node *v1.Node) error {
			if len(node.Annotations) > 0 {
				return errors.New("too long")
			}
			return nil
		})
		b.AWS.Tag(id, fakeaws.Tags{pci: "true"})
		b.Sleep(3 * time.Minute)
		before := b.Cluster.Attempts()
		for range 100 {
			b.Cluster.Edit(name, setLabel(team, "rival"))
			b.Sleep(100 * time.Millisecond)
		}
		if writes := b.Cluster.Attempts() - before; writes > 30 || len(b.Events(nodes.LabelConflict)) == 0 {
			b.Errorf("tried %d writes in 10 s, with the Events %v", writes, b.Events(""))
		}
	})
}
