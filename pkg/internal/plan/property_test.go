package plan

import (
	"encoding/json"
	"flag"
	"maps"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/sets"
	"pgregory.net/rapid"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/join"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/record"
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
	anyKey      = rapid.OneOf(validKeys, validKeys, rapid.SampledFrom([]string{record.SealLabel, ns + "pending", "A", "a/b/c", ""}), rapid.String())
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
		}), 0, 3, keys.TaintSlot).Draw(t, "taints")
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
	errs, seen := metavalidation.ValidateLabels(node.Labels, nil), sets.New[keys.Slot]()
	for _, taint := range node.Spec.Taints {
		errs = append(errs, metavalidation.ValidateLabels(tags{taint.Key: taint.Value}, nil)...)
		if seen.Has(keys.TaintSlot(taint)) || taint.Effect == "" {
			t.Fatalf("bad taints %v", node.Spec.Taints)
		}
		seen.Insert(keys.TaintSlot(taint))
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
		for _, stage := range []join.Stage{join.Creating, join.Held, join.Running, join.Running} {
			p, instance, before := policies.Draw(t, "policy"), anyInstance.Draw(t, "instance"), node.DeepCopy()
			next := planFor(p, node, stage, twice(instance)).Node
			checkValid(t, next)
			if got := protectedPart(next); got != protected {
				t.Fatalf("the protected keys went from %q to %q", protected, got)
			}
			if keys.Differs(before, node) {
				t.Fatal("the plan changed its input")
			}
			if again := planFor(p, next, stage, twice(instance)); keys.Differs(next, again.Node) || again.Record != record.Intact {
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
		created := AtCreation(p, node, machine.Reads{Current: anyInstance.Draw(t, "first")})
		for key := range sets.KeySet(node.Labels).Union(sets.KeySet(created.Labels)) {
			touched := keys.ValueIn(node.Labels, key) != keys.ValueIn(created.Labels, key)
			if touched && (strings.Contains(key, "kubernetes.io/") || strings.Contains(key, "k8s.io/")) {
				t.Fatalf("the webhook touched %s, which NodeRestriction may refuse", key)
			}
		}
		opened := planFor(p, created, join.Held, machine.Reads{Current: anyInstance.Draw(t, "second")}).Node
		for _, change := range planFor(p, opened, join.Running, twice(anyInstance.Draw(t, "third"))).Changes {
			if change.Action() != keys.Remove && change.Effect == v1.TaintEffectNoExecute {
				t.Fatalf("would %s on a running Node", change)
			}
		}
	})
}

func TestWithoutTagsANodeLosesOnlyWhatWasSet(t *testing.T) {
	policies := anyPolicy(t)
	rapid.Check(t, func(t *rapid.T) {
		p, node := policies.Draw(t, "policy"), anyNode.Draw(t, "node")
		labelled := planFor(p, node, join.Held, twice(anyInstance.Draw(t, "instance"))).Node

		// A label that was given another value gets its own back, unless pods trust a Node by it.
		want := node.DeepCopy()
		maps.DeleteFunc(want.Labels, func(key, value string) bool {
			return keys.InNamespace(key) || key == pci && labelled.Labels[key] != value
		})
		bare := planFor(p, labelled, join.Running, twice(instanceWith(nil))).Node
		withoutNotes := keys.Editable(bare)
		delete(withoutNotes.Annotations, record.NotesAnnotation)
		for _, got := range []*v1.Node{withoutNotes, cleaned(p, bare), cleaned(p, labelled)} {
			if keys.Differs(want, got) {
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
		labelled := planFor(p, node, join.Held, twice(anyInstance.Draw(t, "instance"))).Node
		taints, found := tags{}, tags{}
		for _, taint := range node.Spec.Taints {
			taints[keys.TaintSlot(taint).Name()] = taint.Value
		}
		listed := rapid.SliceOf(validKeys).Draw(t, "labels")
		for _, key := range listed {
			found["label "+key] = "forged"
		}
		forged, err := json.Marshal(map[string]any{"version": rapid.IntRange(0, 2).Draw(t, "version"), "labels": listed, "taints": taints, "found": found})
		if err != nil {
			t.Fatal(err)
		}
		labelled.Annotations[record.Annotation] = string(forged)

		// All tags are revoked. The grants stay, or go too.
		p = rapid.SampledFrom([]*policy.Policy{p, {StartupTaint: keys.RegisteredHold}}).Draw(t, "next policy")
		after := planFor(p, labelled, join.Running, twice(instanceWith(nil))).Node
		for _, taint := range node.Spec.Taints {
			if keys.ValueOn(after, keys.TaintSlot(taint)) == keys.Absent {
				t.Fatalf("lifted the administrator's taint %s", taint.ToString())
			}
		}
		for key, value := range labelled.Labels {
			original, existed := node.Labels[key]
			if _, kept := after.Labels[key]; keys.IsGuarded(key) && kept != (existed && original == value) {
				t.Fatalf("%s: kept is %t", key, kept)
			}
		}
	})
}
