package config

import (
	"cmp"
	"net/netip"
	"strings"

	"istio.io/api/label"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Kubernetes' kinds, cut down to what bears on the mesh.
//
//nolint:revive // a comment on each would only repeat its name
type (
	// CABundle is a ConfigMap that has the key [CABundleKey].
	CABundle      = Resource[CABundleSpec]
	EndpointSlice = Resource[EndpointSliceSpec]
	Namespace     = Resource[NamespaceSpec]
	Node          = Resource[NodeSpec]
	Secret        = Resource[SecretSpec]
	Service       = Resource[ServiceSpec]
	// Extension is one of Istio's kinds of which Clew acts on nothing, such as EnvoyFilter.
	Extension = Resource[ExtensionSpec]
)

// CABundleKey is where Gateway API looks for certificate authorities in a ConfigMap.
const CABundleKey = "ca.crt"

// CABundleSpec holds certificate authorities, in PEM.
type CABundleSpec struct{ Roots string }

// NamespaceSpec is empty: only a namespace's labels matter.
type NamespaceSpec struct{}

// InjectionLabel is "enabled" on a namespace whose pods the default revision injects. Any other value
// keeps every revision out.
const InjectionLabel = "istio-injection"

// KindNode is that of a [Node].
const KindNode Kind = "Node"

// NodeSpec says where a Node is.
type NodeSpec struct {
	// Locality is "region/zone/subzone", or the start of that.
	Locality string
}

// NewNodeSpec reads a Node's topology labels.
func NewNodeSpec(labels map[string]string) *NodeSpec {
	region := cmp.Or(labels[corev1.LabelTopologyRegion], labels[corev1.LabelFailureDomainBetaRegion])
	zone := cmp.Or(labels[corev1.LabelTopologyZone], labels[corev1.LabelFailureDomainBetaZone])
	return &NodeSpec{Locality: strings.TrimRight(region+"/"+zone+"/"+labels[label.TopologySubzone.Name], "/")}
}

// ExtensionSpec is empty: the object is only reported.
type ExtensionSpec struct{}

// SecretSpec holds what TLS needs of a Secret, in PEM.
type SecretSpec struct {
	Certificate, Key []byte
	// Roots verify peers, less those that Revoked lists.
	Roots, Revoked []byte
}

// NewSecretSpec reads the keys of a TLS Secret, or those of Istio's generic form.
func NewSecretSpec(secret *corev1.Secret) *SecretSpec {
	first := func(keys ...string) []byte {
		for _, key := range keys {
			if text, ok := secret.StringData[key]; ok {
				return []byte(text)
			}
			if data, ok := secret.Data[key]; ok {
				return data
			}
		}
		return nil
	}
	return &SecretSpec{
		Certificate: first("cert", corev1.TLSCertKey), Key: first("key", corev1.TLSPrivateKeyKey),
		Roots: first("cacert", "ca.crt"), Revoked: first("crl", "ca.crl"),
	}
}

// ServiceSpec describes a Service.
type ServiceSpec struct {
	Selector     map[string]string
	Addresses    []netip.Addr
	Headless     bool
	ExternalName string
	Ports        []ServicePort // TCP only
	// KeepsUnready has it send to its pods whatever their state.
	KeepsUnready bool
	// Balanced is set where it asks for a load balancer.
	Balanced bool
	// External are the addresses and names at which it is reached from outside the cluster.
	External []string
}

// ServicePort is one port of a Service.
type ServicePort struct {
	Name        string
	AppProtocol string
	Number      uint32
	Target      intstr.IntOrString
}

// NewServiceSpec cuts a Service down.
func NewServiceSpec(service *corev1.ServiceSpec) *ServiceSpec {
	spec := &ServiceSpec{Selector: service.Selector, Headless: service.ClusterIP == corev1.ClusterIPNone, KeepsUnready: service.PublishNotReadyAddresses}
	spec.Balanced, spec.External = service.Type == corev1.ServiceTypeLoadBalancer, service.ExternalIPs
	if service.Type == corev1.ServiceTypeExternalName {
		spec.ExternalName, spec.Selector = service.ExternalName, nil
	}
	addresses := service.ClusterIPs
	if len(addresses) == 0 {
		addresses = []string{service.ClusterIP}
	}
	for _, address := range addresses {
		if ip, err := netip.ParseAddr(address); err == nil {
			spec.Addresses = append(spec.Addresses, ip)
		}
	}
	for _, port := range service.Ports {
		if port.Protocol != "" && port.Protocol != corev1.ProtocolTCP {
			continue
		}
		p := ServicePort{Name: port.Name, Number: uint32(port.Port), Target: port.TargetPort}
		if port.AppProtocol != nil {
			p.AppProtocol = *port.AppProtocol
		}
		if p.Target.IntVal == 0 && p.Target.StrVal == "" {
			p.Target = intstr.FromInt32(port.Port)
		}
		spec.Ports = append(spec.Ports, p)
	}
	return spec
}

// EndpointSliceSpec lists some of the ready endpoints of one Service.
type EndpointSliceSpec struct {
	Service   string
	Ports     map[string]uint32 // target ports, by the name of the Service's port
	Addresses []netip.Addr
	// Pods names the pod behind an address, in a cluster. In files, the address alone finds it.
	Pods map[netip.Addr]Ref
}

// IsReady reports whether an endpoint has an address and takes traffic.
func IsReady(endpoint discoveryv1.Endpoint) bool {
	ready := endpoint.Conditions.Ready
	return (ready == nil || *ready) && len(endpoint.Addresses) > 0
}

// NewEndpointSliceSpec cuts an EndpointSlice down.
func NewEndpointSliceSpec(slice *discoveryv1.EndpointSlice) *EndpointSliceSpec {
	spec := &EndpointSliceSpec{Service: slice.Labels[discoveryv1.LabelServiceName], Ports: map[string]uint32{}}
	for _, port := range slice.Ports {
		if name := ""; port.Port != nil {
			if port.Name != nil {
				name = *port.Name
			}
			spec.Ports[name] = uint32(*port.Port)
		}
	}
	for _, endpoint := range slice.Endpoints {
		if !IsReady(endpoint) {
			continue
		}
		if ip, err := netip.ParseAddr(endpoint.Addresses[0]); err == nil {
			spec.Addresses = append(spec.Addresses, ip)
		}
	}
	return spec
}
