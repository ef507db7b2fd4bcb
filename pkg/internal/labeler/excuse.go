package labeler

import (
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/status"
)

// anyJoiningNode stands in for a name in the excuses that a joining Node inherits.
const anyJoiningNode = ""

// excuse notes what a mistake did to a Node without being counted. Undoing that is
// no disruption, or a rollback would have to wait for an approval.
func (b *Brake) excuse(name string, changes []plan.Change) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.excuseLocked(name, changes)
	b.excuseLocked(anyJoiningNode, changes)
}

// joined excuses a Node that joins during a pause, and so gets what the others wait for.
func (b *Brake) joined(name string, planned []plan.Outcome) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.state.Waiting) == 0 {
		return
	}
	contested := sets.New[plan.Change]()
	for _, changes := range b.asked {
		for _, change := range changes {
			contested.Insert(plan.Change{Kind: change.Kind, Key: change.Key})
		}
	}
	for _, o := range planned {
		change := plan.Change{Kind: o.Kind, Key: o.Key}
		if _, added := b.state.Excused[excuseOf(anyJoiningNode, change)]; added {
			contested.Insert(change)
		}
	}
	b.excuseLocked(name, contested.UnsortedList())
}

func (b *Brake) excuseLocked(name string, changes []plan.Change) {
	for _, change := range changes {
		if len(b.state.Excused) < maxExcuses {
			b.state.Excused[excuseOf(name, change)] = time.Now().Truncate(time.Second)
		}
	}
}

func (b *Brake) isExcused(name string, change plan.Change) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	since, excused := b.state.Excused[excuseOf(name, change)]
	return excused && (len(b.state.Waiting) > 0 || time.Since(since) <= window)
}

func excuseOf(name string, change plan.Change) status.Digest {
	return status.DigestOf(name + " " + string(change.Kind) + " " + change.Key)
}
