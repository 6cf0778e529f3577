package status

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/kube"
	"github.com/clewmesh/clew/internal/plan"
)

// Reservation is what the scheduler sets aside for a pod on its node.
type Reservation struct {
	CPU    Shares `json:"cpu"`
	Memory Shares `json:"memory"`
}

// Shares say what a pod reserves of one resource, and for what. The first three add up to Total.
type Shares struct {
	// App is what the pod would reserve without the mesh's containers, and Sidecar what they add to that.
	App     resource.Quantity `json:"app"`
	Sidecar resource.Quantity `json:"sidecar"`
	// Overhead is that of the pod's RuntimeClass.
	Overhead resource.Quantity `json:"overhead"`
	Total    resource.Quantity `json:"total"`
}

// AddReservations gives each proxy that of its pod, which it reads with the caller's own rights. The
// namespace is that of the listing, or "" for all.
func (l Listing) AddReservations(ctx context.Context, cluster corev1client.PodsGetter, namespace string) error {
	proxies := map[plan.WorkloadID]*Proxy{}
	for i := range l.Proxies {
		proxies[l.Proxies[i].Name] = &l.Proxies[i]
	}
	// A pod that has finished reserves nothing.
	err := kube.Each(ctx, cluster.Pods(namespace).List, metav1.ListOptions{FieldSelector: kube.UnfinishedPods().String()}, func(pod *corev1.Pod) {
		if proxy := proxies[plan.NewWorkloadID(pod.Namespace, pod.Name)]; proxy != nil {
			proxy.Reserves = reservationOf(pod)
		}
	})
	if err != nil {
		return fmt.Errorf("listing pods: %w", err)
	}
	return nil
}

// reservationOf reckons with the scheduler's own code. Requests do not simply add up: an init container's
// counts only while it runs, and one of the pod's replaces its containers'. So the sidecar's share is
// the difference that the mesh makes.
func reservationOf(pod *corev1.Pod) *Reservation {
	isMeshs := func(c corev1.Container) bool { return bootstrap.IsMeshContainer(c.Name) }
	bare := pod.DeepCopy()
	bare.Spec.InitContainers = slices.DeleteFunc(bare.Spec.InitContainers, isMeshs)
	bare.Spec.Containers = slices.DeleteFunc(bare.Spec.Containers, isMeshs)

	// While a container is resized, the larger of its old and its new request counts.
	options := resourcehelper.PodResourcesOptions{UseStatusResources: true, ExcludeOverhead: true}
	with, without := resourcehelper.PodRequests(pod, options), resourcehelper.PodRequests(bare, options)
	shares := func(name corev1.ResourceName) Shares {
		s := Shares{App: without[name], Sidecar: with[name].DeepCopy(), Overhead: pod.Spec.Overhead[name], Total: with[name].DeepCopy()}
		s.Sidecar.Sub(s.App)
		s.Total.Add(s.Overhead)
		return s
	}
	return &Reservation{shares(corev1.ResourceCPU), shares(corev1.ResourceMemory)}
}

// String returns the likes of "375m (100m+25m+250m)".
func (s Shares) String() string {
	return fmt.Sprintf("%s (%s+%s+%s)", &s.Total, &s.App, &s.Sidecar, &s.Overhead)
}
