package hold

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/metrics"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/testbed"
	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

func TestTrial(t *testing.T) {
	member, stranger := fakeaws.Instance{Group: "web"}, fakeaws.Instance{Foreign: true, Tags: fakeaws.Tags{"a": "b"}}
	gone := fakeaws.Instance{VisibleAt: time.Now().Add(time.Hour)}
	const rules = "rules: [{labels: {a: '${group-tag:A}', b: '${health}'}}]"
	for name, test := range map[string]struct {
		fleet  []fakeaws.Instance
		denied string
		// want is a part of the error, if there is to be one.
		want string
	}{
		"no Node":                        {},
		"no Node and no right":           {denied: "DescribeInstances", want: "ec2:DescribeInstances"},
		"one good Node among others":     {fleet: []fakeaws.Instance{stranger, gone, member, stranger}},
		"only another cluster's":         {fleet: []fakeaws.Instance{stranger}, want: "kubernetes.io/cluster/demo"},
		"only one that EC2 lacks":        {fleet: []fakeaws.Instance{gone}, want: "EC2 does not show"},
		"a right that one Node needs":    {fleet: []fakeaws.Instance{{}, member}, denied: "DescribeAutoScalingGroups", want: "autoscaling:"},
		"a right that would hold no one": {fleet: []fakeaws.Instance{member}, denied: "DescribeInstanceStatus", want: "ec2:DescribeInstanceStatus"},
	} {
		t.Run(name, func(t *testing.T) {
			testbed.Run(t, func(b *testbed.Bed) {
				for _, instance := range test.fleet {
					b.Cluster.Create(harness.NodeFor(b.AWS.Launch(instance)))
				}
				b.AWS.Set(fakeaws.Knobs{Fail: fakeaws.FailOurs(fakeaws.Unauthorized, test.denied)})
				p := testbed.Policy(b.T, "--node-labeler-cluster-id="+fakeaws.ClusterID, rules)
				err := Trial{Policy: p, Kube: b.Cluster.Client, AWS: testbed.Client(b.AWS, metrics.New())}.Run(b.Context())
				if (err == nil) != (test.want == "") || !strings.Contains(fmt.Sprint(err), test.want) || len(b.AWS.Calls()) == 0 {
					b.Errorf("after %d calls, got %v, want %q", len(b.AWS.Calls()), err, test.want)
				}
			})
		})
	}
}

func TestSwitchArmsAfterOneGoodTrialAndStaysArmed(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		unarmed := &v1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: "ours", Name: "labeler-hold"}}
		client := fake.NewSimpleClientset(unarmed)
		accounts := client.CoreV1().ServiceAccounts(unarmed.Namespace)
		var works, unreachable atomic.Bool
		client.PrependReactor("get", "serviceaccounts", func(clienttesting.Action) (bool, runtime.Object, error) {
			return unreachable.Load(), nil, errors.New("connection refused")
		})
		start := func() *Switch {
			s := &Switch{Accounts: accounts, Name: unarmed.Name, Trial: func(context.Context) error {
				if !works.Load() {
					return errors.New("no rights")
				}
				return nil
			}}
			go s.Run(b.Context())
			return s
		}
		expect := func(s *Switch, armed bool, obstacle string, writes int) {
			b.Helper()
			b.Sleep(10 * time.Minute)
			patches := slices.DeleteFunc(client.Actions(), func(a clienttesting.Action) bool { return a.GetVerb() != "patch" })
			if s.Armed() != armed || !strings.Contains(fmt.Sprint(s.Obstacle()), obstacle) || len(patches) != writes {
				b.Errorf("armed is %t after %d writes, with the obstacle %v", s.Armed(), len(patches), s.Obstacle())
			}
		}
		const none = "<nil>"

		first := start()
		expect(first, false, "no rights", 0)
		works.Store(true)
		expect(first, true, none, 1)

		b.Log("a restart needs no trial, and a failed read changes nothing")
		works.Store(false)
		restarted := start()
		expect(restarted, true, none, 1)
		unreachable.Store(true)
		expect(restarted, true, none, 1)
		unreachable.Store(false)

		b.Log("an account that is deleted is reported, and armed again once it is back")
		if err := accounts.Delete(b.Context(), unarmed.Name, metav1.DeleteOptions{}); err != nil {
			b.Fatal(err)
		}
		expect(restarted, true, "does not exist", 1)
		if _, err := accounts.Create(b.Context(), unarmed, metav1.CreateOptions{}); err != nil {
			b.Fatal(err)
		}
		b.Sleep(time.Minute)
		if account, err := accounts.Get(b.Context(), unarmed.Name, metav1.GetOptions{}); err != nil || account.Annotations[ArmedAnnotation] != "true" {
			b.Errorf("got %v, %v", account, err)
		}
	})
}

func TestLiftAllLiftsOnlyTheHolds(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		theirs := v1.Taint{Key: "theirs", Effect: v1.TaintEffectNoSchedule}
		var names []string
		for _, taints := range [][]v1.Taint{{theirs}, {harness.DefaultHold, theirs}, {theirs, harness.KarpenterHold, harness.Startup}} {
			names = append(names, b.Cluster.Create(harness.NodeFor(b.AWS.Launch(fakeaws.Instance{}), taints...)))
		}
		if err := LiftAll(b.Context(), b.Cluster.Client); err != nil || b.Cluster.Attempts() != 2 {
			b.Errorf("got %v after %d writes", err, b.Cluster.Attempts())
		}
		for _, name := range names {
			if got := b.Cluster.Get(name).Spec.Taints; !slices.Equal(got, []v1.Taint{theirs}) {
				b.Errorf("%s has the taints %v", name, got)
			}
		}
	})
}
