package rules_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/facts"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rules"
)

var templates = map[string]string{
	"":                              "",
	"plain $ and }":                 "plain $ and }",
	"eni-${zone}":                   "eni-<zone>",
	"${arch}${ zone }.x":            "<arch><zone>.x",
	"${tag:eks:nodegroup-name}":     "<tageks:nodegroup-name>",
	"${tag:example.com/a b}":        "<tagexample.com/a b>",
	"${tag:A B|sanitize|lower}":     "taga-b",
	"${ tag:A | lower }":            "<taga>",
	"${tag:A|B}":                    "<tagA|B>",
	"${tag:A|B|lower}":              "<taga|b>",
	"${tag:A|lower|B}":              "<tagA|lower|B>",
	"${tag:|lower}":                 "<tag|lower>",
	"${tag:absent|default:A:b}":     "A:b",
	"${tag:absent|lower|default:A}": "A",
	"${tag:absent|default:A|lower}": "a",
	"a${tag:absent|default:}":       "a",
	"a${tag:unread|default:b}":      "",
	"${subnet-tag:eniConfig}":       "<subnet-tageniConfig>",
	"${zone|lowr}":                  `error: unknown filter "lowr"; did you mean "lower"?`,
	"${zone|default=a}":             `error: did you mean "default:a"?`,
	"${zone|upper}":                 "error: (valid: lower, sanitize, default:TEXT)",
	"${zone":                        "error: unclosed ${",
	"${tag:${zone}}":                "error: unclosed ${",
	"${}":                           "error: unknown fact",
	"${zoen}":                       `error: did you mean "zone"?`,
	"${instance_type}":              `error: did you mean "instance-type"?`,
	"${tags:Team}":                  `error: did you mean "tag:Team"?`,
	"${zone:a}":                     "error: unknown fact",
	"${tag}":                        "error: write tag:KEY",
	"${label:team}":                 "error: only under instanceTags",
	"${annotation:example.io/x}":    "error: only under instanceTags",
}

func bracket(fact rules.Fact) (string, rules.Presence) {
	if presence, special := map[string]rules.Presence{"absent": rules.Absent, "unread": rules.Unread}[fact.Key]; special {
		return "", presence
	}
	return "<" + string(fact.Kind) + fact.Key + ">", rules.Present
}

func TestSuggestionsDoWhatWasMeant(t *testing.T) {
	for typed, want := range map[string]string{
		"gpu":                      `"gpu-count" or "gpu-name" or "gpu-manufacturer" or "gpu-memory-mib"`,
		"gpus":                     `"gpu-count"`,
		"cpu-count":                `"vcpus"`,
		"memory":                   `"memory-mib"? (it is in MiB)`,
		"memory-gib":               `"memory-mib"? (it is in MiB)`,
		"nic-manufacturer":         "",
		"vpc-name":                 "",
		"ena":                      "",
		"az":                       `"zone"`,
		"family":                   `"instance-family"`,
		"subnet":                   `"subnet-id"`,
		"subnet:eniConfig":         `"subnet-tag:eniConfig"`,
		"subnetTag:eniConfig":      `"subnet-tag:eniConfig"`,
		"asg-tag:Team":             `"group-tag:Team"`,
		"node-group-tag:Team":      `"nodegroup-tag:Team"`,
		"nodegroup":                `"tag:eks:nodegroup-name"`,
		"label:kubernetes.io/arch": `"arch"`,
		"vpc-tag:Team":             "",
		"owner":                    "",
	} {
		_, err := rules.Scope{Facts: facts.Specs()}.ParseFact(typed)
		if _, got, _ := strings.Cut(fmt.Sprint(err), "did you mean "); err == nil || strings.TrimSuffix(got, "?") != want {
			t.Errorf("%s: got %v, want the suggestion %s", typed, err, want)
		}
	}
}

func TestTemplates(t *testing.T) {
	for text, want := range templates {
		template, err := rules.Scope{Facts: facts.Specs()}.ParseTemplate(text)
		got, _ := template.Expand(bracket)
		if cause, fails := strings.CutPrefix(want, "error: "); fails != (err != nil) || fails && !strings.Contains(err.Error(), cause) || !fails && got != want {
			t.Errorf("%q: got %q, %v; want %q", text, got, err, want)
		}
	}
}

// A key template never takes a fact from the Node, and knows all that it can yield.
func FuzzTemplate(f *testing.F) {
	for text := range templates {
		f.Add(text, "value")
	}
	f.Add("example.com/a${zone}a${arch}a", "a")
	f.Add("${tag:x}", "node-role.kubernetes.io/master")
	f.Fuzz(func(t *testing.T, text, value string) {
		template, err := rules.Scope{Facts: facts.Specs()}.ParseKeyTemplate(text)
		if err != nil {
			return
		}
		if _, presence := template.Expand(func(rules.Fact) (string, rules.Presence) { return "", rules.Unread }); len(template.Facts()) > 0 && presence != rules.Unread {
			t.Errorf("%q has a value although its facts are unread", text)
		}
		key, _ := template.Expand(func(fact rules.Fact) (string, rules.Presence) {
			if fact.IsFromNode() {
				t.Errorf("%q reads the Node", text)
			}
			return value, rules.Present
		})
		wantDomain, _ := keys.Split(template.Sample())
		if domain, _ := keys.Split(key); template.KeepsDomain(key) && (domain != wantDomain || !template.CouldYieldKey(key)) {
			t.Errorf("%q with %q gave %q", text, value, key)
		}
	})
}
