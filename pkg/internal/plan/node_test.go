package plan

import (
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/join"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/record"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rules"
)

func TestJoiningNode(t *testing.T) {
	invalid := tags{ns + "team": "Data Platform", ns + "owner": "ops@example.com", ns + "env": "prod"}
	for name, test := range map[string]struct {
		args        []string
		tags, group tags
		node        []string
		want        string
		// warn has a part of each Warning's text, after its verdict.
		warn []string
	}{
		"invalid values": {
			tags: invalid, want: ns + "env=prod", warn: []string{"invalid value: " + ns + "owner", "invalid value: " + ns + "team"},
		},
		"sanitized values": {
			args: []string{sanitizing}, tags: invalid, want: ns + "env=prod " + ns + "owner=ops-example.com " + ns + "team=Data-Platform",
		},
		"nothing to keep": {args: []string{sanitizing}, tags: tags{ns + "a": "日本"}, warn: []string{"invalid value: no letter or digit"}},
		"sanitized into a control-plane role": {
			args: []string{sanitizing, allow + "kubernetes.io/role"}, tags: tags{"kubernetes.io/role": "control plane"}, warn: []string{"protected: no flag"},
		},
		"the Node's own control-plane role": {
			args: []string{allow + "kubernetes.io/role"}, tags: tags{"kubernetes.io/role": "worker"}, node: []string{"kubernetes.io/role=master"},
			want: "kubernetes.io/role=master", warn: []string{"protected: never changed"},
		},
		"taint under the label prefix": {
			args: []string{autoscalerTags, sanitizing},
			tags: tags{caLabel + "taint/dedicated": "gpu:NoSchedule", "k8s.io/cluster-autoscaler/node-template/resources/nvidia.com/gpu": "1"},
			warn: []string{`misspelt: rename the tag to "` + caTaint + `dedicated"`},
		},
		"misspelt prefix": {
			args: []string{autoscalerTags}, tags: tags{"k8s.io/cluster-autoscaler/node-template/taints/a": "b:NoSchedule"}, warn: []string{"misspelt: " + caTaint},
		},
		"empty values": {
			args: []string{autoscalerTags, allow + role}, tags: tags{caTaint + "example.com/gpu": ":NoSchedule", caLabel + role + "node": ""},
			want: "example.com/gpu:NoSchedule " + role + "node=",
		},
		"eksctl's taint tag, with the kubelet's taint": {
			args: []string{autoscalerTags}, group: tags{caLabel + "usage": "runners", caTaint + "usage": "runners"}, node: []string{"usage=runners:NoExecute"},
			want: "usage=runners usage=runners:NoExecute",
		},
		"eksctl's taint tag alone": {
			args: []string{autoscalerTags}, group: tags{caTaint + "usage": "runners"}, warn: []string{"invalid taint: has no effect"},
		},
		"lifecycle taints": {
			args: []string{autoscalerTags},
			tags: tags{
				caTaint + "ebs.csi.aws.com/agent-not-ready": ":NoExecute", caTaint + "karpenter.sh/unregistered": ":NoExecute", caTaint + ns + "pending": ":NoSchedule",
				caTaint + "startup-taint.cluster-autoscaler.kubernetes.io/x": ":NoSchedule", caTaint + "node.kubernetes.io/unschedulable": ":NoSchedule",
			},
		},
		"taints named not-ready": {
			args: []string{autoscalerTags, "rules: [{taints: [{key: example.com/cache-not-ready, effect: NoSchedule}]}]"},
			tags: tags{caTaint + "cni.istio.io/not-ready": "true:NoSchedule", caTaint + "example.com/disk-not-ready": ":NoSchedule"},
			want: "example.com/cache-not-ready:NoSchedule",
		},
		"an operator's taint in the domain of the lifecycle taints": {
			args: []string{autoscalerTags}, tags: tags{caTaint + "node.kubernetes.io/role": "edge:NoSchedule"}, want: "node.kubernetes.io/role=edge:NoSchedule",
		},
		"taint tags that sanitizing must not repair": {
			args: []string{autoscalerTags, sanitizing},
			tags: tags{caTaint + "a": "a:NoSchedule,b:NoExecute", caTaint + "b": "b=true:NoSchedule", caTaint + "c": "a b:NoSchedule"},
			want: "a:NoExecute b:NoSchedule c=a-b:NoSchedule", warn: []string{"invalid taint: one tag for each taint", "invalid taint: write VALUE:Effect"},
		},
		"a taint outlasts a bad value": {
			args: []string{autoscalerTags, `rules:
- taints:
  - {key: space, value: '${tag:Team}', effect: NoSchedule}
  - {key: long, value: '${tag:Long}', effect: NoExecute}
  - {key: unsanitizable, value: '${tag:Kanji|sanitize}', effect: PreferNoSchedule}`},
			tags: tags{"Team": "Data Platform", "Long": strings.Repeat("a", 64), "Kanji": "日本", caTaint + "tagged": "a b:NoSchedule"},
			want: "long:NoExecute space:NoSchedule tagged:NoSchedule unsanitizable:PreferNoSchedule",
			warn: slices.Repeat([]string{"invalid value: the taint is set with an empty value"}, 4),
		},
		"a bad value does not get a refused taint through": {
			args: []string{autoscalerTags, "--node-labeler-denied-prefixes=denied"},
			tags: tags{caTaint + "denied": "a=b:NoSchedule", caTaint + role + "master": "a=b:NoSchedule", caTaint + "a b": "a b:NoSchedule"},
			warn: []string{"invalid key: rename it", "invalid taint: write VALUE:Effect", "invalid taint: write VALUE:Effect"},
		},
		"every hold is lifted, and other startup taints are not": {
			node: []string{keys.KarpenterHold + ":NoSchedule", keys.AutoscalerHold + "=true:NoExecute", "readiness.k8s.io/cni:NoSchedule"},
			want: "readiness.k8s.io/cni:NoSchedule",
		},
		"hints for the autoscaler": {
			args: []string{autoscalerTags, "--node-labeler-denied-prefixes=denied", allow + "topology.ebs.csi.aws.com,nvidia.com/gpu.count"},
			tags: tags{
				caLabel + "topology.ebs.csi.aws.com/zone": "us-east-1b", caLabel + "topology.ebs.csi.aws.com/region": "us-west-2",
				caLabel + "vpc.amazonaws.com/has-trunk-attached": "true", caLabel + "nvidia.com/gpu.product": "A10G", caLabel + "nvidia.com/gpu.count": "1",
				caLabel + "eks.amazonaws.com/capacityType": "SPOT", caLabel + "denied": "x", caTaint + "denied": ":NoSchedule", caLabel + role + "master": "",
			},
			node: []string{"topology.ebs.csi.aws.com/zone=us-east-1a"},
			want: "nvidia.com/gpu.count=1 topology.ebs.csi.aws.com/zone=us-east-1a", warn: []string{"protected: master"},
		},
		"another cluster's instance": {
			args: []string{"--node-labeler-cluster-id=other"}, tags: tags{ns + "a": "1", ns + "b": "1"}, node: []string{ns + "a=kubelet"},
		},
		"a taint that is there stays": {
			args: []string{autoscalerTags}, tags: tags{caTaint + "a": "tag:NoSchedule"}, node: []string{"a=kubelet:NoSchedule"}, want: "a=kubelet:NoSchedule",
		},
		"a kOps control-plane Node": {
			args: []string{autoscalerTags},
			tags: tags{caLabel + role + "control-plane": "", caTaint + role + "control-plane": ":NoSchedule", caLabel + "topology.kubernetes.io/zone": "z"},
			node: []string{role + "control-plane=", role + "control-plane:NoSchedule", "topology.kubernetes.io/zone=z"},
			want: role + "control-plane:NoSchedule " + role + "control-plane= topology.kubernetes.io/zone=z",
		},
		"a restricted key needs its grant, a taint does not": {
			args: []string{autoscalerTags}, tags: tags{caLabel + role + "gpu": "", caTaint + role + "gpu": ":NoSchedule"},
			want: role + "gpu:NoSchedule", warn: []string{"not allowed: " + allow + role + "gpu"},
		},
		"a rule grants only what it yields itself": {
			args: []string{autoscalerTags, "rules: [{labels: {'" + role + "${lifecycle}': ''}}]"}, tags: tags{caLabel + role + "gpu": ""},
			want: role + "spot=", warn: []string{"not allowed: gpu"},
		},
		"denied beats every grant": {
			args: []string{allow + "a", "--node-labeler-denied-prefixes=a,b," + ns, "rules: [{taints: [{key: b, effect: NoSchedule}]}]"},
			tags: tags{"a": "1", ns + "c": "1"}, warn: []string{`denied: "a"`, "denied: " + ns + "c", "denied: rules[0].taints[0]"},
		},
		"a wide grant passes over the cluster's own tags": {
			args: []string{allow + "kubernetes.io,k8s.io"}, tags: tags{"k8s.io/cluster-autoscaler/enabled": "true", "k8s.io/role/node": "1"},
		},
		"a fact cannot choose the domain": {
			args: []string{"rules: [{labels: {'${tag:A}': x}}]"}, tags: tags{"A": "node-restriction.kubernetes.io/pci"}, warn: []string{"invalid key: '/'"},
		},
		"precedence": {
			args: []string{autoscalerTags, "--node-labeler-import-tags=a,b,c,d", "rules: [{labels: {" + ns + "a: early, " + ns + "b: early}}, {labels: {" + ns + "a: late}}]"},
			tags: tags{
				ns + "a": "copied", ns + "b": "copied", ns + "c": "copied", "a": "imported", "b": "imported", "c": "imported", "d": "imported",
				caLabel + ns + "d": "autoscaler", caLabel + ns + "e": "instance",
			},
			group: tags{caLabel + ns + "e": "group"}, node: []string{ns + "a=kubelet"},
			want: ns + "a=late " + ns + "b=early " + ns + "c=copied " + ns + "d=imported " + ns + "e=group",
		},
		"facts": {
			args: []string{`rules:
- labels: {a: '${instance-type}_${arch}', lacking: '${autoscaling-group}'}
- match: {lifecycle: [on-demand, spot], storage: instance-store, 'tag:Empty': ''}
  labels: {d: '${zone}', absent: '${tag:Absent}', '${tag:Absent}': x}
- match: {lifecycle: spot, arch: arm64}
  labels: {unmatched: x}`},
			tags: tags{"Empty": ""},
			want: "a=m5d.large_amd64 d=us-east-1a",
		},
	} {
		t.Run(name, func(t *testing.T) {
			p, instance := policyOf(t, test.args...), instanceWith(test.tags)
			instance.GroupTags = test.group
			result := planFor(p, nodeWith(append(test.node, ns+"pending:NoSchedule")...), join.Held, machine.Reads{Current: instance})
			if got := shown(result.Node); got != test.want {
				t.Errorf("got  %s\nwant %s", got, test.want)
			}
			got := warnings(result)
			if len(got) != len(test.warn) {
				t.Fatalf("got the warnings %+v, want %q", got, test.warn)
			}
			for i, want := range test.warn {
				if verdict, text, _ := strings.Cut(want, ": "); string(got[i].Verdict) != verdict || !strings.Contains(got[i].Message(), text) {
					t.Errorf("got %s: %s, want %s", got[i].Verdict, got[i].Message(), want)
				}
			}
			if again := planFor(p, result.Node, join.Running, twice(instance)); keys.Differs(result.Node, again.Node) {
				t.Errorf("a second sync would write: %v", again.Changes)
			}
		})
	}
}

func TestCommonToolsTagsRaiseNoWarning(t *testing.T) {
	for name, test := range map[string]struct {
		tags, group tags
		// node is what the tool itself puts on the Node.
		node []string
		want string
	}{
		"eksctl": {
			tags: tags{
				"Name": "demo-web-Node", "eks:cluster-name": "demo", "eks:nodegroup-name": "web", "aws:eks:cluster-name": "demo",
				"alpha.eksctl.io/nodegroup-name": "web", "k8s.io/cluster-autoscaler/enabled": "true", "k8s.io/cluster-autoscaler/demo": "owned",
				machine.GroupNameTag: "eks-web-00000000-1111-2222-3333-444444444444",
			},
			group: tags{caLabel + "alpha.eksctl.io/nodegroup-name": "web", caLabel + "tier": "frontend", caTaint + "dedicated": "web"},
			node:  []string{"dedicated=web:NoSchedule"},
			want:  "alpha.eksctl.io/nodegroup-name=web dedicated=web:NoSchedule tier=frontend",
		},
		"kOps": {
			tags: tags{
				"KubernetesCluster": "demo", "Name": "nodes.demo", "aws-node-termination-handler/managed": "", "k8s.io/role/node": "1",
				"kops.k8s.io/instancegroup": "nodes", machine.GroupNameTag: "nodes.demo",
				caLabel + "kops.k8s.io/gpu": "1", caLabel + role + "node": "", caTaint + "nvidia.com/gpu": ":NoSchedule",
			},
			node: []string{"kops.k8s.io/gpu=1", role + "node="},
			want: "kops.k8s.io/gpu=1 " + role + "node= nvidia.com/gpu:NoSchedule",
		},
		"Karpenter": {tags: tags{
			"karpenter.sh/nodepool": "default", "karpenter.k8s.aws/ec2nodeclass": "default", "eks:eks-cluster-name": "demo",
			"Name": nodeName, "karpenter.sh/nodeclaim": "default-abcde",
		}},
	} {
		instance := instanceWith(test.tags)
		if result := planFor(policyOf(t), nodeWith(), join.Held, twice(instance)); len(result.Outcomes) > 0 || keys.Differs(nodeWith(), result.Node) {
			t.Errorf("%s, default flags: %+v", name, result)
		}
		instance.GroupTags = test.group
		result := planFor(policyOf(t, autoscalerTags), nodeWith(test.node...), join.Held, twice(instance))
		if got := shown(result.Node); got != test.want || len(warnings(result)) > 0 {
			t.Errorf("%s, autoscaler tags: got %s with the warnings %+v, want %s", name, got, warnings(result), test.want)
		}
	}
}

func TestRemovalNeedsTwoReadsThatAgree(t *testing.T) {
	p := policyOf(t, autoscalerTags, "rules: [{labels: {tier: default}}, {match: {'tag:Env': prod}, labels: {tier: prod}}]")
	with := instanceWith(tags{ns + "a": "1", caLabel + "b": "1", caTaint + "c": ":NoSchedule", "Env": "prod"})
	without, tagless := instanceWith(tags{"Env": "prod"}), &machine.Instance{PrivateDNSName: nodeName}
	node := planFor(p, nodeWith(), join.Held, machine.Reads{Current: with}).Node
	for name, reads := range map[string]machine.Reads{
		"one read":            {Current: without},
		"reads that differ":   {Current: without, Previous: with},
		"after a tagless one": {Current: without, Previous: tagless},
		"two tagless reads":   twice(tagless),
	} {
		if result := planFor(p, node, join.Running, reads); keys.Differs(node, result.Node) {
			t.Errorf("%s: %v", name, result.Changes)
		}
	}
	if got := shown(planFor(p, node, join.Running, machine.Reads{Current: without, Previous: instanceWith(nil)}).Node); got != "tier=prod" {
		t.Errorf("after two reads the Node has %s", got)
	}
}

func TestTaintEdits(t *testing.T) {
	p := policyOf(t, autoscalerTags)
	planned := planFor(p, nodeWith(), join.Held, twice(instanceWith(tags{caTaint + "a": "1:NoSchedule"}))).Node

	tightened := planFor(p, planned, join.Running, twice(instanceWith(tags{caTaint + "a": "1:NoExecute"})))
	if got := shown(tightened.Node); got != "a=1:NoSchedule" || len(warnings(tightened)) != 1 {
		t.Errorf("a tag tightened to NoExecute left %q and the warnings %v", got, warnings(tightened))
	}

	overwritten := planned.DeepCopy()
	overwritten.Spec.Taints[0].Value = "administrator"
	if got := shown(planFor(p, overwritten, join.Running, twice(instanceWith(nil))).Node); got != "a=administrator:NoSchedule" {
		t.Errorf("a taint that an administrator overwrote became %q", got)
	}

	node := planned.DeepCopy()
	node.Spec.Taints = nil
	tagged := tags{caTaint + "a": "1:NoSchedule"}
	for _, step := range []struct {
		minute time.Duration
		tags   tags
		want   string
	}{{0, tagged, ""}, {1, nil, ""}, {60, tagged, ""}, {120, nil, ""}, {181, tagged, "a=1:NoSchedule"}} {
		node = planAt(now.Add(step.minute*time.Minute), p, node, join.Running, twice(instanceWith(step.tags))).Node
		if shown(node) != step.want {
			t.Errorf("a removed taint returns only once its tag has been gone for an hour: got %q, want %q", shown(node), step.want)
		}
	}
}

func TestSanitizedValuesStayDistinct(t *testing.T) {
	long := strings.Repeat("a b", 40)
	if a, b := rules.Sanitize(long+"1"), rules.Sanitize(long+"2"); a == b || len(a) != 63 {
		t.Errorf("got %q and %q", a, b)
	}
}

func TestAutoscalerTagDescribesANewNode(t *testing.T) {
	p := policyOf(t, autoscalerTags)
	serving, standby := instanceWith(tags{caLabel + "state": "serving"}), instanceWith(tags{caLabel + "state": "standby"})
	joined := planFor(p, nodeWith("state=serving"), join.Held, machine.Reads{Current: serving}).Node
	for name, node := range map[string]*v1.Node{"with a record": joined, "older than the record": nodeWith("state=serving")} {
		if result := planFor(p, node, join.Running, twice(serving)); keys.Differs(node, result.Node) {
			t.Errorf("%s: a Node that is as planned is written", name)
		}
		node = node.DeepCopy()
		node.Labels["state"] = "retiring"
		if node = planFor(p, node, join.Running, machine.Reads{Current: serving}).Node; shown(node) != "state=retiring" {
			t.Errorf("%s: the owner's change became %q", name, shown(node))
		}
		if got := shown(planFor(p, node, join.Running, machine.Reads{Current: standby}).Node); got != "state=standby" {
			t.Errorf("%s: after a change of the tag, the Node has %q", name, got)
		}
		if got := planFor(p, node, join.Running, twice(instanceWith(nil))).Node; shown(got) != "state=retiring" {
			t.Errorf("%s: without the tag, the Node has %v", name, got.Labels)
		} else if got = planAt(now.Add(2*time.Hour), p, got, join.Running, twice(instanceWith(tags{ns + "a": "1"}))).Node; record.IsSealed(got) {
			t.Errorf("%s: at a write two hours later, the Node has %v", name, got.Annotations)
		}
	}
	delete(joined.Labels, "state")
	if got := shown(planFor(p, joined, join.Running, twice(serving)).Node); got != "" {
		t.Errorf("a label that its owner removed came back as %q", got)
	}
}

func TestWrongZoneFromAHintIsRemovedAndARightOneStays(t *testing.T) {
	const key = "topology.ebs.csi.aws.com/zone"
	for zone, want := range map[string]string{"us-east-1a": key + "=us-east-1a", "us-east-1b": ""} {
		instance := instanceWith(tags{caLabel + key: zone})
		instance.Zone = "us-east-1a"
		node := planFor(policyOf(t, "rules: [{labels: {"+key+": "+zone+"}}]"), nodeWith(), join.Held, twice(instance)).Node
		if got := shown(planFor(policyOf(t, autoscalerTags), node, join.Running, twice(instance)).Node); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
