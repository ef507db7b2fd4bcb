package tagger

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/klog/v2"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/awsapi"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
)

// refusalResyncs is how many resync periods pass before a refused tag is tried again.
const refusalResyncs = 5

type operation awsapi.Action

const (
	create = operation(awsapi.CreateTags)
	remove = operation(awsapi.DeleteTags)
)

// write is the tags to create or delete on one resource.
type write struct {
	job      *job
	op       operation
	resource plan.Resource
	tags     map[string]string
}

// send makes the jobs' writes, with one call for all that are alike, and notes
// in each job what came of them.
func (c *Controller) send(ctx context.Context, jobs []*job) {
	// IAM judges each type of resource by itself, so they do not share calls.
	groups := map[string][]write{}
	for _, j := range jobs {
		for _, w := range j.writes {
			key := fmt.Sprintf("%s %s %q", w.op, w.resource.Type, w.tags)
			groups[key] = append(groups[key], w)
		}
	}

	// Once EC2 throttles or fails, the rest of the round waits for the retry.
	var halt error
	for _, key := range slices.Sorted(maps.Keys(groups)) {
		for writes := range slices.Chunk(groups[key], awsapi.MaxResourcesPerWrite) {
			b := newBatch(c.api(ctx, writes[0].op), halt)
			var ids []string
			for _, w := range writes {
				ids = append(ids, w.resource.ID)
			}
			b.write(slices.Compact(slices.Sorted(slices.Values(ids))), writes[0].tags)
			halt = b.halt
			for _, w := range writes {
				c.settle(w, b.failures[w.resource.ID])
			}
		}
	}
	if halt != nil && ctx.Err() == nil {
		klog.FromContext(ctx).Error(awsapi.Detail(halt), "Could not write tags; will retry")
	}
}

func (c *Controller) api(ctx context.Context, op operation) writeFunc {
	call := c.AWS.CreateTags
	if op == remove {
		call = c.AWS.DeleteTags
	}
	return func(ids []string, tags map[string]string) error {
		err := call(ctx, ids, tags)
		klog.FromContext(ctx).V(2).Info("Sent tags", "action", op, "resources", len(ids), "tags", tags, "err", awsapi.Detail(err))
		return err
	}
}

// settle notes the fate of each tag of a write. failures has those that failed.
func (c *Controller) settle(w write, failures map[string]error) {
	for key, value := range w.tags {
		tag := tagOn{resource: w.resource, key: key}
		switch err := failures[key]; {
		case err == nil:
			w.job.state.wrote(tag, w.op, value)
			w.job.wrote = true
		case awsapi.IsRefusal(err):
			w.job.state.refuse(tag, refusal{
				op:    w.op,
				value: value,
				note:  fmt.Sprintf("tag %q on %s: %v%s", key, w.resource.ID, err, awsapi.RemedyFor(err)),
				until: time.Now().Add(refusalResyncs * cmp.Or(c.Policy.ResyncPeriod, time.Minute)),
			})
		default:
			w.job.err = err
			if w.op == create && awsapi.FailureOf(err) == awsapi.Other {
				w.job.state.mayHaveWritten(tag, value)
			}
		}
	}
}
