package plugin

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/config"
)

func TestValidateTakesEveryKindOfFile(t *testing.T) {
	const rule = "rules: [{labels: {a: b}}]"
	for _, test := range []struct{ content, want string }{
		{rule, "rules: 1"},
		{rule, "needs both"},
		{"nodeLabeler: {allowedPrefixes: [a], maxDisruption: 10%, policy: {" + rule + "}}\nglobal: {}", "rules: 1"},
		{"nodeLabeler:\n  policy: |\n    apiVersion: tags.ec2.aws.amazon.com/v1alpha1\n    kind: NodeLabelerConfiguration\n    " + rule, "rules: 1"},
		{"instanceTagger: {enabled: true, labels: [a, b]}", "instance tags: 2"},
		{"instanceTagger: {labels: [a, b]}", "instance tags: 0"},
		{"serviceAccount: {create: false}", "rules: 0"},
		{"args: [--node-labeler-dryrun]", `did you mean "node-labeler-dry-run"`},
		{"nodeLabeler: {policy: {" + rule + "}}\n---\nnodeLabeler: {policy: {rules: {a: {labels: {c: d}}}}}", "replaces all earlier rules"},
		{"nodelabeler: {}", `did you mean "nodeLabeler"`},
		{"nodeLabeler: {allowedPrefix: [a]}", `did you mean "allowedPrefixes"`},
		{"nodeLabeler: {maxDisruption: lots}", "whole number of Nodes"},
		{"mode: standalone\nnodeLabeler:\n  policy:\n    rules:\n    - labels: {a: '${zon}'}", `file.yaml:5: nodeLabeler.policy.rules[0].labels[a]: unknown fact "zon"`},
		{"nodeLabeler: {policy: {rules: [{labels: {a: 1.10}}]}}", "file.yaml:1: nodeLabeler.policy.rules[0].labels.a: the chart refuses this: got number, want string; put it in quotes"},
		{"nodeLabeler: {policy: {rules: [{labels: {a: no}}]}}", "got boolean, want string; put it in quotes"},
		{"nodeLabeler: {policy: {rules: [{labels: {no: a}}]}}", "does not read no as text"},
		{"nodeLabeler: {policy: {rules: [{labels: {a: }}]}}", `write "" for an empty value`},
		{"nodeLabeler: {policy: {instanceTags: {a: '${zone}'}}}", "instance tags: 0"},
		{"nodeLabeler: {maxDisruption: lots}", "nodeLabeler.maxDisruption"},
		{"args: [--v=2, '--node-labeler-allowed-prefixes=*']", "a bare *"},
		{"rules: [{match: {instance-family: 'g*'}, labels: {a: b}}]", "only like has wildcards"},
		{"rules: [{match: {instance-family: g5.xlarge}, labels: {a: b}}]", `instance-family is always spelt like "g5"`},
		{"rules: [{match: {zone: us-east-1}, labels: {a: b}}]", "never matches"},
	} {
		path := filepath.Join(t.TempDir(), "file.yaml")
		if !strings.HasPrefix(test.content, "rules") && !strings.HasPrefix(test.content, "mode") {
			test.content += "\nmode: in-process"
		}
		if err := os.WriteFile(path, []byte(test.content), 0o600); err != nil {
			t.Fatal(err)
		}
		stdout, stderr, err := execute("", "validate", path)
		if got := fmt.Sprint(stdout, stderr, err); !strings.Contains(got, test.want) {
			t.Errorf("%s: got %q, want %q", test.content, got, test.want)
		}
	}
}

func TestMisspeltCommandGetsACleanSuggestion(t *testing.T) {
	_, _, err := execute("", "plna")
	var printed strings.Builder
	if printError(&printed, err); !strings.HasSuffix(printed.String(), "Did you mean this?\n  plan\n") {
		t.Errorf("got %q", printed.String())
	}
}

func TestValuesFileGivesItsRegionAndItsMistakes(t *testing.T) {
	for values, want := range map[string]string{
		"{standalone: {region: cn-north-1}, nodeLabeler: {nodegroupTags: true}, global: {a: b}}": "arn:aws-cn:eks",
		"nodeLabeler.importTags: [Team]": "no dotted keys",
		"webook: {enabled: true}":        `did you mean "webhook"`,
	} {
		path := filepath.Join(t.TempDir(), "values.yaml")
		if err := os.WriteFile(path, []byte(values), 0o600); err != nil {
			t.Fatal(err)
		}
		if out, _, err := execute("", "iam-policy", "--values", path); !strings.Contains(fmt.Sprint(out, err), want) {
			t.Errorf("%s: got %s%v", values, out, err)
		}
	}
}

func TestEmptyValuesAreNamedAsTheCause(t *testing.T) {
	for _, text := range []string{"null\n", "", "{}"} {
		path := writeFile(t, text)
		if _, _, err := execute("", "validate", "--values", path); err == nil || !strings.Contains(err.Error(), "the values are empty") {
			t.Errorf("%q: validate gave %v", text, err)
		}
		if _, stderr, err := execute("", "iam-policy", "--region=eu-west-1", "--values", path); err != nil || !strings.Contains(stderr, "the values are empty") {
			t.Errorf("%q: iam-policy gave %v and %q", text, err, stderr)
		}
	}
}

func writeFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestMessagesNameWhatTheUserGave(t *testing.T) {
	const instance = `{"InstanceId": "i-01234567", "Tags": [{"Key": "tags.ec2.aws.amazon.com/a", "Value": "--node-labeler-dry-run b"}]}`
	for setting, want := range map[string]string{
		"--values=" + writeFile(t, "nodeLabeler: {importTags: [A]}"): "or set nodeLabeler.sanitizeValues",
		"--node-labeler-import-tags=A":                               "or set --node-labeler-sanitize-values",
	} {
		got, _, err := execute(instance, "plan", "-f", "-", "-o", "json", setting)
		if err != nil || !strings.Contains(got, want) || !strings.Contains(got, `"tagValue": "--node-labeler-dry-run b"`) || strings.Contains(got, "nodeLabeler.dryRun") {
			t.Errorf("%s: got %s%v", setting, got, err)
		}
	}
}

func TestInstanceTagsNeedNoRightWhileTheTaggerIsOff(t *testing.T) {
	for enabled, want := range map[string]bool{"true": true, "false": false} {
		values := writeFile(t, "{instanceTagger: {enabled: "+enabled+"}, nodeLabeler: {clusterID: demo, policy: {instanceTags: {a: '${subnet-tag:A}'}}}}")
		got, _, err := execute("", "iam-policy", "--region=eu-west-1", "--values", values)
		if err != nil || strings.Contains(got, "ec2:CreateTags") != want || strings.Contains(got, "ec2:DescribeSubnets") != want {
			t.Errorf("with the tagger %s: got %s%v", enabled, got, err)
		}
	}
}

func TestLimitIsReadAsHelmReadsIt(t *testing.T) {
	options := config.NewOptions(nil)
	if err := options.ReadValues(writeFile(t, "nodeLabeler: {maxDisruption: 010}")); err != nil || options.MaxDisruption != "8" {
		t.Errorf("got %q, %v", options.MaxDisruption, err)
	}
}
