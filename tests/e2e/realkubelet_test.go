//go:build kubelet

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

// realKubelet is the kubelet's own code on a fake container runtime. hack/tools/kubelet has the program.
type realKubelet struct {
	*env
	name    string
	binary  string
	args    []string
	process *harness.Process
}

func (e *env) startKubelet(instance fakeaws.Instance, flags ...string) *realKubelet {
	tools, err := harness.Tool(e.Context(), "kubelet")
	e.must(err)
	binary := filepath.Join(tools, "kubelet")
	// The path of a socket has at most 108 bytes, which rules out the test's own directory.
	dir, err := os.MkdirTemp("", "kubelet")
	e.must(err)
	runtime, err := harness.StartProcess(dir, nil, binary, "-runtime", "-dir="+dir)
	e.must(err)
	k := &realKubelet{env: e, name: instance.PrivateDNSName, binary: binary, args: append(flags,
		"-dir="+dir, "-kubeconfig="+e.cluster.Kubeconfig, "-name="+instance.PrivateDNSName, "-provider-id="+instance.ProviderID())}
	e.Cleanup(func() {
		if k.process.Kill(); e.Failed() && k.process != nil {
			e.Logf("end of the kubelet's log:\n%s", k.process.Tail())
		}
		runtime.Kill()
		e.must(os.RemoveAll(dir))
	})
	// The kubelet exits if the runtime is not there yet.
	e.must(runtime.WaitUntil(e.Context(), func() error {
		connection, err := net.Dial("unix", filepath.Join(dir, "cri.sock"))
		if err != nil {
			return err
		}
		return connection.Close()
	}))
	k.restart()
	e.until(func() error {
		_, err := e.admin.Get(e.Context(), k.name, metav1.GetOptions{})
		return err
	})
	return k
}

func (k *realKubelet) restart() {
	k.process.Kill()
	var err error
	k.process, err = harness.StartProcess(k.cluster.Dir, nil, k.binary, k.args...)
	k.must(err)
}

// phases returns the phase of each pod by its name.
func (e *env) phases() map[string]v1.PodPhase {
	pods, err := e.cluster.Client.CoreV1().Pods(metav1.NamespaceDefault).List(e.Context(), metav1.ListOptions{})
	e.must(err)
	phases := map[string]v1.PodPhase{}
	for _, pod := range pods.Items {
		phases[pod.Name] = pod.Status.Phase
	}
	return phases
}

// startPods returns once all of the pods run.
func (e *env) startPods(pods ...*v1.Pod) {
	e.Helper()
	for _, pod := range pods {
		e.createPod(pod)
	}
	e.until(func() error {
		phases := e.phases()
		if slices.ContainsFunc(pods, func(pod *v1.Pod) bool { return phases[pod.Name] != v1.PodRunning }) {
			return fmt.Errorf("the pods are %v", phases)
		}
		return nil
	})
}

func TestRealKubeletJoins(t *testing.T) {
	for mode, start := range map[string]func(*env) (kubeletFlag string){
		"in-process": func(e *env) string { e.inProcess(allowRoles); return "-external" },
		"standalone": func(e *env) string { e.standalone(allowRoles); return "-taint=" + harness.Startup.Key },
	} {
		t.Run(mode, func(t *testing.T) {
			e := newPrivateEnv(t)
			e.schedule()
			flag := start(e)
			k := e.startKubelet(e.launch(tags{role + "web": "", ns + "team": "web"}), flag)
			e.opensWith(k.name, label(role+"web", ""), label(ns+"team", "web"))
			e.startPods(harness.PodFor("shop", map[string]string{role + "web": ""}))
		})
	}
}

// requiring returns a pod with a required affinity, one term for each requirement.
func requiring(name string, alternatives ...v1.NodeSelectorRequirement) *v1.Pod {
	required := &v1.NodeSelector{}
	for _, requirement := range alternatives {
		required.NodeSelectorTerms = append(required.NodeSelectorTerms, v1.NodeSelectorTerm{MatchExpressions: []v1.NodeSelectorRequirement{requirement}})
	}
	pod := harness.PodFor(name, nil)
	pod.Spec.Affinity = &v1.Affinity{NodeAffinity: &v1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: required}}
	return pod
}

func expression(key string, operator v1.NodeSelectorOperator, values ...string) v1.NodeSelectorRequirement {
	return v1.NodeSelectorRequirement{Key: key, Operator: operator, Values: values}
}

func TestRealKubeletKillsJustThePodsThatPlanNames(t *testing.T) {
	e := newPrivateEnv(t)
	e.schedule()
	g := &gate{site: site{env: e}}
	g.deploy(gateFlags(t, `{labels: {team: web, size: "8", stays: x}}`))
	k := e.startKubelet(e.launch(nil), "-taint="+harness.Startup.Key)
	e.opensWith(k.name, label("team", "web"))

	prefers := harness.PodFor("prefers-the-old-name", nil)
	prefers.Spec.Affinity = &v1.Affinity{NodeAffinity: &v1.NodeAffinity{PreferredDuringSchedulingIgnoredDuringExecution: []v1.PreferredSchedulingTerm{{
		Weight: 1, Preference: v1.NodeSelectorTerm{MatchExpressions: []v1.NodeSelectorRequirement{expression("team", v1.NodeSelectorOpExists)}},
	}}}}
	hurt := []*v1.Pod{
		harness.PodFor("selects-the-old-name", map[string]string{"team": "web"}),
		harness.PodFor("selects-the-old-value", map[string]string{"size": "8", "stays": "x"}),
		requiring("requires-the-old-name", expression("team", v1.NodeSelectorOpExists)),
		requiring("shuns-the-new-name", expression("owner", v1.NodeSelectorOpDoesNotExist)),
		requiring("shuns-the-new-value", expression("size", v1.NodeSelectorOpNotIn, "4")),
		requiring("needs-more", expression("size", v1.NodeSelectorOpGt, "6")),
	}
	spared := []*v1.Pod{
		prefers,
		harness.PodFor("selects-nothing", nil),
		harness.PodFor("selects-what-stays", map[string]string{"stays": "x"}),
		requiring("takes-either-name", expression("team", v1.NodeSelectorOpExists), expression("owner", v1.NodeSelectorOpExists)),
		requiring("needs-less", expression("size", v1.NodeSelectorOpLt, "10")),
	}
	e.startPods(slices.Concat(hurt, spared)...)

	change := gateFlags(t, `{labels: {owner: web, size: "4", stays: x}, taints: [{key: new, effect: NoSchedule}]}`)
	named := workloadsIn(t, g.check(change, "--output=json"))
	g.deploy(change)
	e.eventually(k.name, noLabel("team"), label("size", "4"), taints("new:NoSchedule"))
	shown := workloadsIn(t, e.plugin("status", "--output=json"))
	if stopped := e.stoppedPods(); stopped.Len() > 0 {
		t.Fatalf("%v stopped before the restart", sets.List(stopped))
	}

	k.restart()
	e.until(func() error {
		if !e.stoppedPods().IsSuperset(named) {
			return errors.New("some of the named pods still run")
		}
		return nil
	})
	// The kubelet admits pods in the order of their creation, so it has judged all others once this runs.
	last := harness.PodFor("last", nil)
	last.Spec.NodeName = k.name
	e.startPods(last)
	if killed := e.stoppedPods(); !killed.Equal(named) || !killed.Equal(shown) || killed.Len() != len(hurt) {
		t.Errorf("plan named %v, status showed %v, and the kubelet killed %v", sets.List(named), sets.List(shown), sets.List(killed))
	}
}

// stoppedPods goes by any other phase, since the fake runtime ends each container with 0.
func (e *env) stoppedPods() sets.Set[string] {
	stopped := sets.New[string]()
	for name, phase := range e.phases() {
		if phase != v1.PodRunning {
			stopped.Insert(name)
		}
	}
	return stopped
}

// workloadsIn returns the names that plan or status prints.
func workloadsIn(t *testing.T, out output) sets.Set[string] {
	var doc struct{ Hurt, Misfits []struct{ Name string } }
	if err := json.Unmarshal([]byte(out.stdout), &doc); err != nil {
		t.Fatalf("%v in %+v", err, out)
	}
	names := sets.New[string]()
	for _, workload := range slices.Concat(doc.Hurt, doc.Misfits) {
		names.Insert(workload.Name)
	}
	return names
}
