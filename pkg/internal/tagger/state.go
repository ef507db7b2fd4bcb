package tagger

import (
	"maps"
	"time"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
)

// readLag is how far EC2's reads may trail its writes before the tagger takes
// the difference for drift. Being wrong costs one needless call.
const readLag = 2 * time.Second

// nodeState is what the tagger remembers about a Node between rounds.
type nodeState struct {
	// patched is the resourceVersion that the last write of the record replaced.
	patched string
	// attached has the tags of the volumes and the interface, by ID.
	attached   map[string]map[string]string
	attachedAt time.Time
	// recent has the writes that a read may not show yet.
	recent map[tagOn]recentWrite
	// unanswered has the creates that failed without an answer, and so may have worked.
	unanswered map[tagOn]recentWrite
	// refused has the writes that EC2 would refuse again.
	refused map[tagOn]refusal
}

// tagOn is one tag of one resource.
type tagOn struct {
	resource plan.Resource
	key      string
}

type recentWrite struct {
	op    operation
	value string
	at    time.Time
}

type refusal struct {
	op    operation
	value string
	note  string
	until time.Time
}

func (s *nodeState) wrote(tag tagOn, op operation, value string) {
	if s.recent == nil {
		s.recent = map[tagOn]recentWrite{}
	}
	s.recent[tag] = recentWrite{op: op, value: value, at: time.Now()}
	delete(s.refused, tag)
	if op == create {
		delete(s.unanswered, tag)
	}
}

func (s *nodeState) mayHaveWritten(tag tagOn, value string) {
	if s.unanswered == nil {
		s.unanswered = map[tagOn]recentWrite{}
	}
	s.unanswered[tag] = recentWrite{op: create, value: value, at: time.Now()}
}

func (s *nodeState) refuse(tag tagOn, r refusal) {
	if s.refused == nil {
		s.refused = map[tagOn]refusal{}
	}
	s.refused[tag] = r
}

// overlay brings a resource's tags as read at readAt, and its part of the
// record, up to date with the writes that came too late for them.
func (s *nodeState) overlay(resource plan.Resource, read map[string]string, readAt time.Time, recorded map[string]string) (actual, written map[string]string) {
	actual, written = map[string]string{}, map[string]string{}
	maps.Copy(actual, read)
	maps.Copy(written, recorded)
	for tag, write := range s.recent {
		if tag.resource != resource {
			continue
		}
		if write.op == create {
			written[tag.key] = write.value
		}
		switch {
		case readAt.After(write.at.Add(readLag)):
			delete(s.recent, tag)
		case write.op == create:
			actual[tag.key] = write.value
		default:
			delete(actual, tag.key)
		}
	}
	for tag, write := range s.unanswered {
		switch value, present := read[tag.key]; {
		case tag.resource != resource:
		case present && value == write.value:
			written[tag.key] = write.value
		case readAt.After(write.at.Add(readLag)):
			delete(s.unanswered, tag)
		}
	}
	return actual, written
}

// keepUnanswered keeps in a resource's new record the tags that may yet turn up.
func (s *nodeState) keepUnanswered(resource plan.Resource, written map[string]string) {
	for tag, write := range s.unanswered {
		if _, kept := written[tag.key]; !kept && tag.resource == resource {
			written[tag.key] = write.value
		}
	}
}
