package config

import (
	"fmt"
	"strings"
	"testing"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
)

func TestWhichTagsMayBeWritten(t *testing.T) {
	for _, test := range []struct{ inherit, tags, want string }{
		{tags: "Name: '${instance-id}', Team: '${group-tag:Team}', Copy: '${tag:Name}'"},
		{inherit: "Team,Name,billing:*, *", tags: "Job: '${pod-label:job}'"},
		{tags: "Name: '${pod-label:job}'", want: "reserved for values from AWS"},
		{tags: "Team: '${pod-label:job}'", want: "could choose labels"},
		{tags: "'eks:x': '${pod-label:job}'", want: "reserved"},
		{tags: "KubernetesCluster: fixed", want: "reserved"},
		{tags: "Job: '${pod-label:a b}'", want: "no pod-label can have the key"},
		{tags: "Job: '${pod:job}'", want: `did you mean "pod-label:job"`},
		{tags: "Team: '${tag:Team}'", want: "would read itself"},
		{tags: "A: '${tag:B}', B: 'x${tag:A}'", want: "would read itself"},
		{inherit: "Team", tags: "Team: fixed", want: "already set by --" + policy.FlagTaggerInherit},
		{inherit: "kubernetes.io/cluster/*", want: "reserved"},
		{inherit: "aws:*", want: "reserved"},
		{inherit: "Team=Owner", want: "keeps its key"},
	} {
		o := NewOptions(testFacts)
		o.TaggerInherit = strings.Split(test.inherit, ",")
		_, err := loadFile(t, o, header+"importTags: [Team]\ninstanceTags: {"+test.tags+"}")
		if (err == nil) != (test.want == "") || !strings.Contains(fmt.Sprint(err), test.want) {
			t.Errorf("%+v: got %v", test, err)
		}
	}
}

func TestPodLabelNeverDecidesALabel(t *testing.T) {
	if _, problems := addBody("rules: [{labels: {a: '${pod-label:job}'}}]"); len(problems) != 1 || !strings.Contains(problems[0], "only under instanceTags") {
		t.Errorf("got %q", problems)
	}
}
