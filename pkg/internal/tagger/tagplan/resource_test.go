package tagplan

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rules"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/testbed"
)

func TestOneTag(t *testing.T) {
	p := testbed.Policy(t, "--instance-tagger-labels=k")
	value := func(v string) tags {
		if v == "-" {
			return nil
		}
		return tags{"k": v}
	}
	// "-" is absent, and a claim of "a<x" says that a replaced x. In "a,b", b was tried too.
	claims := func(text string) Claims {
		if text == "-" {
			return Claims{}
		}
		values, old, replaced := strings.Cut(text, "<")
		value, other, tried := strings.Cut(values, ",")
		claim := Claim{Value: value}
		if replaced {
			claim.Replaced = &old
		}
		if tried {
			claim.Tried = []string{other}
		}
		return Claims{"k": claim}
	}
	for _, test := range []struct{ label, actual, claim, write, remove, record string }{
		{"a", "-", "-", "a", "-", "a"},
		{"a", "a", "-", "-", "-", "-"},
		{"a", "a", "a", "-", "-", "a"},
		{"b", "a", "a", "b", "-", "a,b"},
		{"b", "b", "a,b", "-", "-", "b"},
		{"-", "b", "a,b", "-", "b", "a,b"},
		{"b", "b", "a", "-", "-", "b"},
		{"a", "x", "a", "a", "-", "a"},
		{"a", "x", "-", "a", "-", "a<x"},
		{"a", "", "-", "a", "-", "a<"},
		{"b", "a", "a<x", "b", "-", "a,b<x"},
		{"a", "y", "a<x", "a", "-", "a<x"},
		{"-", "a", "a<x", "x", "-", "a<x"},
		{"-", "x", "a<x", "-", "-", "-"},
		{"-", "x", "x<x", "-", "-", "-"},
		{"-", "a", "a", "-", "a", "a"},
		{"-", "", "", "-", "", ""},
		{"-", "x", "a", "-", "-", "-"},
		{"-", "a", "-", "-", "-", "-"},
		{"-", "-", "a", "-", "-", "-"},
	} {
		node := nodeWith(value(test.label))
		got := ForResource(p, Input{
			Sources:  Sources{Node: node, Instance: instanceWith(nil)},
			Resource: Resource{Type: policy.ResourceInstance}, Actual: value(test.actual), Claims: claims(test.claim),
		})
		if fmt.Sprint(got.Writes(), got.Delete) != fmt.Sprint(value(test.write), value(test.remove)) || !reflect.DeepEqual(got.Claims, claims(test.record)) {
			t.Errorf("%+v: got %+v", test, got)
		}
	}
}

func TestInheritedKeys(t *testing.T) {
	instance := instanceWith(tags{"Own": "x"})
	instance.Related = map[rules.FactKind]map[string]string{
		rules.FactGroupTag:     {"Team": "group", "Name": "n", "kubernetes.io/cluster/other": "owned", "eks:nodegroup-name": "a", "Fixed": "group"},
		rules.FactNodegroupTag: {"Team": "pool", "billing:code": "7", "karpenter.sh/discovery": "a"},
	}
	for patterns, want := range map[string]string{
		"*":         "map[Fixed:mine Team:group billing:code:7]",
		"Name,Te?m": "map[Fixed:mine Name:n Team:group]",
		"billing:*": "map[Fixed:mine billing:code:7]",
		"team":      "map[Fixed:mine]",
	} {
		p := testbed.Policy(t, "--instance-tagger-inherit-tags="+patterns, "instanceTags: {Fixed: mine}")
		if got := ForResource(p, Input{Sources: Sources{Instance: instance}}).Create; fmt.Sprint(got) != want {
			t.Errorf("%s: got %v, want %s", patterns, got, want)
		}
	}
}

func TestOnlyASealedRecordCanRemoveOrChooseAGuardedTag(t *testing.T) {
	p := testbed.Policy(t, "--instance-tagger-inherit-tags=Team", "--instance-tagger-labels=job")
	record := Record{
		Claims: map[string]Claims{"i-1": {"Team": {Value: "a"}, "job": {Value: "b", Replaced: new("c")}}}, PodLabels: map[string]string{"k": "v"},
	}
	node := record.On(p, nodeWith(nil))
	const stored = `{"version":1,"tags":{"i-1":{"Team":"a","job":"b"}},"replaced":{"i-1":{"job":"c"}},"podLabels":{"k":"v"}}`
	if got, _ := ReadRecord(p, node); !reflect.DeepEqual(got, record) || node.Annotations[policy.TagRecordAnnotation] != stored ||
		node.Labels[policy.TagSealLabel] != "3c90dd02afd50bc0c4bf399232f9eea3" {
		t.Errorf("read %+v from %v and %v", got, node.Annotations, node.Labels)
	}

	node.Annotations[policy.TagRecordAnnotation] = strings.Replace(stored, `"c"`, `"forged"`, 1)
	if got, _ := ReadRecord(p, node); !reflect.DeepEqual(got, Record{Claims: map[string]Claims{"i-1": {"job": {Value: "b"}}}, Doubted: map[string][]string{"i-1": {"Team"}}}) {
		t.Errorf("believed %+v", got)
	}
	node.Annotations[policy.TagRecordAnnotation] = `{"version":2}`
	if _, known := ReadRecord(p, node); !known {
		t.Error("a forged version stopped the tagger")
	}
}

func TestAtTheLimitTheSameKeysFit(t *testing.T) {
	actual := tags{"aws:uncounted": "x", "d": "old"}
	for i := range 47 {
		actual[fmt.Sprint("theirs", i)] = "x"
	}
	for _, order := range []string{"a,b,c,d", "d,c,b,a"} {
		got := ForResource(testbed.Policy(t, "--instance-tagger-labels="+order), Input{
			Sources: Sources{Node: nodeWith(tags{"a": "1", "b": "1", "c": "1", "d": "1"}), Instance: instanceWith(nil)}, Resource: Resource{Type: policy.ResourceInstance}, Actual: actual,
		})
		if fmt.Sprint(got.Create) != "map[a:1 b:1 d:1]" || len(got.Delete) != 0 || len(got.Problems) != 1 {
			t.Errorf("%s: got %+v", order, got)
		}
	}
}

func TestRecordOfVersion1(t *testing.T) {
	// This is on users' Nodes. It must never change.
	const tagRecordV1 = `{"version":1,"tags":{"i-0123456789abcdef0":{"Team":"ml"}}}`

	node, p := nodeWith(nil), testbed.Policy(t, "--instance-tagger-labels=team=Team")
	node.Annotations[policy.TagRecordAnnotation] = tagRecordV1
	if record, known := ReadRecord(p, node); !known || record.Claims["i-0123456789abcdef0"]["Team"].Value != "ml" || keys.Differs(node, record.On(p, node)) {
		t.Errorf("read the tagger's record as %v", record)
	}
	node.Annotations[policy.TagRecordAnnotation] = `{"version":2,"tags":[]}`
	if _, known := ReadRecord(p, node); known {
		t.Error("a newer record of the tagger's was taken as known")
	}
}

type tags = map[string]string

func instanceWith(more tags) *machine.Instance {
	instance := &machine.Instance{ID: "i-0123456789abcdef0", Tags: tags{"kubernetes.io/cluster/demo": "owned"}}
	maps.Copy(instance.Tags, more)
	return instance
}

func nodeWith(labels tags) *v1.Node {
	return &v1.Node{ObjectMeta: metav1.ObjectMeta{Labels: labels, Annotations: tags{}}}
}

func TestSomeoneElsesValueOfATagThatTheLabelerReadsStays(t *testing.T) {
	const inherit = "--instance-tagger-inherit-tags=Team"
	const rule = "rules: [{labels: {team: '${tag:Team}'}}]"
	ours := Claims{"Team": {Value: "old"}}
	for name, test := range map[string]struct {
		reader   string
		resource policy.ResourceType
		actual   tags
		claims   Claims
		written  bool
	}{
		"read by a rule":          {reader: rule, actual: tags{"Team": "finance"}},
		"read by a match":         {reader: "rules: [{match: {'tag:Team': a}, taints: [{key: a, effect: NoSchedule}]}]", actual: tags{"Team": "finance"}},
		"imported":                {reader: "importTags: [Team]", actual: tags{"Team": "finance"}},
		"copied":                  {reader: "allowedPrefixes: [Team]", actual: tags{"Team": ""}},
		"ours, and edited since":  {reader: rule, actual: tags{"Team": "finance"}, claims: ours},
		"ours":                    {reader: rule, actual: tags{"Team": "old"}, claims: ours, written: true},
		"absent":                  {reader: rule, written: true},
		"on a volume":             {reader: rule, resource: policy.ResourceVolume, actual: tags{"Team": "finance"}, written: true},
		"read only on the group":  {reader: "rules: [{labels: {team: '${group-tag:Team}'}}]", actual: tags{"Team": "finance"}, written: true},
		"read only by the tagger": {reader: "instanceTags: {Copy: '${tag:Team}'}", actual: tags{"Team": "finance"}, written: true},
	} {
		instance := instanceWith(nil)
		instance.Related = map[rules.FactKind]tags{rules.FactGroupTag: {"Team": "ml"}}
		got := ForResource(testbed.Policy(t, inherit, test.reader), Input{
			Sources:  Sources{Node: nodeWith(nil), Instance: instance},
			Resource: Resource{Type: cmp.Or(test.resource, policy.ResourceInstance)}, Actual: test.actual, Claims: test.claims,
		})
		if test.written && (got.Create["Team"] != "ml" || len(got.Problems) > 0) {
			t.Errorf("%s: the tag is not written: %+v", name, got)
		}
		if !test.written && (len(got.Changes) > 0 || len(got.Problems) != 1 || len(got.Claims) != len(test.claims)) {
			t.Errorf("%s: want no write, one problem and the same claims, but got %+v", name, got)
		}
	}
}
