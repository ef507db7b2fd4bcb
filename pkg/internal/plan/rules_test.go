package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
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
		for _, change := range ForNode(p, nodeWith(), Held, twice(instance), Past{}).Changes {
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

func TestExplainNamesTheRuleAndTheCondition(t *testing.T) {
	p := policyOf(t, `rules:
- {name: big, match: {'tag:Size': {min: 8}}, labels: {a: b}}
- {match: {'subnet-tag:A': {exists: false}}, labels: {a: b}}
- {match: {'subnet-tag:A': a, 'tag:A': {like: 'a*'}}, labels: {a: b}}
- {annotations: {a: '${tag:A}', b: '${subnet-tag:A|default:a}'}}`)
	instance := instanceWith(tags{"Size": "4"})
	instance.Unread = []rules.Fact{{Kind: "subnet-tag"}}
	var got string
	for _, o := range Unmatched(p, instance) {
		got += fmt.Sprintf("%s: %s: %s\n", o.Origin(), o.Verdict, o.Detail)
	}
	if want := `rules[0] (big): no match: tag:Size must be at least 8, and is "4"
rules[1]: unread: subnet-tag:A must not exist, and that has not been read
rules[2]: no match: tag:A must be like one of ["a*"], and the instance has none
rules[3].annotations[a]: no fact: the instance has no tag:A
rules[3].annotations[b]: unread: it needs subnet-tag:A, and that has not been read
`; got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestNodegroupTagsAreTheWeakest(t *testing.T) {
	p := policyOf(t, "rules: [{labels: {a: '${tag:A}', b: '${tag:B}', c: '${tag:C}'}}]")
	instance := instanceWith(tags{"A": "instance", "B": "instance", ns + "b": "instance"})
	instance.GroupTags = tags{"A": "group"}
	instance.NodegroupTags = tags{"A": "nodegroup", "B": "nodegroup", "C": "nodegroup", ns + "b": "nodegroup", ns + "c": "nodegroup"}
	if got, want := shown(ForNode(p, nodeWith(), Held, twice(instance), Past{}).Node), "a=group b=instance c=nodegroup "+ns+"b=instance "+ns+"c=nodegroup"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAnnotationsAreOwnedLikeLabels(t *testing.T) {
	p := policyOf(t, "--node-labeler-denied-prefixes=denied", "rules: [{annotations: {ours: 'Team ${tag:Team}', theirs: '${tag:Team}', denied: x}}]")
	tagged, untagged := instanceWith(tags{"Team": "R&D"}), instanceWith(nil)
	node := nodeWith()
	node.Annotations["theirs"], node.Annotations["admin"] = "R&D", "x"
	step := func(what string, result Result, want string) {
		t.Helper()
		node = result.Node
		shown := maps.Clone(node.Annotations)
		delete(shown, RecordAnnotation)
		if got := fmt.Sprint(shown); got != want {
			t.Fatalf("%s: got %s, want %s", what, got, want)
		}
	}
	const with, without = "map[admin:x ours:Team R&D theirs:R&D]", "map[admin:x theirs:R&D]"
	step("at creation", ForNode(p, node, Creating, machine.Reads{Current: tagged}, Past{}), with)
	opened := ForNode(p, node, Held, machine.Reads{Current: tagged}, Past{})
	if step("held", opened, with); opened.Record != RecordIntact || node.Annotations[RecordAnnotation] != `{"version":1,"annotations":["ours"]}` {
		t.Fatalf("the record is %s: %s", opened.Record, node.Annotations[RecordAnnotation])
	}
	node.Annotations["ours"] = "edited"
	step("repair", ForNode(p, node, Running, twice(tagged), Past{}), with)
	step("one read without the tag", ForNode(p, node, Running, machine.Reads{Current: untagged, Previous: tagged}, Past{}), with)
	removal := ForNode(p, node, Running, twice(untagged), Past{})
	if step("withheld", removal.Without(removal.Changes), with); node.Labels[SealLabel] != opened.Node.Labels[SealLabel] {
		t.Error("withholding the removal changed the record")
	}
	step("cleanup", Cleanup(p, node), without)
	node = ForNode(p, node, Running, twice(tagged), Past{}).Node
	node.Annotations[RecordAnnotation] = `{"version":1,"annotations":["ours","admin"]}`
	step("forged record", ForNode(p, node, Running, twice(untagged), Past{}), without)

	node.Name = "impostor"
	step("impostor", ForNode(p, node, Held, twice(tagged), Past{}), without)
}

func TestTemplates(t *testing.T) {
	variant := func(zone string) *machine.Instance {
		instance := instanceWith(tags{ns + "team": "ml"})
		instance.Facts["zone"], instance.Unread = zone, []rules.Fact{{Kind: "tenancy"}}
		return instance
	}
	full := tags{}
	for i := range policy.MaxTagsPerResource {
		full[fmt.Sprint(i)] = ""
	}
	has := tags{caLabel + ns + "team": "ml"}
	for _, test := range []struct {
		rules string
		group tags
		want  string
	}{
		{"", nil, "add label/" + ns + "team=ml"},
		{"", tags{caLabel + ns + "team": "web"}, "change label/" + ns + "team=ml"},
		{"", full, "does not fit"},
		{"{labels: {a: '${arch}'}, annotations: {b: '${tenancy}'}}", has, "add label/a=amd64"},
		{"{labels: {a: '${zone}'}}", has, "label/a is not the same"},
		{"{match: {zone: us-east-1b}, labels: {a: ''}}", has, "label/a is not the same"},
		{"{taints: [{key: a, effect: NO_SCHEDULE}]}", has, "add taint/a=:NoSchedule"},
		{"{taints: [{key: a, effect: NoSchedule}, {key: a, value: b, effect: NoExecute}]}", has, "add taint/a=b:NoExecute; second effect"},
		{"{labels: {a: b}}, {match: {tenancy: {notIn: [host]}}, labels: {a: c}}", has, "tenancy is not known"},
		{"{labels: {a: b}}, {labels: {'${tenancy}': c}}", has, "tenancy is not known"},
		{"{labels: {a: '${tenancy|default:x}'}}, {labels: {a: b}}", has, "add label/a=b; tenancy is not known"},
		{"{match: {tenancy: host, arch: arm64}, labels: {a: b}}", has, ""},
		{"{labels: {" + strings.Repeat("a.", 45) + "a/b: c}}", has, "more than 128 characters"},
	} {
		missing, unknown := Templates(policyOf(t, "rules: ["+test.rules+"]"), test.group, []*machine.Instance{variant("us-east-1a"), variant("us-east-1b")})
		var got []string
		for _, tag := range missing {
			got = append(got, fmt.Sprintf("%s %s=%s", tag.Action, strings.TrimPrefix(tag.Key, policy.NodeTemplatePrefix), tag.Value))
		}
		for _, u := range unknown {
			got = append(got, u.Detail)
		}
		if !slices.EqualFunc(got, strings.FieldsFunc(test.want, func(r rune) bool { return r == ';' }), func(got, want string) bool {
			return strings.Contains(got, strings.TrimSpace(want))
		}) {
			t.Errorf("%s: got %q, want %q", test.rules, got, test.want)
		}
	}
}

func TestTemplatesReplaceTheOldEffectOfATaint(t *testing.T) {
	instance := instanceWith(nil)
	instance.GroupTags = tags{policy.NodeTemplatePrefix + "taint/a": ":NoExecute"}
	p := policyOf(t, "--"+policy.FlagAutoscalerTags, "rules: [{taints: [{key: a, effect: NoSchedule}]}]")
	if got, unknown := Templates(p, instance.GroupTags, []*machine.Instance{instance}); len(got) != 1 || got[0].Value != ":NoSchedule" || len(unknown) > 0 {
		t.Errorf("got %+v and %+v", got, unknown)
	}
}
