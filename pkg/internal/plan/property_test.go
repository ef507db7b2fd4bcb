package plan

import (
	"encoding/json"
	"flag"
	"maps"
	"slices"
	"strings"
	"testing"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	v1 "k8s.io/api/core/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/sets"
	"pgregory.net/rapid"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
)

// The properties run from a fixed seed. -rapid.seed and -rapid.checks change that.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "1000", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	m.Run()
}

// neverKeys is the test's own list, so that it does not just ask the code.
var neverKeys = []string{
	role + "control-plane", role + "master", role + "Master", role + "etcd", "kubernetes.io/hostname", "topology.kubernetes.io/zone",
	"eks.amazonaws.com/nodegroup", "kops.k8s.io/kops-controller-pki", "node.kubernetes.io/microk8s-controlplane",
}

var (
	validKeys = rapid.SampledFrom(slices.Concat(neverKeys,
		[]string{"a", "b", ns + "a", ns + "b", "example.com/a", role + "gpu", role + "web", "node-restriction.kubernetes.io/pci", "kubernetes.io/role"}))
	validValues = rapid.SampledFrom([]string{"", "1", "2", "master"})
	anyKey      = rapid.OneOf(validKeys, validKeys, rapid.SampledFrom([]string{SealLabel, ns + "pending", "A", "a/b/c", ""}), rapid.String())
	anyValue    = rapid.OneOf(validValues, validKeys, rapid.SampledFrom([]string{"a b", " master ", strings.Repeat("x.", 60)}), rapid.String())
	effects     = rapid.SampledFrom([]v1.TaintEffect{v1.TaintEffectNoSchedule, v1.TaintEffectNoExecute, v1.TaintEffectPreferNoSchedule})

	anyInstance = rapid.Custom(func(t *rapid.T) *machine.Instance {
		instance := instanceWith(nil)
		for range rapid.IntRange(0, 12).Draw(t, "tags") {
			prefix, value := rapid.SampledFrom([]string{"", "", ns, caLabel, caLabel, caTaint, caTaint}).Draw(t, "prefix"), anyValue.Draw(t, "value")
			if prefix == caTaint {
				value += ":" + string(effects.Draw(t, "effect"))
			}
			instance.Tags[prefix+anyKey.Draw(t, "key")] = value
		}
		return instance
	})
	anyNode = rapid.Custom(func(t *rapid.T) *v1.Node {
		node := nodeWith()
		node.Labels = rapid.MapOfN(validKeys, validValues, 0, 5).Draw(t, "labels")
		node.Spec.Taints = rapid.SliceOfNDistinct(rapid.Custom(func(t *rapid.T) v1.Taint {
			return v1.Taint{Key: validKeys.Draw(t, "key"), Value: validValues.Draw(t, "value"), Effect: effects.Draw(t, "effect")}
		}), 0, 3, idOf).Draw(t, "taints")
		return node
	})
)

func anyPolicy(t *testing.T) *rapid.Generator[*policy.Policy] {
	wide := []string{autoscalerTags, allow + role + ",node-restriction.kubernetes.io,kubernetes.io,node.kubernetes.io,kops.k8s.io,example.com,a",
		`rules: [{labels: {'` + role + `${tag:a}': '', '${tag:A}': '${tag:b}'}, taints: [{key: '` + role + `${tag:a}', value: '${tag:b}', effect: NoExecute}]}]`}
	return rapid.SampledFrom([]*policy.Policy{policyOf(t), policyOf(t, autoscalerTags), policyOf(t, wide...), policyOf(t, append(wide, sanitizing)...)})
}

func protectedPart(node *v1.Node) string {
	part := node.DeepCopy()
	maps.DeleteFunc(part.Labels, func(key, value string) bool {
		return !slices.Contains(neverKeys, key) && (key != "kubernetes.io/role" || value != "master")
	})
	part.Spec.Taints = slices.DeleteFunc(part.Spec.Taints, func(t v1.Taint) bool { return !slices.Contains(neverKeys, t.Key) })
	return shown(part)
}

func checkValid(t *rapid.T, node *v1.Node) {
	errs, seen := metavalidation.ValidateLabels(node.Labels, nil), sets.New[taintID]()
	for _, taint := range node.Spec.Taints {
		errs = append(errs, metavalidation.ValidateLabels(tags{taint.Key: taint.Value}, nil)...)
		if seen.Has(idOf(taint)) || taint.Effect == "" {
			t.Fatalf("bad taints %v", node.Spec.Taints)
		}
		seen.Insert(idOf(taint))
	}
	if len(errs) > 0 {
		t.Fatal(errs)
	}
}

func TestAnyTagsYieldAValidNodeAndNoProtectedKey(t *testing.T) {
	policies := anyPolicy(t)
	rapid.Check(t, func(t *rapid.T) {
		node := anyNode.Draw(t, "node")
		protected := protectedPart(node)
		for _, phase := range []Phase{Creating, Held, Running, Running} {
			p, instance, before := policies.Draw(t, "policy"), anyInstance.Draw(t, "instance"), node.DeepCopy()
			next := ForNode(p, node, phase, twice(instance), Past{}).Node
			checkValid(t, next)
			if got := protectedPart(next); got != protected {
				t.Fatalf("the protected keys went from %q to %q", protected, got)
			}
			if Differs(before, node) {
				t.Fatal("the plan changed its input")
			}
			if again := ForNode(p, next, phase, twice(instance), Past{}); Differs(next, again.Node) || again.Record != RecordIntact {
				t.Fatalf("a second sync finds the record %s, and would write %v", again.Record, again.Changes)
			}
			node = next
		}
	})
}

func TestNoPlanEvictsOrFailsARegistration(t *testing.T) {
	policies := anyPolicy(t)
	rapid.Check(t, func(t *rapid.T) {
		p, node := policies.Draw(t, "policy"), anyNode.Draw(t, "node")
		created := ForNode(p, node, Creating, machine.Reads{Current: anyInstance.Draw(t, "first")}, Past{}).Node
		for key := range mapPatch(node.Labels, created.Labels) {
			if strings.Contains(key, "kubernetes.io/") || strings.Contains(key, "k8s.io/") {
				t.Fatalf("the webhook touched %s, which NodeRestriction may refuse", key)
			}
		}
		opened := ForNode(p, created, Held, machine.Reads{Current: anyInstance.Draw(t, "second")}, Past{}).Node
		for _, change := range ForNode(p, opened, Running, twice(anyInstance.Draw(t, "third")), Past{}).Changes {
			if change.Action != Remove && strings.HasSuffix(change.Target, ":NoExecute") {
				t.Fatalf("would %s on a running Node", change)
			}
		}
	})
}

func TestWithoutTagsANodeLosesOnlyWhatWasSet(t *testing.T) {
	policies := anyPolicy(t)
	rapid.Check(t, func(t *rapid.T) {
		p, node := policies.Draw(t, "policy"), anyNode.Draw(t, "node")
		labelled := ForNode(p, node, Held, twice(anyInstance.Draw(t, "instance")), Past{}).Node

		// A label that was given another value is the labeler's from then on.
		want := node.DeepCopy()
		maps.DeleteFunc(want.Labels, func(key, value string) bool { return keys.InNamespace(key) || labelled.Labels[key] != value })
		bare := ForNode(p, labelled, Running, twice(instanceWith(nil)), Past{}).Node
		withoutNotes := editable(bare)
		delete(withoutNotes.Annotations, NotesAnnotation)
		for _, got := range []*v1.Node{withoutNotes, Cleanup(p, bare).Node, Cleanup(p, labelled).Node} {
			if Differs(want, got) {
				t.Fatalf("got %s with %v, want %s", shown(got), got.Annotations, shown(want))
			}
		}
	})
}

func TestForgedRecordGainsAKubeletNothing(t *testing.T) {
	policies := anyPolicy(t)
	rapid.Check(t, func(t *rapid.T) {
		node := anyNode.Draw(t, "node")
		p := policies.Draw(t, "policy")
		labelled := ForNode(p, node, Held, twice(anyInstance.Draw(t, "instance")), Past{}).Node
		forged := storedRecord{Version: rapid.IntRange(0, 2).Draw(t, "version"), Labels: rapid.SliceOf(validKeys).Draw(t, "labels"), Taints: taintValues(node)}
		labelled.Annotations[RecordAnnotation] = mustMarshal(forged)

		// All tags are revoked. The grants stay, or go too.
		p = rapid.SampledFrom([]*policy.Policy{p, {StartupTaint: keys.RegisteredHold}}).Draw(t, "next policy")
		after := ForNode(p, labelled, Running, twice(instanceWith(nil)), Past{}).Node
		for id := range taintValues(node) {
			if _, kept := taintValues(after)[id]; !kept {
				t.Fatalf("lifted the administrator's taint %s", id)
			}
		}
		for key, value := range labelled.Labels {
			original, existed := node.Labels[key]
			if _, kept := after.Labels[key]; isGuarded(key) && kept != (existed && original == value) {
				t.Fatalf("%s: kept is %t", key, kept)
			}
		}
	})
}

func TestMergePatchMakesThePlannedNode(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		node, next := anyNode.Draw(t, "node"), anyNode.Draw(t, "next")
		node.ResourceVersion = "7"
		node.UID, next.UID = "u", "u"
		guard, want := rapid.SampledFrom([]Guard{SameVersion, SameNode}).Draw(t, "guard"), `"resourceVersion":"7"`
		if guard == SameNode && sameTaints(node, next) {
			want = `"uid":"u"`
		}
		patch, err := MergePatch(node, next, guard)
		if err != nil || !strings.Contains(string(patch), want) || strings.Contains(string(patch), `"labels":null`) {
			t.Fatalf("%s is not guarded (%v)", patch, err)
		}
		original, _ := json.Marshal(node)
		patched, err := jsonpatch.MergePatch(original, patch)
		var got v1.Node
		if err != nil || json.Unmarshal(patched, &got) != nil || Differs(next, &got) {
			t.Fatalf("%s gave %s (%v), want %s", patch, shown(&got), err, shown(next))
		}
	})
}
