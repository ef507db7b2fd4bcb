package nodes

import (
	"encoding/json"
	"flag"
	"strings"
	"testing"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	v1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
)

// The property runs from a fixed seed. -rapid.seed changes that.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "1000", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	m.Run()
}

var anyNode = rapid.Custom(func(t *rapid.T) *v1.Node {
	names := rapid.SampledFrom([]string{"", "a", "b", "example.com/a"})
	node := &v1.Node{}
	node.Labels, node.Annotations = rapid.MapOf(names, names).Draw(t, "labels"), rapid.MapOf(names, names).Draw(t, "annotations")
	for _, key := range rapid.SliceOfDistinct(names, rapid.ID).Draw(t, "taints") {
		node.Spec.Taints = append(node.Spec.Taints, v1.Taint{Key: key, Value: names.Draw(t, "value"), Effect: v1.TaintEffectNoSchedule})
	}
	return node
})

func TestMergePatchMakesThePlannedNode(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		node, next := anyNode.Draw(t, "node"), anyNode.Draw(t, "next")
		node.ResourceVersion = "7"
		node.UID, next.UID = "u", "u"
		guard, want := rapid.SampledFrom([]Guard{SameVersion, SameNode}).Draw(t, "guard"), `"resourceVersion":"7"`
		if guard == SameNode && keys.SameTaints(node, next) {
			want = `"uid":"u"`
		}
		patch, err := mergePatch(node, next, guard)
		if err != nil || !strings.Contains(string(patch), want) || strings.Contains(string(patch), `"labels":null`) {
			t.Fatalf("%s is not guarded (%v)", patch, err)
		}
		original, _ := json.Marshal(node)
		patched, err := jsonpatch.MergePatch(original, patch)
		var got v1.Node
		if err != nil || json.Unmarshal(patched, &got) != nil || keys.Differs(next, &got) {
			t.Fatalf("%s gave %v (%v), want %v", patch, &got, err, next)
		}
	})
}
