package e2e

import (
	"fmt"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

func TestHoldThatComesBackDuringARestartEvictsNothing(t *testing.T) {
	for mode, test := range map[string]struct {
		flags []string
		hold  v1.Taint
	}{
		"standalone": {harness.StandaloneFlags(autoscalerTags), harness.Startup},
		"in-process": {harness.InProcessFlags(autoscalerTags), harness.Uninitialized},
	} {
		t.Run(mode, func(t *testing.T) {
			e := newFullEnv(t)

			t.Log("this Node has pods from before the first install")
			old := e.join(e.launch(tags{ns + "team": "web", caTaint + "dedicated": "a:NoExecute"}))
			e.placePod("old", old)
			e.edit(old, addTaint(test.hold))
			m := e.start(managerBinary, test.flags...)
			e.eventually(old, webPlan, taints())
			e.waitEvent(old, "TagSkipped", "never added to a running Node")

			t.Log("these two get their taint as they join, and their tag is then changed")
			instances, nodes := e.fleet(2, fakeaws.Instance{Tags: tags{ns + "team": "web", caTaint + "dedicated": "a:NoExecute"}}, test.hold)
			e.joinAll(nodes, taints("dedicated=a:NoExecute"))
			m.Kill()
			for i, node := range nodes {
				e.placePod(node.Name, node.Name)
				e.aws.Tag(instances[i].ID, tags{caTaint + "dedicated": "b:NoExecute"})
			}
			e.edit(nodes[0].Name, addTaint(test.hold))
			e.must(e.admin.Delete(t.Context(), nodes[1].Name, metav1.DeleteOptions{}))
			e.register(nodes[1])
			e.start(managerBinary, test.flags...)
			e.eventually(nodes[0].Name, taints("dedicated=a:NoExecute"))
			e.eventually(nodes[1].Name, webPlan, taints())

			e.flushEvictions()
			for _, pod := range []string{"old", nodes[0].Name, nodes[1].Name} {
				if e.evicted(pod) {
					t.Errorf("pod %s was evicted", pod)
				}
			}
		})
	}
}

func TestDaemonSetNeitherMakesANodeLookOldNorOutlivesItsLabel(t *testing.T) {
	e := newFullEnv(t)
	e.schedule()
	agents := func(name string, selector map[string]string) {
		labels := map[string]string{"app": name}
		_, err := e.cluster.Client.AppsV1().DaemonSets(metav1.NamespaceDefault).Create(t.Context(), &appsv1.DaemonSet{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec: appsv1.DaemonSetSpec{Selector: &metav1.LabelSelector{MatchLabels: labels}, Template: v1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: harness.PodFor("", selector, v1.Toleration{Operator: v1.TolerationOpExists}).Spec,
			}},
		}, metav1.CreateOptions{})
		e.must(err)
	}
	waitForAgents := func(name string, want int) {
		e.until(func() error {
			pods, err := e.cluster.Client.CoreV1().Pods(metav1.NamespaceDefault).List(t.Context(), metav1.ListOptions{LabelSelector: "app=" + name})
			e.must(err)
			placed := slices.DeleteFunc(pods.Items, func(pod v1.Pod) bool { return pod.Spec.NodeName == "" || pod.DeletionTimestamp != nil })
			if len(placed) != want {
				return fmt.Errorf("%s has %d pods, want %d", name, len(placed), want)
			}
			return nil
		})
	}
	agents("everywhere", nil)
	agents("web", tags{ns + "team": "web"})
	instance := e.launch(tags{ns + "team": "web", caTaint + "dedicated": ":NoExecute"})
	name := e.join(instance, harness.Startup)
	waitForAgents("everywhere", 1)

	e.standalone(autoscalerTags, fastResync)
	e.opensWith(name, hasTaint("dedicated"))
	waitForAgents("web", 1)
	e.aws.Untag(instance.ID, ns+"team")
	waitForAgents("web", 0)
}
