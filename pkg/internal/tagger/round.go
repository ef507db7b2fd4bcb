package tagger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/awsapi"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/contain"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/nodes"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/tagger/tagplan"
)

const (
	recordWriters = 16
	// failuresBeforeEvent keeps a brief failure from raising a Warning.
	failuresBeforeEvent = 3
	// refusalResyncs is how many resync periods pass before a refused tag is tried again.
	refusalResyncs = 5
)

// round carries out jobs that have the same work.
func (c *Controller) round(ctx context.Context, jobs []*job) {
	if jobs[0].work == reading {
		c.readAttached(ctx, jobs)
		return
	}
	// A new tag's claim is saved first, since a tag without one could never be removed.
	c.saveRecords(ctx, jobs)
	var writes []*Write
	for _, j := range jobs {
		j.state.countRound()
		j.dropUnclaimed()
		writes = append(writes, j.writes...)
	}
	if err := Send(ctx, c.AWS, writes); err != nil && ctx.Err() == nil {
		klog.FromContext(ctx).Error(awsapi.Detail(err), "Could not write tags; will retry")
	}
	var saved []*job
	for _, j := range jobs {
		if j.err == nil {
			saved = append(saved, j)
		}
		for _, w := range j.writes {
			c.settle(j, w)
		}
	}
	c.saveRecords(ctx, saved)
	for _, j := range jobs {
		c.finish(ctx, j)
	}
}

// readAttached reads the tags of volumes and interfaces. Where that fails, the
// planner goes on with the instance alone.
func (c *Controller) readAttached(ctx context.Context, jobs []*job) {
	var ids []string
	for _, j := range jobs {
		ids = append(ids, tagplan.AttachedIDs(j.resources)...)
	}
	tags, err := c.AWS.ResourceTags(ctx, ids)
	for _, j := range jobs {
		j.state.attached, j.state.attachedAt, j.state.attachedErr = map[string]map[string]string{}, time.Now(), err
		for _, id := range tagplan.AttachedIDs(j.resources) {
			j.state.attached[id] = tags[id]
		}
		c.queue.Add(j.node.Name)
	}
}

func (c *Controller) saveRecords(ctx context.Context, jobs []*job) {
	workqueue.ParallelizeUntil(ctx, recordWriters, len(jobs), func(i int) {
		j := jobs[i]
		// This is another goroutine, so the round's own contain.Panic does not cover it.
		if err := contain.Panic(func() error { return c.saveRecord(ctx, j) }); err != nil {
			j.err, j.record = err, j.record.Unsaved(c.Policy, j.state.record)
		}
		j.state.record = j.record
	})
}

// saveRecord writes the job's record to the Node. The patch has no resourceVersion, so
// that a busy kubelet cannot make it conflict.
func (c *Controller) saveRecord(ctx context.Context, j *job) error {
	next := j.record.On(c.Policy, j.node)
	if !keys.Differs(j.node, next) {
		return nil
	}
	version, err := nodes.PatchIf(ctx, c.client, j.node, next, nodes.SameNode)
	if err != nil {
		return err
	}
	if version != j.node.ResourceVersion {
		j.state.patched = j.node.ResourceVersion
	}
	j.node, next.ResourceVersion = next, version
	return nil
}

// dropUnclaimed leaves out the tags whose claims could not be saved.
func (j *job) dropUnclaimed() {
	j.writes = slices.DeleteFunc(j.writes, func(w *Write) bool {
		maps.DeleteFunc(w.tags, func(key, _ string) bool { _, claimed := j.state.record.Claims[w.Resource.ID][key]; return !claimed })
		return len(w.tags) == 0
	})
}

// settle updates the Node's claims and state with the result for each tag of a write.
func (c *Controller) settle(j *job, w *Write) {
	claims := j.record.Claims[w.Resource.ID]
	for key, value := range w.tags {
		tag := tagOn{resource: w.Resource, key: key}
		undoes := w.op == remove || j.restored.Has(tag)
		switch err := w.Failures[key]; {
		case err == nil && undoes:
			j.state.wrote(tag, w.op, value)
			if _, unsure := j.state.unanswered[tag]; unsure {
				// An earlier write may have given the tag another value, which this call would not
				// have deleted. So keep the claim.
				j.state.mayHaveWritten(tag)
			} else {
				delete(claims, key)
			}
		case err == nil:
			j.state.wrote(tag, w.op, value)
			delete(j.state.unanswered, tag)
			claims[key] = tagplan.Claim{Value: value, Replaced: claims[key].Replaced}
		case awsapi.IsRefusal(err):
			period, periods := cmp.Or(c.Policy.ResyncPeriod, time.Minute), refusalResyncs
			if _, presumed := errors.AsType[presumedError](err); presumed {
				periods = 1
			}
			// Retries fall on whole periods, so that those of many Nodes share their calls.
			until := time.Now().Add(time.Duration(periods) * period).Round(period)
			note := fmt.Sprintf("tag %q on %s: %v%s", key, w.Resource.ID, err, awsapi.RemedyFor(err))
			j.state.refuse(tag, refusal{op: w.op, value: value, note: note, until: until})
		default:
			j.err = err
			if !undoes && awsapi.FailureOf(err) == awsapi.Other {
				j.state.mayHaveWritten(tag)
			}
		}
	}
}

// finish reports on the Node, and queues it again if it needs another try.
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

	c.Events.Set(j.node, nodes.TaggingFailed, j.problems...)
	if c.Policy.DryRun {
		c.Events.SetDryRun(klog.FromContext(ctx), j.node, keys.Tag, j.changes)
	}
}
