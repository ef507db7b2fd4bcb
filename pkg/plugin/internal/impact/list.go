package impact

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/pager"
)

// AddCluster takes in a cluster's workloads, a page at a time. It returns an error for each kind
// that it could not list.
func (a *Assessment) AddCluster(ctx context.Context, client kubernetes.Interface) (failures []error) {
	add := func(what string, list pager.ListPageFunc) {
		pages := pager.New(list)
		pages.PageBufferSize = 1
		err := pages.EachListItem(ctx, metav1.ListOptions{}, func(object runtime.Object) error {
			a.Add(object)
			return nil
		})
		if err != nil {
			failures = append(failures, fmt.Errorf("could not look at the %s: %w", what, err))
		}
	}
	add("pods", pagesOf(client.CoreV1().Pods(metav1.NamespaceAll).List))
	add("DaemonSets", pagesOf(client.AppsV1().DaemonSets(metav1.NamespaceAll).List))
	add("PersistentVolumes", pagesOf(client.CoreV1().PersistentVolumes().List))
	return failures
}

func pagesOf[List runtime.Object](list func(context.Context, metav1.ListOptions) (List, error)) pager.ListPageFunc {
	return func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return list(ctx, options)
	}
}
