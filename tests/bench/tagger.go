package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"

	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

const (
	jobKey = "job"
	// EC2's bucket for CreateTags holds this many calls, and gains this many a second.
	bucketSize, bucketRate = 100, 10
)

func taggerCases(p programs) []benchCase {
	s := setup{binary: p.ours, flags: []string{
		"--controllers=instance-tagger", "--feature-gates=InstanceTagger=true", "--node-labeler-cluster-id=" + fakeaws.ClusterID, "--instance-tagger-labels=" + jobKey,
	}}
	return []benchCase{
		{
			name:    "tagger-one-change",
			arms:    []arm{{"by hand", changeOneLabel(nil)}, {"tagger", changeOneLabel(&s)}},
			targets: []target{{figure: seconds, arm: "tagger", baseline: "by hand", bound: 1.5}},
		},
		{
			name:    "tagger-500-alike",
			arms:    []arm{{"tagger", alikeNodes(s)}},
			targets: []target{{figure: seconds, arm: "tagger", bound: 3.5}, {figure: ourCalls, arm: "tagger", bound: 20}},
		},
		{
			name:    "tagger-1000-distinct",
			arms:    []arm{{"tagger", distinctValues(s)}},
			targets: []target{{figure: ofBucket, arm: "tagger", bound: 1.3}, {figure: overtaking, arm: "tagger", bound: 5}},
		},
		{
			name:    "tagger-50000-pods",
			arms:    []arm{{"tagger", manyPods(s)}},
			targets: []target{{figure: addedMiB, arm: "tagger", bound: 50}},
		},
	}
}

func (r *rig) setJob(ctx context.Context, node *v1.Node, value string) error {
	patch := fmt.Sprintf(`{"metadata":{"labels":{%q:%q}}}`, jobKey, value)
	_, err := r.cluster.Client.CoreV1().Nodes().Patch(ctx, node.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	return err
}

// waitTagged waits until each instance's tag has a value that is accepted.
func (r *rig) waitTagged(ctx context.Context, instances []fakeaws.Instance, accept func(string) bool) error {
	return wait.PollUntilContextTimeout(ctx, time.Millisecond, timeout, true, func(context.Context) (bool, error) {
		for len(instances) > 0 && accept(r.aws.TagsOf(instances[0].ID)[jobKey]) {
			instances = instances[1:]
		}
		return len(instances) == 0, nil
	})
}

func isSet(value string) bool { return value != "" }

// changeOneLabel is the median time from a new label to its tag. With no setup, it
// makes the record's write and the call itself, which is the least that a tagger could do.
func changeOneLabel(s *setup) scenario {
	return func(ctx context.Context, r *rig) (sample, error) {
		instances, nodes := r.launch(1 + loneNodes)
		err := r.cluster.RegisterAll(ctx, nodes, kubelets)
		if s != nil && err == nil {
			err = r.start(ctx, *s)
		}
		time.Sleep(5 * time.Second)
		client := ec2At(r.aws.URL())
		var times []float64
		for i := 0; i < len(nodes) && err == nil; i++ {
			started, value := time.Now(), fmt.Sprint("job-", i)
			err = r.setJob(ctx, nodes[i], value)
			tagged := make(chan error, 1)
			go func() {
				err := r.waitTagged(ctx, instances[i:i+1], isSet)
				times = append(times, time.Since(started).Seconds())
				tagged <- err
			}()
			if s == nil {
				err = errors.Join(err, r.setJob(ctx, nodes[i], "recorded"))
				_, failure := client.CreateTags(ctx, &ec2.CreateTagsInput{Resources: []string{instances[i].ID}, Tags: []ec2types.Tag{{Key: new(jobKey), Value: &value}}})
				err = errors.Join(err, failure)
			}
			err = errors.Join(err, <-tagged)
			time.Sleep(time.Second)
		}
		if err != nil {
			return nil, err
		}
		// The first one warms the connections up.
		return sample{seconds: median(times[1:])}, nil
	}
}

func alikeNodes(s setup) scenario {
	return func(ctx context.Context, r *rig) (sample, error) {
		if err := r.start(ctx, s); err != nil {
			return nil, err
		}
		time.Sleep(5 * time.Second)
		instances, nodes := r.launch(500)
		for _, node := range nodes {
			node.Labels[jobKey] = "batch"
		}
		started := time.Now()
		if err := r.cluster.RegisterAll(ctx, nodes, kubelets); err != nil {
			return nil, err
		}
		err := r.waitTagged(ctx, instances, isSet)
		return sample{seconds: time.Since(started).Seconds(), ourCalls: float64(len(r.aws.OurCalls())), tagCalls: float64(len(r.aws.OurCalls("CreateTags")))}, err
	}
}

// distinctValues also changes the label of a Node that still waits after ten seconds.
func distinctValues(s setup) scenario {
	return func(ctx context.Context, r *rig) (sample, error) {
		instances, nodes := r.launch(1000)
		for i, node := range nodes {
			node.Labels[jobKey] = fmt.Sprint("job-", i)
		}
		if err := errors.Join(r.cluster.RegisterAll(ctx, nodes, kubelets), r.start(ctx, s)); err != nil {
			return nil, err
		}
		started := time.Now()
		time.Sleep(10 * time.Second)
		i := len(nodes) / 2
		i += slices.IndexFunc(instances[i:], func(in fakeaws.Instance) bool { return !isSet(r.aws.TagsOf(in.ID)[jobKey]) })
		changed := time.Now()
		err := errors.Join(r.setJob(ctx, nodes[i], "urgent"), r.waitTagged(ctx, instances[i:i+1], func(value string) bool { return value == "urgent" }))
		overtook := time.Since(changed).Seconds()
		err = errors.Join(err, r.waitTagged(ctx, instances, isSet))
		took := time.Since(started).Seconds()
		return sample{seconds: took, ofBucket: took / (float64(len(nodes)-bucketSize) / bucketRate), overtaking: overtook}, err
	}
}

// manyPods compares the peak memory of a tagger that follows a pod label with that of
// one that does not, on the same 50,000 pods and 500 Nodes.
func manyPods(s setup) scenario {
	return func(ctx context.Context, r *rig) (sample, error) {
		instances, nodes := r.launch(500)
		for _, node := range nodes {
			node.Labels[jobKey] = "from-the-node"
		}
		errs := make([]error, 50_000)
		workqueue.ParallelizeUntil(ctx, kubelets, len(errs), func(i int) {
			pod := harness.PodFor(fmt.Sprint("some-batch-job-", i), nil)
			pod.Labels, pod.Spec.NodeName = map[string]string{jobKey: pod.Name}, nodes[i%len(nodes)].Name
			for n := range 20 {
				pod.Spec.Containers[0].Env = append(pod.Spec.Containers[0].Env, v1.EnvVar{Name: fmt.Sprint("SETTING_", n), Value: fmt.Sprintf("%064d", n)})
			}
			_, errs[i] = r.cluster.Client.CoreV1().Pods(pod.Namespace).Create(ctx, pod, metav1.CreateOptions{})
		})
		file := filepath.Join(r.cluster.Dir, "policy.yaml")
		body := "{apiVersion: tags.ec2.aws.amazon.com/v1alpha1, kind: NodeLabelerConfiguration, instanceTags: {job: '${pod-label:job}'}}"
		if err := errors.Join(append(errs, r.cluster.RegisterAll(ctx, nodes, kubelets), os.WriteFile(file, []byte(body), 0o600))...); err != nil {
			return nil, err
		}

		var peaks []float64
		for _, run := range [][2]string{{s.flags[len(s.flags)-1], "from-the-node"}, {"--node-labeler-config=" + file, "multiple"}} {
			flags := append(slices.Clone(s.flags[:len(s.flags)-1]), run[0], "--leader-elect-resource-name="+run[1])
			if err := r.start(ctx, setup{binary: s.binary, flags: flags}); err != nil {
				return nil, err
			}
			err := r.waitTagged(ctx, instances, func(value string) bool { return value == run[1] })
			used := sample{}
			if err := errors.Join(err, r.memory(used)); err != nil {
				return nil, err
			}
			r.manager.Kill()
			peaks = append(peaks, used[peakMiB])
		}
		return sample{peakMiB: peaks[1], addedMiB: peaks[1] - peaks[0]}, nil
	}
}
