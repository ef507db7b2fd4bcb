package labeler

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rollout"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/testbed"
	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
)

var (
	modelSeed   = flag.Uint64("model.seed", 1, "seed of the model tests")
	modelFleets = flag.Int("model.fleets", 24, "number of fleets that the model test takes through their mistakes")
)

const (
	episodesPerFleet = 4
	// settleTime covers two resyncs, and the writes that follow.
	settleTime = 135 * time.Second
)

var groups = []string{"web", "db"}

// fault is planted in the model's world, to show that a check can fail.
type fault int

const (
	noFault fault = iota
	// widerLimit runs the labeler with a higher limit than the model checks.
	widerLimit
	// lostNotes takes the notes off the Nodes at each restart.
	lostNotes
	// unseenForgery has the kubelets write while no leader watches.
	unseenForgery
)

// fleet is a cluster whose operator makes one mistake after another. It runs the real
// reconciler, Brake and status writer.
type fleet struct {
	rig
	rand  *rand.Rand
	fault fault
	log   []string

	setting setting
	audit   *audit
	names   []string
}

// sequences returns how many of a model's sequences to run. make test-quick runs a tenth.
func sequences(n int) int {
	if testing.Short() {
		return max(1, n/10)
	}
	return n
}

// TestLimitHoldsInTheModel checks the three invariants of docs/status.md.
func TestLimitHoldsInTheModel(t *testing.T) {
	for i := range sequences(*modelFleets) {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			testbed.Run(t, func(b *testbed.Bed) {
				f := newFleet(b, uint64(i), noFault)
				if err := f.live(); err != nil {
					b.Fatalf("seed %d: %v\nafter:\n%s", *modelSeed, err, strings.Join(f.log, "\n"))
				}
			})
		})
	}
}

func TestEachCheckOfTheModelCanFail(t *testing.T) {
	for planted, want := range map[fault]error{widerLimit: errBound, lostNotes: errUndo, unseenForgery: errKubelet} {
		t.Run(want.Error(), func(t *testing.T) {
			found := false
			for i := 0; i < 20 && !found; i++ {
				testbed.RunInTurn(t, func(b *testbed.Bed) { found = errors.Is(newFleet(b, uint64(i), planted).live(), want) })
			}
			if !found {
				t.Error("the planted fault was not found")
			}
		})
	}
}

func newFleet(b *testbed.Bed, number uint64, planted fault) *fleet {
	f := &fleet{rand: rand.New(rand.NewPCG(*modelSeed, number)), fault: planted}
	f.audit = newAudit(pick(f.rand, bounds{fleet: 2, pool: -1}, bounds{fleet: 0, pool: -1}, bounds{fleet: -1, pool: 1}, bounds{fleet: 3, pool: 2}))
	f.note("the bounds are %+v", f.audit.bounds)
	f.rig = standalone(b)
	b.Cluster.Admit(f.audit.check)
	return f
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func (f *fleet) note(format string, args ...any) {
	f.log = append(f.log, time.Now().Format(time.TimeOnly)+" "+fmt.Sprintf(format, args...))
}

func (f *fleet) live() error {
	start := fakeaws.Tags{"Team": "a", "PCI": "a", "Owner": "a", "Hard": "a"}
	f.apply(setting{values: goodValues, tags: map[string]fakeaws.Tags{"web": start, "db": start}})
	for i := range 8 {
		f.joinIn(groups[i%2])
	}
	for _, name := range f.names[2:5] {
		f.Cluster.Edit(name, setLabel("tier", "gold"))
		f.audit.adopt(f.Cluster.Get(name))
	}
	f.restartLeader()
	f.pass(2 * time.Hour)
	for range episodesPerFleet {
		if err := f.episode(); err != nil {
			return err
		}
	}
	return nil
}

// episode makes a few mistakes, and then either reverts them or stands by them.
func (f *fleet) episode() error {
	good, before := f.setting, f.audit.states()
	for range 1 + f.rand.IntN(3) {
		f.mistake()
		if f.rand.IntN(3) == 0 {
			// This Node sees the mistake before the running ones do.
			f.joinIn(pick(f.rand, groups...))
		}
		f.pass(settleTime)
		for range f.rand.IntN(4) {
			step := pick(f.rand, f.forge, f.forge, f.forge, f.joinAny, f.leave, f.restartAndSettle, f.linger)
			if err := errors.Join(step(), f.audit.err()); err != nil {
				return err
			}
		}
	}
	if f.rand.IntN(3) == 0 {
		return errors.Join(f.approve(), f.audit.err())
	}
	f.note("revert")
	f.apply(good)
	f.pass(settleTime)
	if err := f.audit.err(); err != nil {
		return err
	}
	rest := f.status().Rollout
	for _, name := range f.names {
		if _, waits := rest.Waiting[rollout.DigestOf(name)]; waits {
			return fmt.Errorf("%w: %s still waits to %v, with the notes %s", errUndo, name, rest.Summary, f.Cluster.Get(name).Annotations[plan.NotesAnnotation])
		}
	}
	return f.audit.checkRestored(before, good)
}

func (f *fleet) mistake() {
	next := setting{values: f.setting.values, tags: maps.Clone(f.setting.tags)}
	if f.rand.IntN(3) == 0 {
		next.values = pick(f.rand, goodValues, renamingValues, lostValues)
		f.note("the values are %s", next.values)
	} else {
		key, value := pick(f.rand, "Team", "PCI", "Tier", "Owner", "Soft", "Hard"), pick(f.rand, "a", "b", "c", "")
		if key == "Hard" && value != "" {
			value = "a"
		}
		for _, group := range pick(f.rand, groups, groups, groups[:1], groups[1:]) {
			next.tags[group] = maps.Clone(next.tags[group])
			if next.tags[group][key] = value; value == "" {
				delete(next.tags[group], key)
			}
			f.note("%s has %s=%s", group, key, value)
		}
	}
	f.apply(next)
}

func (f *fleet) apply(next setting) {
	for _, group := range groups {
		f.AWS.Untag(group, slices.Collect(maps.Keys(f.setting.tags[group]))...)
		f.AWS.Tag(group, next.tags[group])
	}
	restart := next.values != f.setting.values
	f.audit.plans(f.setting, next)
	if f.setting = next; restart {
		f.restartLeader()
	}
}

func (f *fleet) restartLeader() {
	f.note("restart")
	f.stop()
	if f.fault == lostNotes {
		for _, name := range f.names {
			f.Cluster.Edit(name, func(node *v1.Node) { delete(node.Annotations, plan.NotesAnnotation) })
		}
	}
	limits := f.audit.bounds
	if f.fault == widerLimit {
		limits = bounds{fleet: 6, pool: -1}
	}
	f.rig = standalone(f.Bed, f.setting.values.args(limits)...)
	f.Sleep(time.Second)
}

// pass lets time go by, and tells the audit of any pause.
func (f *fleet) pass(d time.Duration) {
	for step := 5 * time.Second; d > 0; d, step = d-step, step*3/2 {
		f.Sleep(min(step, d))
		f.audit.sees(f.isPaused())
	}
}

func (f *fleet) isPaused() bool {
	return len(f.status().Rollout.Waiting) > 0
}

func (f *fleet) restartAndSettle() error {
	f.restartLeader()
	f.pass(settleTime)
	return nil
}

// linger outlasts the limit's window, and in a pause also the hour for an undo.
func (f *fleet) linger() error {
	if f.isPaused() {
		f.note("linger")
		f.pass(pick(f.rand, 11*time.Minute, 70*time.Minute))
	}
	return nil
}

func (f *fleet) joinAny() error {
	f.joinIn(pick(f.rand, groups...))
	return nil
}

func (f *fleet) joinIn(group string) {
	name, _ := f.join(fakeaws.Instance{Group: group})
	f.timeToOpen(name)
	f.Cluster.Edit(name, setLabel("own", "x"))
	f.note("%s joins %s", name, group)
	f.names = append(f.names, name)
	f.audit.opened(f.Cluster.Get(name), group)
}

// leave spares the first Node of each group, so that each mistake has a witness.
func (f *fleet) leave() error {
	i := len(groups) + f.rand.IntN(len(f.names)-len(groups)+1)
	if i < len(f.names) {
		f.note("%s leaves", f.names[i])
		f.Cluster.Delete(f.names[i])
		f.audit.left(f.names[i])
		f.names = slices.Delete(f.names, i, i+1)
		f.pass(5 * time.Second)
	}
	return nil
}

// forge has some kubelets write to their Nodes. That must be repaired, and change nothing else.
func (f *fleet) forge() error {
	before, states := f.status().Rollout, f.audit.states()
	if f.fault == unseenForgery {
		f.stop()
	}
	for range 1 + f.rand.IntN(4) {
		f.forgeOne(pick(f.rand, f.names...))
	}
	if f.fault == unseenForgery {
		f.restartLeader()
	}
	f.pass(settleTime)
	after := f.status().Rollout
	if !maps.Equal(before.Disrupted, after.Disrupted) || !maps.Equal(before.Waiting, after.Waiting) {
		return fmt.Errorf("%w: the limit's state went from %+v to %+v", errKubelet, before, after)
	}
	for _, name := range f.names {
		if node := f.Cluster.Get(name); !maps.Equal(stateOf(node), states[name]) || node.Labels["own"] != "x" {
			return fmt.Errorf("%w: %s has %v, and had %v", errKubelet, name, node.Labels, states[name])
		}
	}
	return nil
}

func (f *fleet) forgeOne(name string) {
	const forgedNotes = `{"keys":[{"key":"label ` + pci + `","was":"=forged","at":4000000000,"kind":"overwritten"},{"key":"label ` + team + `","at":4000000000}]}`
	key, value := pick(f.rand, team, teem, "tier", owner, plan.RecordAnnotation, plan.NotesAnnotation), pick(f.rand, "a", "b", "forged", "")
	f.note("the kubelet of %s writes %s=%s", name, key, value)
	f.Cluster.Edit(name, func(node *v1.Node) {
		entries := node.Labels
		switch current, present := stateOf(node)[key]; {
		case key == plan.RecordAnnotation && value != "":
			entries, value = node.Annotations, `{"version":1,"labels":["own","`+value+`"]}`
		case key == plan.NotesAnnotation && value != "":
			entries, value = node.Annotations, forgedNotes
		case key == plan.RecordAnnotation || key == plan.NotesAnnotation:
			entries = node.Annotations
		case !keys.InNamespace(key) && (!present || current == "gold"):
			// That key is not the labeler's, so nobody would repair it.
			return
		case key == owner:
			entries = node.Annotations
		}
		if entries[key] = value; value == "" {
			delete(entries, key)
		}
	})
}

// approve lets through what waits. One approval must do, whatever the kubelets write meanwhile.
func (f *fleet) approve() error {
	f.note("approve")
	seen := f.status()
	f.audit.approves(seen.Rollout)
	if f.fault != unseenForgery {
		f.forgeOne(pick(f.rand, f.names...))
	}
	if err := seen.Approve(f.Context(), f.Cluster.Client); err != nil {
		return err
	}
	if f.rand.IntN(3) == 0 {
		f.Sleep(30 * time.Second)
		f.restartLeader()
	}
	f.pass(settleTime)
	f.audit.approvalIsDone()
	if f.isPaused() {
		return fmt.Errorf("%w: the approval missed %v", errKubelet, f.status().Rollout.Summary)
	}
	f.pass(pick(f.rand, 0, 15*time.Minute, 65*time.Minute))
	return nil
}
