package config

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rules"
)

// addBody reads the body of a policy file without touching the disk.
func addBody(body string) (*draft, Problems) {
	var found Problems
	p := &draft{}
	p.addFile(&found, source{name: "f", data: []byte(body), headless: true}, testFacts)
	return p, found
}

func ruleWith(match string) string { return "rules:\n- match: {" + match + "}\n  labels: {a: b}\n" }

// operatorCases has values that each match Accepts, and after the slash some that it
// refuses. A dash stands for an absent fact.
var operatorCases = map[string]string{
	"'tag:A': a":                               "a / b -",
	"'tag:A': {in: [a, b]}":                    "a b / c -",
	"'tag:A': {notIn: [a, b]}":                 "c A - / a b",
	"'tag:A': {notIn: a, exists: true}":        "b / a -",
	"'tag:A': {exists: no}":                    "- / a",
	`'tag:A': {like: ["g*", "p?d", "a.b\\*"]}`: `g g5 g/x p4d a.b\x / p4dn pd ag axb\ -`,
	"'tag:A': {min: 2, max: 10}":               "2 9 10 2.5 / 1 11 x NaN -",
	"gpu-count: {min: 1}":                      "1 8 / 0",
	"gpu-name: [A10G, Radeon Pro V520]":        "a10g radeon-pro-v520 / t4 -",
	"efa: True":                                "true / false",
}

func TestOperators(t *testing.T) {
	for match, cases := range operatorCases {
		p, problems := addBody(ruleWith(match))
		if len(problems)+len(p.warnings) > 0 {
			t.Fatal(problems, p.warnings)
		}
		accepted, refused, _ := strings.Cut(cases, " / ")
		for want, values := range map[bool]string{true: accepted, false: refused} {
			for value := range strings.FieldsSeq(values) {
				if got := !slices.ContainsFunc(p.Rules[0].Match, func(c rules.Condition) bool {
					holds, _ := c.Holds(func(rules.Fact) (string, rules.Presence) { return value, rules.PresentIf(value != "-") })
					return !holds
				}); got != want {
					t.Errorf("%s on %q: got %t", match, value, got)
				}
			}
		}
	}
}

var ruleMistakes = map[string]string{
	ruleWith("vcpus: {gte: 4}"):                                       `f:2: rules[0].match[vcpus].gte: unknown operator "gte"; did you mean "min"?`,
	ruleWith("zone: {not_in: [a]}"):                                   `did you mean "notIn"?`,
	ruleWith("zone: {nin: [a]}"):                                      `did you mean "notIn"?`,
	ruleWith("zone: {notLike: [a]}"):                                  `(valid: in, notIn, like, exists, min, max)`,
	ruleWith("vcpus: {gt: 4}"):                                        `(valid: in,`,
	ruleWith("memory-mib: {min: 16Gi}"):                               `rules[0].match[memory-mib].min: expected a number with no unit`,
	ruleWith("zone: {min: 1}"):                                        "zone is not a number",
	ruleWith("zone: {}"):                                              "has no values",
	ruleWith("zone: {notIn: []}"):                                     "has no values",
	ruleWith("'tag:A': {exists: }"):                                   "expected true or false",
	ruleWith("lifecycle: {notIn: [Spot]}"):                            `did you mean "spot"?`,
	ruleWith("zone: {like: " + strings.Repeat("a", 5000) + "}"):       "more than 4096 bytes",
	"rules: [{annotations: {'${zone}': a}}]":                          "must be literal",
	"rules: [{annotations: {'a b': a}}]":                              "invalid key",
	"rules: [{annotations: {a: " + strings.Repeat("a", 1<<15) + "}}]": "at most 16 KiB",
	"rules: [{name: a, labels: {a: b}}, {name: a, labels: {a: b}}]":   "rules[1].name: rules[0] has this name too",
	`rules: [{name: "\e[2J", labels: {a: b}}]`:                        "one line",
}

var ruleWarnings = map[string]string{
	ruleWith("instance-family: [g*]"):                                            `write {like: ["g*"]}`,
	ruleWith("instance-family: {notIn: [g*]}"):                                   "list each value to exclude",
	ruleWith("instance-family: {like: [g5.*]}"):                                  `always spelt like "g5"`,
	ruleWith("instance-type: {like: [g5]}"):                                      `always spelt like "g5.xlarge"`,
	ruleWith("instance-family: {like: '^g[0-9]'}"):                               "regular expression",
	ruleWith("platform: {like: mac*}"):                                           "one of linux, windows",
	ruleWith("gpu-count: {exists: true}"):                                        "write {min: 1}",
	ruleWith("gpu-count: [one]"):                                                 "never matches",
	ruleWith("vcpus: {min: 8, max: 4}"):                                          "no value meets",
	ruleWith("'tag:A': {exists: false, in: [a]}"):                                "no value meets",
	ruleWith("'tag:A': {in: [a], notIn: [a]}"):                                   "no value meets",
	ruleWith("efa: {notIn: [true, false]}"):                                      "no value meets",
	ruleWith("'tag:A|lower': a"):                                                 "a match has no filters",
	"rules: [{labels: {a: '${tag:A|sanitise}'}}]":                                `did you mean "sanitize"?`,
	"instanceTags: {a: '${tag:A|lowercase}'}":                                    `did you mean "lower"?`,
	"rules: [{labels: {a: '${tag:A|default:No Team}'}}]":                         `its default gives "a=No Team"`,
	"rules: [{labels: {'node-role.kubernetes.io/${tag:A|default:master}': ''}}]": "protected",
}

func TestMistakesInRulesAreNamed(t *testing.T) {
	for body, want := range ruleMistakes {
		if _, problems := addBody(body); len(problems) != 1 || !strings.Contains(problems[0], want) {
			t.Errorf("%.80q: got %.300q, want one problem with %q", body, problems, want)
		}
	}
	for body, want := range ruleWarnings {
		if p, problems := addBody(body); len(problems) > 0 || len(p.warnings) != 1 || !strings.Contains(p.warnings[0], want) {
			t.Errorf("%q: got %q and %q, want one warning with %q", body, problems, p.warnings, want)
		}
	}
}

func TestProtectedAnnotations(t *testing.T) {
	for key, protected := range map[string]bool{
		"volumes.kubernetes.io/controller-managed-attach-detach": true, "alpha.kubernetes.io/provided-node-ip": true,
		"kubeadm.alpha.kubernetes.io/cri-socket": true, "CSI.volume.kubernetes.io/nodeid": true, keys.Namespace + "record": true,
		"cluster-autoscaler.kubernetes.io/scale-down-disabled": false, "karpenter.sh/do-not-disrupt": false, "Example.com/Owner": false,
	} {
		if _, problems := addBody(fmt.Sprintf("rules: [{annotations: {%s: 'any text'}}]", key)); len(problems) > 0 != protected {
			t.Errorf("%s: got %q", key, problems)
		}
	}
}

// No file panics, and no condition holds or fails for a fact that is unread.
func FuzzRules(f *testing.F) {
	for match := range operatorCases {
		f.Add(ruleWith(match), "g5")
	}
	for body := range ruleWarnings {
		f.Add(body, "8")
	}
	f.Fuzz(func(t *testing.T, body, value string) {
		p, problems := addBody(body)
		if len(problems) > 0 {
			return
		}
		for _, rule := range p.Rules {
			for _, c := range rule.Match {
				if holds, decided := c.Holds(func(rules.Fact) (string, rules.Presence) { return value, rules.Unread }); holds || decided {
					t.Errorf("%s was decided", c)
				}
				if _, decided := c.Holds(func(rules.Fact) (string, rules.Presence) { return value, rules.Present }); !decided {
					t.Errorf("%s was not decided for %q", c, value)
				}
			}
		}
	})
}
