package bench

import (
	"fmt"
	"testing"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/clewmesh/clew/bench/largemesh"
	"github.com/clewmesh/clew/internal/kube"
	"github.com/clewmesh/clew/internal/meshtest/apitest"
)

const (
	// otherRevision has the pods for which no sidecar is simulated. Status would otherwise wait for theirs for ever.
	otherRevision = "other"
	// writers is how many requests to the API server are under way at once.
	writers = 16
)

// apiServer is one that holds the large mesh.
type apiServer struct {
	*apitest.Server
	b *testing.B
	// services counts those that it has, and weights the changes to their routes.
	services, weights int
	// served counts the pods that are the measured revision's.
	served int
}

// grow brings the large mesh up to so many services.
func (a *apiServer) grow(services int) {
	group, ctx := errgroup.WithContext(a.b.Context())
	group.SetLimit(writers)
	for ; a.services < services; a.services += largemesh.PerNamespace {
		from := a.services
		group.Go(func() error {
			for _, object := range must(apitest.Decode(must(largemesh.Generate(from, from+largemesh.PerNamespace, true)))) {
				if object.GetKind() == "Pod" {
					object.SetAnnotations(map[string]string{kube.RevisionAnnotation: otherRevision})
				}
				if err := a.Create(ctx, object); err != nil {
					return fmt.Errorf("creating a %s: %w", object.GetKind(), err)
				}
			}
			return nil
		})
	}
	check(a.b, group.Wait())
}

// podOf returns the pod for which a sidecar speaks. Past the first 1,000 services' pods, several speak for one.
func podOf(sidecar int) (service largemesh.Service, pod string) {
	service = largemesh.Service(sidecar % 1000)
	return service, service.Pod(service.Versions()[sidecar/1000%2])
}

// serve gives the measured revision the pods of so many sidecars, and no others.
func (a *apiServer) serve(sidecars int) {
	var group errgroup.Group
	group.SetLimit(writers)
	pods := min(sidecars, 2000)
	for i := min(pods, a.served); i < max(pods, a.served); i++ {
		service, pod := podOf(i)
		patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %q}}}`, kube.RevisionAnnotation, map[bool]string{true: "default", false: otherRevision}[i < pods])
		group.Go(func() error {
			_, err := a.CoreV1().Pods(service.Namespace()).Patch(a.b.Context(), pod, types.MergePatchType, patch, metav1.PatchOptions{})
			return err
		})
	}
	check(a.b, group.Wait())
	a.served = pods
}
