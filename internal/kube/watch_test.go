package kube

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

func TestWhatWentWhileAWatchHadExpiredIsDeleted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pod := func(name string) *corev1.Pod {
			return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, ResourceVersion: "1"}}
		}
		bookmark := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{ResourceVersion: "2", Annotations: map[string]string{metav1.InitialEventsAnnotationKey: "true"}}}
		streams, heard := make(chan watch.Interface, 2), make(chan string, 10)
		for _, names := range [][]string{{"goes", "stays"}, {"stays"}} {
			stream := watch.NewFakeWithChanSize(10, false)
			for _, name := range names {
				stream.Add(pod(name))
			}
			if stream.Action(watch.Bookmark, bookmark); len(names) > 1 {
				stream.Error(&apierrors.NewResourceExpired("too old").ErrStatus)
			}
			streams <- stream
		}
		go Watch[corev1.Pod, string]{
			Source: &cache.ListWatch{WatchFuncWithContext: func(context.Context, metav1.ListOptions) (watch.Interface, error) { return <-streams, nil }},
			Cut:    func(pod *corev1.Pod) string { return pod.Name },
			Put:    func(_ types.NamespacedName, name string) { heard <- "put " + name },
			Delete: func(name types.NamespacedName) { heard <- "delete " + name.String() },
		}.Informer().RunWithContext(t.Context())
		time.Sleep(time.Minute)
		var got []string
		for len(heard) > 0 {
			got = append(got, <-heard)
		}
		if slices.Sort(got); !slices.Equal(got, []string{"delete shop/goes", "put goes", "put stays", "put stays"}) {
			t.Error(got)
		}
	})
}
