package rollout

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
)

// Digest is a short hash of a Node's name or of a list of changes. It lets thousands of Nodes
// fit in a ConfigMap.
type Digest string

// DigestOf returns the first six bytes of the text's SHA-256, in hex.
func DigestOf(text string) Digest {
	sum := sha256.Sum256([]byte(text))
	return Digest(hex.EncodeToString(sum[:6]))
}

// Limits are the two bounds. An empty one is not set.
type Limits struct {
	// Limit is for the whole fleet, and PoolLimit for each pool by itself.
	Limit     policy.Limit `json:"limit,omitempty"`
	PoolLimit policy.Limit `json:"poolLimit,omitempty"`
}

// Defaults apply where no limit has ever been set.
var Defaults = Limits{Limit: "10%", PoolLimit: "50%"}

// LimitsOf returns those that a policy sets.
func LimitsOf(p *policy.Policy) Limits {
	return Limits{Limit: p.MaxDisruption, PoolLimit: p.MaxPoolDisruption}
}

// Or fills in the limits that are not set.
func (l Limits) Or(others Limits) Limits {
	return Limits{Limit: cmp.Or(l.Limit, others.Limit), PoolLimit: cmp.Or(l.PoolLimit, others.PoolLimit)}
}

// memorable leaves out 100%. Otherwise a limit that was lifted once would stay lifted when the
// values are lost.
func (l Limits) memorable() Limits {
	if l.Limit == policy.AllNodes {
		l.Limit = ""
	}
	if l.PoolLimit == policy.AllNodes {
		l.PoolLimit = ""
	}
	return l
}

// State is what one leader hands to the next. Other releases read it too, and
// docs/development/formats.md specifies its format. Nodes go by the Digest of their name.
// A State is never changed in place.
type State struct {
	// Limits are those in force.
	Limits
	// Remembered has the last limits that were set. They are stored apart from the rest, so that
	// they survive damage to it.
	Remembered Limits `json:"-"`
	// Counts has one for each kind of disruption that has been asked for lately.
	Counts map[plan.Disruption]Count `json:"counts,omitempty"`
	// Waiting has each Node that waits in any Count, with the Digest of its changes.
	Waiting map[Digest]Digest `json:"waiting,omitempty"`
	// Summary has the most common of the waiting changes.
	Summary []WaitingChange `json:"summary,omitempty"`
	// ToApprove has the entries of the approved changes that would let the waiting ones through.
	ToApprove []string `json:"toApprove,omitempty"`
	// Unread names a few of the waiting Nodes for which this leader has no plan yet.
	Unread []string `json:"unread,omitempty"`
	// Approved has the Digest of each Node's approved changes, until they are made. ApprovalTaken
	// is the ID of the last Approval that was applied.
	Approved      map[Digest]Digest `json:"approved,omitempty"`
	ApprovalTaken string            `json:"approvalTaken,omitempty"`
	// LostAt is when a leader found the State missing or damaged.
	LostAt time.Time `json:"lostAt,omitzero"`
	// Pauses has those of Changes and Revocations that still bear on an undo, the oldest first.
	Pauses []Pause `json:"pauses,omitempty"`
}

// WaitingChange is a change that is held back, with the number of Nodes that wait for it.
type WaitingChange struct {
	Change string `json:"change"`
	Nodes  int    `json:"nodes"`
}

// Approval lets through the changes that were waiting when someone ran kubectl
// node-labeler approve.
type Approval struct {
	ID      string            `json:"id"`
	Waiting map[Digest]Digest `json:"waiting"`
}

// Under returns the State as a leader takes it over that was given these limits.
func (s State) Under(given Limits) State {
	before := s.Or(Defaults)
	s.Remembered = given.memorable().Or(s.Remembered.memorable())
	s.Limits = given.Or(s.Remembered).Or(Defaults)
	isRaised := s.Limit.MayExceed(before.Limit) || s.PoolLimit.MayExceed(before.PoolLimit)
	counts := make(map[plan.Disruption]Count, len(s.Counts))
	for kind, count := range s.Counts {
		count.LimitRaised = count.isPaused() && (count.LimitRaised || isRaised)
		counts[kind] = count
	}
	s.Counts = counts
	return s
}

// Nodes returns those that count or wait, whatever the kind.
func (s State) Nodes() sets.Set[Digest] {
	all := sets.KeySet(s.Waiting)
	for _, count := range s.Counts {
		all = all.Union(sets.KeySet(count.Disrupted))
	}
	return all
}

// IsPaused reports whether any Node waits.
func (s State) IsPaused() bool {
	return len(s.Waiting) > 0
}

// IsLost reports whether no Node may be disrupted, because nobody knows how many lately have been.
func (s State) IsLost(now time.Time) bool {
	return now.Sub(s.LostAt) < window
}
