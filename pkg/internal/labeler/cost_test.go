package labeler

import (
	"fmt"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/join"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/record"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rollout"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/testbed"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/wanted"
)

// renaming returns a function that does all the work of one sync, apart from the write, for a Node on
// which n labels are renamed under a limit.
func renaming(b *testing.B, n int) func() {
	rule := func(prefix string) string {
		labels := make([]string, n)
		for i := range labels {
			labels[i] = fmt.Sprintf("%s-%d: x", prefix, i)
		}
		return "rules: [{labels: {" + strings.Join(labels, ", ") + "}}]"
	}
	instance := testbed.InstanceWith(nil)
	decide := func(p *policy.Policy, node *v1.Node, stage join.Stage) decision {
		d := decision{subject: subject{node: node}, want: wanted.For(p, node.Name, machine.Reads{Current: instance, Previous: instance})}
		terms := plan.Terms{Policy: p, Stage: stage, Undo: record.Span{Now: time.Now()}}
		d.ledger = plan.ReadLedger(d.want, node, terms)
		d.steps = plan.Steps(d.want, d.ledger, node, terms)
		return d
	}
	opening := decide(testbed.Policy(b, rule("old")), testbed.NodeWith(), join.Held)
	node, renamed := opening.writeOf(opening.steps).Node, testbed.Policy(b, rule("new"))
	return func() {
		d, brake := decide(renamed, node, join.Running), rollout.New(rollout.Limits{Limit: "1"}, rollout.NoFleet{}, clock.RealClock{})
		brake.Report(node.Name, d.steps, false)
		if err := brake.Commit(rollout.Approval{}, func(rollout.State) error { return nil }); err != nil {
			b.Fatal(err)
		}
		written := d.writeOf(brake.Report(node.Name, d.steps, false).Allowed)
		changes := plan.Changes(written.Steps)
		for _, change := range changes {
			d.explain(change)
		}
		if peer := plan.PeerOf(d.want, written.Ledger, plan.Except(d.steps, written.Steps)); len(changes) != 2*n || len(d.outcomes()) != n || !peer.HasOffers() {
			b.Fatalf("made %d changes", len(changes))
		}
	}
}

// BenchmarkRename compares renaming 500 labels on a Node with renaming 50. The target is at most 12 times as long.
func BenchmarkRename(b *testing.B) {
	few, many := renaming(b, 50), renaming(b, 500)
	var ofFew, ofMany time.Duration
	for b.Loop() {
		started := time.Now()
		// Ten small renames make as much garbage as a large one.
		for range 10 {
			few()
		}
		ofFew += time.Since(started) / 10
		started = time.Now()
		many()
		ofMany += time.Since(started)
	}
	b.ReportMetric(float64(ofMany.Microseconds())/float64(b.N), "µs/500")
	b.ReportMetric(float64(ofMany)/float64(ofFew), "500÷50")
}
