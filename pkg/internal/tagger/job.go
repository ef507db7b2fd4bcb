package tagger

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/awsapi"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/facts"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/instances"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/join"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/nodes"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/tagger/tagplan"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/wanted"
)

// work describes the calls that a job needs. Jobs with equal work share a round.
type work string

// reading is the work of a job that must first read the tags of its instance's volumes and
// network interface.
const reading work = "read"

// job is what one Node needs done.
type job struct {
	node      *v1.Node
	state     *nodeState
	snapshot  instances.Snapshot
	resources []tagplan.Resource

	work work
	// since is when the Node first needed this work.
	since time.Time
	// retries is set if the writes include a tag that EC2 has refused before.
	retries bool
	record  tagplan.Record
	writes  []*Write
	// restored has the tags in writes that get an old value back.
	restored sets.Set[tagOn]

	changes  []string
	problems []string
	// err is a failure that may be temporary, so the Node is queued again.
	err error
}

// planNode puts a job for the Node on the agenda, if it needs one.
func (c *Controller) planNode(ctx context.Context, name string) {
	j := c.prepare(name)
	if j == nil {
		c.queue.Forget(name)
		return
	}
	if j.state.lacksAttached(j.resources, j.snapshot.ReadAt) {
		j.work, j.since = reading, time.Now()
		c.agenda.put(j)
		return
	}
	if c.plan(j); c.awaitsFreshRead(j) {
		return
	}
	if c.Policy.DryRun || len(j.writes) == 0 && !keys.Differs(j.node, j.record.On(c.Policy, j.node)) {
		j.state.record, j.state.work = j.record, ""
		c.finish(ctx, j)
		return
	}
	if wait := j.state.untilNextRound(); wait > 0 {
		c.queue.AddAfter(name, wait)
		return
	}

	var calls []string
	for _, w := range j.writes {
		calls = append(calls, w.call())
	}
	if j.work = work(strings.Join(slices.Compact(slices.Sorted(slices.Values(calls))), "\n")); j.work != j.state.work || j.work == "" {
		j.state.work, j.state.since = j.work, time.Now()
	}
	j.since = j.state.since
	c.agenda.put(j)
}

// awaitsFreshRead reports whether the job must wait for a new read of the instance, and
// asks for that read. It is needed before an old value is put back: unlike DeleteTags,
// CreateTags would overwrite a value that someone has just set.
func (c *Controller) awaitsFreshRead(j *job) bool {
	if len(j.restored) == 0 {
		j.state.restoringSince = time.Time{}
		return false
	}
	if j.state.restoringSince.IsZero() {
		j.state.restoringSince = time.Now()
	}
	fresh := c.Store.Join(j.snapshot.Current.ID, j.state.restoringSince)
	if fresh.Current != nil && !fresh.ReadAt.Equal(j.snapshot.ReadAt) {
		c.queue.Add(j.node.Name)
	}
	return !fresh.ReadAt.Equal(j.snapshot.ReadAt)
}

// prepare returns a new job for the Node, or nil if the Node is not to be tagged now. In
// that case, the informer or the store queues the Node again when something changes.
func (c *Controller) prepare(name string) *job {
	node := c.Nodes.Get(name)
	if node == nil {
		// The instance keeps its tags, because AWS bills for it after the Node has gone.
		c.states.Forget(name)
		c.Events.Forget(name)
		for _, label := range c.podLabels {
			label.Take(name)
		}
		return nil
	}
	id, isEC2 := machine.ParseProviderID(node.Spec.ProviderID)
	if !isEC2 || join.IsUninitialized(node) || c.WithLabeler && join.HasHold(c.Policy, node) {
		return nil
	}
	state := c.states.For(node)
	if state.patched == node.ResourceVersion {
		return nil // The informer has yet to see the last write.
	}
	// The record is read from the Node only once. After that, the tagger trusts its own
	// memory, and the annotation is only a copy.
	if state.record.Claims == nil {
		record, known := tagplan.ReadRecord(c.Policy, node)
		if !known {
			c.Events.Set(node, nodes.TaggingFailed, "A later release wrote the tagger's record, so this release leaves the Node's tags alone")
			return nil
		}
		state.record, state.podLabels = record, record.PodLabels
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
	mismatch := wanted.CheckIdentity(c.Policy, node.Name, snapshot.Current)
	c.Events.SetIdentity(node, mismatch)
	if mismatch != nil {
		return nil
	}
	return &job{node: node, state: state, snapshot: snapshot, resources: tagplan.Resources(c.Policy, snapshot.Current), restored: sets.New[tagOn]()}
}

// plan fills in the job's writes and its new record. The new record leaves out
// resources that are not the instance's, whatever the old one claims.
func (c *Controller) plan(j *job) {
	sources, refused := c.sourcesFor(j), j.state.refused
	j.record, j.state.refused, j.err = tagplan.Record{Claims: map[string]tagplan.Claims{}, PodLabels: sources.PodLabels}, nil, j.state.attachedErr
	for _, resource := range tagplan.AllResources(j.snapshot.Current) {
		recorded := j.state.record.Claims[resource.ID]
		read, readAt := j.snapshot.Current.Tags, j.snapshot.ReadAt
		if resource.Type != policy.ResourceInstance {
			read, readAt = j.state.attached[resource.ID], j.state.attachedAt
		}
		if read == nil || !c.Policy.Tags(resource.Type) {
			j.record.Claims[resource.ID] = recorded
			continue
		}
		actual := j.state.overlay(resource, read, readAt)
		result := tagplan.ForResource(c.Policy, tagplan.Input{Sources: sources, Resource: resource, Actual: actual, Claims: recorded})
		j.state.keepUnanswered(resource, readAt, recorded, result.Claims)
		j.record.Claims[resource.ID] = result.Claims
		j.problems = append(j.problems, result.Problems...)
		for _, change := range result.Changes {
			j.changes = append(j.changes, fmt.Sprintf("%s on %s", change, resource.ID))
		}
		for key := range result.Restore {
			j.restored.Insert(tagOn{resource: resource, key: key})
		}
		for _, w := range WritesOf(resource, result) {
			j.addWrite(w, refused)
		}
	}
}

// sourcesFor gathers what the Node's tag values come from. It adds a problem to the job
// for each source that cannot be read.
func (c *Controller) sourcesFor(j *job) tagplan.Sources {
	for _, gap := range j.snapshot.Gaps.In(c.Policy, (*facts.Source).FeedsTags) {
		if !errors.Is(gap, instances.ErrSlow) {
			j.problems = append(j.problems, fmt.Sprintf("Some tags stay as they are until their source can be read; %v", gap))
		}
	}
	sources, values := tagplan.Sources{Node: j.node, Instance: j.snapshot.Current}, map[string]string{}
	settled := j.state.podsChangedAt.Add(podValueHold)
	for _, label := range c.podLabels {
		listed, denied := label.State()
		if sources.PodsUnread = sources.PodsUnread || !listed; denied != nil {
			j.problems = append(j.problems, denied.Error())
		}
		value, found := j.state.podLabels[label.Key]
		if time.Now().Before(settled) {
			c.queue.AddAfter(j.node.Name, time.Until(settled))
		} else if now, running := label.Take(j.node.Name); running && (!found || now != value) {
			value, found, j.state.podsChangedAt = now, true, time.Now()
		}
		if found {
			values[label.Key] = value
		}
	}
	sources.PodLabels, j.state.podLabels = values, values
	return sources
}

// addWrite leaves out the tags that EC2 has refused lately.
func (j *job) addWrite(w *Write, refused map[tagOn]refusal) {
	maps.DeleteFunc(w.tags, func(key, value string) bool {
		tag := tagOn{resource: w.Resource, key: key}
		r, ok := refused[tag]
		if !ok || r.op != w.op || r.value != value {
			return false
		}
		j.state.refuse(tag, r)
		waits := time.Now().Before(r.until)
		j.retries = j.retries || !waits
		return waits
	})
	if len(w.tags) > 0 {
		j.writes = append(j.writes, w)
	}
}
