package plugin

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/nodes"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/status"
)

const waitInterval = time.Second

// waitUntilApplied returns once every Node has the running configuration, or the labeler is paused,
// or the time is up. It says why in the last two cases.
func (o *options) waitUntilApplied(cmd *cobra.Command, timeout time.Duration) (obstacle string, err error) {
	kube, err := o.client()
	if err != nil {
		return "", err
	}
	obstacle = "the API server has not answered"
	// A deadline would not do, since client-go refuses a request that it thinks would end too late.
	ctx, cancel := context.WithCancel(cmd.Context())
	defer cancel()
	defer time.AfterFunc(timeout, cancel).Stop()
	err = wait.PollUntilContextCancel(ctx, waitInterval, true, func(ctx context.Context) (bool, error) {
		latest, isFinal, err := obstacleToApplied(ctx, kube, *o.kube.Namespace)
		switch {
		case err == nil:
			obstacle = latest
		case ctx.Err() == nil:
			obstacle = err.Error()
		}
		return isFinal, nil
	})
	if err != nil {
		obstacle = fmt.Sprintf("after %s, %s", timeout, obstacle)
	}
	return obstacle, cmd.Context().Err()
}

// obstacleToApplied returns "" if every Node has the running configuration. isFinal is set if
// waiting would change nothing.
func obstacleToApplied(ctx context.Context, kube kubernetes.Interface, namespace string) (obstacle string, isFinal bool, err error) {
	found, err := status.Find(ctx, kube, namespace)
	if err != nil {
		return "", false, err
	}
	if len(found) == 0 || found[0].Liveness == status.Gone {
		return "no controller leads", false, nil
	}
	s := found[0]
	if s.Err != nil {
		return "", false, fmt.Errorf("the status %s cannot be read, because %w", s, s.Err)
	}
	if !s.Labeler {
		return "no labeler leads", false, nil
	}
	// A new leader starts with the last one's pause, which a revert ends. So this goes by the Nodes
	// that the leader has itself found waiting.
	if s.Nodes[status.Paused] > 0 {
		return "the labeler is paused", true, nil
	}
	done := s.Nodes[status.Labelled] + s.Nodes[status.Other]
	for _, state := range status.NodeStates {
		if n := s.Nodes[state]; n > 0 && state != status.Labelled && state != status.Other {
			return fmt.Sprintf("the status still counts %s as %s", countNodes(n), state), false, nil
		}
	}
	if s.Rollout.IsPaused() {
		return "the last leader's pause has not ended", false, nil
	}
	// The status leaves out the Nodes that the leader has not got to yet.
	all, err := nodes.List(ctx, kube, "")
	if err != nil {
		return "", false, err
	}
	if left := len(all.Items) - done; left > 0 {
		return "the labeler has not got to " + countNodes(left), false, nil
	}
	return "", true, nil
}
