package plugin

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

func TestOfflinePlanKnowsTheFactsThatChange(t *testing.T) {
	const id = `"InstanceId": "i-0123456789abcdef0"`
	// Each output is the name of a list, and its one item.
	outputs := [][2]string{
		{"InstanceStatuses", `{` + id + `, "SystemStatus": {"Status": "impaired"}, "Events": [
			{"Code": "instance-stop", "Description": "[Completed] Stop", "NotBefore": "2027-01-01T00:00:00+00:00"},
			{"Code": "system-reboot", "Description": "Reboot", "NotBefore": "2027-01-03T00:00:00.000Z"}]}`},
		{"CapacityReservations", `{"CapacityReservationId": "cr-1", "InstanceType": "p5.48xlarge", "EndDate": "2027-01-02T01:00:00+00:00"}`},
		{"Instances", `{` + id + `, "InstanceType": "p5.48xlarge", "InstanceLifecycle": "capacity-block", "CapacityReservationId": "cr-1",
			"Tags": [{"Key": "aws:autoscaling:groupName", "Value": "ml"}, {"Key": "eks:cluster-name", "Value": "demo"}]}`},
		{"AutoScalingGroups", `{"AutoScalingGroupName": "ml", "LaunchTemplate": {"LaunchTemplateId": "lt-1", "Version": "$Latest"},
			"Instances": [{` + id + `, "LaunchTemplate": {"LaunchTemplateId": "lt-1", "Version": "3"}}]}`},
		{"LaunchTemplates", `{"LaunchTemplateId": "lt-1", "DefaultVersionNumber": 3, "LatestVersionNumber": 4}`},
		{"cluster", `{"name": "demo", "tags": {"Env": "prod"}}`},
	}
	write := func(text string) string {
		path := filepath.Join(t.TempDir(), "file")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	plan := []string{"plan", "--values", write(`nodeLabeler: {clusterID: demo, policy: {rules: [{labels: {
  a: "${maintenance}.${health}.${deadline}.${outdated}.${cluster-tag:Env}"}}]}}`)}

	for name, form := range map[string]func(list, item string) string{
		"JSON":      func(list, item string) string { return `{"` + list + `": [` + item + `]}` },
		"a --query": func(_, item string) string { return "[" + item + "]" },
		"YAML": func(list, item string) string {
			text, _ := yaml.JSONToYAML([]byte(`{"` + list + `": [` + item + `]}`))
			return string(text)
		},
	} {
		args := plan
		for _, output := range outputs {
			args = append(args, "-f", write(form(output[0], output[1])))
		}
		stdout, stderr, err := execute("", args...)
		if err != nil || !strings.Contains(stdout, "a=system-reboot.impaired.1798848000.true.prod ") || strings.Contains(stderr, "warning") {
			t.Errorf("%s: got %v\n%s%s", name, err, stdout, stderr)
		}
	}

	stdout, stderr, err := execute("", append(plan, "-f", write(outputs[2][1]))...)
	if err != nil || !strings.Contains(stdout, "unknown: outdated is unread") || !strings.Contains(stderr, "aws ec2 describe-instance-status") {
		t.Errorf("with only the instance: got %v\n%s%s", err, stdout, stderr)
	}
}
