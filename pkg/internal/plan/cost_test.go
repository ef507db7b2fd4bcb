package plan

import (
	"testing"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/join"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
)

// typicalPlan returns a function that plans a joining Node whose tags have no mistakes.
func typicalPlan(t testing.TB) func() {
	p := policyOf(t, autoscalerTags, allow+role, "rules: [{match: {lifecycle: spot}, labels: {size: '${instance-type}'}}]")
	reads := twice(instanceWith(tags{
		ns + "team": "batch", caLabel + role + "worker": "", caLabel + "tier": "gold", caTaint + "dedicated": "batch:NoSchedule",
	}))
	node := nodeWith("kubernetes.io/os=linux", keys.RegisteredHold+":NoSchedule")
	return func() {
		if result := planFor(p, node, join.Held, reads); len(result.Changes) != 6 {
			t.Fatalf("got the changes %v, want four labels, a taint and the release", result.Changes)
		}
	}
}

// Each Node is planned several times, so work that only a mistake needs, such as looking
// for a suggestion, must stay off this path. Allocations show such work on any machine.
func TestPlanningAllocatesLittle(t *testing.T) {
	const limit = 200
	if got := testing.AllocsPerRun(20, typicalPlan(t)); got > limit {
		t.Errorf("a plan makes %v allocations, want at most %d", got, limit)
	}
}

func BenchmarkJoin(b *testing.B) {
	plan := typicalPlan(b)
	b.ReportAllocs()
	for b.Loop() {
		plan()
	}
}
