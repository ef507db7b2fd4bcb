package plugin

import (
	"errors"
	"strings"
	"testing"
)

func TestCheckOfSavedListsMissesNoWorkload(t *testing.T) {
	const instance = `{"InstanceId": "i-01234567", "PrivateDnsName": "a", "Tags": [{"Key": "Name", "Value": "a"}]}`
	node := func(taints string) string {
		return `{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a", "labels": {"tags.ec2.aws.amazon.com/team": "web"}},
			"spec": {"providerID": "aws:///us-east-1a/i-01234567", "taints": [` + taints + `]}}`
	}
	pod := func(metadata, spec string) string {
		return `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p", "namespace": "n", "creationTimestamp": "2026-01-02T03:04:05Z"` + metadata + `},
			"spec": {"nodeName": "a"` + spec + `}, "status": {"phase": "Running"}}`
	}
	for name, test := range map[string]struct{ saved, want string }{
		"a held Node that already has pods": {
			node(`{"key": "tags.ec2.aws.amazon.com/pending", "effect": "NoSchedule"}`) + pod("", `, "nodeSelector": {"tags.ec2.aws.amazon.com/team": "web"}`),
			"Pod n/p would be killed",
		},
		"an instance whose Node is not saved": {node("") + pod("", "") + `{"InstanceId": "i-0fedcba9"}`, "more instances than Nodes"},
		"a Node of another cluster than the status names": {
			node("") + pod("", "") + `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a-status", "labels": {"app.kubernetes.io/name": "aws-node-labeler"}},
				"data": {"status.json": "{\"version\": 1, \"labeler\": true, \"settings\": {\"flags\": {\"node-labeler-cluster-id\": [\"prod\"]}}}"}}`,
			"a Node fails the identity check",
		},
		"a pod whose DaemonSet is not saved": {
			node("") + pod(`, "ownerReferences": [{"kind": "DaemonSet", "name": "agent", "controller": true}]`, ""),
			"could not look at the daemonsets",
		},
		"a pod whose volume is not saved": {
			node("") + pod("", `, "volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]`),
			"could not look at the persistentvolumes",
		},
	} {
		_, notes, err := execute(instance+test.saved, "plan", "--check", "-f", "-", "--node-labeler-approved-changes=tags.ec2.aws.amazon.com/team-")
		if !errors.Is(err, exitCode(2)) || !strings.Contains(notes, test.want) {
			t.Errorf("%s: got %v and:\n%s", name, err, notes)
		}
	}
}
