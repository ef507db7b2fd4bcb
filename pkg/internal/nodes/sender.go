package nodes

import (
	"context"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
	queue workqueue.TypedRateLimitingInterface[*v1.Event]
	spam  *record.EventSourceObjectSpamFilter
}

// NewSender returns a Sender that keeps its Events until Run.
func NewSender() *Sender {
	return &Sender{
		queue: workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[*v1.Event](100*time.Millisecond, time.Minute)),
		spam: record.NewEventSourceObjectSpamFilter(spamKeys, spamBurst, spamRate, clock.RealClock{}, func(event *v1.Event) string {
			return string(event.InvolvedObject.UID) + event.Reason
		}),
	}
}

// Record queues an Event, and returns at once.
func (s *Sender) Record(node *v1.Node, eventType string, reason Reason, message string) {
	now := metav1.Now()
	event := &v1.Event{
		ObjectMeta:     metav1.ObjectMeta{Name: recordutil.GenerateEventName(node.Name, now.UnixNano()), Namespace: metav1.NamespaceDefault},
		InvolvedObject: v1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID, ResourceVersion: node.ResourceVersion},
		Type:           eventType, Reason: string(reason), Message: message,
		Count: 1, FirstTimestamp: now, LastTimestamp: now,
		Source: v1.EventSource{Component: FieldManager}, ReportingController: FieldManager,
	}
	if !s.spam.Filter(event) {
		s.queue.Add(event)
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
	event, shutdown := s.queue.Get()
	if shutdown || ctx.Err() != nil {
		return false
	}
	defer s.queue.Done(event)

	logger := klog.FromContext(ctx).WithValues("object", klog.KRef("", event.InvolvedObject.Name), "type", event.Type, "reason", event.Reason, "message", event.Message)
	switch _, err := client.Events(event.Namespace).Create(ctx, event, metav1.CreateOptions{}); {
	case err == nil || apierrors.IsAlreadyExists(err):
		logger.V(2).Info("Event occurred")
	case !apierrors.IsForbidden(err) && !apierrors.IsInvalid(err) && s.queue.NumRequeues(event) < maxSendRetries:
		s.queue.AddRateLimited(event)
		return true
	default:
		logger.Error(err, "Could not send Event")
	}
	s.queue.Forget(event)
	return true
}
