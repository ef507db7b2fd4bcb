package labeler

import (
	"cmp"
	"container/list"
	"slices"
	"strings"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/instances"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
)

const (
	// aheadWindow gathers the first Nodes of a burst. It hides behind the 100 ms
	// that the stock cloud spends on its own batching.
	aheadWindow = 40 * time.Millisecond
	// aheadRenewal asks again in time for the answer to replace a read that is
	// about to be too old.
	aheadRenewal = instances.MaxJoinAge - 250*time.Millisecond
	// aheadReuse is the age up to which an instance is left out of a batch. Older
	// ones go along, so that they do not come due one by one.
	aheadReuse = instances.MaxJoinAge / 2
	// minAheadBatch is more than one stock worker gets through in MaxJoinAge.
	minAheadBatch = 100
	// batchPerWorker is about what each of many workers gets through in a second.
	batchPerWorker = 6
)

// requester is the part of the store that reading ahead needs.
type requester interface {
	Get(plan.InstanceID) instances.Snapshot
	Request(ids ...plan.InstanceID)
	RequestByName(names ...string)
}

// readAhead has an instance read just before the stock controller gets to its
// Node, so that the hook does not wait.
//
// Reading every Node on arrival would not do. With default flags the stock
// controller needs minutes for a large burst, and a read is good for seconds.
// So this mirrors the stock queue, and asks for a batch from its head whenever
// the Nodes that are up next have no recent read.
type readAhead struct {
	store       requester
	clock       clock.WithDelayedExecution
	next, batch int

	mu        sync.Mutex
	line      *list.List // of *waiter, in order of arrival
	byName    map[string]*list.Element
	scheduled bool
}

type waiter struct {
	name, providerID string
	// id is empty if the Node does not tell its instance.
	id      plan.InstanceID
	askedAt time.Time
}

func newWaiter(node *v1.Node) *waiter {
	// Without a providerID, the stock cloud goes by the name. That is only a hint
	// of what to read: the hook goes by the providerID in the write.
	host, _, _ := strings.Cut(node.Name, ".")
	id, _ := plan.ParseProviderID(cmp.Or(node.Spec.ProviderID, host))
	return &waiter{name: node.Name, providerID: node.Spec.ProviderID, id: id}
}

func newReadAhead(store requester, stockWorkers int) *readAhead {
	return &readAhead{
		store:  store,
		clock:  clock.RealClock{},
		next:   2 * stockWorkers,
		batch:  max(minAheadBatch, batchPerWorker*stockWorkers),
		line:   list.New(),
		byName: map[string]*list.Element{},
	}
}

// add puts an uninitialized Node in line, unless it is there.
func (r *readAhead) add(node *v1.Node) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if element, ok := r.byName[node.Name]; ok {
		if waiterIn(element).providerID == node.Spec.ProviderID {
			return
		}
		r.removeLocked(element)
	}
	r.byName[node.Name] = r.line.PushBack(newWaiter(node))
	r.scheduleLocked()
}

// remove takes out a Node that is gone or open.
func (r *readAhead) remove(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if element, ok := r.byName[name]; ok {
		r.removeLocked(element)
	}
}

// reached notes that the stock controller is at this Node. Those before it have
// been taken too, or are stuck, and must not hide the ones that are next.
func (r *readAhead) reached(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.byName[name] != nil {
		r.removeLocked(r.line.Front())
	}
	r.scheduleLocked()
}

func (r *readAhead) removeLocked(element *list.Element) {
	delete(r.byName, waiterIn(element).name)
	r.line.Remove(element)
}

func (r *readAhead) scheduleLocked() {
	if !r.scheduled && slices.ContainsFunc(r.headLocked(r.next), func(w *waiter) bool { return r.isOlder(w, aheadRenewal) }) {
		r.scheduled = true
		r.clock.AfterFunc(aheadWindow, r.ask)
	}
}

// isOlder reports whether the Node's instance is to be read, and has no read of
// this age nor one under way. It goes by the store's date where it can: a read
// that reused the tags of a group is older than the request for it.
func (r *readAhead) isOlder(w *waiter, age time.Duration) bool {
	if w.id == "" {
		return w.providerID == "" && r.clock.Since(w.askedAt) > age
	}
	snapshot := r.store.Get(w.id)
	return snapshot.WantedSince.IsZero() && r.clock.Since(snapshot.ReadAt) > age
}

func (r *readAhead) ask() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.scheduled = false

	var ids []plan.InstanceID
	var names []string
	for _, w := range r.headLocked(r.batch) {
		switch {
		case !r.isOlder(w, aheadReuse):
		case w.id != "":
			ids = append(ids, w.id)
		default:
			names, w.askedAt = append(names, w.name), r.clock.Now()
		}
	}
	r.store.Request(ids...)
	if len(names) > 0 {
		r.store.RequestByName(names...)
	}
}

func (r *readAhead) headLocked(n int) []*waiter {
	var head []*waiter
	for element := r.line.Front(); element != nil && len(head) < n; element = element.Next() {
		head = append(head, waiterIn(element))
	}
	return head
}

func waiterIn(element *list.Element) *waiter {
	return element.Value.(*waiter)
}
