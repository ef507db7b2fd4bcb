package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

func TestLabelsAndTaintsFollowTags(t *testing.T) {
	e := newEnv(t)
	flags := []string{fastResync, autoscalerTags, allowRoles}
	instance := e.launch(tags{ns + "a": "1", caLabel + "b": "1", caLabel + "theirs": "x", role + "web": "", caTaint + "t": "1:NoSchedule"})
	node := harness.NodeFor(instance)
	node.Labels["theirs"] = "x"
	name := e.register(node).Name

	t.Log("a Node from before the labeler")
	m := e.inProcess(flags...)
	e.eventually(name, label(ns+"a", "1"), label("b", "1"), label(role+"web", ""), taints("t=1:NoSchedule"))

	t.Log("changes while it runs")
	e.aws.Tag(instance.ID, tags{ns + "a": "2", ns + "c": "1", caTaint + "t": "2:NoSchedule"})
	e.aws.Untag(instance.ID, caLabel+"b", caLabel+"theirs")
	e.eventually(name, label(ns+"a", "2"), label(ns+"c", "1"), noLabel("b"), label("theirs", "x"), taints("t=2:NoSchedule"))
	e.waitEvent(name, "NodeChanged", `change label "`+ns+`a=1" to "`+ns+`a=2" (tag "`+ns+`a")`)
	e.waitMetric(m, 1, "node_labeler_changes_total", `action="remove"`, `kind="label"`)

	t.Log("changes while it is down")
	m.Kill()
	e.aws.Tag(instance.ID, tags{ns + "a": "3"})
	e.aws.Untag(instance.ID, ns+"c", caTaint+"t")
	m = e.inProcess(flags...)
	e.eventually(name, label(ns+"a", "3"), noLabel(ns+"c"), taints(), label(role+"web", ""))

	t.Log("a narrower policy")
	m.Kill()
	e.inProcess(fastResync)
	e.eventually(name, noLabel(role+"web"), noLabel(seal), label("theirs", "x"))
	e.hasEvents(name)
}

func TestUnknownIsNotEmpty(t *testing.T) {
	for name, fault := range map[string]func(*env, fakeaws.Instance){
		"EC2 fails": func(e *env, _ fakeaws.Instance) { e.aws.Set(fakeaws.Knobs{Fail: fakeaws.FailOurs(fakeaws.Expired)}) },
		"page 2 fails": func(e *env, _ fakeaws.Instance) {
			e.aws.Set(fakeaws.Knobs{PageSize: 1, Fail: func(call fakeaws.Call) string {
				if call.Continued {
					return fakeaws.Expired
				}
				return ""
			}})
		},
		"only Auto Scaling is denied": func(e *env, _ fakeaws.Instance) {
			e.aws.Set(fakeaws.Knobs{Fail: fakeaws.FailOurs(fakeaws.Unauthorized, "DescribeAutoScalingGroups")})
		},
		"the instance is left out": func(e *env, i fakeaws.Instance) { e.aws.Forget(i.ID) },
		"the instance is terminated": func(e *env, i fakeaws.Instance) {
			e.aws.Edit(i.ID, func(i *fakeaws.Instance) { i.State = "terminated" })
			e.aws.Untag(i.ID, ns+"a")
		},
		"the instance is tagless": func(e *env, i fakeaws.Instance) {
			for key := range e.aws.TagsOf(i.ID) {
				e.aws.Untag(i.ID, key)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			flags := []string{fastResync, autoscalerTags, clusterID}
			e.aws.Tag("web", tags{caLabel + "b": "1", caTaint + "t": ":NoSchedule"})
			instances, nodes := e.fleet(2, fakeaws.Instance{Group: "web", Tags: tags{ns + "a": "1"}}, harness.Startup)
			planned := all(label(ns+"a", "1"), label("b", "1"), taints("t:NoSchedule"))
			m := e.standalone(flags...)
			e.joinAll(nodes, planned)

			fault(e, instances[1])
			e.resyncs(2)
			m.Kill()
			e.standalone(flags...)
			e.resyncs(2)
			e.opensWith(nodes[1].Name, planned)
			e.hasVersions(nodes[1].Name, 2)
		})
	}
}

func TestTagEditNeverEvicts(t *testing.T) {
	e := newEnv(t)
	e.standalone(fastResync, autoscalerTags)
	instance := e.launch(tags{caTaint + "early": "1:NoExecute"})
	name := e.join(instance, harness.Startup)
	e.opensWith(name, taints("early=1:NoExecute"))

	e.aws.Tag(instance.ID, tags{caTaint + "early": "2:NoExecute", caTaint + "late": ":NoExecute"})
	e.waitEvent(name, "TagSkipped", caTaint+"late", "never added to a running Node")
	e.waitEvent(name, "TagSkipped", caTaint+"early", "would evict")

	t.Log("a startup taint that comes back does not make it a new Node")
	e.edit(name, addTaint(harness.Startup))
	e.opensWith(name, taints("early=1:NoExecute"))
}

func TestRemovedTaintStaysRemoved(t *testing.T) {
	e := newEnv(t)
	const agent = "ebs.csi.aws.com/agent-not-ready"
	instance := e.launch(tags{caTaint + "ours": ":NoSchedule", caTaint + "kubelets": ":NoSchedule", caTaint + agent: ":NoExecute"})
	m := e.standalone(fastResync, autoscalerTags)
	name := e.join(instance, harness.Startup, noSchedule("kubelets", ""), v1.Taint{Key: agent, Effect: v1.TaintEffectNoExecute})
	early := e.join(e.launch(tags{caTaint + agent: ":NoExecute"}), harness.Startup)
	e.opensWith(name, taints("ours:NoSchedule", "kubelets:NoSchedule", agent+":NoExecute"))

	e.edit(name, func(node *v1.Node) { node.Spec.Taints = nil })
	e.resyncs(1)
	m.Kill()
	e.standalone(fastResync, autoscalerTags)
	e.resyncs(2)
	e.now(name, taints())
	e.opensWith(early, taints())
	e.hasEvents("")
}

func TestRivalTaintEditsAreNotLost(t *testing.T) {
	e := newEnv(t)
	e.standalone(autoscalerTags)
	_, nodes := e.fleet(60, fakeaws.Instance{Tags: tags{caTaint + "planned": ":NoSchedule"}}, harness.Startup, noSchedule("x", ""))
	// Each rival edit races the labeler's write, from well before to well after.
	for i, node := range nodes {
		e.register(node)
		time.Sleep(time.Duration(i%20) * time.Millisecond)
		e.edit(node.Name, func(node *v1.Node) {
			dropTaint("x")(node)
			addTaint(noSchedule("z", ""))(node)
		})
	}
	for _, node := range nodes {
		e.eventually(node.Name, taints("planned:NoSchedule", "z:NoSchedule"))
	}
}

func TestKubeletCannotAbuseTheRecord(t *testing.T) {
	for name, forged := range map[string]string{
		"erased":   "",
		"garbled":  "{",
		"claiming": `{"version":1,"labels":["` + adminLabel + `","kubernetes.io/hostname"],"taints":{"admin:NoSchedule":""}}`,
		"newer":    `{"version":2}`,
	} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			m := e.standalone(fastResync, "--node-labeler-allowed-prefixes="+pciLabel+","+role)
			instance := e.launch(tags{pciLabel: "true", role + "kept": ""})
			name := e.join(instance, harness.Startup)
			e.opensWith(name, label(pciLabel, "true"))
			e.edit(name, setLabel(adminLabel, "true"))
			e.edit(name, addTaint(noSchedule("admin", "")))
			forge := func(node *v1.Node) {
				if node.Annotations[record] = forged; forged == "" {
					delete(node.Annotations, record)
				}
			}
			if err := e.tryEdit(e.cluster.Kubelet(name), name, dropLabel(seal)); err == nil {
				t.Fatal("a kubelet could remove the seal")
			}

			t.Log("the tag is removed after the record was rebuilt")
			e.editAsKubelet(name, forge)
			e.waitEvent(name, "RecordTampered")
			e.aws.Untag(instance.ID, pciLabel)
			admins := all(label(adminLabel, "true"), label("kubernetes.io/hostname", name), taints("admin:NoSchedule"))
			e.eventually(name, noLabel(pciLabel), label(role+"kept", ""), admins)

			t.Log("the grant is withdrawn while the record is forged")
			m.Kill()
			e.editAsKubelet(name, forge)
			e.standalone(fastResync)
			e.eventually(name, noLabel(role+"kept"), admins)
		})
	}
}

func TestNewerRecordIsLeftAlone(t *testing.T) {
	e := newEnv(t)
	name := e.join(e.launch(tags{ns + "team": "web"}))
	e.edit(name, func(node *v1.Node) {
		// The seal starts with the first 16 bytes of the annotation's SHA-256.
		node.Annotations[record], node.Labels[seal] = `{"version":2,"labels":{"a":1}}`, "a6250c6986657dc8910cef5192de6732"
		node.Labels[ns+"unbacked"] = "x"
	})
	e.standalone(fastResync)
	e.waitEvent(name, "LabelsPending", "a later release")
	e.resyncs(2)
	e.hasVersions(name, 2)
}

func TestChangedLabelIsRepairedFromTheCacheAndAFightBacksOff(t *testing.T) {
	e := newEnv(t)
	e.standalone("--node-labeler-resync-period=0")
	name := e.join(e.launch(tags{ns + "team": "web"}), harness.Startup)
	e.eventually(name, open)
	calls := len(e.aws.OurCalls())

	e.editAsKubelet(name, setLabel(ns+"team", "db"))
	e.eventually(name, label(ns+"team", "web"))
	e.hasEvents(name)

	edits := 0
	for end := time.Now().Add(4 * time.Second); time.Now().Before(end); time.Sleep(20 * time.Millisecond) {
		if e.get(name).Labels[ns+"team"] == "web" {
			e.editAsKubelet(name, setLabel(ns+"team", "db"))
			edits++
		}
	}
	if edits > 7 {
		t.Errorf("the labeler fought back %d times in 4 s", edits)
	}
	e.waitEvent(name, "LabelConflict", ns+"team")
	e.eventually(name, label(ns+"team", "web"))
	e.hasEvents(name, "LabelConflict")
	if got := len(e.aws.OurCalls()); got != calls {
		t.Errorf("the repairs made %d AWS calls", got-calls)
	}
}

func TestDryRunReportsAndChangesNothing(t *testing.T) {
	e := newEnv(t)
	m := e.inProcess("--node-labeler-dry-run", fastResync, autoscalerTags, allowRoles)
	node := harness.NodeFor(e.aws.Launch(gpuInstance), harness.Uninitialized)
	node.Labels[ns+"unbacked"] = "x"
	name := e.register(node).Name

	changes := []string{`add label "` + ns + `team=ml"`, `add label "` + role + `gpu="`, `add taint "dedicated=ml:NoSchedule"`, `remove label "` + ns + `unbacked=x"`}
	e.waitEvent(name, "DryRun", changes...)
	e.resyncs(2)
	e.opensWith(name, noLabel(ns+"team"), noLabel(seal), label(ns+"unbacked", "x"), taints())
	e.hasVersions(name, 3)
	e.hasEvents(name, "DryRun")
	if got := strings.Count(m.Log(), "Dry run: change not made"); got != len(changes) {
		t.Errorf("logged %d changes, want %d", got, len(changes))
	}

	t.Log("it holds no Node, even one that asks to be held")
	e.opensWith(e.join(e.aws.Launch(gpuInstance), harness.Uninitialized, harness.Startup), noLabel(ns+"team"), taints())
}

func TestQuietAtRest(t *testing.T) {
	e := newEnv(t)
	flags := []string{autoscalerTags, allowRoles}
	m := e.standalone(append(flags, fastResync)...)
	instance := e.launch(tags{caTaint + "example.com/gpu": ":NoSchedule", caLabel + role + "node": "", ns + "bad": "a b"})
	name := e.join(instance, harness.Startup)
	e.opensWith(name, label(role+"node", ""), taints("example.com/gpu:NoSchedule"))
	e.waitEvent(name, "TagSkipped")
	e.waitStatus(0, "1 labelled", "TagSkipped on 1 Node")
	writes := e.metric(m, "rest_client_requests_total", `method="PATCH"`)
	e.resyncs(3)
	e.hasVersions(name, 2)
	e.hasEvents(name, "TagSkipped")
	e.waitMetric(m, writes, "rest_client_requests_total", `method="PATCH"`)

	t.Log("neither a restart nor Node updates cause writes, and the updates cause no call")
	m.Kill()
	m = e.standalone(append(flags, "--node-labeler-resync-period=1h")...)
	e.waitMetric(m, 1, "node_labeler_skipped_tags")
	calls := len(e.aws.OurCalls())
	for i := range 5 {
		e.editAsKubelet(name, setLabel("counter", fmt.Sprint(i)))
		node := e.get(name)
		node.Status.NodeInfo.BootID = fmt.Sprint(i)
		_, err := e.cluster.Kubelet(name).UpdateStatus(t.Context(), node, metav1.UpdateOptions{})
		e.must(err)
	}
	time.Sleep(time.Second)
	e.hasVersions(name, 2+10)
	if got := len(e.aws.OurCalls()); got != calls {
		t.Errorf("Node updates caused %d AWS calls", got-calls)
	}
}

func TestOwnerOfALabelMayChangeItUntilTheTagChanges(t *testing.T) {
	e := newEnv(t)
	m := e.standalone(fastResync, autoscalerTags)
	instance := e.launch(tags{caLabel + "rollout-state": "serving", caLabel + "topology.ebs.csi.aws.com/zone": "us-east-1b"})
	node := harness.NodeFor(instance, harness.Startup)
	node.Labels["rollout-state"] = "serving"
	name := e.register(node).Name
	e.opensWith(name, noLabel("topology.ebs.csi.aws.com/zone"))

	e.edit(name, setLabel("rollout-state", "retiring"))
	e.resyncs(1)
	m.Kill()
	m = e.standalone(fastResync, autoscalerTags)
	e.resyncs(2)
	e.now(name, label("rollout-state", "retiring"))
	e.hasEvents(name)

	m.Kill()
	e.aws.Tag(instance.ID, tags{caLabel + "rollout-state": "standby"})
	e.standalone(fastResync, autoscalerTags)
	e.eventually(name, label("rollout-state", "standby"))
}
