package instances

// A read takes these steps, which this file and publish.go have in order:
//
//  1. Join or Follow asks for an instance.
//  2. assembleLocked walks the sources, and calls wantLocked for each reading that
//     is missing or too old. That puts its key into a lane.
//  3. The lane gathers a batch of keys, and calls read.
//  4. read calls AWS, updates the readings, and queues those that need a retry.
//  5. publish assembles the instances again and tells the listeners. An
//     instance's answer names its group, so step 2 may now want that.

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"
	"time"

	"k8s.io/klog/v2"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/awsapi"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/contain"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/facts"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
)

const (
	// A joining Node is planned from reads that began at most headStart before
	// the Node was first seen.
	headStart = 5 * time.Second
	// patience is how long Await may block, counted from when the Node was first seen. It
	// leaves the webhook time to answer within 2 s.
	patience = 1500 * time.Millisecond
	// maxQueued bounds the reads that requests to the webhook can queue.
	maxQueued = 2000

	minRetryDelay = 500 * time.Millisecond
	maxRetryDelay = 32 * time.Second
)

// ever is earlier than any read.
var ever = time.Unix(0, 0)

// entry is an instance that someone has asked for.
type entry struct {
	Snapshot
	// readings are those that the snapshot was assembled from.
	readings []*reading
	// oldest is the reading that was read longest ago, among those that must be fresh for a
	// joining Node.
	oldest *reading
	// notBefore is the earliest time at which a read may have begun and still be used for a
	// joining Node. It is zero if only Follow has asked for the instance.
	notBefore time.Time
	// waiting is set until the readings that must be fresh have been read since notBefore.
	waiting bool
	askedAt time.Time
}

// Follow returns what is known about a running Node's instance. If nothing is,
// it asks for a read, and the listeners hear of the answer.
func (s *Store) Follow(id machine.InstanceID) Snapshot {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.askLocked(id, time.Time{}).Snapshot
}

// Peek returns what is known about an instance, and asks for nothing.
func (s *Store) Peek(id machine.InstanceID) Snapshot {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e := s.entries[id]; e != nil {
		return e.Snapshot
	}
	return Snapshot{}
}

// Join is Follow for a joining Node, which was first seen at the given time. Its
// reads go ahead of all others, and the instance is unknown until they are back.
func (s *Store) Join(id machine.InstanceID, seen time.Time) Snapshot {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.joinLocked(id, seen)
}

// JoinByName reads the instance of a joining Node that has no providerID yet,
// so that the answer is at hand once the stock controller has found the ID.
func (s *Store) JoinByName(privateDNSName string) {
	s.names.queue.Add(privateDNSName)
}

// Await is a Join that blocks until the instance is known or a call has failed.
//
// Await gives up a fixed time after the Node was seen, not after the call. So when AWS
// hangs, Nodes that arrived together and are handled in turn share one wait.
func (s *Store) Await(ctx context.Context, id machine.InstanceID, seen time.Time) Snapshot {
	ctx, cancel := context.WithDeadline(ctx, seen.Add(patience))
	defer cancel()
	for {
		s.mu.Lock()
		if s.entries[id] == nil && s.lanes[route{facts.Instance, joining, fresh}].queue.Len() >= maxQueued {
			s.mu.Unlock()
			return Snapshot{Err: s.errorOf(thing{facts.Instance, string(id)}, ErrSlow), Since: seen}
		}
		snapshot, answered := s.joinLocked(id, seen), s.answered
		s.mu.Unlock()
		if snapshot.Current != nil || awsapi.IsCallError(snapshot.Err) {
			return snapshot
		}
		select {
		case <-answered:
		case <-ctx.Done():
			return snapshot
		}
	}
}

func (s *Store) joinLocked(id machine.InstanceID, seen time.Time) Snapshot {
	notBefore := seen.Add(-headStart)
	e := s.askLocked(id, notBefore)
	if e.Current != nil && !e.oldest.began.Before(notBefore) {
		return e.Snapshot
	}
	if e.Err != nil {
		return Snapshot{Err: e.Err, Since: latest(seen, e.Since)}
	}
	return Snapshot{Err: s.errorOf(e.oldest.thing, ErrSlow), Since: seen}
}

func (s *Store) askLocked(id machine.InstanceID, notBefore time.Time) *entry {
	e, known := s.entries[id]
	if !known {
		e = &entry{}
		s.entries[id] = e
	}
	if e.askedAt = time.Now(); !known || notBefore.After(e.notBefore) {
		e.notBefore = notBefore
		s.assembleLocked(id, e)
	}
	return e
}

// assembleLocked brings the entry's snapshot up to date with its readings, and
// asks for the reads that it lacks.
func (s *Store) assembleLocked(id machine.InstanceID, e *entry) {
	e.readings, e.oldest, e.Err, e.Gaps = e.readings[:0], nil, nil, nil
	current, known := facts.Assemble(s.Policy, s.sources, id, func(source *facts.Source, key string) facts.Answer {
		r := s.readingLocked(thing{source, key})
		e.readings = append(e.readings, r)
		if !s.holding.Has(source) {
			return s.answerIfAnyLocked(e, r)
		}
		switch isJoining := !e.notBefore.IsZero(); {
		case isJoining && source.Keeps == 0:
			s.wantLocked(r, joining, e.notBefore)
		case isJoining:
			s.wantLocked(r, joining, ever)
		case !r.isDue(joining):
			s.wantLocked(r, running, ever)
		}
		if source.Keeps == 0 && (e.oldest == nil || r.began.Before(e.oldest.began)) {
			e.oldest = r
		}
		// Report a failed read in preference to ErrSlow, unless that read began too early to
		// count for the joining Node.
		if r.err != nil && !r.tried.Before(e.notBefore) && (e.Err == nil || errors.Is(e.Err, ErrSlow)) {
			e.Err, e.Since = s.errorOf(r.thing, r.err), r.failingSince
		} else if r.current == nil && e.Err == nil {
			e.Err, e.Since = s.errorOf(r.thing, ErrSlow), latest(r.reached, e.notBefore.Add(headStart))
		}
		return r.current
	})
	previous, confirmed := facts.Assemble(s.Policy, s.sources, id, func(source *facts.Source, key string) facts.Answer {
		if r := s.readings[thing{source, key}]; r != nil {
			return r.previous
		}
		return nil
	})

	// Equal reads share one pointer, so that callers can compare them cheaply.
	reuse := func(instance *machine.Instance, valid bool, candidates ...*machine.Instance) *machine.Instance {
		if !valid {
			return nil
		}
		if i := slices.IndexFunc(candidates, func(c *machine.Instance) bool { return reflect.DeepEqual(c, instance) }); i >= 0 {
			return candidates[i]
		}
		return instance
	}
	e.Current = reuse(current, known, e.Current)
	e.Previous = reuse(previous, known && confirmed, e.Current, e.Previous)
	e.ReadAt, e.waiting = e.readings[0].began, e.oldest.began.Before(e.notBefore)
}

// answerIfAnyLocked is for a source that holds no Node, and so never has a joining Node's urgency.
func (s *Store) answerIfAnyLocked(e *entry, r *reading) facts.Answer {
	notBefore := ever
	if r.source.FeedsRules(s.Policy) {
		// An answer from before the Node joined could mark it wrongly, such as one that knows
		// nothing of the launch template version that the instance has.
		notBefore = latest(ever, e.notBefore)
	}
	// Once a call has been made, retryLocked decides on the next.
	if r.tried.Before(notBefore) {
		s.wantLocked(r, running, notBefore)
	}
	answered := !r.began.Before(notBefore)
	if r.err != nil || !answered {
		e.Gaps = append(e.Gaps, s.errorOf(r.thing, cmp.Or(r.err, ErrSlow)))
	}
	if !answered {
		return nil
	}
	return r.current
}

func (s *Store) readingLocked(t thing) *reading {
	if s.readings[t] == nil {
		s.readings[t] = &reading{thing: t, reached: time.Now()}
	}
	return s.readings[t]
}

func (s *Store) errorOf(t thing, err error) *ReadError {
	return &ReadError{Source: t.source, Key: t.key, Region: s.AWS.Region, Err: err}
}

func latest(a, b time.Time) time.Time {
	return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare)
}

// wantLocked makes sure that the reading gets a read that begins at notBefore or
// later. If a call since then has failed, the reading keeps its back-off.
func (s *Store) wantLocked(r *reading, u urgency, notBefore time.Time) {
	if !notBefore.After(r.wanted[u]) {
		return
	}
	wasDue := r.isDue(u)
	if r.wanted[u] = notBefore; r.isDue(u) && (!wasDue || r.err != nil && r.tried.Before(notBefore)) {
		s.lanes[r.route(u)].queue.Add(r.key)
	}
}

func (s *Store) isDue(via route, key string) (party string, due bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.readings[thing{via.source, key}]
	if r == nil || !r.isDue(via.urgency) || r.route(via.urgency) != via {
		return "", false
	}
	// An impaired zone hangs every call that names one of its instances, so instances that
	// keep timing out are batched by zone.
	if e := s.entries[machine.InstanceID(key)]; via.level == timedOutAgain && e != nil && e.Current != nil {
		party = e.Current.Zone
	}
	return party, true
}

// read makes the call for one batch of a lane. A throttled call for running Nodes is to be
// made again.
func (s *Store) read(ctx context.Context, via route, keys []string) (again bool) {
	source, began := via.source, time.Now()
	answers, err := call(ctx, source, keys, func() (facts.Answers, error) { return source.Read(ctx, s.AWS, s.Policy, keys) })
	if err != nil || via.urgency == running {
		// Any throttled call pauses only the lanes of running Nodes, which leaves the
		// account's request quota to joining Nodes.
		s.lanes[route{source, running, fresh}].pace.observe(err)
	}

	s.mu.Lock()
	updated := updates{}
	for _, key := range keys {
		if r := s.readings[thing{source, key}]; r != nil {
			wasSteady := r.steady
			r.update(answers[key], err, began)
			s.retryLocked(r, via.urgency, len(keys) > 1)
			updated[r] = !wasSteady || !r.steady
		}
	}
	s.mu.Unlock()
	s.publish(source, updated)
	return via.urgency == running && awsapi.FailureOf(err) == awsapi.Throttled && len(updated) > 0
}

// readByName reads instances by private DNS name. A failure is not retried, because Join
// takes over once the Node has its providerID.
func (s *Store) readByName(ctx context.Context, names []string) (again bool) {
	began := time.Now()
	answers, _ := call(ctx, facts.Instance, names, func() (facts.Answers, error) { return facts.ReadByName(ctx, s.AWS, s.Policy, names) })

	s.mu.Lock()
	updated := updates{}
	for id, answer := range answers {
		r := s.readingLocked(thing{facts.Instance, id})
		r.update(answer, nil, began)
		s.askLocked(machine.InstanceID(id), began.Add(-headStart))
		updated[r] = true
	}
	s.mu.Unlock()
	s.publish(facts.Instance, updated)
	return false
}

// call runs read, and turns a panic into an error. It logs a failure with the SDK's
// details, which Events leave out.
func call(ctx context.Context, source *facts.Source, keys []string, read func() (facts.Answers, error)) (answers facts.Answers, err error) {
	detail := contain.Panic(func() error {
		answers, err = read()
		return awsapi.Detail(err)
	})
	if detail != nil && ctx.Err() == nil {
		klog.FromContext(ctx).Error(detail, "Could not read from AWS; Nodes keep their labels", "action", source.Action, "keys", len(keys))
	}
	if detail != nil && err == nil {
		err = errors.New("the read failed unexpectedly; see the controller's log")
	}
	return answers, err
}

// retryLocked sets a reading's level from the result of its read, and queues the reading
// again if it is still due. inCompany is set if the call named other keys too.
func (s *Store) retryLocked(r *reading, u urgency, inCompany bool) {
	isolate := inCompany && r.maySpoilItsCall(u)
	split := isolate || errors.Is(r.err, context.DeadlineExceeded) && r.level[u] < timedOutAgain
	throttled := awsapi.FailureOf(r.err) == awsapi.Throttled
	switch {
	case r.err == nil:
		r.level[u] = fresh
	case isolate:
		r.level[u] = suspect
	case split:
		r.level[u] = max(r.level[u]+1, timedOut)
	case !throttled:
		r.level[u] = max(r.level[u], failed)
	}

	queue := s.lanes[r.route(u)].queue
	switch {
	case !r.isDue(u):
	case r.err == nil, split, throttled && u == running:
		// No delay is needed: a Node joined during the call and needs a newer read, or the
		// keys go out again in smaller batches, or the throttled lane pauses by itself.
		queue.Add(r.key)
	case u == running && s.canWaitForResync(r):
		r.wanted[u] = time.Time{}
	default:
		queue.AddAfter(r.key, retryDelay(r.failingSince))
	}
}

// canWaitForResync reports whether a failed read needs no retry of its own. The last good answer
// will do until then, and a missing right that no Node waits for is not worth more calls.
func (s *Store) canWaitForResync(r *reading) bool {
	if s.holding.Has(r.source) {
		return r.current != nil
	}
	return s.Policy.ResyncPeriod > 0 && (r.current != nil || awsapi.FailureOf(r.err) == awsapi.Denied)
}

// retryDelay grows with the time that reads have been failing. Retries fall on
// whole multiples of a step, so that those of different keys share a call.
func retryDelay(failingSince time.Time) time.Duration {
	now, step := time.Now(), minRetryDelay
	for step < maxRetryDelay && 6*step <= now.Sub(failingSince) {
		step *= 2
	}
	return now.Truncate(step).Add(step).Sub(now)
}
