package e2e

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

// inPod returns the flags that are the defaults in a pod.
func inPod(kubeconfig string) []string {
	return []string{"--leader-elect", "--kubeconfig=" + kubeconfig, "--authentication-kubeconfig=" + kubeconfig, "--authorization-kubeconfig=" + kubeconfig}
}

// mountVolumes writes a pod's volumes to disk, and returns its arguments with their paths.
func (e *env) mountVolumes(pod v1.PodSpec) ([]string, error) {
	core, ctx, container := e.cluster.Client.CoreV1(), e.Context(), pod.Containers[0]
	args := slices.Clone(container.Args)
	for i, volume := range pod.Volumes {
		files := map[string][]byte{}
		switch {
		case volume.Secret != nil:
			secret, err := core.Secrets(metav1.NamespaceSystem).Get(ctx, volume.Secret.SecretName, metav1.GetOptions{})
			if err != nil {
				return nil, err
			}
			files = secret.Data
		case volume.ConfigMap != nil:
			configMap, err := core.ConfigMaps(metav1.NamespaceSystem).Get(ctx, volume.ConfigMap.Name, metav1.GetOptions{})
			if err != nil {
				return nil, err
			}
			for name, text := range configMap.Data {
				files[name] = []byte(text)
			}
		}
		dir, err := os.MkdirTemp(e.cluster.Dir, "volume-")
		for name, data := range files {
			err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), data, 0o600))
		}
		if err != nil {
			return nil, err
		}
		for j := range args {
			args[j] = strings.Replace(args[j], container.VolumeMounts[i].MountPath, dir, 1)
		}
	}
	return args, nil
}

// podRunner plays every Node's kubelet for the chart's pods, and kube-proxy for its webhook. It
// runs the binary for each pod that the scheduler has placed, and ends it when the pod is deleted.
type podRunner struct {
	*env
	// down keeps every replica stopped, as if each of them kept crashing.
	down atomic.Bool
	// endpoint is the address of the webhook of a ready pod, or "".
	endpoint atomic.Value

	replicas map[types.UID]replica
	started  []*harness.Manager
}

// replica is a pod's process. Since all pods share an address, each has a webhook port of its own.
type replica struct {
	*harness.Manager
	webhookAddress string
}

func (e *env) runPods() *podRunner {
	r := &podRunner{env: e, replicas: map[types.UID]replica{}}
	r.endpoint.Store("")
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", e.webhookPort))
	e.must(err)
	var wg sync.WaitGroup
	wg.Go(func() { harness.Forward(listener, func() string { return r.endpoint.Load().(string) }) })
	wg.Go(func() {
		wait.UntilWithContext(e.Context(), func(ctx context.Context) {
			// What fails here is tried again, as a kubelet would.
			if err := r.sync(ctx); err != nil && ctx.Err() == nil {
				e.Log("running pods:", err)
			}
		}, 200*time.Millisecond)
	})
	e.Cleanup(func() {
		listener.Close()
		wg.Wait()
		for _, m := range r.started {
			m.Kill()
			if strings.Contains(m.Log(), "is forbidden") || strings.Contains(m.Log(), "is missing") {
				e.Errorf("a right is missing:\n%s", m.Log())
			} else if e.Failed() {
				e.Log(m.Tail())
			}
		}
	})
	return r
}

func (r *podRunner) sync(ctx context.Context) error {
	list, err := r.cluster.Client.CoreV1().Pods(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName!="})
	if err != nil {
		return err
	}
	var errs []error
	endpoint := ""
	for i := range list.Items {
		pod := &list.Items[i]
		errs = append(errs, r.syncPod(ctx, pod))
		if running, runs := r.replicas[pod.UID]; runs && isReady(pod.Status) {
			endpoint = running.webhookAddress
		}
	}
	r.endpoint.Store(endpoint)
	return errors.Join(errs...)
}

func (r *podRunner) syncPod(ctx context.Context, pod *v1.Pod) error {
	pods := r.cluster.Client.CoreV1().Pods(pod.Namespace)
	if pod.DeletionTimestamp != nil {
		r.stop(pod)
		return pods.Delete(ctx, pod.Name, *metav1.NewDeleteOptions(0))
	}
	run := r.runReplica
	if pod.Spec.RestartPolicy == v1.RestartPolicyNever {
		run = r.runToEnd
	}
	status, err := run(ctx, pod)
	if err != nil || status.Phase == pod.Status.Phase && isReady(status) == isReady(pod.Status) {
		return err
	}
	pod.Status = status
	_, err = pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	return err
}

func (r *podRunner) runToEnd(ctx context.Context, pod *v1.Pod) (v1.PodStatus, error) {
	if pod.Status.Phase != v1.PodPending {
		return pod.Status, nil
	}
	args, err := r.mountVolumes(pod.Spec)
	if err != nil {
		return v1.PodStatus{}, err
	}
	if out, err := harness.Command(ctx, r.cluster.Dir, nowhere, managerBinary, args...).CombinedOutput(); err != nil {
		return v1.PodStatus{Phase: v1.PodFailed, Message: string(out)}, nil //nolint:nilerr // The pod has failed, and not its kubelet.
	}
	return v1.PodStatus{Phase: v1.PodSucceeded}, nil
}

func (r *podRunner) runReplica(ctx context.Context, pod *v1.Pod) (v1.PodStatus, error) {
	if r.down.Load() {
		r.stop(pod)
		return v1.PodStatus{Phase: v1.PodRunning}, nil
	}
	if _, runs := r.replicas[pod.UID]; !runs {
		if err := r.start(ctx, pod); err != nil {
			return v1.PodStatus{}, err
		}
	}
	status := v1.PodStatus{Phase: v1.PodRunning}
	if r.probe(ctx, pod) == nil {
		status.Conditions = []v1.PodCondition{{Type: v1.PodReady, Status: v1.ConditionTrue, LastTransitionTime: metav1.Now()}}
	}
	return status, nil
}

// probe makes the pod's readiness probe.
func (r *podRunner) probe(ctx context.Context, pod *v1.Pod) error {
	container, running := pod.Spec.Containers[0], r.replicas[pod.UID]
	get, address := container.ReadinessProbe.HTTPGet, running.Address()
	if slices.Contains(container.Args, "--webhook-secure-port="+get.Port.String()) {
		address = running.webhookAddress
	}
	_, err := harness.Fetch(ctx, "https://"+address+get.Path)
	return err
}

func isReady(status v1.PodStatus) bool {
	return slices.ContainsFunc(status.Conditions, func(c v1.PodCondition) bool { return c.Type == v1.PodReady && c.Status == v1.ConditionTrue })
}

func (r *podRunner) start(ctx context.Context, pod *v1.Pod) error {
	args, err := r.mountVolumes(pod.Spec)
	if err != nil {
		return err
	}
	kubeconfig, err := r.cluster.KubeconfigOf(ctx, pod.Spec.ServiceAccountName)
	if err != nil {
		return err
	}
	environment := fakeaws.Env(r.aws.URL())
	for _, variable := range pod.Spec.Containers[0].Env {
		if variable.ValueFrom != nil && variable.ValueFrom.FieldRef.FieldPath == "spec.nodeName" {
			environment = append(environment, variable.Name+"="+pod.Spec.NodeName)
		}
	}
	port := harness.FreePort()
	args = append(args, fmt.Sprint("--webhook-secure-port=", port))
	m, err := r.cluster.StartManager(ctx, managerBinary, environment, append(inPod(kubeconfig), args...)...)
	if err != nil {
		return err
	}
	r.replicas[pod.UID] = replica{Manager: m, webhookAddress: fmt.Sprint("127.0.0.1:", port)}
	r.started = append(r.started, m)
	return nil
}

func (r *podRunner) stop(pod *v1.Pod) {
	if running, runs := r.replicas[pod.UID]; runs {
		running.Terminate()
		delete(r.replicas, pod.UID)
	}
}
