package impact

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/nodes"
)

// AddCluster takes in a cluster's workloads. It returns an error for each kind that it could not list.
func (a *Assessment) AddCluster(ctx context.Context, client kubernetes.Interface) []error {
	return slices.DeleteFunc([]error{
		each(ctx, "pods", client.CoreV1().Pods(metav1.NamespaceAll).List, a.Add),
		each(ctx, "DaemonSets", client.AppsV1().DaemonSets(metav1.NamespaceAll).List, a.Add),
		each(ctx, "PersistentVolumes", client.CoreV1().PersistentVolumes().List, a.Add),
	}, func(err error) bool { return err == nil })
}

// ListPlacements returns those of a cluster's pods.
func ListPlacements(ctx context.Context, client kubernetes.Interface) (all Placements, err error) {
	err = each(ctx, "pods", client.CoreV1().Pods(metav1.NamespaceAll).List, func(pod runtime.Object) { all.Add(pod.(*v1.Pod)) })
	return all, err
}

// each lists all objects of one kind, and names that kind in its error.
func each[List nodes.Page](ctx context.Context, what string, list func(context.Context, metav1.ListOptions) (List, error), add func(runtime.Object)) error {
	if _, err := nodes.Each(ctx, list, metav1.ListOptions{}, add); err != nil {
		return fmt.Errorf("could not look at the %s: %w", what, err)
	}
	return nil
}
