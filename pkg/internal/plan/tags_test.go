package plan

import (
	"fmt"
	"testing"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
)

func TestOneTag(t *testing.T) {
	p := policyOf(t, "--instance-tagger-labels=k")
	value := func(v string) tags {
		if v == "-" {
			return nil
		}
		return tags{"k": v}
	}
	// "-" is absent.
	for _, test := range []struct{ label, actual, written, create, remove, record string }{
		{"a", "-", "-", "a", "-", "a"},
		{"a", "a", "-", "-", "-", "-"},
		{"a", "a", "a", "-", "-", "a"},
		{"b", "a", "a", "b", "-", "a"},
		{"b", "b", "a", "-", "-", "b"},
		{"a", "x", "a", "a", "-", "a"},
		{"a", "x", "-", "a", "-", "a"},
		{"-", "a", "a", "-", "a", "a"},
		{"-", "", "", "-", "", ""},
		{"-", "x", "a", "-", "-", "-"},
		{"-", "a", "-", "-", "-", "-"},
		{"-", "-", "a", "-", "-", "-"},
	} {
		node := nodeWith()
		node.Labels = value(test.label)
		got := ForResource(p, TagInput{
			Node: node, Instance: instanceWith(nil), Resource: Resource{Type: policy.ResourceInstance}, Actual: value(test.actual), Written: value(test.written),
		})
		if fmt.Sprint(got.Create, got.Delete, got.Written) != fmt.Sprint(value(test.create), value(test.remove), value(test.record)) {
			t.Errorf("%+v: got %+v", test, got)
		}
	}
}

func TestAtTheLimitTheSameKeysFit(t *testing.T) {
	actual := tags{"aws:uncounted": "x", "d": "old"}
	for i := range 47 {
		actual[fmt.Sprint("theirs", i)] = "x"
	}
	for _, order := range []string{"a,b,c,d", "d,c,b,a"} {
		got := ForResource(policyOf(t, "--instance-tagger-labels="+order), TagInput{
			Node: nodeWith("a=1", "b=1", "c=1", "d=1"), Instance: instanceWith(nil), Resource: Resource{Type: policy.ResourceInstance}, Actual: actual,
		})
		if fmt.Sprint(got.Create) != "map[a:1 b:1 d:1]" || len(got.Delete) != 0 || len(got.Problems) != 1 {
			t.Errorf("%s: got %+v", order, got)
		}
	}
}
