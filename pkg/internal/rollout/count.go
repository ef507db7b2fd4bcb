package rollout

import (
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

const (
	// window is the time within which the limits count disrupted Nodes.
	window = 10 * time.Minute
	// grantTime is how long a Node may be disrupted once it has been counted. It has to be counted
	// again if its write takes longer, so that grants cannot pile up while writes fail.
	grantTime = 30 * time.Second
	// censusTime is how long a pause is put off while the size of a pool is not known, as just
	// after a restart.
	censusTime = 30 * time.Second
)

// Count is the state of one kind of disruption.
type Count struct {
	// Disrupted has the Nodes that count against the limits, and since when, in Unix seconds.
	Disrupted map[Digest]int64 `json:"disrupted,omitempty"`
	// Waiting has the Nodes that the limits hold back. While it has any, this kind is paused: no
	// further Node gets through, and none stops counting.
	Waiting sets.Set[Digest] `json:"waiting,omitempty"`
	// LimitRaised is set if a limit has been raised during this pause. Nodes then get through up to the new limit.
	LimitRaised bool `json:"limitRaised,omitempty"`
}

func (c Count) isPaused() bool { return len(c.Waiting) > 0 }

// grants reports whether the Node has just been counted.
func (c Count) grants(node Digest, now time.Time) bool {
	since, counted := c.Disrupted[node]
	return counted && now.Sub(time.Unix(since, 0)) < grantTime
}

// Used returns how many Nodes count against the limits.
func (c Count) Used(now time.Time) int {
	return len(c.stillDisrupted(now))
}

func (c Count) stillDisrupted(now time.Time) map[Digest]int64 {
	disrupted := make(map[Digest]int64, len(c.Disrupted))
	for node, since := range c.Disrupted {
		if c.isPaused() || now.Sub(time.Unix(since, 0)) < window+grantTime {
			disrupted[node] = since
		}
	}
	return disrupted
}

// next returns the Count after one round. waits says whether a Node that waited still has a reason to,
// and due has the Nodes that are ready to be disrupted.
func (c Count) next(r round, waits func(Digest) bool, due []Digest) Count {
	if !c.isPaused() && len(due) == 0 {
		// Old entries stay for now, so that the passing of time causes no write.
		return c
	}
	next := Count{Disrupted: c.stillDisrupted(r.now), Waiting: sets.New[Digest](), LimitRaised: c.LimitRaised}
	for node := range c.Waiting {
		if waits(node) {
			next.Waiting.Insert(node)
		}
	}
	next.admit(r, due)
	if c.isPaused() && !next.isPaused() {
		// The window starts again, so that one mistake that gives way to another has no new allowance.
		next.LimitRaised = false
		for node := range next.Disrupted {
			next.Disrupted[node] = r.now.Unix()
		}
	}
	return next
}

// admit counts the Nodes for which there is room, and has the others wait.
func (c *Count) admit(r round, due []Digest) {
	isOpen := !c.isPaused() || c.LimitRaised
	used := r.census.tally(maps.Keys(c.Disrupted))
	for _, node := range due {
		_, counted := c.Disrupted[node]
		member := r.census.members[node]
		fitsFleet := isOpen && r.limits.Limit.HasRoom(len(c.Disrupted), len(r.census.members))
		switch {
		case counted:
			c.count(node, r.now)
		case fitsFleet && used.hasRoom(member.Pool, r.limits.PoolLimit):
			c.count(node, r.now)
			used.add(member.Pool)
		case member.Gone:
			// It is not disrupted, but it starts no pause either.
		case fitsFleet && r.census.incomplete && r.now.Sub(r.requests[node].since) < censusTime:
			// Its pool may turn out to be larger.
		default:
			c.Waiting.Insert(node)
		}
	}
}

func (c *Count) count(node Digest, now time.Time) {
	c.Waiting.Delete(node)
	if !c.grants(node, now) {
		c.Disrupted[node] = now.Unix()
	}
}

// merged returns a Count that has the Nodes of both.
func (c Count) merged(other Count) Count {
	disrupted := map[Digest]int64{}
	maps.Copy(disrupted, c.Disrupted)
	maps.Copy(disrupted, other.Disrupted)
	return Count{Disrupted: disrupted, Waiting: c.Waiting.Union(other.Waiting), LimitRaised: c.LimitRaised || other.LimitRaised}
}
