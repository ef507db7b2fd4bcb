package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

// rollback renames a label on n running Nodes under a limit of 10%, and waits for the pause.
// It then times a restart with the earlier flags, until every Node is as it was.
func rollback(n int, s setup) scenario {
	const period = time.Minute
	const right, wrong = "tags.ec2.aws.amazon.com/right", "tags.ec2.aws.amazon.com/wrong"
	return func(ctx context.Context, r *rig) (sample, error) {
		_, nodes := r.launch(n, s.hold)
		if err := r.cluster.RegisterAll(ctx, nodes, kubelets); err != nil {
			return nil, err
		}
		// restart returns once each Node has the one label and lacks the other.
		restart := func(name, has, lacks string) error {
			if r.manager != nil {
				r.manager.Terminate()
			}
			next := s
			next.flags = slices.Concat(s.flags, []string{"--node-labeler-max-disruption=10%", "--node-labeler-import-tags=eks:cluster-name=" + name})
			if err := r.start(ctx, next); err != nil {
				return err
			}
			return r.history.WaitFor(ctx, timeout, nodes, func(node *v1.Node) error {
				if node.Labels[has] == "" || node.Labels[lacks] != "" {
					return errors.New("not there yet")
				}
				return nil
			})
		}
		paused := func(want int) error {
			return harness.Poll(ctx, timeout, func() error {
				time.Sleep(time.Second)
				got, err := r.manager.Metric(ctx, "node_labeler_nodes", `state="paused"`)
				if err == nil && int(got) != want {
					err = fmt.Errorf("%v Nodes are paused", got)
				}
				return err
			})
		}
		if err := restart("right", right, wrong); err != nil {
			return nil, err
		}
		if err := errors.Join(restart("wrong", wrong, ""), paused(n-n/10)); err != nil {
			return nil, err
		}
		started := time.Now()
		if err := errors.Join(restart("right", right, wrong), paused(0)); err != nil {
			return nil, err
		}
		result := sample{inResyncs: float64(time.Since(started)) / float64(period)}
		return result, r.memory(result)
	}
}
