package plan

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/join"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/record"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rules"
)

// Whatever a rule yields from a partial read, it also yields from the whole one.
func TestNothingFiresBecauseAFactIsUnread(t *testing.T) {
	kinds := []rules.FactKind{rules.FactTag, rules.FactGroupTag, rules.FactNodegroupTag, "subnet-tag"}
	body := "rules:\n"
	for i, kind := range kinds {
		for j, test := range []string{"{notIn: ['1']}", "{exists: false}", "{exists: true}", "{like: '*'}", "{max: 1}"} {
			body += fmt.Sprintf("- {match: {'%s:K': %s}, labels: {l%d-%d: x}, taints: [{key: t%[3]d-%[4]d, effect: NoSchedule}]}\n", kind, test, i, j)
		}
		body += fmt.Sprintf("- {labels: {d%d: '${%s:K|lower|default:none}'}, annotations: {d%[1]d: '${%[2]s:K|default:none}'}}\n", i, kind)
	}
	p := policyOf(t, body)
	yields := func(instance *machine.Instance) (all []string) {
		for _, change := range planFor(p, nodeWith(), join.Held, twice(instance)).Changes {
			all = append(all, change.String())
		}
		return all
	}
	rapid.Check(t, func(t *rapid.T) {
		someTags := rapid.MapOf(rapid.Just("K"), rapid.SampledFrom([]string{"", "1", "2"}))
		whole := instanceWith(someTags.Draw(t, "tags"))
		whole.Related = map[rules.FactKind]tags{}
		for _, kind := range kinds[1:] {
			whole.Related[kind] = someTags.Draw(t, string(kind))
		}
		part := *whole
		part.Related = maps.Clone(whole.Related)
		for _, kind := range rapid.SliceOfN(rapid.SampledFrom(kinds), 1, 4).Draw(t, "unread") {
			if kind == rules.FactTag {
				// Without its tags, nothing names the instance's group or node group.
				part.Tags, part.Related[rules.FactGroupTag], part.Related[rules.FactNodegroupTag] = nil, nil, nil
			} else {
				part.Related[kind], part.Unread = nil, append(part.Unread, rules.Fact{Kind: kind})
			}
		}
		for _, change := range yields(&part) {
			if !slices.Contains(yields(whole), change) {
				t.Fatalf("would %s only because a fact is unread", change)
			}
		}
	})
}

func TestNodegroupTagsAreTheWeakest(t *testing.T) {
	p := policyOf(t, "rules: [{labels: {a: '${tag:A}', b: '${tag:B}', c: '${tag:C}'}}]")
	instance := instanceWith(tags{"A": "instance", "B": "instance", ns + "b": "instance"})
	instance.GroupTags = tags{"A": "group"}
	instance.NodegroupTags = tags{"A": "nodegroup", "B": "nodegroup", "C": "nodegroup", ns + "b": "nodegroup", ns + "c": "nodegroup"}
	if got, want := shown(planFor(p, nodeWith(), join.Held, twice(instance)).Node), "a=group b=instance c=nodegroup "+ns+"b=instance "+ns+"c=nodegroup"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAnnotationsAreOwnedLikeLabels(t *testing.T) {
	p := policyOf(t, "--node-labeler-denied-prefixes=denied", "rules: [{annotations: {ours: 'Team ${tag:Team}', theirs: '${tag:Team}', denied: x}}]")
	tagged, untagged := instanceWith(tags{"Team": "R&D"}), instanceWith(nil)
	node := nodeWith()
	node.Annotations["theirs"], node.Annotations["admin"] = "R&D", "x"
	step := func(what string, result planned, want string) {
		t.Helper()
		node = result.Node
		shown := maps.Clone(node.Annotations)
		delete(shown, record.NotesAnnotation)
		delete(shown, record.Annotation)
		if got := fmt.Sprint(shown); got != want {
			t.Fatalf("%s: got %s, want %s", what, got, want)
		}
	}
	const with, without = "map[admin:x ours:Team R&D theirs:R&D]", "map[admin:x theirs:R&D]"
	step("at creation", planFor(p, node, join.Creating, machine.Reads{Current: tagged}), with)
	opened := planFor(p, node, join.Held, machine.Reads{Current: tagged})
	if step("held", opened, with); opened.Record != record.Intact || node.Annotations[record.Annotation] != `{"version":1,"annotations":["ours"]}` {
		t.Fatalf("the record is %s: %s", opened.Record, node.Annotations[record.Annotation])
	}
	node.Annotations["ours"] = "edited"
	step("repair", planFor(p, node, join.Running, twice(tagged)), with)
	step("one read without the tag", planFor(p, node, join.Running, machine.Reads{Current: untagged, Previous: tagged}), with)
	if node.Labels[record.SealLabel] != opened.Node.Labels[record.SealLabel] {
		t.Error("withholding the removal changed the record")
	}
	step("cleanup", planned{Write: Write{Node: cleaned(p, node)}}, without)
	node = planFor(p, node, join.Running, twice(tagged)).Node
	node.Annotations[record.Annotation] = `{"version":1,"annotations":["ours","admin"]}`
	step("forged record", planFor(p, node, join.Running, twice(untagged)), without)

	node.Name = "impostor"
	step("impostor", planFor(p, node, join.Held, twice(tagged)), without)
}
