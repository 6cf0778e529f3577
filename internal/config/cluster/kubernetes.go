package cluster

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"istio.io/api/annotation"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/config/files"
	"github.com/clewmesh/clew/internal/kube"
)

// Pod is what the control plane needs of a pod beyond its configuration.
type Pod struct {
	UID types.UID
	// ServedBy is the revision that injected Clew's proxy into it, or "" if none did.
	ServedBy kube.Revision
	// Replica is the revision that it is a control plane of, or "".
	Replica kube.Revision
	Address netip.Addr
	Gateway bool
	// Proxyless is set where that proxy only supplies the app's gRPC.
	Proxyless bool
	// Ready is set while it takes traffic. It is not, once it has been told to end.
	Ready bool

	Node string
	// OwnProxy is set for one that runs a sidecar or is a gateway, and so is never ambient.
	OwnProxy bool
	// CapturedBy is the revision whose node proxy is noted as having its traffic, or "".
	CapturedBy kube.Revision
	Ambient    config.AmbientState
}

// metaOf keeps no labels or annotations, whose changes would be compiled for nothing.
func metaOf(kind config.Kind, object *metav1.ObjectMeta) config.Meta {
	return config.Meta{Ref: config.Ref{Kind: kind, Namespace: object.Namespace, Name: object.Name}, Created: object.CreationTimestamp.Time}
}

// ownAnnotations returns those that are settings of Clew's or bear on the pod's traffic, or nil.
func ownAnnotations(annotations map[string]string) (own map[string]string) {
	istios := []string{
		annotation.ProxyConfig.Name, annotation.SidecarInterceptionMode.Name, annotation.SidecarTrafficExcludeInboundPorts.Name,
		annotation.SidecarStatsHistogramBuckets.Name, annotation.SidecarStatsEvictionInterval.Name,
	}
	for key, value := range annotations {
		if strings.HasPrefix(key, "clew/") || slices.Contains(istios, key) {
			if own == nil {
				own = map[string]string{}
			}
			own[key] = value
		}
	}
	return own
}

func cutPod(pod *corev1.Pod) Update {
	spec := config.NewPodSpec(&corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec})
	ready := pod.DeletionTimestamp == nil && kube.IsReady(pod)
	spec.Annotations, spec.Address, spec.Owner = ownAnnotations(pod.Annotations), pod.Status.PodIP, config.OwnerName(&pod.ObjectMeta)
	spec.Unready, spec.Ending, spec.AppEnded = !ready, pod.DeletionTimestamp != nil, appHasEnded(pod)

	// What it asked for no longer matters: it has a proxy or it has none.
	revision := kube.Revision(pod.Annotations[kube.RevisionAnnotation])
	_, injected := pod.Annotations[annotation.SidecarStatus.Name]
	switch {
	case spec.RunsRouter:
	case injected || revision != "":
		told := proxySettings(pod)
		spec.Proxy, spec.ExplicitProxy, spec.GRPCAgent = config.SidecarProxy, told.Explicit, told.Proxyless
	default:
		spec.Proxy, spec.OptsOut = config.NoProxy, spec.Proxy == config.NoProxy
	}
	about := &Pod{UID: pod.UID, ServedBy: revision, Address: spec.IP(), Gateway: spec.RunsRouter, Proxyless: spec.IsProxyless(), Ready: ready}
	about.Node, about.OwnProxy = pod.Spec.NodeName, spec.Proxy != config.NoProxy || kube.HasOwnProxy(pod)
	about.CapturedBy = kube.Revision(pod.Annotations[kube.CapturedAnnotation])
	if pod.Labels[kube.AppLabel] == kube.ControlApp {
		about.Replica = kube.Revision(kube.Revision(pod.Labels[kube.RevisionLabel]).String())
	}
	workload := &config.Workload{Meta: metaOf(config.KindPod, &pod.ObjectMeta), Spec: spec}
	return Update{Ref: workload.Ref, Object: workload, Pod: about}
}

func cutNode(node *corev1.Node) Update {
	object := &config.Node{Meta: metaOf(config.KindNode, &node.ObjectMeta), Spec: config.NewNodeSpec(node.Labels)}
	return Update{Ref: object.Ref, Object: object}
}

func cutNamespace(namespace *corev1.Namespace) Update {
	object := &config.Namespace{Meta: metaOf(config.KindNamespace, &namespace.ObjectMeta), Spec: &config.NamespaceSpec{}}
	object.Labels, object.Annotations = namespace.Labels, namespace.Annotations
	return Update{Ref: object.Ref, Object: object}
}

func cutService(service *corev1.Service) Update {
	object := &config.Service{Meta: metaOf(config.KindService, &service.ObjectMeta), Spec: config.NewServiceSpec(&service.Spec)}
	object.Labels = config.WaypointLabels(service.Labels)
	for _, balancer := range service.Status.LoadBalancer.Ingress {
		if address := cmp.Or(balancer.IP, balancer.Hostname); address != "" {
			object.Spec.External = append(slices.Clip(object.Spec.External), address)
		}
	}
	if exportTo, ok := service.Annotations[annotation.NetworkingExportTo.Name]; ok {
		object.Annotations = map[string]string{annotation.NetworkingExportTo.Name: exportTo}
	}
	return Update{Ref: object.Ref, Object: object}
}

func cutEndpointSlice(slice *discoveryv1.EndpointSlice) Update {
	object := &config.EndpointSlice{Meta: metaOf(config.KindEndpointSlice, &slice.ObjectMeta), Spec: config.NewEndpointSliceSpec(slice)}
	object.Spec.Pods = map[netip.Addr]config.Ref{}
	for _, endpoint := range slice.Endpoints {
		// A slice written by hand may name a pod elsewhere, whose identity is not this namespace's to vouch for.
		target := endpoint.TargetRef
		if target == nil || target.Kind != string(config.KindPod) || target.Namespace != slice.Namespace || !config.IsReady(endpoint) {
			continue
		}
		if ip, err := netip.ParseAddr(endpoint.Addresses[0]); err == nil {
			object.Spec.Pods[ip] = config.Ref{Kind: config.KindPod, Namespace: target.Namespace, Name: target.Name}
		}
	}
	return Update{Ref: object.Ref, Object: object}
}

// cutSecret keeps nothing of a Secret that holds no certificate.
func cutSecret(secret *corev1.Secret) Update {
	object := &config.Secret{Meta: metaOf(config.KindSecret, &secret.ObjectMeta), Spec: config.NewSecretSpec(secret)}
	if len(object.Spec.Certificate) == 0 {
		object.Spec.Key = nil
	}
	return Update{Ref: object.Ref, Object: object}
}

func cutCABundle(configMap *corev1.ConfigMap) Update {
	object := &config.CABundle{Meta: metaOf(config.KindConfigMap, &configMap.ObjectMeta), Spec: &config.CABundleSpec{Roots: configMap.Data[config.CABundleKey]}}
	if object.Spec.Roots == "" {
		return Update{Ref: object.Ref}
	}
	return Update{Ref: object.Ref, Object: object}
}

func cutMesh(settings *corev1.ConfigMap) Update {
	mesh, err := files.DecodeMesh("ConfigMap "+settings.Namespace+"/"+settings.Name, []byte(settings.Data[kube.MeshKey]))
	if err != nil {
		return Update{Ref: config.MeshRef(), Err: err}
	}
	return Update{Ref: mesh.Ref, Object: mesh}
}
