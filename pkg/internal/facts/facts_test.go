package facts_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/facts"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/instances"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/metrics"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rules"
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
	id := machine.InstanceID(aws.Launch(fakeaws.Instance{
		Type: "p4d.24xlarge", Zone: "us-east-1b", Group: "web", Nodegroup: "ml",
		Platform: "windows", Tenancy: "dedicated", PlacementGroup: "racks", Partition: 3, Reservation: "cr-1", Profile: "gpu",
	}).ID)
	for _, resource := range []string{fakeaws.Subnet, "web", fakeaws.NodegroupID("ml"), fakeaws.ClusterResource} {
		aws.Tag(resource, fakeaws.Tags{"K": resource})
	}
	body := "rules:\n- labels:\n"
	for _, spec := range facts.Specs() {
		fact := rules.Fact{Kind: spec.Kind}
		if spec.Keyed {
			fact.Key = "K"
		}
		body += fmt.Sprintf("    %s: ${%s}\n", spec.Kind, fact)
	}
	snapshots, err := instances.ReadOnce(t.Context(), testbed.Client(aws, metrics.New()), testbed.Policy(t, "--node-labeler-cluster-id=demo", body), []machine.InstanceID{id}, func(string, int, int) {})
	if err != nil {
		t.Fatal(err)
	}
	want := map[rules.FactKind]string{
		"instance-id": string(id), "instance-type": "p4d.24xlarge", "instance-family": "p4d", "instance-size": "24xlarge", "arch": "amd64",
		"zone": "us-east-1b", "zone-id": "use1-az6", "region": "us-east-1", "subnet-id": fakeaws.Subnet, "vpc-id": fakeaws.VPC,
		"image-id": "ami-0123456789abcdef0", "lifecycle": "on-demand", "storage": "instance-store", "autoscaling-group": "web",
		"platform": "windows", "tenancy": "dedicated", "placement-group": "racks", "placement-partition": "3", "capacity-reservation-id": "cr-1", "instance-profile": "gpu",
		"vcpus": "96", "memory-mib": "1179648", "instance-store-gb": "8000", "gpu-count": "8", "gpu-name": "a100", "gpu-manufacturer": "nvidia", "neuron-count": "0", "efa": "true",
		"cpu-manufacturer": "intel", "hypervisor": "nitro", "gpu-memory-mib": "40960", "network-mbps": "400000", "ebs-mbps": "650", "health": "ok",
	}
	related := map[rules.FactKind]map[string]string{
		"subnet-tag": {"K": fakeaws.Subnet}, "group-tag": {"K": "web"}, "nodegroup-tag": {"K": fakeaws.NodegroupID("ml")}, "cluster-tag": {"K": fakeaws.ClusterResource},
	}
	if diff := cmp.Diff(related, snapshots[id].Current.Related); diff != "" {
		t.Error(diff)
	}
	if value, merged := snapshots[id].Current.AllTags()["K"]; merged {
		t.Errorf("naming one tag of %s made all of them the instance's", value)
	}
	if diff := cmp.Diff(want, snapshots[id].Current.Facts); diff != "" {
		t.Error(diff)
	}
}

func TestPolicyNeedsOnlyTheSourcesThatItUses(t *testing.T) {
	for arg, want := range map[string]string{
		"--node-labeler-import-tags=Team":                                                        "[instance]",
		"--node-labeler-cluster-autoscaler-tags":                                                 "[instance Auto Scaling group]",
		"rules: [{labels: {a: '${zone-id}'}}]":                                                   "[instance zone]",
		"--node-labeler-nodegroup-tags":                                                          "[instance node group]",
		"rules: [{labels: {a: '${tenancy}${tag:A}'}}]":                                           "[instance]",
		"rules: [{match: {'subnet-tag:A': {exists: true}}, annotations: {a: '${group-tag:A}'}}]": "[instance subnet Auto Scaling group]",
		"rules: [{labels: {a: '${health}'}}]":                                                    "[instance instance status]",
		"rules: [{labels: {a: '${deadline}'}}]":                                                  "[instance instance status Capacity Block]",
		"rules: [{labels: {a: '${outdated}'}}]":                                                  "[instance Auto Scaling group launch template]",
		"instanceTags: {a: '${cluster-tag:A}'}":                                                  "[instance EKS cluster]",
		"instanceTags: {a: '${storage}'}":                                                        "[instance instance type]",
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

func TestUnknownTypeCostsOnlyItsOwnInstances(t *testing.T) {
	aws := fakeaws.New()
	good, bad := machine.InstanceID(aws.Launch(fakeaws.Instance{}).ID), machine.InstanceID(aws.Launch(fakeaws.Instance{Type: fakeaws.UnknownType}).ID)
	p := testbed.Policy(t, "rules: [{labels: {a: '${vcpus}'}}]")
	snapshots, err := instances.ReadOnce(t.Context(), testbed.Client(aws, metrics.New()), p, []machine.InstanceID{good, bad}, func(string, int, int) {})
	if err != nil || snapshots[good].Current == nil || snapshots[bad].Err == nil {
		t.Errorf("got %+v, %v", snapshots, err)
	}
}
