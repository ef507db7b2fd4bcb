package labeler

import (
	"time"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
)

const (
	freeRepairs    = 3
	minRepairDelay = time.Second
	maxRepairDelay = 5 * time.Minute
	// truce is how long a Node must go without repairs for the count to restart.
	truce = 2 * maxRepairDelay
)

// fight paces the repairs of a Node whose labels another writer keeps changing.
type fight struct {
	repairs int
	last    time.Time
}

// delay returns how long the next repair has to wait, if that is positive.
func (f *fight) delay(now time.Time) time.Duration {
	if f.repairs < freeRepairs {
		return 0
	}
	doublings := min(f.repairs-freeRepairs, 16)
	return f.last.Add(min(minRepairDelay<<doublings, maxRepairDelay)).Sub(now)
}

// repaired counts a repair, and returns how many this fight has had.
func (f *fight) repaired(now time.Time) int {
	if now.Sub(f.last) > truce {
		f.repairs = 0
	}
	f.repairs, f.last = f.repairs+1, now
	return f.repairs
}

// contestedKeys returns the labels that a plan changes, and the record if
// someone has edited it.
func contestedKeys(result plan.Result) []string {
	var keys []string
	for _, change := range result.Changes {
		if change.Kind == plan.KindLabel {
			keys = append(keys, change.Key)
		}
	}
	if result.Record == plan.RecordTampered {
		keys = append(keys, plan.RecordAnnotation)
	}
	return keys
}
