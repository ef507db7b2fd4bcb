package nodes

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"
)

// Page is a list that the API server returns, such as a *v1.PodList.
type Page interface {
	runtime.Object
	GetResourceVersion() string
}

// Each lists objects in pages of options.Limit, or else of 500, and keeps no page once add has seen
// its objects. It returns the resource version to watch from.
func Each[List Page](ctx context.Context, list func(context.Context, metav1.ListOptions) (List, error), options metav1.ListOptions, add func(runtime.Object)) (string, error) {
	var version string
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		page, err := list(ctx, options)
		if err == nil {
			version = page.GetResourceVersion()
		}
		return page, err
	})
	pages.PageBufferSize = 0
	err := pages.EachListItem(ctx, options, func(object runtime.Object) error {
		add(object)
		return nil
	})
	if err != nil {
		return "", err
	}
	return version, nil
}
