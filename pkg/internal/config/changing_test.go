package config_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/testbed"
)

func TestWarningsOfFactsThatChange(t *testing.T) {
	const taint = "{match: {outdated: true}, taints: [{key: old, effect: PreferNoSchedule}]}"
	for _, test := range []struct {
		flags       []string
		rules, want string
	}{
		{nil, "{match: {health: impaired}, taints: [{key: a, effect: NoExecute}]}", "rules[0].taints[0]: the taint depends on a fact that changes"},
		{nil, "{taints: [{key: a, value: '${maintenance}', effect: NoExecute}]}", "use NoSchedule"},
		{nil, "{match: {lifecycle: spot}, taints: [{key: a, effect: NoExecute}]}", ""},
		{nil, taint, ""},
		{nil, "{labels: {old: '${outdated}'}}", ""},
		{[]string{"--node-labeler-resync-period=0"}, taint, "read once and not followed"},
	} {
		got := fmt.Sprint(testbed.Policy(t, append(test.flags, "rules: ["+test.rules+"]")...).Warnings)
		if !strings.Contains(got, test.want) || test.want == "" && got != "[]" {
			t.Errorf("%v %s: got %s", test.flags, test.rules, got)
		}
	}
}
