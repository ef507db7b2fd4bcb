package instances

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/metrics"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
)

// startAWS points the SDK at a new fake, and away from the user's own settings.
func startAWS(t *testing.T) *fakeaws.Server {
	aws := fakeaws.Start()
	t.Cleanup(aws.Close)
	for _, setting := range os.Environ() {
		if name, _, _ := strings.Cut(setting, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	for _, setting := range fakeaws.Env(aws.URL()) {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv(name, value)
	}
	return aws
}

func clientFor(t *testing.T, cloudConfig string) (*Client, error) {
	path := filepath.Join(t.TempDir(), "cloud.conf")
	if err := os.WriteFile(path, []byte(cloudConfig), 0o600); err != nil {
		t.Fatal(err)
	}
	config, err := ReadConfig(path)
	if err != nil {
		return nil, err
	}
	return NewClient(t.Context(), config, &policy.Policy{GroupTags: true}, metrics.New())
}

func mustClient(t *testing.T, cloudConfig string) *Client {
	t.Helper()
	client, err := clientFor(t, cloudConfig)
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func launch(aws *fakeaws.Server, n int, template fakeaws.Instance) []plan.InstanceID {
	ids := make([]plan.InstanceID, n)
	for i := range ids {
		ids[i] = plan.InstanceID(aws.Launch(template).ID)
	}
	return ids
}

// firstAttempts leaves out the SDK's retries. On a busy machine, an answer with
// no latency at all sometimes meets a connection that the client has closed.
func firstAttempts(aws *fakeaws.Server) []fakeaws.Call {
	return slices.DeleteFunc(aws.Calls(), func(call fakeaws.Call) bool {
		return !strings.HasPrefix(call.Header.Get("Amz-Sdk-Request"), "attempt=1;")
	})
}

func TestOneBadIDCostsOnlyItself(t *testing.T) {
	for _, bad := range []plan.InstanceID{"i-0000000000000dead", "i-0123456789"} {
		for _, vague := range []bool{false, true} {
			for _, position := range []int{0, 2} {
				t.Run(fmt.Sprint(bad, vague, position), func(t *testing.T) {
					aws := startAWS(t)
					aws.Set(fakeaws.Knobs{VagueErrors: vague})
					good := launch(aws, 2, fakeaws.Instance{})
					results := mustClient(t, "").Describe(t.Context(), slices.Insert(slices.Clone(good), position, bad), 0)
					if results[good[0]].Err != nil || results[good[1]].Err != nil || !errors.Is(results[bad].Err, ErrNotVisible) {
						t.Errorf("got %v, %v and, for the bad one, %+v", results[good[0]].Err, results[good[1]].Err, results[bad])
					}
					if calls := aws.Calls(); len(calls) != 2 {
						t.Errorf("want 2 calls, got %+v", calls)
					}
				})
			}
		}
	}
}

func TestHiddenInstanceIsFoundBesideAMissingOne(t *testing.T) {
	aws := startAWS(t)
	hidden := launch(aws, 1, fakeaws.Instance{Hidden: true})[0]
	if result := mustClient(t, "").Describe(t.Context(), []plan.InstanceID{"i-0000000000000dead", hidden}, 0)[hidden]; result.Err != nil {
		t.Error(result.Err)
	}
}

func TestInstancesThatSayNothingAreNotVisible(t *testing.T) {
	aws := startAWS(t)
	client := mustClient(t, "")
	for state, visible := range map[string]bool{"running": true, "stopped": true, "pending": false, "shutting-down": false, "terminated": false} {
		ids := launch(aws, 1, fakeaws.Instance{State: state})
		if result := client.Describe(t.Context(), ids, 0)[ids[0]]; (result.Err == nil) != visible {
			t.Errorf("%s: %+v", state, result)
		}
	}
}

func TestNothingIsSentWithAnEmptyList(t *testing.T) {
	aws := startAWS(t)
	client := mustClient(t, "")
	client.Describe(t.Context(), nil, 0)
	if _, err := client.ResourceTags(t.Context(), nil); err != nil {
		t.Error(err)
	}
	if err := client.DeleteTags(t.Context(), []string{aws.Launch(fakeaws.Instance{}).ID}, nil); err == nil {
		t.Error("DeleteTags without tags was accepted")
	}
	if calls := aws.Calls(); len(calls) > 0 {
		t.Errorf("made the calls %+v", calls)
	}
}

func TestDeleteTagsSparesAnotherValue(t *testing.T) {
	aws := startAWS(t)
	id := aws.Launch(fakeaws.Instance{Tags: fakeaws.Tags{"a": "changed", "b": ""}}).ID
	if err := mustClient(t, "").DeleteTags(t.Context(), []string{id}, map[string]string{"a": "", "b": ""}); err != nil {
		t.Fatal(err)
	}
	if _, kept := aws.TagsOf(id)["b"]; kept || aws.TagsOf(id)["a"] != "changed" {
		t.Errorf("left %v", aws.TagsOf(id))
	}
}

func TestFiveThousandInstancesTakeFewCalls(t *testing.T) {
	aws := startAWS(t)
	var ids []plan.InstanceID
	for group := range 250 {
		ids = append(ids, launch(aws, 20, fakeaws.Instance{Group: fmt.Sprint("group-", group)})...)
	}
	for id, result := range mustClient(t, "").Describe(t.Context(), ids, 0) {
		if result.Err != nil || result.Instance.GroupTags == nil {
			t.Fatalf("%s: %+v", id, result)
		}
	}
	if calls := len(firstAttempts(aws)); calls != 13 {
		t.Errorf("made %d calls, want 10 for the instances and 3 for the groups", calls)
	}
}

func TestCloudConfigIsHonoured(t *testing.T) {
	aws, other := startAWS(t), fakeaws.Start()
	defer other.Close()
	ids := launch(other, 1, fakeaws.Instance{Group: "web"})
	client := mustClient(t, fmt.Sprintf(`[Global]
Zone = eu-west-1a
Region = us-west-2
RoleARN = arn:aws:iam::111122223333:role/ccm
SourceARN = arn:aws:eks:eu-west-1:111122223333:cluster/demo
UnknownKey = ignored
[ServiceOverride "1"]
Service = EC2
Region = eu-west-1
URL = %s
SigningRegion = signing-1
SigningName = ec2
[ServiceOverride "2"]
Service = Auto Scaling
Region = eu-west-1
URL = %[1]s
SigningRegion = signing-1
`, other.URL()))
	if result := client.Describe(t.Context(), ids, 0)[ids[0]]; result.Err != nil || client.Region() != "eu-west-1" {
		t.Fatalf("got %v in %s", result.Err, client.Region())
	}

	if calls := aws.Calls(); len(calls) != 1 || calls[0].Action != "AssumeRole" ||
		calls[0].Header.Get("x-amz-source-account") != "111122223333" || !strings.HasSuffix(calls[0].Header.Get("x-amz-source-arn"), "cluster/demo") {
		t.Errorf("the default endpoint got %+v, want one AssumeRole with the source headers", calls)
	}
	for _, call := range other.Calls() {
		if signature := call.Header.Get("Authorization"); !strings.Contains(signature, fakeaws.AssumedAccessKey) || !strings.Contains(signature, "/signing-1/") {
			t.Errorf("%s was signed with %s", call.Action, signature)
		}
	}
}

func TestBadAWSSettingsSayWhy(t *testing.T) {
	startAWS(t)
	t.Setenv("AWS_REGION", "")
	for want, cloudConfig := range map[string]string{
		"set AWS_REGION":           "",
		"not an AWS zone":          "[Global]\nZone = nowhere",
		"RoleARN":                  "[Global]\nRegion = us-east-1\nRoleARN = ccm",
		"reading the cloud config": "Region = us-east-1",
	} {
		if _, err := clientFor(t, cloudConfig); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
