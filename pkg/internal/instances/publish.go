package instances

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/facts"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
)

// updates has the readings that a call was made for. The value is false for one that the call
// only confirmed.
type updates map[*reading]bool

// publish brings the instances that use the readings up to date, and tells the listeners.
func (s *Store) publish(source *facts.Source, updated updates) {
	s.mu.Lock()
	news := map[machine.InstanceID]bool{}
	for id, e := range s.mayUseLocked(source, updated) {
		i := slices.IndexFunc(e.readings, func(r *reading) bool { return r.source == source })
		if i < 0 {
			continue
		}
		differs, used := updated[e.readings[i]]
		if !used {
			continue
		}
		if changed := s.refreshLocked(id, e, differs); changed || source == facts.Instance {
			news[id] = changed
		}
	}
	close(s.answered)
	s.answered = make(chan struct{})
	s.mu.Unlock()

	for _, id := range slices.Sorted(maps.Keys(news)) {
		for _, listener := range s.listeners {
			listener(id, news[id])
		}
	}
}

// mayUseLocked returns the entries that may use the readings.
func (s *Store) mayUseLocked(source *facts.Source, updated updates) map[machine.InstanceID]*entry {
	if !source.PerInstance {
		return s.entries
	}
	entries := make(map[machine.InstanceID]*entry, len(updated))
	for r := range updated {
		if e := s.entries[machine.InstanceID(r.key)]; e != nil {
			entries[machine.InstanceID(r.key)] = e
		}
	}
	return entries
}

// refreshLocked reports whether the entry's snapshot has changed. At rest, no answer differs
// and nothing is awaited, and then the instance is neither assembled nor planned again.
func (s *Store) refreshLocked(id machine.InstanceID, e *entry, differs bool) bool {
	if !differs && !e.awaitsARead() {
		e.ReadAt = e.readings[0].began
		return false
	}
	before, wasWaiting := e.Snapshot, e.waiting
	s.assembleLocked(id, e)
	return e.Reads != before.Reads || e.waiting != wasWaiting || fmt.Sprint(e.Err, e.Gaps) != fmt.Sprint(before.Err, before.Gaps)
}

// awaitsARead reports whether even an answer that is the same as the last could be news to the entry.
// The end of a failure always counts as a different answer.
func (e *entry) awaitsARead() bool {
	isSlow := func(gap *ReadError) bool { return errors.Is(gap, ErrSlow) }
	return e.waiting || errors.Is(e.Err, ErrSlow) || slices.ContainsFunc(e.Gaps, isSlow)
}
