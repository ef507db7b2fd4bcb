package labeler

import (
	"slices"
	"time"

	"k8s.io/client-go/util/workqueue"
)

const queueName = "node_labeler"

// newQueue returns a work queue that serves urgent Nodes first. A held Node must not wait
// behind thousands of running Nodes whose group's tags have changed.
func newQueue(urgent func(name string) bool) workqueue.TypedRateLimitingInterface[string] {
	ordered := workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[string]{Name: queueName, Queue: &twoLanes{urgent: urgent}})
	delaying := workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[string]{Name: queueName, Queue: ordered})
	return workqueue.NewTypedRateLimitingQueueWithConfig(
		workqueue.NewTypedItemExponentialFailureRateLimiter[string](10*time.Millisecond, 30*time.Second),
		workqueue.TypedRateLimitingQueueConfig[string]{DelayingQueue: delaying})
}

// twoLanes is a workqueue.Queue. The work queue's lock guards it.
type twoLanes struct {
	urgent     func(name string) bool
	fast, slow []string
}

func (q *twoLanes) Push(name string) {
	if q.urgent(name) {
		q.fast = append(q.fast, name)
	} else {
		q.slow = append(q.slow, name)
	}
}

// Touch moves up a Node that became held while it was queued.
func (q *twoLanes) Touch(name string) {
	if !q.urgent(name) {
		return
	}
	if i := slices.Index(q.slow, name); i >= 0 {
		q.slow, q.fast = slices.Delete(q.slow, i, i+1), append(q.fast, name)
	}
}

func (q *twoLanes) Pop() string {
	lane := &q.fast
	if len(q.fast) == 0 {
		lane = &q.slow
	}
	name := (*lane)[0]
	*lane = (*lane)[1:]
	return name
}

func (q *twoLanes) Len() int { return len(q.fast) + len(q.slow) }
