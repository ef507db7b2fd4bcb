package labeler

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/record"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rollout"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/testbed"
	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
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
	// lastMistake is the setting that the last episode ended with.
	lastMistake setting
	// undoable is set while the revert of this episode has to need no approval.
	undoable bool
	// flags are added to those of the values.
	flags []string
}

// sequences returns how many of a model's sequences to run. make test-quick runs a tenth.
func sequences(n int) int {
	if testing.Short() {
		return max(1, n/10)
	}
	return n
}

// TestLimitHoldsInTheModel checks the three invariants of docs/limit.md.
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
	f.audit = newAudit(pick(f.rand, bounds{fleet: 2, pool: 99}, bounds{fleet: 0, pool: 99}, bounds{fleet: 99, pool: 1}, bounds{fleet: 3, pool: 2}))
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
	f.apply(setting{values: goodValues, tags: map[string]fakeaws.Tags{
		"web": {"Team": "a", "PCI": "a", "Owner": "a", "Hard": "a"},
		"db":  {"Team": "b", "Owner": "a", "Soft": "a", "Hard": "a"},
	}})
	f.lastMistake = f.setting
	for i := range 8 {
		f.joinIn(groups[i%2])
	}
	for _, name := range f.names[2:5] {
		f.Cluster.Edit(name, setLabel("tier", gold))
		f.audit.setByHand(f.Cluster.Get(name))
	}
	f.restartLeader()
	f.pass(2 * time.Hour)
	for range episodesPerFleet {
		if err := errors.Join(f.episode(), f.audit.err()); err != nil {
			return err
		}
	}
	return nil
}

// episode makes a few mistakes, and then either reverts them or stands by them.
func (f *fleet) episode() error {
	good, before := f.setting, f.audit.states()
	// A key has one note, so only what it was before the first unapproved change can be gone back to.
	f.undoable = f.audit.hasNoNotes()
	for range 1 + f.rand.IntN(3) {
		f.apply(f.mistake())
		if f.rand.IntN(3) == 0 {
			// This Node sees the mistake before the running ones do.
			f.joinIn(pick(f.rand, groups...))
		}
		f.pass(settleTime)
		for range f.rand.IntN(4) {
			firstAid := func() error { return f.firstAid(before) }
			step := pick(f.rand, f.forge, f.forge, f.forge, f.grow, f.grow, f.leave, f.restartAndSettle, f.linger, firstAid, firstAid, f.adopt, f.loseStatus)
			if err := errors.Join(step(), f.audit.err()); err != nil {
				return err
			}
		}
	}
	f.lastMistake = f.setting
	if f.rand.IntN(3) == 0 && !f.hasFirstAid() {
		return f.approve()
	}
	return f.revert(good, before)
}

func (f *fleet) revert(good setting, before map[string]state) error {
	f.note("revert")
	f.apply(good)
	f.pass(settleTime)
	if !f.undoable {
		return f.approve()
	}
	rest := f.status().Rollout
	for _, name := range f.names {
		node := f.Cluster.Get(name)
		if _, waits := rest.Waiting[rollout.DigestOf(name)]; waits {
			return fmt.Errorf("%w: %s still waits to %v, with the notes %s", errUndo, name, rest.Summary, node.Annotations[record.NotesAnnotation])
		}
	}
	if f.hasFirstAid() {
		return fmt.Errorf("%w: a label that was put back by hand is not the labeler's again", errUndo)
	}
	return f.audit.checkFollows(good, before)
}

// mistake returns the next setting: other values, another tag, the groups' tags swapped, or the last mistake again.
func (f *fleet) mistake() setting {
	next := setting{values: f.setting.values, tags: maps.Clone(f.setting.tags)}
	switch f.rand.IntN(8) {
	case 0, 1:
		next.values = pick(f.rand, goodValues, renamingValues, lostValues)
	case 2:
		next.tags["web"], next.tags["db"] = next.tags["db"], next.tags["web"]
	case 3:
		next = f.lastMistake
	default:
		key, value := pick(f.rand, "Team", "PCI", "Tier", "Owner", "Soft", "Hard"), pick(f.rand, "a", "b", "c", "")
		if key == "Hard" && value != "" {
			value = "a"
		}
		for _, group := range pick(f.rand, groups, groups, groups[:1], groups[1:]) {
			next.tags[group] = maps.Clone(next.tags[group])
			next.tags[group][key] = value
			if value == "" {
				delete(next.tags[group], key)
			}
		}
	}
	f.note("the setting is %v", next)
	return next
}

// firstAid has an administrator put back an isolation label that the mistake has removed.
func (f *fleet) firstAid(before map[string]state) error {
	now := f.audit.states()
	for _, name := range f.names {
		if value := before[name][pci]; f.undoable && value != "" && now[name][pci] == "" && f.setting.gives(f.groupOf(name))[pci] == "" {
			f.note("an administrator gives %s its %s=%s", name, pci, value)
			f.Cluster.Edit(name, setLabel(pci, value))
			f.audit.setByHand(f.Cluster.Get(name))
			break
		}
	}
	return nil
}

func (f *fleet) groupOf(name string) (group string) {
	f.audit.locked(func() { group = f.audit.nodes[name].group })
	return group
}

// hasFirstAid reports whether some Node has an isolation label that is not the labeler's.
func (f *fleet) hasFirstAid() bool {
	return slices.ContainsFunc(f.names, func(name string) bool {
		node := f.Cluster.Get(name)
		return node.Labels[pci] != "" && !strings.Contains(node.Annotations[record.Annotation], pci)
	})
}

// adopt gives up the tiers that have been overwritten, so that going back to them is no undo.
func (f *fleet) adopt() error {
	if f.hasFirstAid() || f.isLost() {
		return nil
	}
	f.note("adopt")
	f.flags, f.undoable = []string{adopting + "tier"}, false
	f.restartLeader()
	f.pass(settleTime)
	f.audit.adopts()
	f.flags = nil
	return f.restartAndSettle()
}

// loseStatus is a deploy that prunes the ConfigMap. Lost values would then have lost the limits too.
func (f *fleet) loseStatus() error {
	if f.setting.values == lostValues || f.hasFirstAid() {
		return nil
	}
	f.note("the status is lost")
	// The hour is wall time from here on.
	f.undoable = f.undoable && !slices.ContainsFunc(f.log, func(line string) bool { return strings.HasSuffix(line, "linger") }) && f.audit.lostAt.IsZero()
	f.stop()
	if err := f.Cluster.Client.CoreV1().ConfigMaps("kube-system").Delete(f.Context(), statusName, metav1.DeleteOptions{}); err != nil {
		return err
	}
	f.audit.losesStatus()
	return f.restartAndSettle()
}

func (f *fleet) isLost() bool { return f.status().Rollout.IsLost(time.Now().Add(-countTime)) }

// outlastLoss lets the time pass in which a lost status allows no disruption.
func (f *fleet) outlastLoss() {
	for f.isLost() {
		f.pass(settleTime)
	}
}

func (f *fleet) apply(next setting) {
	for _, group := range groups {
		f.AWS.Untag(group, slices.Collect(maps.Keys(f.setting.tags[group]))...)
		f.AWS.Tag(group, next.tags[group])
	}
	restart := next.values != f.setting.values
	f.setting = next
	if restart {
		f.restartLeader()
	}
}

func (f *fleet) restartLeader() {
	f.note("restart")
	f.stop()
	if f.fault == lostNotes {
		for _, name := range f.names {
			f.Cluster.Edit(name, func(node *v1.Node) { delete(node.Annotations, record.NotesAnnotation) })
		}
	}
	limits := f.audit.bounds
	if f.fault == widerLimit {
		limits = bounds{fleet: 6, pool: 99}
	}
	f.rig = standalone(f.Bed, slices.Concat(f.flags, f.setting.values.args(limits))...)
	f.Sleep(time.Second)
}

// pass lets time go by, and tells the audit of any pause.
func (f *fleet) pass(d time.Duration) {
	for step := 5 * time.Second; d > 0; d, step = d-step, step*3/2 {
		f.Sleep(min(step, d))
		f.audit.sees(f.status().Rollout.State)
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

// grow adds a few Nodes to one group.
func (f *fleet) grow() error {
	group := pick(f.rand, groups...)
	for range 1 + f.rand.IntN(3) {
		f.joinIn(group)
	}
	return nil
}

func (f *fleet) joinIn(group string) {
	node, found := harness.NodeFor(f.AWS.Launch(fakeaws.Instance{Group: group}), harness.Startup), pick(f.rand, "", "", gold)
	if found != "" {
		node.Labels["tier"] = found
	}
	name := f.Cluster.Create(node)
	f.timeToOpen(name)
	f.Cluster.Edit(name, setLabel("own", "x"))
	f.note("%s joins %s with the tier %q", name, group, found)
	f.names = append(f.names, name)
	f.audit.opened(f.Cluster.Get(name), group, found)
}

// leave spares the first Node of each group, so that each pool has a Node with a past.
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
	f.outlastLoss()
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
	if !reflect.DeepEqual(before.Counts, after.Counts) || !maps.Equal(before.Waiting, after.Waiting) {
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
	key, value := pick(f.rand, team, teem, "tier", owner, record.Annotation, record.NotesAnnotation), pick(f.rand, "a", "b", "forged", "")
	f.note("the kubelet of %s writes %s=%s", name, key, value)
	f.Cluster.Edit(name, func(node *v1.Node) {
		entries := node.Labels
		switch current, present := stateOf(node)[key]; {
		case key == record.Annotation && value != "":
			entries, value = node.Annotations, `{"version":1,"labels":["own","`+value+`"]}`
		case key == record.NotesAnnotation && value != "":
			entries, value = node.Annotations, forgedNotes
		case key == record.Annotation || key == record.NotesAnnotation:
			entries = node.Annotations
		case !keys.InNamespace(key) && (!present || current == gold):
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
	f.outlastLoss()
	f.note("approve")
	seen := f.status()
	f.audit.approves(seen.Rollout.State)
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
	f.audit.approves(rollout.State{})
	if f.isPaused() {
		return fmt.Errorf("%w: the approval missed %v", errKubelet, f.status().Rollout.Summary)
	}
	f.pass(pick(f.rand, 0, 15*time.Minute, 75*time.Minute, 75*time.Minute))
	return f.audit.checkFollows(f.setting, nil)
}
