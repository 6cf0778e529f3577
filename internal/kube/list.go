package kube

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"
)

// Each visits the objects of a list, of which it holds a few pages at most. They need not all be of one
// moment: a list that outlasts the API server's history goes on with the rest as that is by then.
func Each[O any, L runtime.Object](ctx context.Context, list func(context.Context, metav1.ListOptions) (L, error), options metav1.ListOptions, visit func(*O)) error {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		page, err := list(ctx, options)
		if refusal, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsResourceExpired(err) && refusal.ErrStatus.Continue != "" {
			options.Continue = refusal.ErrStatus.Continue
			return list(ctx, options)
		}
		return page, err
	})
	pages.PageBufferSize = 1
	return pages.EachListItem(ctx, options, func(item runtime.Object) error {
		visit(any(item).(*O))
		return nil
	})
}
