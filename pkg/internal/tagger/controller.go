// Package tagger writes tags from Node labels, for cost reports.
//
// It works in rounds, not Node by Node: EC2 gives the same tags to many
// resources in one call, and allows an account few such calls.
package tagger

import (
	"context"
	"errors"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/awsapi"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/contain"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/instances"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/metrics"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/nodes"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
)

const (
	// A round starts once no Node has been queued for quietFor, or after
	// maxGather in a burst.
	quietFor  = 500 * time.Millisecond
	maxGather = 3 * time.Second

	minRetryDelay = time.Second
	maxRetryDelay = time.Minute
	// maxThrottlePause bounds the pause between rounds while EC2 throttles.
	maxThrottlePause = 30 * time.Second
)

// Config is what a Controller works with.
type Config struct {
	Policy  *policy.Policy
	Nodes   *nodes.Cache
	AWS     *awsapi.Client
	Store   *instances.Store
	Events  *nodes.Events
	Metrics *metrics.Metrics
	// WithLabeler is set if the labeler runs in this process. The tagger then
	// waits for a held Node's labels.
	WithLabeler bool
}

// Controller is the instance-tagger.
type Controller struct {
	Config
	queue  workqueue.TypedRateLimitingInterface[string]
	states *nodes.States[nodeState]

	// Set by Run.
	client kubernetes.Interface
}

// New returns a Controller. The informer and the store must not have started.
func New(config Config) (*Controller, error) {
	c := &Controller{
		Config: config,
		queue: workqueue.NewTypedRateLimitingQueueWithConfig(
			workqueue.NewTypedItemExponentialFailureRateLimiter[string](minRetryDelay, maxRetryDelay),
			workqueue.TypedRateLimitingQueueConfig[string]{Name: "instance_tagger"}),
		states: nodes.NewStates[nodeState](config.Metrics.CacheEntries.WithLabelValues("tagger"), nil),
	}
	c.Store.OnRead(func(id plan.InstanceID, _ bool) {
		for _, name := range c.Nodes.Of(string(id)) {
			c.queue.Add(name)
		}
	})
	return c, c.Nodes.OnChange(c.queue.Add, nil)
}

// Run tags instances until ctx ends. It keeps its record through client.
func (c *Controller) Run(ctx context.Context, client kubernetes.Interface) {
	c.client = client
	context.AfterFunc(ctx, c.queue.ShutDown)

	var pause time.Duration
	for {
		names := c.gather(ctx, pause)
		if len(names) == 0 {
			return
		}
		err := contain.Panic(func() error { return c.round(ctx, names) })
		switch {
		case errors.Is(err, errThrottled):
			pause = min(max(2*pause, minRetryDelay), maxThrottlePause)
		case err != nil:
			klog.FromContext(ctx).Error(err, "Could not tag instances", "nodes", len(names))
		default:
			pause = 0
		}
		for _, name := range names {
			c.queue.Done(name)
		}
	}
}

// gather waits for work, and then for more that could share its calls. It
// returns nothing once ctx has ended.
func (c *Controller) gather(ctx context.Context, pause time.Duration) []string {
	first, shutdown := c.queue.Get()
	if shutdown {
		return nil
	}
	started := time.Now()
	for queued := -1; queued != c.queue.Len() && time.Since(started) < maxGather || time.Since(started) < pause; {
		queued = c.queue.Len()
		select {
		case <-time.After(quietFor):
		case <-ctx.Done():
			return nil
		}
	}

	names := []string{first}
	for range min(c.queue.Len(), awsapi.MaxResourcesPerWrite-1) {
		if name, shutdown := c.queue.Get(); !shutdown {
			names = append(names, name)
		}
	}
	return names
}
