package install

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/install/manifest"
	"github.com/clewmesh/clew/internal/kube"
)

// census is what the pods that outlive a removal mean for it.
type census struct {
	// sidecars are the pods that the revision serves, as namespace/name.
	sidecars []string
	// ambient counts the pods that its node proxies serve.
	ambient int
	// inhabited are the namespaces that have any pod, and needRoots those in which one mounts the root certificate.
	inhabited, needRoots map[string]bool
}

func (in *Installer) takeCensus(ctx context.Context, r *Removal) (census, error) {
	c := census{inhabited: map[string]bool{}, needRoots: map[string]bool{}}
	err := each(ctx, in.client, podKind, "", metav1.ListOptions{}, func(pod *corev1.Pod) {
		if r.removes(pod) || kube.HasFinished(pod) {
			return
		}
		c.inhabited[pod.Namespace] = true
		if slices.ContainsFunc(pod.Spec.Volumes, mountsRoots) {
			c.needRoots[pod.Namespace] = true
		}
		if pod.Annotations[kube.CapturedAnnotation] == r.Installation.Revision.String() {
			c.ambient++
		}
		if pod.Annotations[kube.RevisionAnnotation] == r.Installation.Revision.String() && pod.DeletionTimestamp == nil {
			c.sidecars = append(c.sidecars, pod.Namespace+"/"+pod.Name)
		}
	})
	return c, err
}

// removes reports whether a pod is one of the revision's own.
func (r *Removal) removes(pod *corev1.Pod) bool {
	owner := manifest.Ref{Kind: deploymentKind, Namespace: pod.Namespace, Name: pod.Labels[manifest.GatewayLabel]}
	switch installation := (kube.Installation{Revision: kube.Revision(pod.Labels[kube.RevisionLabel])}); pod.Labels[kube.AppLabel] {
	case kube.ControlApp:
		owner.Name = installation.Control()
	case kube.NodeApp:
		owner.Kind, owner.Name = daemonSetKind, installation.Node()
	case kube.NodeProxyApp:
		owner.Kind, owner.Name = daemonSetKind, installation.NodeProxy()
	}
	return slices.Contains(r.Owned, owner)
}

func mountsRoots(volume corev1.Volume) bool {
	if volume.Projected != nil {
		return slices.ContainsFunc(volume.Projected.Sources, func(source corev1.VolumeProjection) bool {
			return source.ConfigMap != nil && source.ConfigMap.Name == bootstrap.RootsConfigMap
		})
	}
	return volume.ConfigMap != nil && volume.ConfigMap.Name == bootstrap.RootsConfigMap
}
