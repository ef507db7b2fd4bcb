package forecast

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rules"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/testbed"
)

type tags = map[string]string

func TestTemplates(t *testing.T) {
	variant := func(zone string) *machine.Instance {
		instance := testbed.InstanceWith(tags{keys.Namespace + "team": "ml"})
		instance.Facts["zone"], instance.Unread = zone, []rules.Fact{{Kind: "tenancy"}}
		return instance
	}
	full := tags{}
	for i := range policy.MaxTagsPerResource {
		full[fmt.Sprint(i)] = ""
	}
	has := tags{policy.NodeTemplatePrefix + "label/" + keys.Namespace + "team": "ml"}
	for _, test := range []struct {
		rules string
		group tags
		want  string
	}{
		{"", nil, "add label/" + keys.Namespace + "team=ml"},
		{"", tags{policy.NodeTemplatePrefix + "label/" + keys.Namespace + "team": "web"}, "change label/" + keys.Namespace + "team=ml"},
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
		missing, unknown := Templates(testbed.Policy(t, "rules: ["+test.rules+"]"), test.group, []*machine.Instance{variant("us-east-1a"), variant("us-east-1b")})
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
	instance := testbed.InstanceWith(nil)
	instance.GroupTags = tags{policy.NodeTemplatePrefix + "taint/a": ":NoExecute"}
	p := testbed.Policy(t, "--"+policy.FlagAutoscalerTags, "rules: [{taints: [{key: a, effect: NoSchedule}]}]")
	if got, unknown := Templates(p, instance.GroupTags, []*machine.Instance{instance}); len(got) != 1 || got[0].Value != ":NoSchedule" || len(unknown) > 0 {
		t.Errorf("got %+v and %+v", got, unknown)
	}
}
