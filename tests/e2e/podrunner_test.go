package e2e

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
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

// podRunner plays every Node's kubelet for the chart's pods. It runs the binary for
// each pod that the scheduler has placed, and ends it when the pod is deleted.
type podRunner struct {
	*env
	kubeconfig string
	running    map[types.UID]*harness.Manager
}

// runPods needs the ServiceAccount to exist.
func (e *env) runPods(account string) {
	r := podRunner{env: e, kubeconfig: e.kubeconfigOf(account), running: map[types.UID]*harness.Manager{}}
	var wg sync.WaitGroup
	wg.Go(func() {
		wait.UntilWithContext(e.Context(), func(ctx context.Context) {
			// What fails here is tried again, as a kubelet would.
			if err := r.sync(ctx); err != nil && ctx.Err() == nil {
				e.Log("running pods:", err)
			}
		}, 200*time.Millisecond)
	})
	e.Cleanup(func() {
		wg.Wait()
		for _, m := range r.running {
			m.Kill()
			if strings.Contains(m.Log(), "is forbidden") || strings.Contains(m.Log(), "is missing") {
				e.Errorf("a right is missing:\n%s", m.Log())
			} else if e.Failed() {
				e.Log(m.Tail())
			}
		}
	})
}

func (r podRunner) sync(ctx context.Context) error {
	pods := r.cluster.Client.CoreV1().Pods(metav1.NamespaceSystem)
	list, err := pods.List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName!="})
	for i := 0; err == nil && i < len(list.Items); i++ {
		switch pod := &list.Items[i]; {
		case pod.DeletionTimestamp != nil:
			if m := r.running[pod.UID]; m != nil {
				m.Terminate()
			}
			err = pods.Delete(ctx, pod.Name, *metav1.NewDeleteOptions(0))
		case pod.Status.Phase == v1.PodPending:
			if pod.Status, err = r.start(ctx, pod); err == nil {
				_, err = pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
			}
		}
	}
	return err
}

func (r podRunner) start(ctx context.Context, pod *v1.Pod) (v1.PodStatus, error) {
	args, err := r.mountVolumes(pod.Spec)
	if err != nil {
		return v1.PodStatus{}, err
	}
	if pod.Spec.RestartPolicy == v1.RestartPolicyNever {
		if out, err := harness.Command(ctx, r.cluster.Dir, nowhere, managerBinary, args...).CombinedOutput(); err != nil {
			return v1.PodStatus{Phase: v1.PodFailed, Message: string(out)}, nil //nolint:nilerr // The pod has failed, and not its kubelet.
		}
		return v1.PodStatus{Phase: v1.PodSucceeded}, nil
	}
	if r.running[pod.UID] == nil {
		environment := fakeaws.Env(r.aws.URL())
		for _, variable := range pod.Spec.Containers[0].Env {
			if variable.ValueFrom != nil && variable.ValueFrom.FieldRef.FieldPath == "spec.nodeName" {
				environment = append(environment, variable.Name+"="+pod.Spec.NodeName)
			}
		}
		m, err := r.cluster.StartManager(ctx, managerBinary, environment, append(inPod(r.kubeconfig), args...)...)
		if err != nil {
			return v1.PodStatus{}, err
		}
		r.running[pod.UID] = m
	}
	return v1.PodStatus{Phase: v1.PodRunning, Conditions: []v1.PodCondition{{Type: v1.PodReady, Status: v1.ConditionTrue, LastTransitionTime: metav1.Now()}}}, nil
}
