package status

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/utils/clock"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/nodes"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rollout"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/testbed"
)

const namespace, lease = "kube-system", "ours"

// leader is a running Writer, whose fleet is the Nodes a, b and c.
type leader struct {
	*testbed.Bed
	brake *rollout.Brake
	stop  func()
	// isSuccessor is set if there was a leader before, who has labelled the Nodes.
	isSuccessor bool
	handover    *atomic.Pointer[Handover]
}

func (l leader) FoundLabelledNodes() bool   { return l.isSuccessor }
func (l leader) TakeOver(handover Handover) { l.handover.Store(&handover) }

func (leader) Wake(string) {}
func (leader) Members() []rollout.Member {
	return []rollout.Member{{Name: "a", Read: true}, {Name: "b", Read: true}, {Name: "c", Read: true}}
}

// lead takes the lease under this identity, and starts a Writer.
func lead(b *testbed.Bed, identity string, limit policy.Limit) leader {
	leases := b.Cluster.Client.CoordinationV1().Leases(namespace)
	successor := leases.Delete(b.Context(), lease, metav1.DeleteOptions{}) == nil
	taken := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: lease}, Spec: coordinationv1.LeaseSpec{HolderIdentity: &identity}}
	if _, err := leases.Create(b.Context(), taken, metav1.CreateOptions{}); err != nil {
		b.Fatal(err)
	}
	ctx, stop := context.WithCancel(b.Context())
	l := leader{Bed: b, stop: stop, isSuccessor: successor, handover: new(atomic.Pointer[Handover])}
	l.brake = rollout.New(rollout.Limits{Limit: limit}, l, clock.RealClock{})
	w := &Writer{
		Client: b.Cluster.Client, Namespace: namespace, Name: lease + Suffix, Release: Release{Leader: identity},
		Brake: l.brake, Labeler: l, StartupTaint: "new", Synced: func() bool { return true }, Observe: func(*Status) {},
	}
	go w.Run(ctx)
	b.Sleep(time.Second)
	return l
}

// These are what can become of a disruption.
const allowed, paused, delayed = "allowed", "paused", "delayed"

// expect has a Node report a disruption, and asserts what has become of it a while later.
func (l leader) expect(name, want string) {
	l.Helper()
	steps := []plan.Step{{Change: keys.Change{Slot: keys.LabelSlot("x"), From: keys.ValueOf("x")}, Reason: plan.Disrupt, Disruption: plan.Change}}
	l.brake.Report(name, steps, false)
	l.Sleep(50 * time.Second)
	got := delayed
	switch answer := l.brake.Report(name, steps, false); {
	case len(answer.Allowed) > 0:
		got = allowed
	case len(answer.Paused) > 0:
		got = paused
	}
	if got != want {
		l.Fatalf("the disruption of %s is %s, want it %s", name, got, want)
	}
}

func store(b *testbed.Bed, name string, data map[string]string) {
	_, err := b.Cluster.Client.CoreV1().ConfigMaps(namespace).Apply(b.Context(), corev1apply.ConfigMap(name+Suffix, namespace).WithData(data), metav1.ApplyOptions{})
	if err != nil {
		b.Fatal(err)
	}
}

func found(b *testbed.Bed) Found {
	all, err := Find(b.Context(), b.Cluster.Client, namespace)
	if err != nil || len(all) != 1 || all[0].Err != nil {
		b.Fatalf("got %v, %v", all, err)
	}
	return all[0]
}

func TestFormerLeaderGrantsNothingAndOverwritesNothing(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		first := lead(b, "first", "1")
		second := lead(b, "second", "1")
		second.expect("a", allowed)
		first.expect("b", delayed)
		if f := found(b); f.Leader != "second" || len(f.Rollout.Counts[plan.Change].Disrupted) != 1 {
			b.Errorf("got %+v", f)
		}
	})
}

func TestDamagedStatusDelaysDisruptionsAndKeepsTheLimit(t *testing.T) {
	for _, text := range []string{"{", `{"version":2}`, `{"version":1,"rollout":{"poolLimit":"lots"}}`} {
		t.Run(text, func(t *testing.T) {
			testbed.Run(t, func(b *testbed.Bed) {
				lead(b, "first", "2").stop()
				store(b, lease, map[string]string{statusKey: text})
				lead(b, "second", "").stop()
				l := lead(b, "third", "")
				l.expect("a", delayed)
				b.Sleep(9 * time.Minute)
				l.expect("a", allowed)
				l.expect("b", allowed)
				l.expect("c", paused)
			})
		})
	}
}

func TestLimitWorksFromMemoryIfRBACForbidsTheStatus(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		b.Cluster.ForbidStatus()
		l := lead(b, "first", "1")
		l.expect("a", allowed)
		l.expect("b", paused)
		b.Cluster.FailStatus(nil)
		l.expect("c", paused)
		if waiting := found(b).Rollout.Waiting; len(waiting) != 2 {
			b.Errorf("once the rights are there, the status has %v", waiting)
		}
	})
}

func TestAnyOtherFailureDelaysDisruptionsForJustAsLongAsItLasts(t *testing.T) {
	for name, test := range map[string]struct {
		verb string
		err  error
	}{
		"an admission policy": {verb: "patch", err: apierrors.NewForbidden(v1.Resource("configmaps"), "", errors.New("denied"))},
		"throttled":           {err: apierrors.NewTooManyRequests("later", 1)},
		"too large":           {verb: "patch", err: apierrors.NewRequestEntityTooLargeError("1 MiB")},
		"never answered":      {err: errors.New("connection refused")},
	} {
		t.Run(name, func(t *testing.T) {
			testbed.Run(t, func(b *testbed.Bed) {
				b.Cluster.FailStatus(func(verb string) error {
					if test.verb == "" || test.verb == verb {
						return test.err
					}
					return nil
				})
				l := lead(b, "first", "1")
				b.Sleep(time.Hour)
				l.expect("a", delayed)
				b.Cluster.FailStatus(nil)
				l.expect("a", allowed)
			})
		})
	}
}

func TestStatusIsPutBackAndIsOtherwiseQuiet(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		lead(b, "first", "0").expect("a", paused)
		store(b, lease, map[string]string{statusKey: "{"})
		writes := b.Cluster.StatusWrites()
		if b.Sleep(time.Hour); b.Cluster.StatusWrites() != writes+1 || len(found(b).Rollout.Waiting) != 1 {
			b.Errorf("made %d writes", b.Cluster.StatusWrites()-writes)
		}
	})
}

func TestEarlierReleasesSettingsNameItsStartupTaint(t *testing.T) {
	for flags, isNew := range map[string]bool{`{}`: true, `{"` + policy.FlagStartupTaint + `":["new"]}`: false} {
		t.Run(flags, func(t *testing.T) {
			testbed.Run(t, func(b *testbed.Bed) {
				store(b, lease, map[string]string{statusKey: `{"version":1,"settings":{"flags":` + flags + `}}`})
				if since := lead(b, "first", "").handover.Load().StartupTaint.Since; since.IsZero() == isNew {
					b.Errorf("the key is in use since %v", since)
				}
			})
		})
	}
}

func TestWarningThatQuotesAKubeletIsCutShort(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		p := b.NewProcess()
		p.Start()
		events := p.Events
		events.Set(&v1.Node{}, nodes.LabelConflict, strings.Repeat("é", 200_000))
		if warnings := WarningsOf(events); len(warnings) != 1 || warnings[0].Message != strings.Repeat("é", maxMessage) {
			b.Error("the message is missing, or is not cut at a character")
		}
	})
}
