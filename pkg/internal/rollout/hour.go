package rollout

import (
	"slices"
	"time"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/record"
)

const (
	// UndoTime is how long a change can be undone, not counting the time in Pauses.
	UndoTime = time.Hour
	// maxPauses bounds the State. To forget a Pause only makes an undo expire sooner.
	maxPauses = 100
)

// Pause is a time in which Changes or Revocations waited. To is zero while they still do.
type Pause struct {
	From time.Time `json:"from"`
	To   time.Time `json:"to,omitzero"`
}

// UndoSpan returns the time in which a change must have been made if it is to be undone now.
func (s State) UndoSpan(now time.Time) record.Span {
	from := now.Add(-UndoTime)
	for _, pause := range slices.Backward(s.Pauses) {
		to := pause.To
		if to.IsZero() {
			to = now
		}
		if to.Before(from) {
			break
		}
		from = from.Add(-to.Sub(pause.From))
	}
	return record.Span{From: from, Now: now}
}

// pausesAt returns the Pauses once the hour has been stopped, or has been let run, at this time.
func (s State) pausesAt(now time.Time, stopped bool) []Pause {
	pauses := slices.Clone(s.Pauses)
	last := len(pauses) - 1
	wasStopped := last >= 0 && pauses[last].To.IsZero()
	switch {
	case wasStopped && !stopped:
		pauses[last].To = now
	case stopped && !wasStopped:
		oldest := s.UndoSpan(now).From
		pauses = slices.DeleteFunc(pauses, func(pause Pause) bool { return pause.To.Before(oldest) })
		pauses = append(pauses[max(0, len(pauses)-maxPauses+1):], Pause{From: now})
	}
	return pauses
}
