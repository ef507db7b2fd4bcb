package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"

	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

const (
	planNodes, planPods, planWorkloads = 5000, 150_000, 1500
	renamedLabel                       = "tags.ec2.aws.amazon.com/cluster"
)

// planCase has the plugin check the removal of a label from every Node, which every pod selects.
func planCase(s setup) benchCase {
	const name = "150,000 pods"
	return benchCase{
		name:    "plan-150000-pods",
		isNew:   true,
		arms:    []arm{{name, func(ctx context.Context, r *rig) (sample, error) { return r.planRemoval(ctx, s) }}},
		targets: []target{{figure: peakMiB, arm: name, bound: 500}, {figure: podLists, arm: name, bound: 0}},
	}
}

func (r *rig) planRemoval(ctx context.Context, s setup) (sample, error) {
	running := append([]string{"--node-labeler-cluster-id=" + fakeaws.ClusterID, "--node-labeler-import-tags=eks:cluster-name=" + renamedLabel}, policy...)
	s.flags = harness.StandaloneFlags(append(running, tuned[0], tuned[1])...)
	_, nodes := r.launch(planNodes, s.hold)
	if err := errors.Join(r.cluster.RegisterAll(ctx, nodes, kubelets), r.start(ctx, s)); err != nil {
		return nil, err
	}
	if err := errors.Join(r.history.WaitFor(ctx, timeout, nodes, isLabelled), r.placePods(ctx, nodes)); err != nil {
		return nil, err
	}

	before, err1 := r.podLists(ctx)
	_, _, err2 := r.runPlugin(ctx, 0, append([]string{"plan", "--check", "--changes"}, running...)...)
	after, err3 := r.podLists(ctx)
	result, printed, err4 := r.runPlugin(ctx, 2, append([]string{"plan", "--check", running[0]}, policy...)...)
	status, _, err5 := r.runPlugin(ctx, 0, "status")
	if err := errors.Join(err1, err2, err3, err4, err5); err != nil {
		return nil, err
	}
	if named := strings.Count(printed, "would be killed"); named != planWorkloads {
		return nil, fmt.Errorf("plan named %d workloads, and not %d", named, planWorkloads)
	}
	result[podLists], result[statusTime] = after-before, status[seconds]
	return result, nil
}

// placePods creates pods with 20 variables in their environment.
func (r *rig) placePods(ctx context.Context, nodes []*v1.Node) error {
	var env []v1.EnvVar
	for i := range 20 {
		env = append(env, v1.EnvVar{Name: fmt.Sprint("SOME_SETTING_", i), Value: "https://some-service.example.com/some/path"})
	}
	errs := make([]error, planPods)
	workqueue.ParallelizeUntil(ctx, kubelets, planPods, func(i int) {
		pod := harness.PodFor(fmt.Sprint("pod-", i), map[string]string{renamedLabel: fakeaws.ClusterID})
		pod.Spec.NodeName, pod.Spec.Containers[0].Env = nodes[i/(planPods/planNodes)].Name, env
		pod.OwnerReferences = []metav1.OwnerReference{{
			APIVersion: "apps/v1", Kind: "StatefulSet", Name: fmt.Sprint("workload-", i%planWorkloads), UID: "none", Controller: new(true),
		}}
		_, errs[i] = r.cluster.Client.CoreV1().Pods(pod.Namespace).Create(ctx, pod, metav1.CreateOptions{})
	})
	return errors.Join(errs...)
}

// runPlugin returns the plugin's time and peak memory, and what it has printed.
func (r *rig) runPlugin(ctx context.Context, wantCode int, args ...string) (sample, string, error) {
	var printed strings.Builder
	cmd := harness.Command(ctx, r.cluster.Dir, append(fakeaws.Env(r.aws.URL()), "KUBECONFIG="+r.cluster.Kubeconfig), r.plugin, args...)
	cmd.Stdout, cmd.Stderr = &printed, &printed
	started := time.Now()
	if err := cmd.Start(); err != nil {
		return nil, "", err
	}
	// The peak is read while the plugin runs, because a child's rusage includes its parent's memory.
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	result := sample{}
	for {
		_ = addMemoryOf(cmd.Process.Pid, result) // This fails once the plugin has ended.
		select {
		case err := <-exited:
			if text := printed.String(); cmd.ProcessState.ExitCode() != wantCode {
				return nil, "", fmt.Errorf("%s ended with %v:\n%s", args[0], fmt.Sprint(err), text[max(0, len(text)-2000):])
			}
			result[seconds] = time.Since(started).Seconds()
			return result, printed.String(), nil
		case <-time.After(10 * time.Millisecond):
		}
	}
}

var podListsPattern = regexp.MustCompile(`(?m)^apiserver_request_total\{.*resource="pods".*verb="LIST".*\} (\d+)$`)

// podLists returns how many pages of pods the API server has served.
func (r *rig) podLists(ctx context.Context) (total float64, err error) {
	metrics, err := r.cluster.Client.Discovery().RESTClient().Get().AbsPath("/metrics").DoRaw(ctx)
	for _, match := range podListsPattern.FindAllSubmatch(metrics, -1) {
		n, _ := strconv.ParseFloat(string(match[1]), 64) // The pattern has checked it.
		total += n
	}
	return total, err
}
