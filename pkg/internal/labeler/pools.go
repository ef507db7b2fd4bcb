package labeler

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/join"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
)

const (
	// readLag allows for the calls of a resync.
	readLag = 15 * time.Second
	// wakeDelay gathers the news from many Nodes into one sync of a young one.
	wakeDelay = time.Second
)

// pools has what each running Node shows to the younger Nodes of its pool. plan/pool.go says what
// they make of it. Nodes in no pool count as one pool.
type pools struct {
	// youth is for how long after it has opened a Node may take notes. A new Node can see a change in
	// AWS up to one resync before the running ones do.
	youth time.Duration
	wake  func(name string)

	mu     sync.Mutex
	byName map[string]*pool
	poolOf map[string]*pool
	// expected has the running Nodes that are still to be planned. Any of them may show that a value
	// is nothing new, so no note is taken meanwhile.
	expected sets.Set[string]
	opened   int
}

type pool struct {
	name  string
	peers map[string]plan.Peer
	// offering has the Nodes that have notes to take.
	offering sets.Set[string]
	// youngUntil has the Nodes that have lately opened.
	youngUntil map[string]time.Time
}

func newPools(resyncPeriod time.Duration, wake func(name string)) *pools {
	return &pools{youth: resyncPeriod + readLag, wake: wake, byName: map[string]*pool{}, poolOf: map[string]*pool{}, expected: sets.New[string]()}
}

// expect notes a running Node whose pool is not known yet.
func (ps *pools) expect(name string) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.expected.Insert(name)
}

// open is show for a Node that has just opened, and may take notes for a while.
func (ps *pools) open(name, poolName string, peer plan.Peer) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.opened++
	peer.Rank = ps.opened
	p := ps.putLocked(name, poolName, peer)
	p.youngUntil[name] = time.Now().Add(ps.youth)
	if len(p.offering) > 0 {
		// A note may have come up since the Node was planned.
		ps.wake(name)
	}
}

// show replaces what a running Node shows. After an approved change, it takes no more notes.
func (ps *pools) show(name, poolName string, peer plan.Peer, approved bool) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if p := ps.poolOf[name]; p != nil {
		peer.Rank = p.peers[name].Rank
	}
	p := ps.putLocked(name, poolName, peer)
	if approved || !p.isYoung(name) {
		delete(p.youngUntil, name)
	}
}

func (ps *pools) putLocked(name, poolName string, peer plan.Peer) *pool {
	if old := ps.poolOf[name]; old != nil && old.name != poolName {
		ps.removeLocked(name)
	}
	p := ps.byName[poolName]
	if p == nil {
		p = &pool{name: poolName, peers: map[string]plan.Peer{}, offering: sets.New[string](), youngUntil: map[string]time.Time{}}
		ps.byName[poolName] = p
	}
	isNews := peer.HasOffers() && !peer.OffersTheSame(p.peers[name])
	ps.poolOf[name], p.peers[name] = p, peer
	if peer.HasOffers() {
		p.offering.Insert(name)
	} else {
		p.offering.Delete(name)
	}
	if isNews {
		ps.wakeYoungLocked(p)
	}
	ps.stopExpectingLocked(name)
	return p
}

// stopExpecting is for a running Node that cannot be planned.
func (ps *pools) stopExpecting(name string) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.stopExpectingLocked(name)
}

func (ps *pools) stopExpectingLocked(name string) {
	if !ps.expected.Has(name) {
		return
	}
	if ps.expected.Delete(name).Len() > 0 {
		return
	}
	for _, p := range ps.byName {
		if len(p.offering) > 0 {
			ps.wakeYoungLocked(p)
		}
	}
}

// forget is for a Node that is gone.
func (ps *pools) forget(name string) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.removeLocked(name)
	ps.stopExpectingLocked(name)
}

func (ps *pools) removeLocked(name string) {
	p := ps.poolOf[name]
	if p == nil {
		return
	}
	delete(ps.poolOf, name)
	delete(p.peers, name)
	delete(p.offering, name)
	delete(p.youngUntil, name)
	if len(p.peers) == 0 {
		delete(ps.byName, p.name)
	}
}

func (ps *pools) wakeYoungLocked(p *pool) {
	for name := range p.youngUntil {
		if p.isYoung(name) {
			ps.wake(name)
		} else {
			delete(p.youngUntil, name)
		}
	}
}

func (p *pool) isYoung(name string) bool { return time.Now().Before(p.youngUntil[name]) }

// olderPeers returns the older Nodes of a pool, if this Node may take notes and there are any to take.
func (ps *pools) olderPeers(name, poolName string, stage join.Stage) (older []plan.Peer) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	p, isOpening := ps.byName[poolName], stage != join.Running
	if p == nil || len(p.offering) == 0 || len(ps.expected) > 0 || !isOpening && !p.isYoung(name) {
		return nil
	}
	for other, peer := range p.peers {
		if isOpening || peer.Rank < p.peers[name].Rank {
			peer.MayTakeNotes = p.isYoung(other)
			older = append(older, peer)
		}
	}
	return older
}
