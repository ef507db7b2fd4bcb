package tagger

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/awsapi"
)

const (
	// The first round for some work starts at once. While more of the same work keeps
	// coming, the gap between its rounds doubles, so that a burst shares few calls.
	minGap = 100 * time.Millisecond
	maxGap = time.Second

	// maxThrottlePause bounds the pause between rounds while EC2 throttles.
	maxThrottlePause = 30 * time.Second
)

// agenda holds the jobs that wait for a round, and decides which go next.
//
// It also guards each nodeState. The planner may touch one between withdraw and put,
// and a worker between take and done.
type agenda struct {
	mu sync.Mutex
	// waiting and busy are by Node name. In busy, true means that the Node has
	// changed during its round.
	waiting map[string]*job
	byWork  map[work]sets.Set[*job]
	busy    map[string]bool
	recent  map[work]*pace
	// newestNext alternates. Taking the newest job lets a change overtake a backlog,
	// and taking the oldest lets the backlog drain however many changes come.
	newestNext bool
	// pause is set while EC2 throttles. Only one round then runs at a time, and none starts
	// before resume.
	pause  time.Duration
	resume time.Time
	// news is closed and replaced whenever take may have something new to return.
	news chan struct{}
}

// pace spaces the rounds for one kind of work.
type pace struct {
	gap     time.Duration
	next    time.Time
	running bool
}

func newAgenda() *agenda {
	return &agenda{
		waiting: map[string]*job{}, byWork: map[work]sets.Set[*job]{}, busy: map[string]bool{}, recent: map[work]*pace{}, news: make(chan struct{}),
	}
}

// withdraw drops the Node's job, so that the Node can be planned again. If the Node is in
// a round, withdraw reports false, and done later returns the Node's name.
func (a *agenda) withdraw(name string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if j := a.waiting[name]; j != nil {
		a.removeLocked(j)
	}
	_, busy := a.busy[name]
	if busy {
		a.busy[name] = true
	}
	return !busy
}

func (a *agenda) put(j *job) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.byWork[j.work] == nil {
		if p := a.recent[j.work]; j.retries && (p == nil || !p.running) {
			// The retries of many Nodes fall due together, so the first waits for the others.
			a.recent[j.work] = &pace{gap: minGap, next: time.Now().Add(minGap)}
		}
		a.byWork[j.work] = sets.New[*job]()
		a.announceLocked()
	}
	a.waiting[j.node.Name] = j
	a.byWork[j.work].Insert(j)
}

func (a *agenda) removeLocked(j *job) {
	delete(a.waiting, j.node.Name)
	if a.byWork[j.work].Delete(j).Len() == 0 {
		delete(a.byWork, j.work)
	}
}

func (a *agenda) announceLocked() {
	close(a.news)
	a.news = make(chan struct{})
}

// take waits for jobs that can share their calls. It returns nil once ctx has ended.
func (a *agenda) take(ctx context.Context) []*job {
	for ctx.Err() == nil {
		a.mu.Lock()
		jobs, wait := a.takeLocked()
		news := a.news
		a.mu.Unlock()
		if jobs != nil {
			return jobs
		}
		select {
		case <-news:
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
	return nil
}

// dueLocked returns when a round for the work may start. It reports false while
// that depends on the end of another round.
func (a *agenda) dueLocked(w work) (time.Time, bool) {
	p := a.recent[w]
	if p != nil && p.running || a.pause > 0 && len(a.busy) > 0 {
		return time.Time{}, false
	}
	if p != nil && p.next.After(a.resume) {
		return p.next, true
	}
	return a.resume, true
}

// takeLocked returns the next round's jobs, or else how long to wait for them.
func (a *agenda) takeLocked() (jobs []*job, wait time.Duration) {
	now, wait := time.Now(), time.Hour
	var first *job
	for w, alike := range a.byWork {
		switch due, known := a.dueLocked(w); {
		case !known:
		case due.After(now):
			wait = min(wait, due.Sub(now))
		default:
			for j := range alike {
				if first == nil || a.newestNext && j.since.After(first.since) || !a.newestNext && j.since.Before(first.since) {
					first = j
				}
			}
		}
	}
	if first == nil {
		return nil, wait
	}
	a.newestNext = !a.newestNext

	jobs = a.byWork[first.work].UnsortedList()
	jobs = jobs[:min(len(jobs), awsapi.MaxResourcesPerWrite)]
	for _, j := range jobs {
		a.removeLocked(j)
		a.busy[j.node.Name] = false
	}

	maps.DeleteFunc(a.recent, func(_ work, p *pace) bool { return !p.running && now.Sub(p.next) > maxGap })
	gap := minGap
	if p := a.recent[first.work]; p != nil {
		gap = min(2*p.gap, maxGap)
	}
	a.recent[first.work] = &pace{gap: gap, next: now.Add(gap), running: true}
	return jobs, 0
}

// done ends a round, and returns the Nodes that changed during it.
func (a *agenda) done(jobs []*job) (changed []string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, j := range jobs {
		if a.busy[j.node.Name] {
			changed = append(changed, j.node.Name)
		}
		delete(a.busy, j.node.Name)
	}
	a.recent[jobs[0].work].running = false

	switch throttled := slices.ContainsFunc(jobs, func(j *job) bool { return awsapi.FailureOf(j.err) == awsapi.Throttled }); {
	case time.Now().Before(a.resume):
		// The round began before the pause did.
	case throttled:
		a.pause = min(max(2*a.pause, minRetryDelay), maxThrottlePause)
		a.resume = time.Now().Add(a.pause)
	case len(jobs[0].writes) > 0:
		a.pause = 0
	}
	a.announceLocked()
	return changed
}
