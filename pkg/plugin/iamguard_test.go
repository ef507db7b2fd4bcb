package plugin

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/iam"
)

func TestGuardCoversEveryTagThatGivesALabel(t *testing.T) {
	const role = "arn:aws:iam::111122223333:role/provisioner"
	values := filepath.Join(t.TempDir(), "values.yaml")
	if err := os.WriteFile(values, []byte(`{instanceTagger: {enabled: true, inheritTags: [Team]}, nodeLabeler: {
  clusterID: prod, clusterAutoscalerTags: true, importTags: [Team], allowedPrefixes: [node-role.kubernetes.io/, tier, example.com/a-*],
  policy: {rules: [{match: {"tag:Why?": a, "tag:aws:x": b}, labels: {a: "${subnet-tag:Net}${group-tag:Pool}"}}]}}}`), 0o600); err != nil {
		t.Fatal(err)
	}
	out, warnings, err := execute("", "iam-policy", "--guard", "--except", role, "--values", values)
	var guard iam.Policy
	if err != nil || json.Unmarshal([]byte(out), &guard) != nil || !strings.Contains(warnings, "must not apply to its role") {
		t.Fatalf("got %s%s%v", out, warnings, err)
	}

	const keys = "map[ForAnyValue:StringLike:map[aws:TagKeys:[example.com/a-* k8s.io/cluster-autoscaler/node-template/* node-role.kubernetes.io/* " +
		"tags.ec2.aws.amazon.com/* KubernetesCluster Net Pool Team Why${?} eks:cluster-name eks:eks-cluster-name eks:nodegroup-name " +
		"kops.k8s.io/detached-from-asg kubernetes.io/cluster/prod tier]]]"
	const resources = "[arn:*:ec2:*:*:instance/* arn:*:ec2:*:*:subnet/*] "
	var got []string
	for _, s := range guard.Statement {
		if fmt.Sprint(s.Condition["ArnNotLike"]) != "map[aws:PrincipalArn:["+role+"]]" {
			t.Errorf("%s lacks the exception", s.Sid)
		}
		delete(s.Condition, "ArnNotLike")
		got = append(got, fmt.Sprintf("%s %v %v %v", s.Effect, s.Action, s.Resource, s.Condition))
	}
	if diff := cmp.Diff([]string{
		"Deny [ec2:CreateTags ec2:DeleteTags] " + resources + keys,
		"Deny [ec2:DeleteTags] " + resources + "map[Null:map[aws:TagKeys:[true]]]",
		"Deny [autoscaling:CreateAutoScalingGroup autoscaling:CreateOrUpdateTags autoscaling:DeleteTags] [*] " + keys,
		"Deny [eks:TagResource eks:UntagResource] [arn:*:eks:*:*:nodegroup/*] " + keys,
	}, got); diff != "" {
		t.Error(diff)
	}
}

func TestGuardRefusesAnExceptionThatWouldNeverMatch(t *testing.T) {
	for args, want := range map[string]string{
		"--node-labeler-import-tags=A --guard --except=provisioner":                                           "not the ARN of an IAM role",
		"--node-labeler-import-tags=A --guard --except=arn:aws:sts::111122223333:assumed-role/provisioner/me": "not the ARN of an IAM role",
		"--except=arn:aws:iam::111122223333:role/provisioner":                                                 "needs --guard",
	} {
		if _, _, err := execute("", append([]string{"iam-policy"}, strings.Fields(args)...)...); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v", args, err)
		}
	}
}

func TestGuardWithoutAClusterIDCoversEveryClustersTag(t *testing.T) {
	out, _, err := execute("", "iam-policy", "--guard", "--node-labeler-import-tags=Team")
	if err != nil || !strings.Contains(out, `"kubernetes.io/cluster/*"`) || !strings.Contains(out, `"KubernetesCluster"`) {
		t.Errorf("got %s%v", out, err)
	}
}

func TestStackNamesThePodsOfTheRelease(t *testing.T) {
	for values, want := range map[string]string{
		"nodeLabeler: {clusterID: prod}":                                                     "{prod kube-system aws-node-labeler}",
		`{nodeLabeler: {clusterID: 'a"b'}, namespace: ours, standalone: {name: x}}`:          `{a"b ours x}`,
		"{nodeLabeler: {clusterID: prod}, standalone: {name: x}, serviceAccount: {name: z}}": "{prod kube-system z}",
	} {
		printed, _, err := execute("", "iam-policy", "--cloudformation", "--region=eu-west-1", "--values", writeFile(t, values))
		var stack struct {
			Resources struct {
				Association struct {
					Properties struct{ ClusterName, Namespace, ServiceAccount string }
				}
			}
		}
		if err != nil || json.Unmarshal([]byte(printed), &stack) != nil || fmt.Sprint(stack.Resources.Association.Properties) != want {
			t.Errorf("%s: got %s%v", values, printed, err)
		}
	}
	if _, _, err := execute("", "iam-policy", "--cloudformation", "--region=eu-west-1", "--values", writeFile(t, "mode: standalone")); !strings.Contains(fmt.Sprint(err), "nodeLabeler.clusterID") {
		t.Errorf("without a cluster ID, got %v", err)
	}
}
