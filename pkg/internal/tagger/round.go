package tagger

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/awsapi"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/contain"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/facts"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/instances"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/nodes"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
)

const (
	recordWriters = 16
	// failuresBeforeEvent keeps a passing fault from raising a Warning.
	failuresBeforeEvent = 3
)

var errThrottled = errors.New("EC2 is throttling")

// job is one Node's part in a round.
type job struct {
	node      *v1.Node
	state     *nodeState
	snapshot  instances.Snapshot
	resources []plan.Resource
	record    plan.TagRecord

	writes   []write
	changes  []string
	problems []string
	// err is a failure that may pass. The Node is queued again.
	err error
	// wrote is set once a tag has changed, which the record must then follow.
	wrote bool
}

// round brings the tags of the named Nodes up to date: read, plan, record, write.
func (c *Controller) round(ctx context.Context, names []string) error {
	var jobs []*job
	for _, name := range names {
		if j := c.prepare(name); j != nil {
			jobs = append(jobs, j)
		} else {
			c.queue.Forget(name)
		}
	}
	c.readAttached(ctx, jobs)
	for _, j := range jobs {
		c.plan(j)
	}
	if !c.Policy.DryRun {
		workqueue.ParallelizeUntil(ctx, recordWriters, len(jobs), func(i int) { c.saveRecord(ctx, jobs[i]) })
		c.send(ctx, jobs)
	}
	for _, j := range jobs {
		c.finish(ctx, j)
	}
	if slices.ContainsFunc(jobs, func(j *job) bool { return awsapi.FailureOf(j.err) == awsapi.Throttled }) {
		return errThrottled
	}
	return nil
}

// prepare returns nil for a Node that is not to be tagged now. Whatever changes
// that also queues the Node again.
func (c *Controller) prepare(name string) *job {
	node := c.Nodes.Get(name)
	if node == nil {
		// Its tags stay: the bill comes later.
		c.states.Forget(name)
		c.Events.Forget(name)
		return nil
	}
	id, isEC2 := plan.ParseProviderID(node.Spec.ProviderID)
	if !isEC2 || plan.IsUninitialized(node) || c.WithLabeler && plan.HasStartupTaint(c.Policy, node) {
		return nil
	}
	state := c.states.For(node)
	record, known := plan.ReadTagRecord(node)
	if !known || state.patched == node.ResourceVersion {
		return nil
	}

	snapshot := c.Store.Follow(id)
	if snapshot.Current == nil {
		if awsapi.IsCallError(snapshot.Err) {
			c.Events.Set(node, nodes.TaggingFailed, fmt.Sprintf("Instance %s cannot be read; will retry: %v", id, snapshot.Err))
		}
		return nil
	}
	if errors.Is(snapshot.Err, facts.Instance.NotShown) {
		return nil
	}
	mismatch := plan.CheckIdentity(c.Policy, node.Name, snapshot.Current)
	c.Events.SetIdentity(node, mismatch)
	if mismatch != nil {
		return nil
	}
	return &job{node: node, state: state, snapshot: snapshot, record: record, resources: plan.Resources(c.Policy, snapshot.Current)}
}

// readAttached reads the tags of volumes and interfaces, once for each read of
// their instance. Where that fails, the round goes on with the instance alone.
func (c *Controller) readAttached(ctx context.Context, jobs []*job) {
	var ids []string
	var stale []*job
	for _, j := range jobs {
		if own := plan.AttachedIDs(j.resources); len(own) > 0 && (j.state.attachedAt.Before(j.snapshot.ReadAt) ||
			slices.ContainsFunc(own, func(id string) bool { return j.state.attached[id] == nil })) {
			ids, stale = append(ids, own...), append(stale, j)
		}
	}
	tags, err := c.AWS.ResourceTags(ctx, ids)
	for _, j := range stale {
		j.state.attached, j.state.attachedAt, j.err = map[string]map[string]string{}, time.Now(), err
		for _, id := range plan.AttachedIDs(j.resources) {
			j.state.attached[id] = tags[id]
		}
	}
}

// plan fills in the job's writes and its new record. The new record leaves out
// resources that are not the instance's, whatever the old one claims.
func (c *Controller) plan(j *job) {
	recorded, refused := j.record, j.state.refused
	j.record, j.state.refused = plan.TagRecord{}, nil
	for _, resource := range j.resources {
		read, readAt := j.snapshot.Current.Tags, j.snapshot.ReadAt
		if resource.Type != policy.ResourceInstance {
			if read, readAt = j.state.attached[resource.ID], j.state.attachedAt; read == nil {
				j.record[resource.ID] = recorded[resource.ID]
				continue
			}
		}
		actual, written := j.state.overlay(resource, read, readAt, recorded[resource.ID])
		result := plan.ForResource(c.Policy, plan.TagInput{
			Node: j.node, Instance: j.snapshot.Current, Resource: resource, Actual: actual, Written: written,
		})
		j.state.keepUnanswered(resource, result.Written)
		j.record[resource.ID] = result.Written
		j.problems = append(j.problems, result.Problems...)
		for _, change := range result.Changes {
			j.changes = append(j.changes, fmt.Sprintf("%s on %s", change, resource.ID))
		}
		j.addWrite(remove, resource, result.Delete, refused)
		j.addWrite(create, resource, result.Create, refused)
	}
}

// addWrite leaves out the tags that EC2 has refused lately.
func (j *job) addWrite(op operation, resource plan.Resource, tags map[string]string, refused map[tagOn]refusal) {
	maps.DeleteFunc(tags, func(key, value string) bool {
		tag := tagOn{resource: resource, key: key}
		r, ok := refused[tag]
		if !ok || r.op != op || r.value != value {
			return false
		}
		j.state.refuse(tag, r)
		return time.Now().Before(r.until)
	})
	if len(tags) > 0 {
		j.writes = append(j.writes, write{job: j, op: op, resource: resource, tags: tags})
	}
}

// saveRecord comes before the tags. If it fails, they wait: a tag without its
// record could never be removed.
func (c *Controller) saveRecord(ctx context.Context, j *job) {
	next := j.record.On(j.node)
	if !plan.Differs(j.node, next) {
		return
	}
	// This runs outside the round's own goroutine.
	if err := contain.Panic(func() error { return nodes.Patch(ctx, c.client, j.node, next) }); err != nil {
		j.err, j.writes = err, nil
		return
	}
	j.state.patched = j.node.ResourceVersion
}

func (c *Controller) finish(ctx context.Context, j *job) {
	name := j.node.Name
	for _, r := range j.state.refused {
		j.problems = append(j.problems, r.note)
		if left := time.Until(r.until); left > 0 {
			c.queue.AddAfter(name, left)
		}
	}
	slices.Sort(j.problems)

	switch {
	case j.err == nil || apierrors.IsNotFound(j.err):
		c.queue.Forget(name)
	case apierrors.IsConflict(j.err):
		c.queue.AddRateLimited(name)
	default:
		if awsapi.FailureOf(j.err) == awsapi.Denied || c.queue.NumRequeues(name) >= failuresBeforeEvent {
			j.problems = append(j.problems, fmt.Sprintf("Tags are not up to date; will retry: %v", j.err))
		}
		klog.FromContext(ctx).V(2).Info("Could not tag instance; will retry", "node", klog.KObj(j.node), "err", awsapi.Detail(j.err))
		c.queue.AddRateLimited(name)
	}
	if j.wrote && j.err == nil {
		c.queue.Add(name)
	}

	c.Events.Set(j.node, nodes.TaggingFailed, j.problems...)
	if c.Policy.DryRun {
		c.Events.SetDryRun(klog.FromContext(ctx), j.node, plan.KindTag, j.changes)
	}
}
