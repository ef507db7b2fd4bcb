package nodes

import (
	"context"
	"sync"
	"time"
	"unique"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
	recordutil "k8s.io/client-go/tools/record/util"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
)

const (
	senders = 4
	// An Event is retried for about ten minutes.
	maxSendRetries = 20

	// A kubelet can cause Events at will. So each Node gets spamBurst Events for each
	// reason, and then one a minute.
	spamBurst, spamRate = 25, 1.0 / 60
	spamKeys            = 50_000
)

// Sender is a Recorder that sends every Event, however many come at once.
// client-go's own recorder drops what does not fit into its queue of 1,000, and one
// bad tag on a large group is more than that.
type Sender struct {
	queue workqueue.TypedRateLimitingInterface[*notice]
	spam  *record.EventSourceObjectSpamFilter
}

// notice is an Event that waits to be sent. Thousands can wait at once, and it takes a
// fraction of a v1.Event's memory.
type notice struct {
	// name stays the same across retries, so that a lost answer makes no second Event.
	name                      string
	nodeName, resourceVersion string
	uid                       types.UID
	eventType                 string
	reason                    Reason
	message                   string
	at                        metav1.Time
}

func (n *notice) event() *v1.Event {
	return &v1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: n.name},
		InvolvedObject: v1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: n.nodeName, UID: n.uid, ResourceVersion: n.resourceVersion},
		Type:           n.eventType, Reason: string(n.reason), Message: n.message,
		Count: 1, FirstTimestamp: n.at, LastTimestamp: n.at,
		Source: v1.EventSource{Component: FieldManager}, ReportingController: FieldManager,
	}
}

// NewSender returns a Sender that keeps its Events until Run.
func NewSender() *Sender {
	return &Sender{
		queue: workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[*notice](100*time.Millisecond, time.Minute)),
		spam: record.NewEventSourceObjectSpamFilter(spamKeys, spamBurst, spamRate, clock.RealClock{}, func(event *v1.Event) string {
			return string(event.InvolvedObject.UID) + event.Reason
		}),
	}
}

// Record queues an Event, and returns at once.
func (s *Sender) Record(node *v1.Node, eventType string, reason Reason, message string) {
	now := metav1.Now()
	n := &notice{
		name:     recordutil.GenerateEventName(node.Name, now.UnixNano()),
		nodeName: node.Name, resourceVersion: node.ResourceVersion, uid: node.UID,
		eventType: eventType, reason: reason, at: now,
		// One change of a group's tags gives all of its Nodes the same message, and most can share a copy.
		message: unique.Make(message).Value(),
	}
	if !s.spam.Filter(n.event()) {
		s.queue.Add(n)
	}
}

// Run sends Events until ctx ends.
func (s *Sender) Run(ctx context.Context, client corev1client.EventsGetter) {
	context.AfterFunc(ctx, s.queue.ShutDown)
	var wg sync.WaitGroup
	for range senders {
		wg.Go(func() {
			for s.sendNext(ctx, client) {
			}
		})
	}
	wg.Wait()
}

func (s *Sender) sendNext(ctx context.Context, client corev1client.EventsGetter) bool {
	n, shutdown := s.queue.Get()
	if shutdown || ctx.Err() != nil {
		return false
	}
	defer s.queue.Done(n)

	event := n.event()
	logger := klog.FromContext(ctx).WithValues("object", klog.KRef("", event.InvolvedObject.Name), "type", event.Type, "reason", event.Reason, "message", event.Message)
	switch _, err := client.Events(event.Namespace).Create(ctx, event, metav1.CreateOptions{}); {
	case err == nil || apierrors.IsAlreadyExists(err):
		logger.V(2).Info("Event occurred")
	case !apierrors.IsForbidden(err) && !apierrors.IsInvalid(err) && s.queue.NumRequeues(n) < maxSendRetries:
		s.queue.AddRateLimited(n)
		return true
	default:
		logger.Error(err, "Could not send Event")
	}
	s.queue.Forget(n)
	return true
}
