package e2e

import (
	"errors"
	"fmt"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

func (e *env) schedule() {
	scheduler, err := e.cluster.StartScheduler()
	e.must(err)
	e.Cleanup(scheduler.Kill)
}

func (e *env) createPod(pod *v1.Pod) {
	e.Helper()
	_, err := e.cluster.Client.CoreV1().Pods(pod.Namespace).Create(e.Context(), pod, metav1.CreateOptions{})
	e.must(err)
}

// placement waits until the scheduler has tried the pod, and returns its Node,
// or "" if it found none.
func (e *env) placement(podName string) (nodeName string) {
	e.Helper()
	e.until(func() error {
		pod, err := e.cluster.Client.CoreV1().Pods(metav1.NamespaceDefault).Get(e.Context(), podName, metav1.GetOptions{})
		if err == nil && len(pod.Status.Conditions) == 0 {
			return fmt.Errorf("the scheduler has not tried pod %s", podName)
		}
		nodeName = pod.Spec.NodeName
		return err
	})
	return nodeName
}

func (e *env) waitPlaced(podName, nodeName string) {
	e.Helper()
	e.until(func() error {
		if got := e.placement(podName); got != nodeName {
			return fmt.Errorf("pod %s is on %q, want %q", podName, got, nodeName)
		}
		return nil
	})
}

// placePod puts a pod on a Node, with tolerations for the taints that it has now.
func (e *env) placePod(podName, nodeName string) {
	e.Helper()
	pod := harness.PodFor(podName, nil)
	pod.Spec.NodeName = nodeName
	for _, taint := range e.get(nodeName).Spec.Taints {
		if !harness.Holds(taint) {
			pod.Spec.Tolerations = append(pod.Spec.Tolerations, v1.Toleration{Key: taint.Key, Value: taint.Value, Effect: taint.Effect})
		}
	}
	e.createPod(pod)
}

// evicted reports whether the pod has been told to go. With no kubelet, it then
// stays in that state.
func (e *env) evicted(podName string) bool {
	e.Helper()
	pod, err := e.cluster.Client.CoreV1().Pods(metav1.NamespaceDefault).Get(e.Context(), podName, metav1.GetOptions{})
	e.must(err)
	return pod.DeletionTimestamp != nil
}

// flushEvictions waits until the eviction controller has seen all taints so far. It
// adds one more, on a Node of its own, and waits for that to evict a pod.
func (e *env) flushEvictions() {
	e.Helper()
	node := harness.NodeFor(fakeaws.Instance{PrivateDNSName: "canary"})
	node.Spec.ProviderID = "other://canary"
	e.register(node)
	e.placePod("canary", "canary")
	e.edit("canary", addTaint(noExecute("canary", "")))
	e.until(func() error {
		if !e.evicted("canary") {
			return errors.New("kube-controller-manager has evicted nothing")
		}
		return nil
	})
}

func noExecute(key, value string) v1.Taint {
	return v1.Taint{Key: key, Value: value, Effect: v1.TaintEffectNoExecute}
}
