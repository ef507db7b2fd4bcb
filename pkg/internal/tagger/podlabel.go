package tagger

import (
	"context"
	"fmt"
	"sync"
	"time"
	"unique"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/nodes"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/tagger/tagplan"
)

const (
	podPageSize = 500
	activePods  = "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed"
)

// PodLabel follows the value that one label has on each Node's pods.
//
// It is not an informer, because even an empty Pod struct takes over a kilobyte. Of
// each pod it keeps only the UID, the Node and the value.
type PodLabel struct {
	Key    string
	Client corev1client.PodsGetter
	// Changed is called with the name of a Node whose value has changed, and
	// ChangedAll when the pods become readable or stop being so. They must not block.
	Changed    func(nodeName string)
	ChangedAll func()

	mu   sync.Mutex
	pods map[types.UID]placement
	// counts has, for each Node, how many of its pods have each value.
	counts map[string]map[string]int
	// last has the final value of each Node whose pods have ended, until Take returns it.
	last map[string]string
	// denied is set while RBAC forbids the list or the watch.
	denied error
}

type placement struct{ node, value unique.Handle[string] }

// Take returns the value of the Node's pods. After they have ended, it returns their
// last value once more.
func (l *PodLabel) Take(nodeName string) (value string, found bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	value, found = l.last[nodeName]
	delete(l.last, nodeName)
	if counts := l.counts[nodeName]; len(counts) > 0 {
		return tagplan.PodLabelValue(counts), true
	}
	return value, found
}

// State reports whether the pods have been listed, and any right that is missing.
func (l *PodLabel) State() (listed bool, denied error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.pods != nil, l.denied
}

// Run lists and watches the pods that have the label, until ctx ends.
func (l *PodLabel) Run(ctx context.Context) {
	backoff := wait.Backoff{Duration: time.Second, Factor: 2, Jitter: 0.5, Steps: 10, Cap: 30 * time.Second}
	delay := backoff.DelayWithReset(clock.RealClock{}, 10*time.Minute)
	_ = delay.Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		version, err := l.List(ctx)
		if err == nil {
			err = l.watch(ctx, version)
		}
		if apierrors.IsForbidden(err) {
			if l.setDenied(fmt.Errorf("${pod-label:%s} needs the right to list and watch pods; upgrade the chart, or grant it", l.Key)) {
				klog.FromContext(ctx).Error(err, "Tags from a pod label need the right to list and watch pods", "label", l.Key)
			}
		} else if err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).V(2).Info("Could not follow pods; will list them again", "label", l.Key, "err", err)
		}
		return false, nil
	})
}

// setDenied stores the error, and reports whether access was lost or regained with it.
func (l *PodLabel) setDenied(denied error) bool {
	l.mu.Lock()
	news := (l.denied == nil) != (denied == nil)
	l.denied = denied
	l.mu.Unlock()
	if news {
		l.ChangedAll()
	}
	return news
}

// List replaces what is known, and returns the resource version to watch from.
func (l *PodLabel) List(ctx context.Context) (string, error) {
	pods := map[types.UID]placement{}
	options := metav1.ListOptions{LabelSelector: l.Key, FieldSelector: activePods, Limit: podPageSize}
	version, err := nodes.Each(ctx, l.Client.Pods(metav1.NamespaceAll).List, options, func(object runtime.Object) {
		pod := object.(*v1.Pod)
		if at, counts := l.placementOf(pod); counts {
			pods[pod.UID] = at
		}
	})
	if err != nil {
		return "", fmt.Errorf("listing the pods with the label %s: %w", l.Key, err)
	}
	l.replace(pods)
	return version, nil
}

func (l *PodLabel) watch(ctx context.Context, version string) error {
	// Run reports a missing right once, but the RetryWatcher would log it on every try.
	watcher, err := watchtools.NewRetryWatcherWithContext(klog.NewContext(ctx, klog.Logger{}), version, &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector, options.FieldSelector = l.Key, activePods
			w, err := l.Client.Pods(metav1.NamespaceAll).Watch(ctx, options)
			if err == nil {
				l.setDenied(nil)
			}
			return w, err
		},
	})
	if err != nil {
		return err
	}
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		pod, isPod := event.Object.(*v1.Pod)
		if !isPod {
			return apierrors.FromObject(event.Object)
		}
		at, counts := l.placementOf(pod)
		l.update(pod.UID, at, counts && event.Type != watch.Deleted)
	}
	return nil
}

func (l *PodLabel) placementOf(pod *v1.Pod) (at placement, counts bool) {
	value, labelled := pod.Labels[l.Key]
	return placement{node: unique.Make(pod.Spec.NodeName), value: unique.Make(value)}, labelled && tagplan.IsWorkload(pod)
}

func (l *PodLabel) replace(pods map[types.UID]placement) {
	l.mu.Lock()
	if l.last == nil {
		l.last = map[string]string{}
	}
	for node, counts := range l.counts {
		l.last[node] = tagplan.PodLabelValue(counts)
	}
	l.pods, l.counts = pods, map[string]map[string]int{}
	for _, at := range pods {
		l.countLocked(at, 1)
	}
	l.mu.Unlock()
	l.ChangedAll()
}

func (l *PodLabel) update(uid types.UID, at placement, counts bool) {
	l.mu.Lock()
	old, counted := l.pods[uid]
	if counted {
		delete(l.pods, uid)
		l.countLocked(old, -1)
	}
	if counts {
		l.pods[uid] = at
		l.countLocked(at, 1)
	}
	l.mu.Unlock()
	// A pod never moves to another Node.
	if counts != counted || counts && at != old {
		l.Changed(at.node.Value())
	}
}

func (l *PodLabel) countLocked(at placement, by int) {
	node, value := at.node.Value(), at.value.Value()
	if l.counts[node] == nil {
		l.counts[node] = map[string]int{}
	}
	if l.counts[node][value] += by; l.counts[node][value] == 0 {
		delete(l.counts[node], value)
	}
	if len(l.counts[node]) == 0 {
		delete(l.counts, node)
		l.last[node] = value
	}
}
