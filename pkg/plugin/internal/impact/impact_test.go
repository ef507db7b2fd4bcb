package impact

import (
	"fmt"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
)

func TestHarms(t *testing.T) {
	web := map[string]string{"team": "web"}
	remove := keys.Change{Slot: keys.LabelSlot("team"), From: keys.ValueOf("web")}
	add := keys.Change{Slot: keys.LabelSlot("owner"), To: keys.ValueOf("web")}
	taint := keys.Change{Slot: keys.TaintSlot(v1.Taint{Key: "spot", Effect: v1.TaintEffectNoSchedule}), To: keys.ValueOf("")}

	requiring := func(operator v1.NodeSelectorOperator, anyOf ...string) *v1.NodeSelector {
		selector := &v1.NodeSelector{}
		for _, key := range anyOf {
			selector.NodeSelectorTerms = append(selector.NodeSelectorTerms, v1.NodeSelectorTerm{MatchExpressions: []v1.NodeSelectorRequirement{{Key: key, Operator: operator}}})
		}
		return selector
	}
	affine := func(selector *v1.NodeSelector) v1.PodSpec {
		return v1.PodSpec{Affinity: &v1.Affinity{NodeAffinity: &v1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: selector}}}
	}
	pod := func(node string, spec v1.PodSpec, owner ...string) *v1.Pod {
		spec.NodeName = node
		p := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "n", Name: "p", Labels: map[string]string{appsv1.DefaultDeploymentUniqueLabelKey: "5d4f"}}, Spec: spec}
		if len(owner) > 0 {
			p.OwnerReferences = []metav1.OwnerReference{{Kind: owner[0], Name: owner[1], Controller: new(true)}}
		}
		return p
	}
	daemons := func(spec v1.PodSpec) *appsv1.DaemonSet {
		return &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: "n", Name: "d"}, Spec: appsv1.DaemonSetSpec{Template: v1.PodTemplateSpec{Spec: spec}}}
	}
	volume := func(key string) *v1.PersistentVolume {
		return &v1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "v"}, Spec: v1.PersistentVolumeSpec{
			ClaimRef: &v1.ObjectReference{Namespace: "n", Name: "c"}, NodeAffinity: &v1.VolumeNodeAffinity{Required: requiring(v1.NodeSelectorOpExists, key)},
		}}
	}
	selector := v1.PodSpec{NodeSelector: web}
	mounter := v1.PodSpec{Volumes: []v1.Volume{{VolumeSource: v1.VolumeSource{PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: "c"}}}}}
	finished := pod("a", selector)
	finished.Status.Phase = v1.PodSucceeded
	harm := func(change keys.Change, workload string, effect Effect, nodes int) string {
		return fmt.Sprint(change.Describe(), workload, effect, nodes)
	}
	type objects = []runtime.Object
	rename := []keys.Change{add, remove}

	for name, test := range map[string]struct {
		changes []keys.Change
		objects objects
		want    []string
	}{
		"a Deployment is named once": {
			rename, objects{pod("a", selector, "ReplicaSet", "shop-5d4f"), pod("a", selector, "ReplicaSet", "shop-5d4f"), pod("b", selector, "ReplicaSet", "shop-5d4f")},
			[]string{harm(remove, "Deployment n/shop", FailsAtRestart, 2)},
		},
		"a new label breaks DoesNotExist": {
			rename, objects{pod("a", affine(requiring(v1.NodeSelectorOpDoesNotExist, "owner")))}, []string{harm(add, "Pod n/p", FailsAtRestart, 1)},
		},
		"a pod that takes either name": {rename, objects{pod("a", affine(requiring(v1.NodeSelectorOpExists, "team", "owner")))}, nil},
		"a pod that has finished, is elsewhere, or did not fit before": {
			rename, objects{finished, pod("c", selector), pod("", selector), pod("a", v1.PodSpec{NodeSelector: map[string]string{"team": "ml"}})}, nil,
		},
		"a DaemonSet is not named again for its pod": {
			rename, objects{pod("a", selector, "DaemonSet", "d"), daemons(selector)}, []string{harm(remove, "DaemonSet n/d", LosesPods, 2)},
		},
		"a DaemonSet whose pod has outlived a taint": {
			rename, objects{daemons(selector), pod("tainted", v1.PodSpec{}, "DaemonSet", "d")}, []string{harm(remove, "DaemonSet n/d", LosesPods, 3)},
		},
		"a taint hurts only a DaemonSet": {
			[]keys.Change{taint}, objects{pod("a", selector), daemons(v1.PodSpec{})}, []string{harm(taint, "DaemonSet n/d", CannotReplace, 2)},
		},
		"a DaemonSet that tolerates the taint": {[]keys.Change{taint}, objects{daemons(v1.PodSpec{Tolerations: []v1.Toleration{{Operator: v1.TolerationOpExists}}})}, nil},
		"a volume that another Node can mount": {rename, objects{volume("team")}, nil},
		"a volume that is in use":              {rename, objects{volume("team"), pod("b", mounter)}, []string{harm(remove, "PersistentVolume v", CannotMount, 1)}},
	} {
		t.Run(name, func(t *testing.T) {
			node := func(name string, changes []keys.Change) Node {
				return Node{Node: &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: web}}, Changes: changes}
			}
			tainted := node("tainted", test.changes)
			tainted.Spec.Taints = []v1.Taint{{Key: "other", Effect: v1.TaintEffectNoSchedule}}
			a := New([]Node{node("a", test.changes), node("b", test.changes), node("c", nil), tainted})
			for _, object := range test.objects {
				a.Add(object)
			}
			var got []string
			for _, h := range a.Harms() {
				got = append(got, fmt.Sprint(h.Change, h.String(), h.Effect, h.Nodes))
			}
			if !slices.Equal(got, test.want) {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}
