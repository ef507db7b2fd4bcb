// Package status is the ConfigMap in which the leader says what it is doing. The
// plugin reads it, and the next leader takes the disruption limit's state from it.
// No controller ever takes its policy from it.
package status

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/awsapi"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/config"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/nodes"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rollout"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/version"
)

// These are the default names of the lease in the two modes.
const (
	StandaloneLease = "aws-node-labeler"
	StockLease      = "cloud-controller-manager"
)

// Other releases read the ConfigMap too. docs/development/formats.md specifies its format.
const (
	// Suffix is appended to the lease's name to give the ConfigMap's name.
	Suffix = "-status"
	// The ConfigMap has this label.
	LabelKey   = "app.kubernetes.io/name"
	LabelValue = "aws-node-labeler"

	formatVersion = 1

	// The plugin writes the last key, and the leader the others. What must survive damage to
	// the status has a key of its own.
	statusKey       = "status.json"
	limitKey        = "maxDisruption"
	poolLimitKey    = "maxPoolDisruption"
	startupTaintKey = "startupTaint.json"
	approvalKey     = "approval.json"
)

// ErrNewer means that a later release wrote the status.
var ErrNewer = errors.New("a later release wrote it")

// Status is what the leader reports. It has no heartbeat, so it needs no write for as long
// as nothing happens.
type Status struct {
	Version int `json:"version"`
	Release
	Nodes    map[NodeState]int `json:"nodes"`
	Warnings []Warning         `json:"warnings,omitempty"`
	Calls    []Call            `json:"calls"`
	Rollout  Rollout           `json:"rollout"`
	// Hold is empty without the labeler, and in the status of a release that had no such field.
	Hold Hold `json:"hold,omitzero"`
	// Unadopted counts the Nodes on which a planned key is someone else's, and so outlives its tag.
	Unadopted int `json:"unadopted,omitempty"`
	// IdleApprovals has the approved changes that no Node is still to get.
	IdleApprovals []string `json:"idleApprovals,omitempty"`
	// Spared names the Node that does not get a taint, because the labeler's pods have no other to run on.
	Spared string `json:"spared,omitempty"`
	// Held names one of the Nodes that are held.
	Held Sample `json:"held,omitzero"`
	// Untainted has the Nodes that lack a planned taint, and will not get it from the labeler.
	Untainted Sample `json:"untainted,omitzero"`
}

// NodeCount returns the number of Nodes in all states.
func (s Status) NodeCount() (total int) {
	for _, n := range s.Nodes {
		total += n
	}
	return total
}

// Sample is a number of Nodes, with the first of them by name.
type Sample struct {
	Nodes   int    `json:"nodes"`
	Example string `json:"example"`
}

// SampleOf returns that of the named Nodes.
func SampleOf(names sets.Set[string]) Sample {
	if names.Len() == 0 {
		return Sample{}
	}
	return Sample{Nodes: names.Len(), Example: slices.Min(names.UnsortedList())}
}

// Rollout is the part of the Status that the next leader takes over.
type Rollout struct {
	rollout.State
	// Installing is set until the first install has reached every running Node that it can.
	Installing bool `json:"installing,omitempty"`
}

// Release is the part of the Status that stays the same while a process leads.
type Release struct {
	ProductVersion string `json:"productVersion"`
	Mode           string `json:"mode"`
	Labeler        bool   `json:"labeler"`
	Tagger         bool   `json:"tagger"`
	Region         string `json:"region"`
	// Kubernetes is the minor that the stock controllers belong to. It is empty in standalone mode.
	Kubernetes version.Minor `json:"kubernetes,omitempty"`
	// Leader is the lease's holder. It is empty without leader election.
	Leader   string          `json:"leader,omitempty"`
	Settings config.Settings `json:"settings"`
	// PolicyLeftOut is set if the policy file is too large for a ConfigMap.
	PolicyLeftOut bool `json:"policyLeftOut,omitempty"`
}

// Holder is what adds the hold to a Node as it is created.
type Holder string

// These are also the values of --node-labeler-hold.
const (
	ByPolicy  Holder = "policy"
	ByWebhook Holder = "webhook"
	ByNothing Holder = "none"
)

// Hold says whether new Nodes are held as they are created.
type Hold struct {
	By    Holder `json:"by"`
	Armed bool   `json:"armed"`
	// Obstacle says why the hold cannot be armed.
	Obstacle string `json:"obstacle,omitempty"`
}

// NodeState says how far the labeler has got with a Node. It is also a metric's label.
type NodeState string

// Each Node is in one of these states.
const (
	Labelled NodeState = "labelled"
	Held     NodeState = "held"
	Unknown  NodeState = "unknown"
	Mismatch NodeState = "identity-mismatch"
	Paused   NodeState = "paused"
	Pending  NodeState = "pending"
	Other    NodeState = "other"
)

// NodeStates lists them in the order in which they are shown.
var NodeStates = []NodeState{Labelled, Pending, Held, Unknown, Mismatch, Paused, Other}

// Warning sums up the Nodes that still have the problem behind one Event reason.
type Warning struct {
	Reason nodes.Reason `json:"reason"`
	Nodes  int          `json:"nodes"`
	// Example is the first of the Nodes by name, and Message is its message.
	Example string `json:"example"`
	Message string `json:"message"`
}

// Call is the health of an AWS call that the configuration needs.
type Call struct {
	Action awsapi.Action `json:"action"`
	Called bool          `json:"called"`
	// Error is that of the latest call.
	Error string `json:"error,omitempty"`
}

// Parse returns the Status in a ConfigMap.
func Parse(configMap *v1.ConfigMap) (Status, error) {
	var s Status
	// A later version may give other types to the rest, but Version is still read.
	err := json.Unmarshal([]byte(configMap.Data[statusKey]), &s)
	if err == nil {
		_, fleetErr := policy.ParseLimit(string(s.Rollout.Limit))
		_, poolErr := policy.ParseLimit(string(s.Rollout.PoolLimit))
		err = cmp.Or(fleetErr, poolErr, migrate(configMap.Data[statusKey], &s.Rollout.State))
		s.Rollout.Remembered = rememberedIn(configMap, s.Rollout.Limits)
	}
	switch {
	case s.Version > formatVersion:
		return Status{}, ErrNewer
	case err != nil:
		return Status{}, fmt.Errorf("it is damaged: %w", err)
	case s.Version != formatVersion:
		return Status{}, errors.New("it is damaged: it has no version")
	}
	return s, nil
}

// rememberedIn returns the last limits that were set. A damaged one is not set. Release 0.1 had no
// keys for them, and had no limit in force unless one was set.
func rememberedIn(configMap *v1.ConfigMap, inForce rollout.Limits) rollout.Limits {
	if _, hasKeys := configMap.Data[limitKey]; !hasKeys {
		return inForce
	}
	var limits rollout.Limits
	limits.Limit, _ = policy.ParseLimit(configMap.Data[limitKey])
	limits.PoolLimit, _ = policy.ParseLimit(configMap.Data[poolLimitKey])
	return limits
}
