package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/facts"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rules"
)

const header = "apiVersion: tags.ec2.aws.amazon.com/v1alpha1\nkind: NodeLabelerConfiguration\n"

var testFacts = facts.Specs()

// bracket shows each fact as its name.
func bracket(fact rules.Fact) (string, rules.Presence) {
	return "<" + string(fact.Kind) + fact.Key + ">", rules.Present
}

// loadFile loads content as the file policy.yaml.
func loadFile(t *testing.T, o *Options, content string) (*policy.Policy, error) {
	t.Chdir(t.TempDir())
	if o.ConfigFile = "policy.yaml"; os.WriteFile(o.ConfigFile, []byte(content), 0o600) != nil {
		t.Fatal("cannot write the file")
	}
	return o.Load()
}

func mustLoad(t *testing.T, content string) *policy.Policy {
	t.Helper()
	p, err := loadFile(t, NewOptions(testFacts), content)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// testdata/v1alpha1.yaml has every field of that version, and must never change.
func TestEveryFieldOfV1alpha1Opens(t *testing.T) {
	content, err := os.ReadFile(filepath.Join("testdata", "v1alpha1.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	o := NewOptions(testFacts)
	o.AllowedPrefixes = []string{" from-flag ", ""}
	p, err := loadFile(t, o, string(content))
	if err != nil {
		t.Fatal(err)
	}
	got := []string{fmt.Sprint(p.Allowed, p.Denied, p.Imports, p.AutoscalerTags, p.GroupTags, p.SanitizeValues)}
	show := func(t rules.Template) string { text, _ := t.Expand(bracket); return text }
	for _, rule := range p.Rules {
		got = append(got, fmt.Sprint("match ", rule.Match))
		for _, label := range rule.Labels {
			got = append(got, show(label.Key)+"="+show(label.Value))
		}
		for _, taint := range rule.Taints {
			got = append(got, show(taint.Key)+"="+show(taint.Value)+":"+string(taint.Effect))
		}
	}
	for _, tag := range p.InstanceTags {
		got = append(got, tag.Key+"="+show(tag.Value))
	}
	if diff := cmp.Diff([]string{
		"[{ from-flag false} {node-restriction.kubernetes.io  true}] [{example.com secret- true}] [{Team tags.ec2.aws.amazon.com/team}] true true true",
		"match []",
		"k8s.amazonaws.com/eniConfig=eni-config-<zone>",
		"node-role.kubernetes.io/<tageks:nodegroup-name>=",
		`match [lifecycle must be one of ["spot"] tag:Environment must be one of ["prod" "staging"] arch must be one of ["amd64"]]`,
		"example.com/spot=true:PreferNoSchedule",
		"Architecture=<labelkubernetes.io/arch>",
		"Owner=team <annotationexample.com/owner>",
	}, got); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func TestFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	const clean = header + "sanitizeValues: true\nrules:\n- labels:\n    a: \"true\"\n    b: \"1\"\n    c: \"\"\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	if err != nil {
		t.Fatal(err)
	}
	want := mustLoad(t, clean)
	for name, content := range map[string]string{
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"BOM":              "\ufeff" + clean,
		"UTF-16":           utf16,
		"document markers": "\ufeff---\r\n" + clean + "---\n# nothing more\n",
		"unquoted":         strings.ReplaceAll(clean, `"`, ""),
		"yes":              strings.Replace(clean, "true", "Yes", 1),
		"empty sections":   clean + "  taints:\n  match:\nimportTags:\ninstanceTags: {}\n",
		"JSON":             `{"apiVersion":"tags.ec2.aws.amazon.com/v1alpha1","kind":"NodeLabelerConfiguration","sanitizeValues":true,"rules":[{"labels":{"a":true,"b":1,"c":""}}]}`,
	} {
		if got := mustLoad(t, content); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
}

func TestValuesAreKeptAsTyped(t *testing.T) {
	for _, typed := range []string{"1.10", "010", "no", "On", "1e3", "0x1F", "1_000", "2024-01-02", "null", "12345678901234567890"} {
		p := mustLoad(t, fmt.Sprintf("%srules:\n- match: {'tag:A': [%s]}\n  labels: {%[2]s: %[2]s}\n", header, typed))
		rule := p.Rules[0]
		if got := []string{rule.Match[0].Values[0], rule.Labels[0].Key.Sample(), rule.Labels[0].Value.Sample()}; !reflect.DeepEqual(got, []string{typed, typed, typed}) {
			t.Errorf("%s became %v", typed, got)
		}
	}
}

func TestEveryProblemIsListedByItsPath(t *testing.T) {
	_, err := loadFile(t, NewOptions(testFacts), header+`allowedPrefix: [a]
deniedPrefixes: ['*']
sanitizeValues: maybe
rules:
- labels:
    a: ${zoen}
    b: ${zone
    c: ${label:team}
    node-role.kubernetes.io/master: ""
    kubernetes.io/role: master
    karpenter.sh/${zone}: x
    ${tag:Domain}/x: y
    d: Data Platform
    d: again
    e: [list]
  taint: []
- match: {lifecyle: [spot], lifecycle: [Spot], storage: [ssd], zone: []}
  taints:
  - {key: a, effect: NoSchedul}
  - {key: b}
  - {key: node.cilium.io/agent-not-ready, effect: NoExecute}
  - {key: node-role.kubernetes.io/etcd, effect: NoExecute}
- match: {arch: arm64}
instanceTags:
  Name: ${label:x}
  ${zone}: x
`)
	problems, _ := errors.AsType[Problems](err)
	wants := []string{
		`policy.yaml:3: allowedPrefix: unknown field "allowedPrefix"; did you mean "allowedPrefixes"?`,
		`policy.yaml:4: deniedPrefixes[0]: a bare *`,
		`policy.yaml:5: sanitizeValues: expected true or false`,
		`policy.yaml:8: rules[0].labels[a]: unknown fact "zoen"; did you mean "zone"?`,
		`policy.yaml:9: rules[0].labels[b]: unclosed ${`,
		`policy.yaml:10: rules[0].labels[c]: label: exists only under instanceTags`,
		`policy.yaml:11: rules[0].labels[node-role.kubernetes.io/master]: the key is protected`,
		`policy.yaml:12: rules[0].labels[kubernetes.io/role]: the key is protected`,
		`policy.yaml:13: rules[0].labels[karpenter.sh/${zone}]: the key is protected`,
		`policy.yaml:14: rules[0].labels[${tag:Domain}/x]: the domain of a key must be literal`,
		`policy.yaml:15: rules[0].labels[d]: invalid value "Data Platform"`,
		`policy.yaml:16: rules[0].labels[d]: is already set on line 15`,
		`policy.yaml:17: rules[0].labels[e]: expected a single value`,
		`policy.yaml:18: rules[0].taint: unknown field "taint"; did you mean "taints"?`,
		`policy.yaml:19: rules[1].match[lifecyle]: unknown fact "lifecyle"; did you mean "lifecycle"?`,
		`policy.yaml:19: rules[1].match[lifecycle][0]: unknown lifecycle "Spot"; did you mean "spot"?`,
		`policy.yaml:19: rules[1].match[storage][0]: unknown storage "ssd"`,
		`policy.yaml:19: rules[1].match[zone]: has no values`,
		`policy.yaml:21: rules[1].taints[0].effect: unknown effect "NoSchedul"; did you mean "NoSchedule"?`,
		`policy.yaml:22: rules[1].taints[1].effect: is required`,
		`policy.yaml:23: rules[1].taints[2]: the key is a startup or lifecycle taint`,
		`policy.yaml:24: rules[1].taints[3]: the key is protected`,
		`policy.yaml:25: rules[2]: the rule has neither labels nor taints`,
		`policy.yaml:28: instanceTags[${zone}]: a tag key must be literal`,
		`policy.yaml:27: instanceTags[Name]: tag "Name" is reserved`,
	}
	if len(problems) != len(wants) {
		t.Fatalf("want %d problems, got %v", len(wants), err)
	}
	for i, want := range wants {
		if !strings.HasPrefix(problems[i], want) {
			t.Errorf("got  %s\nwant %s", problems[i], want)
		}
	}
}

func TestUnusableFilesSayWhy(t *testing.T) {
	bomb := header + "rules:\n- &r\n  match: {zone: [" + strings.Repeat("a,", 2000) + "a]}\n  labels: {a: b}\n" + strings.Repeat("- *r\n", 2000)
	for want, content := range map[string]string{
		"is empty":                      "# only a comment\n",
		"larger than 1 MiB":             header + strings.Repeat("#", maxFileSize),
		"a second YAML":                 header + "---\n" + header,
		"apiVersion: is required":       "kind: NodeLabelerConfiguration\n",
		"unknown apiVersion":            strings.Replace(header, "v1alpha1", "v2", 1),
		"expected a mapping":            "- a\n",
		"needs quotes":                  header + "rules: [{labels: {a: ${zone}}}]\n",
		"line 4 is indented with a tab": header + "rules:\n\t- labels: {}\n",
		"line 1 is a Markdown fence":    "```yaml\n" + header + "```\n",
		"line 1 has a no-break space":   strings.Replace(header, " ", "\u00a0", 1),
		"as a type":                     header + "rules: [{labels: {a: !Ref b}}]\n",
		"merge keys":                    header + "rules:\n- &a {labels: {a: b}}\n- <<: *a\n",
		"expands to more than":          bomb,
	} {
		if _, err := loadFile(t, NewOptions(testFacts), content); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("got %.300v, want one line with %q", err, want)
		}
	}
}

func TestTaggerMayNotWriteKeysThatOthersTrust(t *testing.T) {
	const policy = header + "allowedPrefixes: [example.com/]\nimportTags: [Team]\nrules: [{match: {'tag:Env': prod}, labels: {a: '${tag:Tier}'}}]\ninstanceTags: {Loop: '${tag:Source}'}"
	load := func(key string) error {
		o := NewOptions(testFacts)
		o.TaggerLabels = []string{"label=" + key}
		_, err := loadFile(t, o, policy)
		return err
	}
	for _, key := range []string{
		"aws:x", "AWS:x", "eks:nodegroup-name", "Name", "KubernetesCluster", "kubernetes.io/cluster/other", "k8s.io/role/master",
		"k8s.io/cluster-autoscaler/node-template/label/x", "kops.k8s.io/instancegroup", "karpenter.sh/nodepool", "karpenter.k8s.aws/ec2nodeclass",
		"ebs.csi.aws.com/cluster", keys.Namespace + "x", "example.com/x", "Team", "Env", "Tier", "Source", "Loop",
	} {
		if err := load(key); err == nil || !strings.Contains(err.Error(), fmt.Sprintf("%q", key)) {
			t.Errorf("%s: got %v, want an error that names it", key, err)
		}
	}
	for _, key := range []string{"Cost Center", "team", "kubernetes.io/arch", "example.org/x"} {
		if err := load(key); err != nil {
			t.Errorf("%s: %v", key, err)
		}
	}
}

func TestFileCannotExpandIntoEndlessWork(t *testing.T) {
	long := strings.Repeat("x", 200_000)
	for want, content := range map[string]string{
		"expands to more than 64 MiB": "importTags: [&a " + long + strings.Repeat(", *a", 50_000) + "]",
		"inside its own anchor":       "rules: &a [*a]",
		"at least 200 problems":       "rules:\n- match:\n    ? tag:" + long + "\n    : [" + strings.Repeat("[], ", 100_000) + "]",
	} {
		_, err := loadFile(t, NewOptions(testFacts), header+content)
		if err == nil || !strings.Contains(err.Error(), want) || len(err.Error()) > 1<<20 {
			t.Errorf("got %.200v, want %q", err, want)
		}
	}
}
