package instances

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/client-go/util/workqueue"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/awsapi"
)

// urgency says whom a read is for. Each source has a lane for each, so that a
// joining Node never queues behind running ones.
type urgency int

const (
	joining urgency = iota
	running
	urgencies
)

const (
	// A lone key is sent at once. In a burst, the keys of each batchGap share a
	// call, and once batchBurst calls are spent, those of each batchInterval.
	batchGap      = 150 * time.Millisecond
	batchInterval = 500 * time.Millisecond
	batchBurst    = 14

	minPause = time.Second
	maxPause = 30 * time.Second
)

// callsAtOnce is high for joining Nodes, so that a call that hangs holds only its
// own. It is low for running ones, since decoding a resync sets the peak of memory.
var callsAtOnce = [urgencies]int{joining: 16, running: 2}

// lane is a work queue that is drained in batches.
type lane struct {
	queue   workqueue.TypedDelayingInterface[string]
	urgency urgency
	maxSize int
	// isDue reports whether a queued key still needs its read.
	isDue func(key string) bool
	read  func(ctx context.Context, keys []string) error

	mu sync.Mutex
	// size is below maxSize after a timeout.
	size int
	// throttledSince is zero once a call has worked again.
	throttledSince, pausedUntil time.Time
}

func newLane(u urgency, maxSize int, isDue func(string) bool, read func(context.Context, []string) error) *lane {
	return &lane{queue: workqueue.NewTypedDelayingQueue[string](), urgency: u, maxSize: maxSize, size: maxSize, isDue: isDue, read: read}
}

// run sends batches until ctx ends.
func (l *lane) run(ctx context.Context) {
	context.AfterFunc(ctx, l.queue.ShutDown)
	var wg sync.WaitGroup
	defer wg.Wait()
	slots := make(chan struct{}, callsAtOnce[l.urgency])
	limiter := rate.NewLimiter(rate.Every(batchInterval), batchBurst)

	for lastSent := ever; ctx.Err() == nil; {
		first, _ := l.queue.Get()
		if !l.isDue(first) {
			l.queue.Done(first)
			continue
		}
		slots <- struct{}{}
		select {
		case <-time.After(l.delay(lastSent, limiter)):
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return
		}
		keys := l.take(first)
		lastSent = time.Now()
		wg.Go(func() {
			defer func() { <-slots }()
			l.send(ctx, keys)
		})
	}
}

// delay returns how long the next batch must wait.
func (l *lane) delay(lastSent time.Time, limiter *rate.Limiter) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	delay, full := time.Until(l.pausedUntil), 1+l.queue.Len() >= l.size
	if !full {
		delay = max(delay, time.Until(lastSent.Add(batchGap)))
	}
	// Anyone who reaches the webhook can fill the joining lane.
	if !full || l.urgency == joining {
		delay = max(delay, limiter.Reserve().Delay())
	}
	return delay
}

// take returns a batch. Only run takes from the queue, so Get does not block.
func (l *lane) take(first string) []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	keys := []string{first}
	for len(keys) < l.size && l.queue.Len() > 0 {
		if key, _ := l.queue.Get(); l.isDue(key) {
			keys = append(keys, key)
		} else {
			l.queue.Done(key)
		}
	}
	return keys
}

func (l *lane) send(ctx context.Context, keys []string) {
	began := time.Now()
	err := l.read(ctx, keys)

	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		l.size = max(1, len(keys)/2)
	case err == nil:
		// Grow to what would fit well into the timeout at this call's speed.
		fits := 1 + int(time.Duration(len(keys))*(awsapi.CallTimeout*3/4)/max(time.Since(began), time.Millisecond))
		l.size, l.throttledSince = min(l.maxSize, max(l.size, fits)), time.Time{}
	}
	for _, key := range keys {
		l.queue.Done(key)
	}
}

// addAll queues the keys at one stroke, so that they go out in full batches.
func (l *lane) addAll(keys []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, key := range keys {
		l.queue.Add(key)
	}
}

// pause holds the lane back for half of the time that AWS has been throttling.
func (l *lane) pause() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.throttledSince.IsZero() {
		l.throttledSince = time.Now()
	}
	l.pausedUntil = time.Now().Add(min(max(time.Since(l.throttledSince)/2, minPause), maxPause))
}
