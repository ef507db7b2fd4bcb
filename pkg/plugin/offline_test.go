package plugin

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode"

	"github.com/google/go-cmp/cmp"
	textunicode "golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"
)

const allowRoles = "--node-labeler-allowed-prefixes=node-role.kubernetes.io/"

// execute runs the plugin. These tests never give it a cluster or AWS to reach.
func execute(stdin string, args ...string) (stdout, stderr string, err error) {
	var out, errOut bytes.Buffer
	cmd := newCommand()
	cmd.SetArgs(args)
	cmd.SetIn(strings.NewReader(stdin))
	cmd.SetOut(&out)
	cmd.SetErr(&errOut)
	err = cmd.Execute()
	return out.String(), errOut.String(), err
}

func sample(t testing.TB, name string) string {
	data, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func utf16Of(t *testing.T, text string, order textunicode.Endianness) string {
	encoded, err := textunicode.UTF16(order, textunicode.UseBOM).NewEncoder().String(strings.ReplaceAll(text, "\n", "\r\n"))
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

func TestOfflinePlanReadsEveryFormAlike(t *testing.T) {
	const want = `NODE                        SOURCE                                       TARGET                                             RESULT
ip-10-0-1-10.ec2.internal   node-role.kubernetes.io/master=              label node-role.kubernetes.io/master=              protected
ip-10-0-1-10.ec2.internal   tags.ec2.aws.amazon.com/team=Data Platform   label tags.ec2.aws.amazon.com/team=Data Platform   invalid value
ip-10-0-1-10.ec2.internal   tags.ec2.aws.amazon.com/version=1.10         label tags.ec2.aws.amazon.com/version=1.10         add
i-0fedcba9876543210         -                                            -                                                  unknown: the instance is terminated, not running yet, or not in the files
`
	asJSON, asYAML := sample(t, "instances.json"), sample(t, "instances.yaml")
	var parts struct {
		Reservations []struct{ Instances json.RawMessage }
	}
	if err := json.Unmarshal([]byte(asJSON), &parts); err != nil {
		t.Fatal(err)
	}
	for name, input := range map[string]string{
		"JSON":                  asJSON,
		"YAML":                  asYAML,
		"yaml-stream":           "- " + strings.ReplaceAll(asYAML, "\n", "\n  "),
		"BOM":                   "\ufeff" + asJSON,
		"PowerShell":            utf16Of(t, asJSON, textunicode.LittleEndian),
		"PowerShell YAML":       utf16Of(t, asYAML, textunicode.LittleEndian),
		"big-endian":            utf16Of(t, asJSON, textunicode.BigEndian),
		"--query":               "[" + string(parts.Reservations[0].Instances) + "]",
		"a flat state":          strings.Replace(asJSON, `{"Code": 48, "Name": "terminated"}`, `"terminated"`, 1),
		"a state code as text":  strings.Replace(asJSON, `"Code": 48`, `"Code": "48"`, 1),
		"other fields reshaped": strings.Replace(asJSON, `"2026-01-02T03:04:05+00:00"`, `1767323045, "SecurityGroups": ["sg-1"]`, 1),
		"appended twice":        asJSON + asJSON,
	} {
		got, _, err := execute(input, "plan", "-f", "-", allowRoles)
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}
}

func TestOfflinePlanSaysWhatItLacks(t *testing.T) {
	args := []string{"plan", "-f", "testdata/instances.json", "--node-labeler-cluster-autoscaler-tags", "--node-labeler-config=../../docs/recipes/storage.yaml"}
	if _, warnings, err := execute("", args...); err != nil || !strings.Contains(warnings, "describe-auto-scaling-groups") || !strings.Contains(warnings, "describe-instance-types") {
		t.Errorf("got %q, %v", warnings, err)
	}
	got, warnings, err := execute(`
{"AutoScalingGroups": [{"AutoScalingGroupName": "web", "AvailabilityZones": ["us-east-1a"], "Instances": [{"InstanceId": "i-0000000000000dead"}],
  "Tags": [{"Key": "k8s.io/cluster-autoscaler/node-template/taint/web", "Value": ":NoExecute"}]}]}
{"InstanceTypes": [{"InstanceType": "m5d.large", "InstanceStorageSupported": true}]}`, append(args, "-f", "-")...)
	if err != nil || strings.Contains(warnings, "warning") || !strings.Contains(got, "taint web:NoExecute") || !strings.Contains(got, "storage=instance-store") || strings.Contains(got, "dead") {
		t.Errorf("got %s%s%v", got, warnings, err)
	}
	if _, warnings, _ := execute(`{"Reservations": [], "NextToken": "x"}`, "plan", "-f", "-"); !strings.Contains(warnings, "NextToken") {
		t.Errorf("got %q", warnings)
	}
}

func TestOfflinePlanTakesSubnetsAndNodegroups(t *testing.T) {
	rules := filepath.Join(t.TempDir(), "policy.yaml")
	if err := os.WriteFile(rules, []byte(`{apiVersion: tags.ec2.aws.amazon.com/v1alpha1, kind: NodeLabelerConfiguration,
  rules: [{labels: {eni: '${subnet-tag:eniConfig|default:none}', team: '${nodegroup-tag:Team|default:none}', gpus: '${gpu-count}', cpus: '${vcpus}'}}]}`), 0o600); err != nil {
		t.Fatal(err)
	}
	const instance = `{"InstanceId": "i-01234567", "SubnetId": "subnet-1", "InstanceType": "g5.xlarge",
  "Tags": [{"Key": "eks:cluster-name", "Value": "prod"}, {"Key": "eks:nodegroup-name", "Value": "ml"}]}`
	got, warnings, err := execute(instance, "plan", "-f", "-", "--node-labeler-config", rules)
	if err != nil || got != "" || !strings.Contains(warnings, "describe-subnets") || !strings.Contains(warnings, "aws eks describe-nodegroup") {
		t.Errorf("without their output, got %s%s%v", got, warnings, err)
	}
	outputs := []string{
		instance,
		`{"Subnets": [{"SubnetId": "subnet-1", "State": "available", "Tags": [{"Key": "eniConfig", "Value": "pods-a"}]}]}`,
		`{"nodegroup": {"nodegroupName": "ml", "clusterName": "prod", "createdAt": "2026-01-02T03:04:05+00:00", "instanceTypes": ["g5.xlarge"], "tags": {"Team": "ML"}}}`,
		`{"InstanceTypes": [{"InstanceType": "g5.xlarge", "GpuInfo": {"Gpus": [{"Name": "A10G", "Count": 1, "MemoryInfo": {"SizeInMiB": 24576}}]}}]}`,
	}
	for _, input := range []string{strings.Join(outputs, "\n"), "---\n" + strings.Join(outputs, "\n---\n")} {
		got, warnings, err := execute(input, "plan", "-f", "-", "--node-labeler-config", rules)
		if err != nil || strings.Contains(warnings, "warning") || !strings.Contains(got, "eni=pods-a") || !strings.Contains(got, "team=ML") || !strings.Contains(got, "gpus=1") ||
			strings.Contains(got, "cpus=") {
			t.Errorf("got %s%s%v", got, warnings, err)
		}
	}
}

var badDumps = map[string]string{
	`{"AutoScalingGroups": [{"AutoScalingGroupName": "web"}]}`: `add the output of "aws ec2 describe-instances"`,
	" \n":                             "it is empty",
	`{"Reservations": [{"Instances"`:  "cut short",
	"{\n\"Reservations\": [,]}":       "line 2",
	`{"Buckets": []}`:                 "not the output of aws ec2 describe-instances",
	`["i-01234567"]`:                  "not the output of aws ec2 describe-instances",
	"RESERVATIONS\t111122223333\tr-1": "not the output of aws ec2 describe-instances",
	`{"InstanceId": "i-01234567", "Tags": [{"Key": "a", "Value": 1.10}]}`: "Tags.Value holds a JSON number",
}

func TestBadDumpsSayWhy(t *testing.T) {
	for input, want := range badDumps {
		if _, _, err := execute(input, "plan", "-f", "-"); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%q: got %v, want one line with %q", input, err, want)
		}
	}
}

func hasControl(text string) bool {
	return strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && (unicode.IsControl(r) || r == '\u202e') })
}

func TestTagTextCannotInjectTerminalEscapes(t *testing.T) {
	const value = "\x1b]0;title\a\x1b[2J\u009b31m\x7f\u202e\r\nforged\trow \U000e0001"
	quoted, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	input := `{"InstanceId": "i-01234567", "Tags": [{"Key": "tags.ec2.aws.amazon.com/a", "Value": ` + string(quoted) + `}]}`
	table, _, err := execute(input, "plan", "-f", "-")
	if err != nil || hasControl(table) || strings.Count(table, "\n") != 2 {
		t.Errorf("got %q, %v", table, err)
	}
	for _, format := range []string{"json", "yaml"} {
		text, _, err := execute(input, "plan", "-f", "-", "-o", format)
		unmarshal := json.Unmarshal
		if format == "yaml" {
			unmarshal = func(data []byte, into any) error { return yaml.Unmarshal(data, into) }
		}
		var doc planDocument
		if err != nil || hasControl(text) || unmarshal([]byte(text), &doc) != nil || doc.Nodes[0].Entries[0].TagValue != value {
			t.Errorf("%s: got %q, %v", format, text, err)
		}
	}
}

func FuzzOfflinePlan(f *testing.F) {
	f.Add(sample(f, "instances.json"))
	f.Add(sample(f, "instances.yaml"))
	for input := range badDumps {
		f.Add(input)
	}
	f.Fuzz(func(t *testing.T, input string) {
		if stdout, stderr, _ := execute(input, "plan", "-f", "-", allowRoles); hasControl(stdout + stderr) {
			t.Errorf("printed %q", stdout+stderr)
		}
	})
}

func TestEveryRecipeIsValid(t *testing.T) {
	recipes, _ := filepath.Glob("../../docs/recipes/*.yaml")
	page, err := os.ReadFile("../../docs/recipes.md")
	if err != nil || len(recipes) == 0 {
		t.Fatalf("found %v, %v", recipes, err)
	}
	for _, recipe := range recipes {
		args := []string{"validate", recipe}
		if strings.Contains(string(page), filepath.Base(recipe)+")*") {
			// The page marks those that are a part of the values.
			args = []string{"validate", "--values", recipe, "--values", writeFile(t, "mode: in-process")}
		}
		if _, _, err := execute("", args...); err != nil {
			t.Error(err)
		}
		if !bytes.Contains(page, []byte("(recipes/"+filepath.Base(recipe)+")")) {
			t.Errorf("docs/recipes.md does not link to %s", recipe)
		}
	}
}

func TestIAMPolicyNamesTheRegionsPartition(t *testing.T) {
	for region, want := range map[string]string{
		"eu-west-1": "aws", "cn-north-1": "aws-cn", "us-gov-west-1": "aws-us-gov", "eusc-de-east-1": "aws-eusc", "us-isob-east-1": "aws-iso-b",
	} {
		got, _, err := execute("", "iam-policy", "--region="+region, "--instance-tagger-labels=a", "--node-labeler-cluster-id=demo")
		if err != nil || !strings.Contains(got, "arn:"+want+":ec2") {
			t.Errorf("%s: got %s, %v", region, got, err)
		}
	}
}

// The AWS CLI writes these values without quotes, although Kubernetes' YAML takes them for booleans.
func TestSavedYAMLKeepsATagThatLooksLikeABoolean(t *testing.T) {
	for _, value := range []string{"no", "On", "y"} {
		got, _, err := execute("InstanceId: i-01234567\nTags:\n- Key: tags.ec2.aws.amazon.com/a\n  Value: "+value, "plan", "-f", "-")
		if err != nil || !strings.Contains(got, "label tags.ec2.aws.amazon.com/a="+value) {
			t.Errorf("%s: got %s%v", value, got, err)
		}
	}
}
