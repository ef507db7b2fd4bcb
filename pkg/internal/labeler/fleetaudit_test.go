package labeler

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rollout"
	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
)

// This file is the fleet model's own idea of what is right. It shares no code with the planner.

var (
	errBound   = errors.New("bound")
	errUndo    = errors.New("undo")
	errKubelet = errors.New("kubelet")
)

const (
	teem  = keys.Namespace + "teem"
	owner = "example.com/owner"
	// gold is the tier that kubelets and administrators give.
	gold = "gold"
)

// values is a values file.
type values string

const (
	goodValues     values = "good"
	renamingValues values = "renaming"
	lostValues     values = "lost"
)

// bounds has the limits in Nodes.
type bounds struct{ fleet, pool int }

func (v values) args(b bounds) []string {
	if v == lostValues {
		return nil
	}
	args := []string{groupTags, allowPCI, "--" + policy.FlagAutoscalerTags, importTeam}
	if v == renamingValues {
		args[3] = "--" + policy.FlagImportTags + "=Team=teem"
	}
	return append(args, fmt.Sprint(limit, b.fleet), fmt.Sprint(poolLimit, b.pool), `rules:
- labels: {`+pci+`: "${tag:PCI}"}
- labels: {tier: "${tag:Tier}"}
- annotations: {`+owner+`: "${tag:Owner}"}
- {match: {"tag:Soft": {exists: true}}, taints: [{key: soft, value: "${tag:Soft}", effect: NoSchedule}]}
- {match: {"tag:Hard": {exists: true}}, taints: [{key: hard, value: "${tag:Hard}", effect: NoExecute}]}
`)
}

// setting is all that an operator sets: the values, and the tags of each group.
type setting struct {
	values values
	tags   map[string]fakeaws.Tags
}

// state has a Node's labels, annotations and taints by key. A taint's effect is left out,
// since a NoExecute comes back as NoSchedule.
type state map[string]string

var stateKeys = []string{team, teem, pci, "tier", owner, "soft", "hard"}

func (s setting) gives(group string) state {
	keyOfTag := map[string]string{"Team": team, "PCI": pci, "Tier": "tier", "Owner": owner, "Soft": "soft", "Hard": "hard"}
	if s.values == renamingValues {
		keyOfTag["Team"] = teem
	}
	given := state{}
	for tag, value := range s.tags[group] {
		if s.values != lostValues {
			given[keyOfTag[tag]] = value
		}
	}
	return given
}

func stateOf(node *v1.Node) state {
	s := state{}
	maps.Copy(s, node.Labels)
	maps.Copy(s, node.Annotations)
	for _, taint := range node.Spec.Taints {
		s[taint.Key] = taint.Value
	}
	maps.DeleteFunc(s, func(key, _ string) bool { return !slices.Contains(stateKeys, key) })
	return s
}

// earlier is a value that a Node may have a note of. The audit cannot know to the second when a
// note expires, nor whether a new Node has taken one, so it gives the labeler the benefit of the doubt.
type earlier struct {
	value string
	// at is on the audit's clock, which stands still during a pause.
	at time.Duration
	// certain is set if the labeler must have made this note, and so can have made no other.
	certain bool
}

type auditedNode struct {
	group string
	state state
	// found is the tier that someone else has given the Node, for as long as that is to come back.
	found    string
	past     map[string][]earlier
	approved bool
}

// These are the kinds of disruption that the model's operator can cause.
const revocation, change = "revocation", "change"

// audit watches every write of the labeler's.
type audit struct {
	bounds bounds

	mu    sync.Mutex
	nodes map[string]*auditedNode
	// disrupted has when each Node, which may be gone, last had each kind of disruption.
	disrupted map[string]map[*auditedNode]time.Time
	// pausedAt has the kinds that are paused.
	pausedAt map[string]time.Time
	// clock is the time that has passed outside pauses, until seenAt.
	clock  time.Duration
	seenAt time.Time
	// lostAt is when the status was last lost.
	lostAt time.Time
	broken error
}

func newAudit(b bounds) *audit {
	return &audit{
		bounds: b, nodes: map[string]*auditedNode{}, pausedAt: map[string]time.Time{}, seenAt: time.Now(),
		disrupted: map[string]map[*auditedNode]time.Time{revocation: {}, change: {}},
	}
}

// slack allows for the time that a change takes to be read and written, and a pause to be seen.
const slack = 10 * time.Minute

func (a *audit) mayLast(e earlier) bool  { return a.clock-e.at < time.Hour+slack }
func (a *audit) mustLast(e earlier) bool { return e.certain && a.clock-e.at < time.Hour-slack }

func (a *audit) locked(do func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	do()
}

func (a *audit) err() (err error) {
	a.locked(func() { err = a.broken })
	return err
}

func (a *audit) states() map[string]state {
	states := map[string]state{}
	a.locked(func() {
		for name, n := range a.nodes {
			states[name] = n.state
		}
	})
	return states
}

// hasNoNotes reports whether no Node can have a note.
func (a *audit) hasNoNotes() (none bool) {
	a.locked(func() {
		none = true
		for _, n := range a.nodes {
			for _, past := range n.past {
				none = none && !slices.ContainsFunc(past, a.mayLast)
			}
		}
	})
	return none
}

// opened gives a new Node the notes that it may take from the older Nodes of its group.
func (a *audit) opened(node *v1.Node, group, found string) {
	a.locked(func() {
		n := &auditedNode{group: group, state: stateOf(node), found: found, past: map[string][]earlier{}}
		for _, older := range a.nodes {
			for _, key := range stateKeys {
				if older.group == group {
					n.past[key] = append(n.past[key], a.offers(older, n, key)...)
				}
			}
		}
		a.nodes[node.Name] = n
	})
}

func (a *audit) offers(older, n *auditedNode, key string) (offered []earlier) {
	past := slices.Clone(older.past[key])
	if older.state[key] != n.state[key] || key == "tier" && older.found != n.found {
		// The older Node may be waiting for the change.
		past = append(past, earlier{value: older.state[key], at: a.clock})
	}
	for _, e := range past {
		if key == "tier" && (e.value == "" || e.value == gold) {
			e.value = n.found
		}
		offered = append(offered, earlier{value: e.value, at: e.at})
	}
	return offered
}

// setByHand takes in a change that an administrator has made.
func (a *audit) setByHand(node *v1.Node) {
	a.locked(func() {
		n := a.nodes[node.Name]
		n.state = stateOf(node)
		if n.state["tier"] == gold {
			n.found = gold
		}
	})
}

// adopts gives up each tier that the labeler has overwritten.
func (a *audit) adopts() {
	a.locked(func() {
		for _, n := range a.nodes {
			if n.state["tier"] != gold {
				n.found = ""
			}
		}
	})
}

func (a *audit) left(name string) { a.locked(func() { delete(a.nodes, name) }) }

// losesStatus ends every pause, and allows no disruption for 10 minutes.
func (a *audit) losesStatus() {
	a.locked(func() {
		clear(a.pausedAt)
		a.lostAt = time.Now()
		for _, n := range a.nodes {
			for _, past := range n.past {
				for i := range past {
					// Without the paused time, a note may expire sooner.
					past[i].certain = false
				}
			}
		}
	})
}

// sees takes in which kinds are paused. The clock does not run while any is.
func (a *audit) sees(s rollout.State) {
	a.locked(func() {
		if len(a.pausedAt) == 0 && !s.IsPaused() {
			a.clock += time.Since(a.seenAt)
		}
		a.seenAt = time.Now()
		for _, kind := range []string{revocation, change} {
			if len(s.Counts[plan.Disruption(kind)].Waiting) == 0 {
				delete(a.pausedAt, kind)
			} else if a.pausedAt[kind].IsZero() {
				a.pausedAt[kind] = time.Now()
			}
		}
		if s.IsPaused() && time.Since(a.lostAt) < 10*time.Minute {
			a.broken = fmt.Errorf("%w: the loss of the status has become a pause", errBound)
		}
	})
}

func (a *audit) approves(seen rollout.State) {
	a.locked(func() {
		for name, n := range a.nodes {
			_, n.approved = seen.Waiting[rollout.DigestOf(name)]
		}
	})
}

// check is called for each write. It refuses none.
func (a *audit) check(node *v1.Node) error {
	a.locked(func() {
		n := a.nodes[node.Name]
		if n == nil {
			return
		}
		next := stateOf(node)
		for _, key := range stateKeys {
			if n.state[key] == next[key] {
				continue
			}
			if n.approved {
				clear(n.past)
			} else if kind := a.weigh(n, key, next[key]); kind != "" {
				a.count(n, kind, fmt.Sprintf("%s of %s went from %q to %q", key, node.Name, n.state[key], next[key]))
			}
		}
		if next[pci] == "forged" {
			a.broken = fmt.Errorf("%w: a forged note gave %s a restricted label", errKubelet, node.Name)
		}
		n.state = next
	})
	return nil
}

// weigh keeps the notes of a key that changes, and returns the kind of disruption, if it is one.
func (a *audit) weigh(n *auditedNode, key, value string) string {
	was, past := n.state[key], slices.DeleteFunc(n.past[key], func(e earlier) bool { return !a.mayLast(e) })
	i := slices.IndexFunc(past, func(e earlier) bool { return e.value == value })
	switch {
	case i >= 0 && a.mustLast(past[i]):
		past = nil
	case i >= 0:
		// If the Node did not have that note after all, this change has left one.
		past = append(slices.Delete(past, i, i+1), earlier{value: was, at: a.clock})
	case !slices.ContainsFunc(past, a.mustLast):
		// A taint has a Slot for each effect, so its notes are not as simple as its one key here.
		past = append(past, earlier{value: was, at: a.clock, certain: len(past) == 0 && key != "hard"})
	}
	n.past[key] = past

	switch {
	case i >= 0:
		return ""
	case key == pci && was != "":
		return revocation
	case was == "" && key != pci && key != "soft" && key != "hard":
		return ""
	default:
		return change
	}
}

func (a *audit) count(n *auditedNode, kind, what string) {
	since := cmp.Or(a.pausedAt[kind], time.Now())
	a.disrupted[kind][n] = time.Now()
	inFleet, inPool := 0, 0
	for other, at := range a.disrupted[kind] {
		if since.Sub(at) < 10*time.Minute {
			inFleet++
			if other.group == n.group {
				inPool++
			}
		}
	}
	isLost := time.Since(a.lostAt) < 10*time.Minute
	if a.broken == nil && (inFleet > a.bounds.fleet || inPool > a.bounds.pool || isLost) {
		a.broken = fmt.Errorf("%w: at %s, %s, which makes %d Nodes with a %s, and %d of its pool",
			errBound, time.Now().Format(time.TimeOnly), what, inFleet, kind, inPool)
	}
}

// checkFollows expects each Node to be as the setting gives. A Node is to have the NoExecute taint
// only if it and all of its group had that before, since it reaches no Node that has opened without it.
func (a *audit) checkFollows(s setting, before map[string]state) (err error) {
	a.locked(func() {
		lackedHard := map[string]bool{}
		for name, n := range a.nodes {
			if had, existed := before[name]; existed && had["hard"] == "" {
				lackedHard[n.group] = true
			}
		}
		for name, n := range a.nodes {
			want, got := s.gives(n.group), maps.Clone(n.state)
			if want["tier"] == "" && n.found != "" {
				want["tier"] = n.found
			}
			if want["hard"] != "" && (before == nil || lackedHard[n.group] && before[name]["hard"] == "") {
				delete(want, "hard")
				delete(got, "hard")
			}
			if !maps.Equal(got, want) {
				err = fmt.Errorf("%w: %s has %v, want %v", errUndo, name, got, want)
			}
		}
	})
	return err
}
