package rollout

import (
	"iter"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
)

// Member is a Node that the limits count.
type Member struct {
	Name string
	// Pool is empty for a Node that is in none. It means nothing until Read is set.
	Pool string
	Read bool
	// Gone is set if AWS no longer shows the Node's instance or its group. Nobody could undo a
	// mistake for such a Node, so it keeps no pause going.
	Gone bool
}

// census is the fleet at one moment.
type census struct {
	members map[Digest]Member
	// pools has the pool of each Node for which that is known, also if the Node has left.
	pools map[Digest]string
	// sizes has the number of Nodes in each pool.
	sizes map[string]int
	// incomplete is set if some Node's pool is not known.
	incomplete bool
}

// next returns the census of these members. It keeps the pools of the Nodes that still count.
func (c census) next(members []Member, s State) census {
	next := census{members: make(map[Digest]Member, len(members)), pools: map[Digest]string{}, sizes: map[string]int{}}
	for _, count := range s.Counts {
		for node := range count.Disrupted {
			if pool, known := c.pools[node]; known {
				next.pools[node] = pool
			}
		}
	}
	for _, member := range members {
		node := DigestOf(member.Name)
		next.members[node] = member
		if member.Read {
			next.pools[node] = member.Pool
			next.sizes[member.Pool]++
		} else if !member.Gone {
			next.incomplete = true
		}
	}
	return next
}

// tally is how much of each pool's limit is used.
type tally struct {
	sizes, used map[string]int
	// unplaced Nodes count against every pool, because theirs is not known.
	unplaced int
}

func (c census) tally(disrupted iter.Seq[Digest]) tally {
	t := tally{sizes: c.sizes, used: map[string]int{}}
	for node := range disrupted {
		if pool, known := c.pools[node]; known {
			t.add(pool)
		} else {
			t.unplaced++
		}
	}
	return t
}

func (t tally) add(pool string) { t.used[pool]++ }

func (t tally) hasRoom(pool string, limit policy.Limit) bool {
	return pool == "" || limit.HasRoom(t.used[pool]+t.unplaced, t.sizes[pool])
}
