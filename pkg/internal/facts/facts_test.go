package facts_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/facts"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/instances"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/metrics"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/testbed"
	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
)

func read(t *testing.T, aws *fakeaws.Server, ids ...string) facts.Answers {
	t.Helper()
	answers, err := facts.Instance.Read(t.Context(), testbed.Client(aws, metrics.New()), testbed.Policy(t), ids)
	if err != nil {
		t.Fatal(err)
	}
	return answers
}

func TestEveryFact(t *testing.T) {
	aws := fakeaws.New()
	id := plan.InstanceID(aws.Launch(fakeaws.Instance{Type: "m5d.large", Zone: "us-east-1b", Group: "web"}).ID)
	body := "rules:\n- labels:\n"
	for _, spec := range facts.Specs() {
		body += fmt.Sprintf("    %s: ${%[1]s}\n", spec.Kind)
	}
	snapshots, err := instances.ReadOnce(t.Context(), testbed.Client(aws, metrics.New()), testbed.Policy(t, body), []plan.InstanceID{id}, func(string, int, int) {})
	if err != nil {
		t.Fatal(err)
	}
	want := map[policy.FactKind]string{
		"instance-id": string(id), "instance-type": "m5d.large", "instance-family": "m5d", "arch": "amd64",
		"zone": "us-east-1b", "zone-id": "use1-az6", "region": "us-east-1", "subnet-id": fakeaws.Subnet, "vpc-id": fakeaws.VPC,
		"image-id": "ami-0123456789abcdef0", "lifecycle": "on-demand", "storage": "instance-store", "autoscaling-group": "web",
	}
	if diff := cmp.Diff(want, snapshots[id].Current.Facts); diff != "" {
		t.Error(diff)
	}
}

func TestPolicyNeedsOnlyTheSourcesThatItUses(t *testing.T) {
	for arg, want := range map[string]string{
		"--node-labeler-import-tags=Team":        "[instance]",
		"--node-labeler-cluster-autoscaler-tags": "[instance Auto Scaling group]",
		"rules: [{labels: {a: '${zone-id}'}}]":   "[instance zone]",
		"instanceTags: {a: '${storage}'}":        "[instance instance type]",
	} {
		var names []string
		for _, source := range facts.UsedBy(testbed.Policy(t, arg)) {
			names = append(names, source.Name)
		}
		if got := fmt.Sprint(names); got != want {
			t.Errorf("%s: got %s, want %s", arg, got, want)
		}
	}
}

func TestOneBadIDCostsOnlyItself(t *testing.T) {
	for _, bad := range []string{"i-0000000000000dead", "i-0123456789"} {
		for _, vague := range []bool{false, true} {
			for _, position := range []int{0, 2} {
				aws := fakeaws.New()
				aws.Set(fakeaws.Knobs{VagueErrors: vague})
				good := []string{aws.Launch(fakeaws.Instance{}).ID, aws.Launch(fakeaws.Instance{}).ID}
				answers := read(t, aws, slices.Insert(slices.Clone(good), position, bad)...)
				if answers[good[0]] == nil || answers[good[1]] == nil || len(answers) != 2 || len(aws.Calls()) != 2 {
					t.Errorf("%s at %d, vague=%t: got %v after %d calls", bad, position, vague, answers, len(aws.Calls()))
				}
			}
		}
	}
}

func TestHiddenInstanceIsFoundBesideAMissingOne(t *testing.T) {
	aws := fakeaws.New()
	hidden := aws.Launch(fakeaws.Instance{Hidden: true}).ID
	if read(t, aws, "i-0000000000000dead", hidden)[hidden] == nil {
		t.Error("the hidden instance was not found")
	}
}

func TestInstancesThatSayNothingHaveNoAnswer(t *testing.T) {
	aws := fakeaws.New()
	for state, want := range map[string]bool{"running": true, "stopped": true, "pending": false, "shutting-down": false, "terminated": false} {
		id := aws.Launch(fakeaws.Instance{State: state}).ID
		if _, got := read(t, aws, id)[id]; got != want {
			t.Errorf("%s: has an answer is %t", state, got)
		}
	}
}
