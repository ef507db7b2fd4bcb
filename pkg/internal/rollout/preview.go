package rollout

import (
	"time"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
)

// Preview returns the State that a new leader with these limits would come to. steps has what is
// planned for each running Node, by its name. A member without an entry has not been read.
func (s State) Preview(given Limits, members []Member, steps map[string][]plan.Step, now time.Time) State {
	// A lost State only puts the decision off.
	s = s.Under(given)
	s.LostAt = time.Time{}
	r := round{now: now, limits: s.Limits, census: census{}.next(members, s), requests: s.inheritedRequests()}
	// The wait for a pool's size ends too.
	r.census.incomplete = false
	for name, planned := range steps {
		r.requests.replace(name, disruptionsIn(planned), false, now)
	}
	return s.next(r)
}
