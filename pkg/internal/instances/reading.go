package instances

import (
	"context"
	"errors"
	"reflect"
	"time"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/awsapi"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/facts"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
)

var errNoTagsYet = errors.New("EC2 shows no tags on the new instance yet; they may be up to 5 minutes late")

// thing is one instance, or something that instances share, such as a group or a subnet.
type thing struct {
	source *facts.Source
	key    string
}

// reading is what a source has said about a thing.
type reading struct {
	thing
	// current and previous are the last two good answers, and began is when the
	// call for current began.
	current, previous facts.Answer
	began             time.Time
	// steady is set if the latest call gave the same answer as the one before it, or the same denial.
	steady bool
	// tried is when the latest call began, whatever came of it.
	tried time.Time
	// err is set while reads fail, and failingSince is when they started to.
	err          error
	failingSince time.Time
	// reached is when a call last worked, whether or not it showed the thing.
	// Until one has, it is when the reading was made.
	reached time.Time

	// wanted has, for each urgency, the earliest time at which an acceptable read may have begun.
	wanted [urgencies]time.Time
	level  [urgencies]level
}

func (r *reading) route(u urgency) route {
	return route{source: r.source, urgency: u, level: r.level[u]}
}

// isDue reports whether the reading still needs a read of this urgency. While it
// does, its key is in the queue of its route, in a call, or waiting for a retry.
func (r *reading) isDue(u urgency) bool {
	return r.began.Before(r.wanted[u])
}

// maySpoilItsCall reports whether the call may have failed because of one of its keys, so
// that the Nodes of one group, subnet or type would hold up those of the others. An error
// on AWS's side mostly passes, so it has to come twice.
func (r *reading) maySpoilItsCall(u urgency) bool {
	if r.source.PerInstance || !awsapi.IsCallError(r.err) || awsapi.FailureOf(r.err) != awsapi.Other {
		return false
	}
	return errors.Is(r.err, context.DeadlineExceeded) || awsapi.IsRefusal(r.err) || awsapi.IsServerError(r.err) && r.level[u] >= failed
}

// update takes in the result of a call. If the call gave no answer for this
// reading, err is the call's error, or nil if the call worked.
func (r *reading) update(answer facts.Answer, err error, began time.Time) {
	if began.Before(r.began) {
		return // A slow call must not undo the answer to a later one.
	}
	if began.After(r.tried) {
		r.tried = began
	}
	// A thing that AWS has shown before does not pass for one that never existed.
	if answer == nil && err == nil && (r.current == nil || reflect.DeepEqual(r.current, r.source.IfUnknown)) {
		answer = r.source.IfUnknown
	}
	if answer != nil || err == nil {
		r.reached, err = began, r.check(answer)
	}
	if err != nil {
		if r.err == nil {
			r.failingSince = time.Now()
		} else if r.previous == nil && r.source != facts.Instance {
			// A removal needs two reads that agree. But a group that answered once and
			// keeps failing must not hold back the instance's own removals for good.
			r.previous = r.current
		}
		r.steady = awsapi.FailureOf(err) == awsapi.Denied && r.err != nil && r.err.Error() == err.Error()
		r.err = err
		return
	}
	isSame := reflect.DeepEqual(answer, r.current)
	r.steady = isSame && r.err == nil
	if isSame {
		answer = r.current // One copy will do for both.
	}
	r.previous, r.current, r.began, r.err = r.current, answer, began, nil
	if r.source.Keeps > 0 {
		r.previous = answer
	}
}

// check returns an error if the call worked but its answer cannot be used: AWS did not
// show the thing, or a new instance has no tags yet.
func (r *reading) check(answer facts.Answer) error {
	if answer == nil {
		return r.source.NotShown
	}
	if r.source != facts.Instance || r.current != nil {
		return nil
	}
	var instance machine.Instance
	answer.AddTo(&instance)
	if instance.AwaitsTags(time.Now()) {
		return errNoTagsYet
	}
	return nil
}
