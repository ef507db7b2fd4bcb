package labeler

import (
	"maps"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/nodes"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/status"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/testbed"
	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

const (
	ownCluster    = "--" + policy.FlagClusterID + "=" + fakeaws.ClusterID
	clusterTag    = policy.ClusterTagPrefix + fakeaws.ClusterID
	dedicatedRule = "rules: [{match: {'tag:Pool': pci}, taints: [{key: dedicated, effect: NoExecute}]}]"
)

var controlPlaneTaint = v1.Taint{Key: controlPlane, Effect: v1.TaintEffectNoSchedule}

func (r rig) hasTaints(name string, want ...string) {
	r.Helper()
	var got []string
	for _, taint := range r.Cluster.Get(name).Spec.Taints {
		got = append(got, taint.ToString())
	}
	if !slices.Equal(got, want) {
		r.Errorf("%s has the taints %v, want %v", name, got, want)
	}
}

func TestJoiningNodeThatFailsACheckStaysHeldIfItWouldGetAnything(t *testing.T) {
	for name, test := range map[string]struct {
		instance  fakeaws.Instance
		rules     string
		ownName   bool
		taints    []v1.Taint
		staysHeld bool
	}{
		"another cluster's instance":    {instance: fakeaws.Instance{Foreign: true, Tags: web.Tags}, staysHeld: true},
		"a host name of its own":        {instance: web, ownName: true, staysHeld: true},
		"only a taint":                  {instance: fakeaws.Instance{Tags: fakeaws.Tags{"Pool": "pci"}}, rules: dedicatedRule, ownName: true, staysHeld: true},
		"only an annotation":            {rules: "rules: [{annotations: {a: b}}]", ownName: true, staysHeld: true},
		"an old instance without tags":  {instance: fakeaws.Instance{Foreign: true, Age: time.Hour}, rules: "rules: [{labels: {a: b}}]", staysHeld: true},
		"nothing to get":                {rules: dedicatedRule, ownName: true},
		"only a tag that would not fit": {instance: fakeaws.Instance{Tags: fakeaws.Tags{team: "a b"}}, ownName: true},
		"the control plane":             {instance: web, ownName: true, taints: []v1.Taint{controlPlaneTaint}},
	} {
		t.Run(name, func(t *testing.T) {
			testbed.Run(t, func(b *testbed.Bed) {
				args := []string{ownCluster, allowPCI, test.rules}
				r := standalone(b, args...)
				node := harness.NodeFor(b.AWS.Launch(test.instance), append(test.taints, harness.DefaultHold)...)
				if test.ownName {
					node.Name = "rack-7"
				}
				name := b.Cluster.Create(node)
				r.Sleep(5 * time.Minute)
				r.HasOneEvent(nodes.NodeIdentityMismatch)
				if test.staysHeld {
					r.HasOneEvent(nodes.LabelsPending, "is held by the taint "+harness.DefaultHold.Key)
				}

				r = r.restart(args...)
				r.Sleep(5 * time.Minute)
				if held := harness.Held(b.Cluster.Get(name)); held != test.staysHeld || r.label(name, team) != "" || r.count(status.Mismatch) != 1 {
					b.Errorf("got %v", b.Cluster.Get(name))
				}
				if test.staysHeld && (b.Cluster.Attempts() > 0 || r.Gauge(r.c.Metrics.HeldNodes) != 1) {
					b.Errorf("made %d writes, and counts %v held Nodes", b.Cluster.Attempts(), r.Gauge(r.c.Metrics.HeldNodes))
				}
			})
		})
	}
}

func TestHeldNodeOpensInOneWriteOnceItPassesTheCheck(t *testing.T) {
	for _, resyncPeriod := range []string{"1m", "0"} {
		t.Run(resyncPeriod, func(t *testing.T) {
			testbed.Run(t, func(b *testbed.Bed) {
				r := standalone(b, ownCluster, "--"+policy.FlagResyncPeriod+"="+resyncPeriod, dedicatedRule)
				name, id := r.join(fakeaws.Instance{Foreign: true, Tags: fakeaws.Tags{team: "web", "Pool": "pci"}})
				r.Sleep(10 * time.Minute)
				b.AWS.Tag(id, fakeaws.Tags{clusterTag: "owned"})
				if took := r.timeToOpen(name); took > 2*time.Minute || len(b.AWS.Calls()) > 13 {
					b.Errorf("it opened after %s and %d calls", took, len(b.AWS.Calls()))
				}
				r.hasTaints(name, "dedicated:NoExecute")
				r.Sleep(time.Minute)
				if r.label(name, team) != "web" || b.Cluster.Attempts() != 1 || len(r.status().Warnings) > 0 {
					b.Errorf("after %d writes, got %v and the Warnings %v", b.Cluster.Attempts(), b.Cluster.Get(name), r.status().Warnings)
				}
			})
		})
	}
}

func TestStartupTimeoutReleasesAFailedCheckWithItsTaints(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r := standalone(b, ownCluster, "--"+policy.FlagStartupTimeout+"=2m", dedicatedRule)
		name, _ := r.join(fakeaws.Instance{Foreign: true, Tags: fakeaws.Tags{team: "web", "Pool": "pci"}})
		if took := r.timeToOpen(name); took < 2*time.Minute || took > 2*time.Minute+5*time.Second {
			b.Errorf("it was released after %s", took)
		}
		r.Sleep(5 * time.Minute)
		r.hasTaints(name, "dedicated:NoExecute")
		r.HasOneEvent(nodes.StartupTimeout, clusterTag)
		if r.label(name, team) != "" || b.Cluster.Attempts() != 1 {
			b.Errorf("after %d writes, got %v", b.Cluster.Attempts(), b.Cluster.Get(name))
		}
	})
}

func TestHoldThatComesBackOnARunningNodeIsLiftedThoughItFailsTheCheck(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		r := standalone(b, ownCluster)
		name, id := r.join(web)
		r.timeToOpen(name)
		b.AWS.Untag(id, clusterTag)
		r.Sleep(3 * time.Minute)
		b.Cluster.Edit(name, addTaint(harness.KarpenterHold))
		r.hasTaints(name)
	})
}

func TestNodeWaitsForTagsThatAreLate(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		for _, late := range []time.Duration{12 * time.Second, 4 * time.Minute} {
			r := standalone(b, ownCluster, dedicatedRule)
			name, id := r.join(fakeaws.Instance{Foreign: true})
			r.Sleep(late)
			r.hasTaints(name, harness.Startup.ToString())
			b.AWS.Tag(id, fakeaws.Tags{clusterTag: "owned", "Pool": "pci"})
			if took := r.timeToOpen(name); took > late/2 {
				b.Errorf("tags that were %s late opened the Node after another %s", late, took)
			}
			r.hasTaints(name, "dedicated:NoExecute")
			r.stop()
		}
	})
}

func TestHookHoldsWithTheKeyThatSuitsTheNode(t *testing.T) {
	for name, test := range map[string]struct {
		args   []string
		labels map[string]string
		taints []v1.Taint
		want   v1.Taint
	}{
		"by default":        {want: harness.DefaultHold},
		"under Karpenter":   {labels: map[string]string{keys.NodePoolLabel: "web"}, want: harness.KarpenterHold},
		"with a chosen key": {args: []string{"--" + policy.FlagStartupTaint + "=wait"}, want: v1.Taint{Key: "wait", Effect: v1.TaintEffectNoSchedule}},
		"already held":      {taints: []v1.Taint{harness.Startup}, want: harness.Startup},
		"the control plane": {taints: []v1.Taint{controlPlaneTaint}, want: controlPlaneTaint},
	} {
		for cause, instance := range map[string]fakeaws.Instance{
			"failed check": {Foreign: true, Tags: web.Tags},
			"late tags":    {Foreign: true},
		} {
			t.Run(name+", "+cause, func(t *testing.T) {
				testbed.Run(t, func(b *testbed.Bed) {
					r := inProcess(b, append(test.args, ownCluster)...)
					r.Sleep(time.Minute)
					node := harness.NodeFor(b.AWS.Launch(instance), append(test.taints, harness.Uninitialized)...)
					maps.Copy(node.Labels, test.labels)
					node = b.Cluster.Get(b.Cluster.Create(node))
					node.Spec.Taints = test.taints
					if _, err := r.c.Hook(b.Cluster.Client).CoreV1().Nodes().Update(r.Context(), node, metav1.UpdateOptions{}); err != nil {
						b.Fatal(err)
					}
					r.Sleep(time.Minute)
					r.hasTaints(node.Name, test.want.ToString())
				})
			})
		}
	}
}
