package awsapi

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/metrics"
	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

// startAWS points the SDK at a new fake, and away from the user's own settings.
func startAWS(t *testing.T) *fakeaws.Server {
	aws := fakeaws.Start()
	t.Cleanup(aws.Close)
	setEnv(t, fakeaws.Env(aws.URL()))
	return aws
}

func setEnv(t *testing.T, settings []string) {
	for _, setting := range os.Environ() {
		if name, _, _ := strings.Cut(setting, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv(name, value)
	}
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
	return config.Connect(t.Context(), metrics.New())
}

func mustClient(t *testing.T, cloudConfig string) *Client {
	t.Helper()
	client, err := clientFor(t, cloudConfig)
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func TestNothingIsSentWithAnEmptyList(t *testing.T) {
	aws := startAWS(t)
	client := mustClient(t, "")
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

func TestCloudConfigIsHonoured(t *testing.T) {
	aws, other := startAWS(t), fakeaws.Start()
	defer other.Close()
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
	_, ec2Err := client.ResourceTags(t.Context(), []string{"vol-01234567"})
	_, groupErr := client.AutoScaling.DescribeAutoScalingGroups(t.Context(), &autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: []string{"web"}})
	if err := errors.Join(ec2Err, groupErr); err != nil || client.Region != "eu-west-1" || len(other.Calls()) < 2 {
		t.Fatalf("got %v in %s", err, client.Region)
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

func TestPodCredentialsAreRenewedWithTheRotatedToken(t *testing.T) {
	for name, env := range map[string]func(endpoint, tokenFile string) []string{"IRSA": fakeaws.WebIdentityEnv, "Pod Identity": fakeaws.ContainerEnv} {
		t.Run(name, func(t *testing.T) {
			aws, tokenFile := startAWS(t), filepath.Join(t.TempDir(), "token")
			aws.Set(fakeaws.Knobs{CredentialLifetime: time.Second})
			setEnv(t, env(aws.URL(), tokenFile))
			client := mustClient(t, "")
			read := func() error {
				_, err := client.ResourceTags(t.Context(), []string{"vol-01234567"})
				return err
			}
			if err := read(); err == nil || !strings.Contains(err.Error(), "no usable AWS credentials") {
				t.Errorf("without a token: got %v", err)
			}
			for _, token := range []string{"first", "second"} {
				if err := os.WriteFile(tokenFile, []byte(token), 0o600); err != nil {
					t.Fatal(err)
				}
				err := harness.Poll(t.Context(), time.Minute, func() error {
					if err := read(); err != nil {
						return err
					}
					if calls := aws.OurCalls(); !strings.HasPrefix(calls[len(calls)-1].AccessKey, token) {
						return fmt.Errorf("the call was signed with %s", calls[len(calls)-1].AccessKey)
					}
					return nil
				})
				if err != nil {
					t.Fatalf("with the %s token: %v", token, err)
				}
			}
		})
	}
}

func TestProfileIsTheSourceOfTheRolesCredentials(t *testing.T) {
	aws, path := startAWS(t), filepath.Join(t.TempDir(), "credentials")
	if err := os.WriteFile(path, []byte("[ops]\naws_access_key_id = dummy-ops\naws_secret_access_key = dummy\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", path)
	config := Config{Profile: "ops"}
	config.Cloud.Global.RoleARN = "arn:aws:iam::111122223333:role/ccm"
	client, err := config.Connect(t.Context(), metrics.New())
	if err == nil {
		_, err = client.ResourceTags(t.Context(), []string{"vol-01234567"})
	}
	if calls := aws.Calls(); err != nil || calls[0].Action != "AssumeRole" || calls[0].AccessKey != "dummy-ops" {
		t.Errorf("got %+v, %v", calls, err)
	}
}
