package join_test

import (
	"cmp"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/join"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/record"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/testbed"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/wanted"
)

type tags = map[string]string

func TestPodsTellWhetherAHeldNodeIsNew(t *testing.T) {
	registered := time.Unix(1_800_000_000, 0)
	launched := registered.Add(-time.Hour)
	pod := func(created time.Time, tolerations ...v1.Toleration) v1.Pod {
		return v1.Pod{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(created)}, Spec: v1.PodSpec{Tolerations: tolerations}}
	}
	ofHold, ofPlan := v1.Toleration{Key: keys.Namespace + "pending", Operator: v1.TolerationOpExists}, v1.Toleration{Key: "a", Operator: v1.TolerationOpExists}
	forAWhile := v1.Toleration{Key: "a", Operator: v1.TolerationOpExists, TolerationSeconds: new(int64(60))}
	static, longPending := pod(registered), pod(launched.Add(-time.Minute))
	static.Annotations = tags{v1.MirrorPodAnnotationKey: "x"}
	longPending.Status.Conditions = []v1.PodCondition{{Type: v1.PodScheduled, LastTransitionTime: metav1.NewTime(registered)}}

	for name, test := range map[string]struct {
		node      []string
		effect    string
		inherited bool
		age       time.Duration
		pods      []v1.Pod
		// forbidden is set if the pods may not be listed, and unlisted if they need not be.
		forbidden, unlisted bool
		want                join.Stage
	}{
		"no pods":                              {want: join.Held},
		"inherited, with a later pod":          {inherited: true, effect: "NoSchedule", pods: []v1.Pod{pod(registered.Add(time.Minute))}, want: join.Running},
		"sealed":                               {inherited: true, node: []string{record.SealLabel + "=x"}, unlisted: true, want: join.Running},
		"no NoExecute, so pods are not listed": {effect: "NoSchedule", unlisted: true, want: join.Held},
		"a label that its owner has changed":   {effect: "NoSchedule", node: []string{"state=retiring"}, pods: []v1.Pod{pod(registered)}, want: join.Exposed},
		"an ordinary pod":                      {pods: []v1.Pod{pod(registered)}, want: join.Exposed},
		"a pod that waited for the machine":    {pods: []v1.Pod{longPending}, want: join.Exposed},
		"a pod that tolerates the hold":        {pods: []v1.Pod{pod(registered, ofHold)}, want: join.Held},
		"a static pod":                         {pods: []v1.Pod{static}, want: join.Held},
		"a pod of an earlier machine":          {pods: []v1.Pod{pod(launched.Add(-time.Minute))}, want: join.Held},
		"registered again":                     {pods: []v1.Pod{pod(launched.Add(time.Minute))}, want: join.Exposed},
		"all pods tolerate the plan":           {pods: []v1.Pod{pod(registered, ofPlan)}, want: join.Held},
		"one tolerates it only for a while":    {pods: []v1.Pod{pod(registered, forAWhile)}, want: join.Exposed},
		"one tolerates only the hold":          {pods: []v1.Pod{pod(registered, ofPlan), pod(registered, ofHold)}, want: join.Exposed},
		"forbidden, and young":                 {forbidden: true, age: time.Minute, want: join.Held},
		"forbidden, and old":                   {forbidden: true, age: time.Hour, want: join.Exposed},

		"a label to drop, and a later pod":      {inherited: true, effect: "NoSchedule", node: []string{keys.Namespace + "gone=x"}, pods: []v1.Pod{pod(registered.Add(time.Minute))}, want: join.Running},
		"a label to drop, registered again":     {effect: "NoSchedule", node: []string{keys.Namespace + "gone=x"}, pods: []v1.Pod{pod(launched.Add(time.Minute))}, want: join.Held},
		"a label to drop, and no right to list": {effect: "NoSchedule", node: []string{keys.Namespace + "gone=x"}, forbidden: true, age: time.Hour, want: join.Held},
	} {
		node, instance := testbed.NodeWith(append(test.node, keys.Namespace+"pending:NoSchedule")...), testbed.InstanceWith(tags{policy.NodeTemplatePrefix + "label/" + "state": "serving", policy.NodeTemplatePrefix + "taint/" + "a": ":" + cmp.Or(test.effect, "NoExecute")})
		node.CreationTimestamp, instance.LaunchTime = metav1.NewTime(registered), launched
		p, got := testbed.Policy(t, "--"+policy.FlagAutoscalerTags), join.Held
		if test.inherited {
			got = join.Inherited
		}
		got = got.Seeing(node, true)
		stakes := join.StakesOf(got, node, wanted.For(p, node.Name, machine.Reads{Current: instance}))
		switch {
		case got.MayHavePods() || !stakes.DependOnPods():
		case test.unlisted:
			t.Errorf("%s: the pods have to be listed", name)
		case test.forbidden:
			got = stakes.ByAge(registered.Add(test.age))
		default:
			got = stakes.ByPods(p, instance, test.pods)
		}
		if got != test.want {
			t.Errorf("%s: got %v, want %v", name, got, test.want)
		}
	}
}
