package explain

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rules"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/testbed"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/wanted"
)

const role, allow = "node-role.kubernetes.io/", "--" + policy.FlagAllowedPrefixes + "="

type tags = map[string]string

func adviceOn(t *testing.T, key, value string, args ...string) string {
	return Unselected(testbed.Policy(t, args...), &machine.Instance{Tags: tags{key: value}})[0].Detail
}

func TestAdvisedFlagWorksWhenItIsPastedIntoAShell(t *testing.T) {
	for _, key := range []string{
		"Team", "example.com/team", role + "gpu", role + "master", "Cost Center", "aws:cloudformation:stack-name", "k8s.io/role/node",
		"a,b", `say "hi"`, "it's", "$HOME `id` !!", "a=b", "*", "équipe", "dotted.key",
	} {
		flag, _, _ := strings.Cut(adviceOn(t, key, "x"), " would ")
		typed, err := exec.CommandContext(t.Context(), "sh", "-c", "printf %s "+flag).Output()
		if err != nil {
			t.Fatalf("%s: %v", flag, err)
		}
		want := wanted.For(testbed.Policy(t, string(typed)), testbed.NodeName, machine.Reads{Current: testbed.InstanceWith(tags{key: "x"})})
		if given := slices.Collect(want.Slots()); len(given) != 1 {
			t.Errorf("%q: %s gives %v", key, flag, given)
		}
	}
}

func TestAdviceNamesWhatElseIsInTheWay(t *testing.T) {
	const importTeam = "--node-labeler-import-tags=Team"
	for _, test := range []struct{ key, value, arg, want string }{
		{"Team ", "x", importTeam, `ends with a space, so it is not the "Team"`},
		{"team", "x", importTeam, `letter case from the "Team"`},
		{"env", "x", "rules: [{match: {'tag:Env': x}, labels: {a: b}}]", `letter case from the "Env"`},
		{"Example.com/a", "x", allow + "example.com", `letter case from the "example.com/a"`},
		{" " + keys.Namespace + "a", "x", importTeam, "starts or ends with a space"},
		{"Owner ", "x", importTeam, "no flag can name"},
		{"Owner", "a b", importTeam, "sanitize-values"},
		{"Owner", "日本", importTeam, "no letter or digit"},
		{"Owner", "x", "--node-labeler-denied-prefixes=" + keys.Namespace, "is denied"},
		{"Owner", "x", "--instance-tagger-labels=a=Owner", "the tagger writes"},
	} {
		if got := adviceOn(t, test.key, test.value, test.arg); !strings.Contains(got, test.want) {
			t.Errorf("%+v: got %q", test, got)
		}
	}
}

func TestExplainNamesTheRuleAndTheCondition(t *testing.T) {
	p := testbed.Policy(t, `rules:
- {name: big, match: {'tag:Size': {min: 8}}, labels: {a: b}}
- {match: {'subnet-tag:A': {exists: false}}, labels: {a: b}}
- {match: {'subnet-tag:A': a, 'tag:A': {like: 'a*'}}, labels: {a: b}}
- {annotations: {a: '${tag:A}', b: '${subnet-tag:A|default:a}'}}`)
	instance := testbed.InstanceWith(tags{"Size": "4"})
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
