package policy

import (
	"strings"
	"testing"
)

var templates = map[string]string{
	"":                           "",
	"plain $ and }":              "plain $ and }",
	"eni-${zone}":                "eni-<zone>",
	"${arch}${ zone }.x":         "<arch><zone>.x",
	"${tag:eks:nodegroup-name}":  "<tageks:nodegroup-name>",
	"${tag:example.com/a b}":     "<tagexample.com/a b>",
	"${zone":                     "error: unclosed ${",
	"${tag:${zone}}":             "error: unclosed ${",
	"${}":                        "error: unknown fact",
	"${zoen}":                    `error: did you mean "zone"?`,
	"${instance_type}":           `error: did you mean "instance-type"?`,
	"${tags:Team}":               `error: did you mean "tag:Team"?`,
	"${zone:a}":                  "error: unknown fact",
	"${tag}":                     "error: write tag:KEY",
	"${label:team}":              "error: only under instanceTags",
	"${annotation:example.io/x}": "error: only under instanceTags",
}

func bracket(fact Fact) (string, bool) { return "<" + string(fact.Kind) + fact.Key + ">", true }

func TestTemplates(t *testing.T) {
	for text, want := range templates {
		template, err := scope{facts: TestFacts}.parseTemplate(text)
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
		template, err := scope{facts: TestFacts}.parseKeyTemplate(text)
		if err != nil {
			return
		}
		key, _ := template.Expand(func(fact Fact) (string, bool) {
			if fact.Kind == FactLabel || fact.Kind == FactAnnotation {
				t.Errorf("%q reads the Node", text)
			}
			return value, true
		})
		wantDomain, _ := splitKey(template.sample())
		if domain, _ := splitKey(key); template.KeepsDomain(key) && (domain != wantDomain || !template.couldYieldKey(key)) {
			t.Errorf("%q with %q gave %q", text, value, key)
		}
	})
}
