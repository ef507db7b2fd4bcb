package labeler

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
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
)

// values is a values file.
type values string

const (
	goodValues     values = "good"
	renamingValues values = "renaming"
	lostValues     values = "lost"
)

// bounds has the limits in Nodes, or -1 for none.
type bounds struct{ fleet, pool int }

func (v values) args(b bounds) []string {
	if v == lostValues {
		return nil
	}
	args := []string{groupTags, allowPCI, "--" + policy.FlagAutoscalerTags, importTeam}
	if v == renamingValues {
		args[3] = "--" + policy.FlagImportTags + "=Team=teem"
	}
	for flag, n := range map[string]int{policy.FlagMaxDisruption: b.fleet, policy.FlagMaxPoolDisruption: b.pool} {
		if n >= 0 {
			args = append(args, fmt.Sprintf("--%s=%d", flag, n))
		}
	}
	return append(args, `rules:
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

// earlier is a value that a key had, and until when going back to it is an undo.
type earlier struct {
	key, value string
	until      time.Time
	following  bool
}

type auditedNode struct {
	group string
	state state
	past  []earlier
	// mayFollow has the keys that were in flux when the Node opened, until they change.
	mayFollow map[string]bool
	approved  bool
}

// audit watches every write of the labeler's.
type audit struct {
	bounds bounds

	mu    sync.Mutex
	nodes map[string]*auditedNode
	// flux has what the setting gave until lately. That is the past of a Node that opens now.
	flux []earlier
	// disrupted has when each Node, which may be gone, was last disrupted.
	disrupted map[*auditedNode]time.Time
	// pausedAt is zero outside a pause.
	pausedAt time.Time
	broken   error
}

func newAudit(b bounds) *audit {
	return &audit{bounds: b, nodes: map[string]*auditedNode{}, disrupted: map[*auditedNode]time.Time{}}
}

// undoUntil allows for the time that a change takes to be read and written.
func undoUntil() time.Time { return time.Now().Add(time.Hour + settleTime) }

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

func (a *audit) plans(from, to setting) {
	a.locked(func() {
		for _, group := range groups {
			for _, key := range stateKeys {
				if from.values != "" && from.gives(group)[key] != to.gives(group)[key] {
					a.flux = append(a.flux, earlier{key: key, value: from.gives(group)[key], until: undoUntil(), following: true})
				}
			}
		}
	})
}

func (a *audit) opened(node *v1.Node, group string) {
	a.locked(func() {
		n := &auditedNode{group: group, state: stateOf(node), past: slices.Clone(a.flux), mayFollow: map[string]bool{}}
		for _, change := range a.flux {
			n.mayFollow[change.key] = n.mayFollow[change.key] || time.Now().Before(change.until)
		}
		a.nodes[node.Name] = n
	})
}

func (a *audit) adopt(node *v1.Node) { a.locked(func() { a.nodes[node.Name].state = stateOf(node) }) }
func (a *audit) left(name string)    { a.locked(func() { delete(a.nodes, name) }) }

// sees stops the hour during a pause, and starts it again at the pause's end.
func (a *audit) sees(paused bool) {
	a.locked(func() {
		if paused && a.pausedAt.IsZero() {
			a.pausedAt = time.Now()
		}
		if a.pausedAt.IsZero() {
			return
		}
		extend := func(past []earlier) {
			for i := range past {
				if past[i].until.After(a.pausedAt) {
					past[i].until = undoUntil()
				}
			}
		}
		extend(a.flux)
		for _, n := range a.nodes {
			extend(n.past)
		}
		if !paused {
			a.pausedAt = time.Time{}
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

func (a *audit) approvalIsDone() {
	a.locked(func() {
		for _, n := range a.nodes {
			n.approved = false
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
			if n.state[key] != next[key] && a.disrupts(n, key, next[key]) {
				a.count(n, fmt.Sprintf("%s of %s went from %q to %q", key, node.Name, n.state[key], next[key]))
			}
		}
		if next[pci] == "forged" {
			a.broken = fmt.Errorf("%w: a forged note gave %s a restricted label", errKubelet, node.Name)
		}
		n.state = next
	})
	return nil
}

func (a *audit) disrupts(n *auditedNode, key, value string) bool {
	was, follows := n.state[key], n.mayFollow[key]
	delete(n.mayFollow, key)
	if n.approved {
		n.past = nil
		isKey := func(e earlier) bool { return e.key == key }
		a.flux = slices.DeleteFunc(a.flux, isKey)
		for _, other := range a.nodes {
			other.past = slices.DeleteFunc(other.past, isKey)
			delete(other.mayFollow, key)
		}
		return false
	}
	i := slices.IndexFunc(n.past, func(e earlier) bool { return e.key == key && e.value == value && time.Now().Before(e.until) })
	wasFollowing := i >= 0 && n.past[i].following
	if i >= 0 {
		n.past = slices.Delete(n.past, i, i+1)
	}
	// An undo leaves nothing to go back to. But what looks like one may be a new change, if it
	// undoes a change with which the Node followed others back.
	if i < 0 || wasFollowing {
		n.past = append(n.past, earlier{key: key, value: was, until: undoUntil(), following: follows || wasFollowing})
	}
	isAddition := was == "" && key != "soft" && key != "hard"
	return i < 0 && !isAddition && !follows
}

func (a *audit) count(n *auditedNode, what string) {
	since := time.Now()
	if !a.pausedAt.IsZero() {
		since = a.pausedAt
	}
	a.disrupted[n] = time.Now()
	inFleet, inPool := 0, 0
	for other, at := range a.disrupted {
		if since.Sub(at) < 10*time.Minute {
			inFleet++
			if other.group == n.group {
				inPool++
			}
		}
	}
	if a.broken == nil && (a.bounds.fleet >= 0 && inFleet > a.bounds.fleet || a.bounds.pool >= 0 && inPool > a.bounds.pool) {
		a.broken = fmt.Errorf("%w: at %s, %s, which makes %d Nodes, and %d of its pool", errBound, time.Now().Format(time.TimeOnly), what, inFleet, inPool)
	}
}

// checkRestored expects each Node to be as it was, and those that joined since to be as the
// setting gives.
func (a *audit) checkRestored(before map[string]state, s setting) (err error) {
	a.locked(func() {
		// A NoExecute that was planned after a Node opened never reached it.
		hadHard := map[string]bool{}
		for name, n := range a.nodes {
			hadHard[n.group] = hadHard[n.group] || before[name]["hard"] != ""
		}
		for name, n := range a.nodes {
			want, got := maps.Clone(before[name]), maps.Clone(n.state)
			if want == nil {
				want = s.gives(n.group)
			}
			if s.gives(n.group)["hard"] != "" && (want["hard"] == "" || !hadHard[n.group]) {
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
