package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"

	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

const (
	loneNodes   = 7
	restResyncs = 3
	slowCall    = 3 * time.Second
)

// scenario is one run of an arm.
type scenario = func(context.Context, *rig) (sample, error)

// costs adds what the Nodes cost, once the writes after their opening are in.
func (r *rig) costs(s sample, nodes []*v1.Node, callsBefore int) (sample, error) {
	time.Sleep(time.Second)
	s[writes], s[ourCalls] = r.writesTo(nodes)/float64(len(nodes)), float64(len(r.aws.OurCalls())-callsBefore)
	return s, r.memory(s)
}

// oneByOne is the median of Nodes that each join a quiet cluster, so far apart
// that none gains from another's reads.
func oneByOne(s setup) scenario {
	return func(ctx context.Context, r *rig) (sample, error) {
		if err := r.warmUp(ctx, s); err != nil {
			return nil, err
		}
		before := len(r.aws.OurCalls())
		_, nodes := r.launch(loneNodes, s.taints()...)
		var times []float64
		for i := range nodes {
			took, err := r.join(ctx, s, nodes[i:i+1], nodes[i:i+1])
			if err != nil {
				return nil, err
			}
			times = append(times, took)
			time.Sleep(time.Second)
		}
		result, err := r.costs(sample{seconds: median(times)}, nodes, before)
		result[ourCalls] /= float64(len(nodes))
		return result, err
	}
}

func burst(n int) func(setup) scenario {
	return func(s setup) scenario {
		return func(ctx context.Context, r *rig) (sample, error) {
			if err := r.warmUp(ctx, s); err != nil {
				return nil, err
			}
			before := len(r.aws.OurCalls())
			instances, nodes := r.launch(n, s.taints()...)
			var timed []*v1.Node
			for i, instance := range instances {
				if s.lateEvery > 0 && i%s.lateEvery == 0 {
					r.aws.Edit(instance.ID, func(in *fakeaws.Instance) { in.VisibleAt = time.Now().Add(10 * time.Second) })
				} else {
					timed = append(timed, nodes[i])
				}
			}
			go r.saveProfile(ctx, "burst", "profile", "seconds=3")
			beforeCPU, err1 := r.cpuSeconds(ctx)
			took, err2 := r.join(ctx, s, nodes, timed)
			afterCPU, err3 := r.cpuSeconds(ctx)
			if err := errors.Join(err1, err2, err3); err != nil {
				return nil, err
			}
			return r.costs(sample{seconds: took, burstCPU: afterCPU - beforeCPU}, nodes, before)
		}
	}
}

func ec2At(endpoint string) *ec2.Client {
	return ec2.NewFromConfig(aws.Config{
		Region: fakeaws.Region, BaseEndpoint: &endpoint, Credentials: credentials.NewStaticCredentialsProvider("dummy", "dummy", ""),
	})
}

// oneByHand is the least that oneByOne could take in standalone mode: one create,
// one call through the SDK and one write, with no controller.
func oneByHand(ctx context.Context, r *rig) (sample, error) {
	client := ec2At(r.aws.URL())
	time.Sleep(5 * time.Second)
	instances, nodes := r.launch(1+loneNodes, harness.Startup)
	var times []float64
	for i, node := range nodes {
		started := time.Now()
		node, err := r.cluster.Register(ctx, node)
		if err != nil {
			return nil, err
		}
		_, err1 := client.DescribeInstances(ctx, &ec2.DescribeInstancesInput{InstanceIds: []string{instances[i].ID}})
		node.Labels[teamLabel], node.Spec.Taints = "batch", nil
		_, err2 := r.cluster.Client.CoreV1().Nodes().Update(ctx, node, metav1.UpdateOptions{})
		if err := errors.Join(err1, err2); err != nil {
			return nil, err
		}
		times = append(times, time.Since(started).Seconds())
		time.Sleep(time.Second)
	}
	// The first one warms the connections up.
	return sample{seconds: median(times[1:])}, nil
}

// joinAfterRestart has one Node join just after the manager has started on 5,000
// running ones, with each call taking slowCall.
func joinAfterRestart(s setup) scenario {
	return func(ctx context.Context, r *rig) (sample, error) {
		_, running := r.launch(5000)
		if err := r.cluster.RegisterAll(ctx, running, kubelets); err != nil {
			return nil, err
		}
		r.aws.Set(fakeaws.Knobs{Latency: slowCall, LatencyOf: map[string]time.Duration{"AssumeRoleWithWebIdentity": time.Millisecond}, Buckets: true})
		if err := r.start(ctx, s); err != nil {
			return nil, err
		}
		_, nodes := r.launch(1, s.taints()...)
		took, err := r.join(ctx, s, nodes, nodes)
		// Its own calls are one for the instance and one for the group.
		return sample{seconds: took, ownCalls: took / (2 * slowCall).Seconds()}, err
	}
}

// apiServerAlone makes 1,000 creates and then 1,000 updates, with no controller.
func apiServerAlone(ctx context.Context, r *rig) (sample, error) {
	time.Sleep(5 * time.Second)
	_, nodes := r.launch(1000, harness.Startup)
	errs := make([]error, len(nodes))
	started := time.Now()
	workqueue.ParallelizeUntil(ctx, kubelets, len(nodes), func(i int) { nodes[i], errs[i] = r.cluster.Register(ctx, nodes[i]) })
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	workqueue.ParallelizeUntil(ctx, kubelets, len(nodes), func(i int) {
		maps.Copy(nodes[i].Labels, map[string]string{teamLabel: "batch", roleLabel: ""})
		nodes[i].Spec.Taints = []v1.Taint{{Key: "dedicated", Value: "batch", Effect: v1.TaintEffectNoSchedule}}
		_, errs[i] = r.cluster.Client.CoreV1().Nodes().Update(ctx, nodes[i], metav1.UpdateOptions{})
	})
	return sample{seconds: time.Since(started).Seconds()}, errors.Join(errs...)
}

// atRest starts the manager on n Nodes with 50 images each, lets it label them,
// and then watches it for some resyncs. Its peak covers all of that.
func atRest(n int, fullSize bool, s setup) scenario {
	period := 10 * time.Second
	if fullSize {
		period = 20 * time.Second
	}
	// The Nodes are running as they get their taint, so the limit must let all of them through.
	s.flags = append(slices.Clone(s.flags), fmt.Sprint("--node-labeler-resync-period=", period),
		"--node-labeler-max-disruption=100%", "--node-labeler-max-pool-disruption=100%")
	return func(ctx context.Context, r *rig) (sample, error) {
		r.fullSize = fullSize
		_, nodes := r.launch(n)
		images := make([]v1.ContainerImage, 50)
		for i := range images {
			repository := fmt.Sprintf("registry.example.com/some-team/some-service-%d", i)
			images[i] = v1.ContainerImage{Names: []string{fmt.Sprintf("%s@sha256:%064x", repository, i), repository + ":v1.23.4"}, SizeBytes: 1 << 27}
		}
		for _, node := range nodes {
			node.Status.Images = images
		}
		if err := r.cluster.RegisterAll(ctx, nodes, kubelets); err != nil {
			return nil, err
		}
		if err := r.start(ctx, s); err != nil {
			return nil, err
		}
		led := time.Now()
		if err := r.history.WaitFor(ctx, timeout, nodes, isLabelled); err != nil {
			return nil, err
		}
		labelCPU, err1 := r.cpuSeconds(ctx)
		if err := r.waitForQuiet(ctx, nodes); err != nil {
			return nil, err
		}

		// Start just before a resync, so that the window has whole ones.
		time.Sleep(period - (time.Since(led)+period/10)%period)
		calls, written := len(r.aws.OurCalls()), r.writesTo(nodes)
		statuses := len(r.aws.OurCalls("DescribeInstanceStatus"))
		go r.saveProfile(ctx, "rest", "profile", fmt.Sprint("seconds=", (2*period).Seconds()))
		beforeCPU, err2 := r.cpuSeconds(ctx)
		time.Sleep(restResyncs * period)
		afterCPU, err3 := r.cpuSeconds(ctx)
		used := sample{}
		err4 := r.memory(used)
		status, err5 := r.statusSeconds(ctx)
		return sample{
			callsPerSync: float64(len(r.aws.OurCalls())-calls) / restResyncs,
			statusCalls:  float64(len(r.aws.OurCalls("DescribeInstanceStatus"))-statuses) / restResyncs / float64(n) * 1000,
			restWrites:   r.writesTo(nodes) - written,
			peakMiB:      used[peakMiB],
			ownMiB:       used[ownMiB],
			kibPerNode:   used[peakMiB] * 1024 / float64(n),
			cpuPerNode:   labelCPU * 1e3 / float64(n),
			restCPU:      (afterCPU - beforeCPU) * 1e6 / float64(n) / restResyncs,
			statusTime:   status,
		}, errors.Join(err1, err2, err3, err4, err5)
	}
}

func webhookBurst(s setup) scenario {
	return func(ctx context.Context, r *rig) (sample, error) {
		webhook, err := r.cluster.AddWebhook(ctx)
		if err != nil {
			return nil, err
		}
		served := s
		served.flags = slices.Concat(s.flags, webhook.Flags)
		if err := errors.Join(r.start(ctx, served), r.cluster.WaitForHold(ctx)); err != nil {
			return nil, err
		}
		// More register at once here, since each waits for its admission.
		_, nodes := r.launch(1000)
		if err := r.cluster.RegisterAll(ctx, nodes, 4*kubelets); err != nil {
			return nil, err
		}
		if err := r.history.WaitFor(ctx, timeout, nodes, isLabelled); err != nil {
			return nil, err
		}
		labelled := 0
		for _, node := range nodes {
			if r.history.Of(node.Name)[0].Labels[teamLabel] != "" {
				labelled++
			}
		}
		return r.costs(sample{atCreation: 100 * float64(labelled) / float64(len(nodes))}, nodes, 0)
	}
}
