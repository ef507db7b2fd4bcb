package config_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/testbed"
)

func TestWarningsOfFactsThatChange(t *testing.T) {
	const limit, taint = "--node-labeler-max-disruption=10%", "{match: {outdated: true}, taints: [{key: old, effect: PreferNoSchedule}]}"
	approve := func(entry string) string { return "--node-labeler-approved-changes=" + entry }
	for _, test := range []struct {
		flags       []string
		rules, want string
	}{
		{nil, "{match: {health: impaired}, taints: [{key: a, effect: NoExecute}]}", "rules[0].taints[0]: the taint depends on a fact that changes"},
		{nil, "{taints: [{key: a, value: '${maintenance}', effect: NoExecute}]}", "use NoSchedule"},
		{nil, "{match: {lifecycle: spot}, taints: [{key: a, effect: NoExecute}]}", ""},
		{nil, taint, ""},
		{[]string{limit}, taint, `add "old:PreferNoSchedule" to`},
		{[]string{"--node-labeler-max-pool-disruption=1"}, taint, `add "old:PreferNoSchedule" to`},
		{[]string{limit, approve("old:PreferNoSchedule-")}, taint, "would pause"},
		{[]string{limit, approve("old:NoSchedule")}, taint, "would pause"},
		{[]string{limit, approve("old:PreferNoSchedule")}, taint, ""},
		{[]string{limit}, "{labels: {old: '${outdated}'}}", `add "old=*" to`},
		{[]string{limit, approve("old=*")}, "{labels: {old: '${outdated}'}}", ""},
		{[]string{limit, approve("old=false")}, "{labels: {old: '${outdated}'}}", "would pause"},
		{[]string{"--node-labeler-resync-period=0"}, taint, "read once and not followed"},
		{[]string{limit}, "{match: {outdated: true}, labels: {old: a}}", ""},
		{[]string{limit}, "{labels: {old: b}}, {match: {outdated: true}, labels: {old: a}}", `add "old=a" to`},
	} {
		got := fmt.Sprint([]string(testbed.Policy(t, append(test.flags, "rules: ["+test.rules+"]")...).Warnings))
		if !strings.Contains(got, test.want) || test.want == "" && got != "[]" {
			t.Errorf("%v %s: got %s", test.flags, test.rules, got)
		}
	}
}
