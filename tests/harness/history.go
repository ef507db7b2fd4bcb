package harness

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
)

// Version is one version of a Node, and when the watch delivered it.
type Version struct {
	*v1.Node
	Seen time.Time
}

// History has every version of every Node since it started.
type History struct {
	mu       sync.Mutex
	versions map[types.UID][]Version
	current  map[string]types.UID
	err      error
}

// WatchNodes records until ctx ends. It resumes a broken watch where it was, and
// never lists again, so that no version can slip by unnoticed.
func (c *Cluster) WatchNodes(ctx context.Context) (*History, error) {
	nodes := c.Client.CoreV1().Nodes()
	list, err := nodes.List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return nil, err
	}
	watcher, err := watchtools.NewRetryWatcherWithContext(ctx, list.ResourceVersion, &cache.ListWatch{WatchFuncWithContext: nodes.Watch})
	if err != nil {
		return nil, err
	}
	h := &History{versions: map[types.UID][]Version{}, current: map[string]types.UID{}}
	go func() {
		for event := range watcher.ResultChan() {
			h.add(event)
		}
	}()
	return h, nil
}

func (h *History) add(event watch.Event) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch node, ok := event.Object.(*v1.Node); {
	case !ok:
		h.err = fmt.Errorf("the watch lost versions: %v", event.Object)
	case event.Type == watch.Deleted:
		delete(h.current, node.Name)
	default:
		h.versions[node.UID], h.current[node.Name] = append(h.versions[node.UID], Version{node, time.Now()}), node.UID
	}
}

// Of returns the versions of the Node that has this name now, oldest first.
func (h *History) Of(name string) []Version {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.versions[h.current[name]])
}

// All returns the versions of each Node, deleted ones included. It fails if the
// watch has lost any.
func (h *History) All() ([][]Version, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	all := make([][]Version, 0, len(h.versions))
	for _, versions := range h.versions {
		all = append(all, slices.Clone(versions))
	}
	return all, h.err
}

// WaitFor waits until the latest version of each of the Nodes passes the check.
func (h *History) WaitFor(ctx context.Context, timeout time.Duration, nodes []*v1.Node, check func(*v1.Node) error) error {
	return Poll(ctx, timeout, func() error {
		for ; len(nodes) > 0; nodes = nodes[1:] {
			versions := h.Of(nodes[0].Name)
			if len(versions) == 0 {
				return fmt.Errorf("no Node %s", nodes[0].Name)
			}
			if err := check(versions[len(versions)-1].Node); err != nil {
				return fmt.Errorf("%s: %w", nodes[0].Name, err)
			}
		}
		return nil
	})
}

// IsOpen is a check for WaitFor.
func IsOpen(node *v1.Node) error {
	if Held(node) {
		return fmt.Errorf("still held: %v", node.Spec.Taints)
	}
	return nil
}
