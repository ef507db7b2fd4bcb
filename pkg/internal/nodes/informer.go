// Package nodes holds what the labeler and the tagger both need to work on
// Nodes: the informer and its index, guarded writes, and Events.
package nodes

import (
	"context"
	"fmt"
	"time"
	"unique"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
)

const listPageSize = 100

// NewSlimInformer returns a Node informer that keeps only what a plan reads.
// The status, with its list of images, is most of a Node's size. The stock
// controllers need it, so this serves standalone mode only.
func NewSlimInformer(client kubernetes.Interface, _ time.Duration) cache.SharedIndexInformer {
	source := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
			return List(ctx, client, "")
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return client.CoreV1().Nodes().Watch(ctx, options)
		},
	}
	informer := cache.NewSharedIndexInformer(source, &v1.Node{}, 0, cache.Indexers{})
	// This fails only on an informer that has started.
	_ = informer.SetTransform(func(obj any) (any, error) {
		if node, ok := obj.(*v1.Node); ok {
			slim(node)
		}
		return obj, nil
	})
	return informer
}

// List returns the Nodes that match the label selector, without their status. It drops the
// status page by page, because an informer's own list arrives whole and would take far
// more memory.
func List(ctx context.Context, client kubernetes.Interface, selector string) (*v1.NodeList, error) {
	all := &v1.NodeList{}
	options := metav1.ListOptions{Limit: listPageSize, LabelSelector: selector}
	version, err := Each(ctx, client.CoreV1().Nodes().List, options, func(object runtime.Object) {
		node := object.(*v1.Node)
		slim(node)
		all.Items = append(all.Items, *node)
	})
	if err != nil {
		return nil, fmt.Errorf("listing Nodes: %w", err)
	}
	all.ResourceVersion = version
	return all, nil
}

func slim(node *v1.Node) {
	node.Status, node.ManagedFields = v1.NodeStatus{}, nil
	node.Labels, node.Annotations = shared(node.Labels), shared(node.Annotations)
}

// shared returns the entries with text that similar Nodes share, which saves memory and the
// time that the garbage collector takes over it.
func shared(entries map[string]string) map[string]string {
	if entries == nil {
		return nil
	}
	copied := make(map[string]string, len(entries))
	for key, value := range entries {
		copied[unique.Make(key).Value()] = unique.Make(value).Value()
	}
	return copied
}
