package rollout

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	testingclock "k8s.io/utils/clock/testing"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/record"
)

// bench is a Brake on a fleet whose Nodes are named by number.
type bench struct {
	*testing.T
	*Brake
	clock   *testingclock.FakeClock
	members []Member
}

func (b *bench) Members() []Member { return b.members }
func (b *bench) Wake(string)       {}

// fleetOnly is a limit for the fleet that no pool's gets in the way of.
func fleetOnly(limit policy.Limit) Limits { return Limits{Limit: limit, PoolLimit: "5000"} }

func newBench(t *testing.T, limits Limits, pools ...int) *bench {
	b := &bench{T: t, clock: testingclock.NewFakeClock(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))}
	for pool, size := range pools {
		for range size {
			b.members = append(b.members, Member{Name: fmt.Sprint(len(b.members)), Pool: fmt.Sprint("pool", pool), Read: true})
		}
	}
	b.start(limits, State{})
	return b
}

func (b *bench) start(limits Limits, stored State) {
	b.Brake = New(limits, b, b.clock)
	b.Restore(stored)
}

func (b *bench) approve(approval Approval) State {
	if err := b.Commit(approval, func(State) error { return nil }); err != nil {
		b.Fatal(err)
	}
	return b.State()
}

func (b *bench) commit() State { return b.approve(Approval{}) }

func (b *bench) encoded() []byte {
	text, err := json.Marshal(b.commit())
	if err != nil {
		b.Fatal(err)
	}
	return text
}

func (b *bench) restart(limits Limits) {
	stored := State{Remembered: b.State().Remembered}
	if err := json.Unmarshal(b.encoded(), &stored); err != nil {
		b.Fatal(err)
	}
	b.start(limits, stored)
}

// removals returns a disruption of one kind for each label key.
func removals(kind plan.Disruption, labelKeys ...string) (steps []plan.Step) {
	for _, key := range labelKeys {
		steps = append(steps, plan.Step{Change: keys.Change{Slot: keys.LabelSlot(key), From: keys.ValueOf("x")}, Reason: plan.Disrupt, Disruption: kind})
	}
	return steps
}

func changes(labelKeys ...string) []plan.Step { return removals(plan.Change, labelKeys...) }

// disrupt has the Nodes from first to before end report, and asserts how many may make all of the changes.
func (b *bench) disrupt(first, end int, steps []plan.Step, want int) {
	b.Helper()
	for _, member := range b.members[first:end] {
		b.Report(member.Name, steps, false)
	}
	b.commit()
	got := 0
	for _, member := range b.members[first:end] {
		if len(b.Report(member.Name, steps, false).Allowed) == len(steps) {
			b.Report(member.Name, nil, false)
			got++
		}
	}
	if got != want {
		b.Fatalf("%d Nodes may change, want %d", got, want)
	}
}

func (b *bench) settleAll() {
	for _, member := range b.members {
		b.Report(member.Name, nil, false)
	}
	b.commit()
}

func TestNothingIsGrantedUntilItIsStored(t *testing.T) {
	b := newBench(t, fleetOnly("1"), 2)
	isAllowed := func() bool { return len(b.Report("0", changes("a"), false).Allowed) > 0 }
	isAllowed()
	b.Report("1", changes("a"), false)
	b.Report("1", nil, false)
	refused := errors.New("refused")
	err := b.Commit(Approval{}, func(s State) error {
		if s.Counts[plan.Change].Used(b.now()) != 1 || isAllowed() {
			t.Errorf("the state counts %v", s.Counts)
		}
		return refused
	})
	if !errors.Is(err, refused) || isAllowed() {
		t.Fatalf("a state that was refused grants a change, or %v is not its error", err)
	}
	b.commit()
	if !isAllowed() {
		t.Fatal("a state that was stored grants nothing")
	}
	b.clock.Step(grantTime)
	if isAllowed() {
		t.Error("a later change needs no new count")
	}
}

func TestLimitThatIsLeftOutIsTheLastOneOrTheDefault(t *testing.T) {
	b := newBench(t, Limits{}, 1)
	for _, step := range []struct{ given, want Limits }{
		{Limits{}, Limits{"10%", "50%"}},
		{Limits{"100%", "100%"}, Limits{"100%", "100%"}},
		{Limits{}, Limits{"10%", "50%"}},
		{Limits{Limit: "0"}, Limits{"0", "50%"}},
		{Limits{"100%", "3"}, Limits{"100%", "3"}},
		{Limits{}, Limits{"0", "3"}},
	} {
		b.restart(step.given)
		if got := b.State().Limits; got != step.want {
			t.Fatalf("given %v, the limits are %v, want %v", step.given, got, step.want)
		}
	}
}

func TestPauseOutlastsTheWindowUntilTheLimitIsRaised(t *testing.T) {
	b := newBench(t, fleetOnly("10%"), 20)
	b.disrupt(0, 20, changes("a"), 2)
	b.clock.Step(time.Hour)
	b.restart(Limits{})
	t.Log("only the two that count may change again")
	b.disrupt(0, 20, changes("b"), 2)
	b.restart(Limits{Limit: "50%"})
	b.restart(Limits{Limit: "50%"})
	b.disrupt(0, 20, changes("b"), 10)
}

func TestCountsExpireOutsideAPause(t *testing.T) {
	b := newBench(t, fleetOnly("1"), 3)
	b.disrupt(0, 1, changes("a"), 1)
	b.clock.Step(11 * time.Minute)
	b.disrupt(1, 2, changes("a"), 1)
	b.clock.Step(9 * time.Minute)
	b.disrupt(2, 3, changes("a"), 0)
}

func TestEachKindHasItsOwnCountAndPause(t *testing.T) {
	b := newBench(t, fleetOnly("2"), 10)
	b.disrupt(0, 10, changes("a"), 2)
	for _, kind := range []plan.Disruption{plan.Revocation, plan.Mark} {
		allowed := 0
		for range 2 {
			allowed = 0
			for _, member := range b.members {
				allowed += len(plan.Filter(b.Report(member.Name, slices.Concat(removals(kind, "b"), changes("a")), false).Allowed,
					func(step plan.Step) bool { return step.Disruption == kind }))
			}
			b.commit()
		}
		if allowed != 2 {
			t.Errorf("%d Nodes get their %s", allowed, kind)
		}
	}
}

func TestChangesWaitForTheNodesRevocation(t *testing.T) {
	b := newBench(t, fleetOnly("1"), 3)
	b.disrupt(0, 1, removals(plan.Revocation, "pci"), 1)
	steps := slices.Concat(removals(plan.Revocation, "pci"), changes("a"))
	b.disrupt(1, 2, steps, 0)
	if answer := b.Report("1", steps, false); len(answer.Paused) != 2 {
		t.Errorf("got %+v", answer)
	}
	t.Log("another Node's Changes do not wait")
	b.disrupt(2, 3, changes("a"), 1)
}

func TestDisruptionsOfOneKindAreWrittenTogether(t *testing.T) {
	b := newBench(t, fleetOnly("1"), 1)
	steps := changes("a", "b")
	steps[1].Unconfirmed = true
	b.disrupt(0, 1, steps, 0)
	if answer := b.Report("0", steps, false); len(answer.Allowed)+len(answer.Paused) > 0 || len(b.State().Counts) > 0 {
		t.Errorf("before the second read, got %+v and %v", answer, b.State().Counts)
	}
	b.disrupt(0, 1, changes("a", "b"), 1)
}

func TestNodesThatHaveLeftStillCountButNeverFillAllOfTheFleet(t *testing.T) {
	for limit, want := range map[policy.Limit]int{"2": 0, "100%": 2} {
		b := newBench(t, Limits{Limit: limit, PoolLimit: limit}, 4)
		b.disrupt(0, 2, changes("a"), 2)
		b.members = b.members[2:]
		b.disrupt(0, 2, changes("a"), want)
	}
}

func TestPoolLimitPausesAllPools(t *testing.T) {
	b := newBench(t, Limits{Limit: "100%"}, 4, 36)
	b.disrupt(0, 4, changes("a"), 2)
	b.restart(Limits{Limit: "100%"})
	b.disrupt(4, 5, changes("b"), 0)
}

func TestPoolIsNotJudgedBeforeItsSizeIsKnown(t *testing.T) {
	b := newBench(t, Limits{Limit: "100%"}, 4)
	b.members[2], b.members[3] = Member{Name: "2"}, Member{Name: "3"}
	b.disrupt(0, 2, changes("a"), 1)
	if b.commit().IsPaused() {
		t.Error("paused at once")
	}
	b.clock.Step(censusTime)
	if !b.commit().IsPaused() {
		t.Error("never paused")
	}
}

func TestApprovalSurvivesAChangeThatTheNodeMakesItself(t *testing.T) {
	b := newBench(t, fleetOnly("0"), 2)
	b.disrupt(0, 2, changes("a", "b"), 0)
	seen := b.State()
	b.Report("0", changes("b"), false)
	b.Report("1", changes("b", "c"), false)
	b.approve(Approval{ID: "x", Waiting: seen.Waiting})
	fewer, more := b.Report("0", changes("b"), false), b.Report("1", changes("b", "c"), false)
	if len(fewer.Allowed) != 1 || fewer.Allowed[0].Reason != plan.Approved || len(more.Paused) != 2 {
		t.Errorf("got %+v and %+v", fewer, more)
	}
}

func TestLostStateAllowsNothingAndIsNoPause(t *testing.T) {
	b := newBench(t, Limits{}, 4)
	b.start(fleetOnly("2"), State{LostAt: b.now()})
	b.disrupt(0, 4, changes("a"), 0)
	if b.State().IsPaused() {
		t.Error("it is paused")
	}
	b.clock.Step(window)
	b.disrupt(0, 4, changes("a"), 2)
}

func TestStateThatBecomesReadableKeepsWhatWasCountedWithoutIt(t *testing.T) {
	b := newBench(t, fleetOnly("1"), 2)
	b.disrupt(0, 1, changes("a"), 1)
	b.Restore(State{})
	b.disrupt(1, 2, changes("a"), 0)
}

func TestSummaryOutlastsARestartAndNamesUnreadNodes(t *testing.T) {
	b := newBench(t, fleetOnly("0"), 3)
	b.disrupt(0, 3, changes("a"), 0)
	b.restart(Limits{})
	if got := fmt.Sprint(b.commit().Summary); got != `[{remove label "a=x" 3}]` {
		t.Errorf("got %s", got)
	}
	b.Report("0", nil, false)
	b.Report("1", nil, false)
	if state := b.commit(); fmt.Sprint(state.Summary, state.Unread) != `[{remove label "a=x" 1}] [2]` {
		t.Errorf("got %v and %v", state.Summary, state.Unread)
	}
}

func TestPauseStopsTheHourAndDoesNotStartItAgain(t *testing.T) {
	for kind, want := range map[plan.Disruption][]bool{
		plan.Change: {true, true, true, false}, plan.Revocation: {true, true, true, false}, plan.Mark: {false, false, false, false},
	} {
		b := newBench(t, fleetOnly("0"), 1)
		note := &record.Note{At: b.clock.Now().Unix()}
		b.clock.Step(50 * time.Minute)
		b.disrupt(0, 1, removals(kind, "a"), 0)
		var got []bool
		for _, step := range []func(){func() { b.clock.Step(24 * time.Hour) }, b.settleAll, func() { b.clock.Step(9 * time.Minute) }, func() { b.clock.Step(2 * time.Minute) }} {
			step()
			b.restart(Limits{})
			got = append(got, b.State().UndoSpan(b.clock.Now()).Has(note))
		}
		if !slices.Equal(got, want) {
			t.Errorf("with a pause of %ss, the change could be undone: %v", kind, got)
		}
	}
}

func TestStateOf5000NodesStaysSmall(t *testing.T) {
	b := newBench(t, fleetOnly("0"), 5000)
	for range 2 * maxPauses {
		b.disrupt(0, 1, changes("a"), 0)
		b.Report("0", nil, false)
		b.commit()
	}
	b.restart(fleetOnly("99%"))
	var long []string
	for i := range 2 * summarySize {
		long = append(long, fmt.Sprint(i, strings.Repeat("<", 10000)))
	}
	b.disrupt(0, 4950, slices.Concat(removals(plan.Revocation, "a"), removals(plan.Mark, "b"), changes("c")), 4950)
	b.disrupt(4950, 5000, changes(long...), 0)
	// The policy file may take 342 KiB of the ConfigMap's 1 MiB, and an approval 147 KiB.
	if size := len(b.encoded()); size >= 450<<10 {
		t.Errorf("the state has %d KiB", size>>10)
	}
}
