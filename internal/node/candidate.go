//go:build linux

package node

import (
	"net/netip"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/kube"
)

// virtualInterfacesAnnotation is Istio's, for a pod that runs containers or machines of its own.
const virtualInterfacesAnnotation = "istio.io/reroute-virtual-interfaces"

// candidate is what ambient mode needs to know of a pod.
type candidate struct {
	// labels has only the one that asks for it.
	labels map[string]string
	// ownProxy is set for one that is left alone, and ended for one whose containers will never run again.
	ownProxy, ended, hostNetwork bool
	runtimeClass                 string
	// address is invalid until its status has one.
	address           netip.Addr
	addresses         []netip.Addr
	probePorts        []uint16
	virtualInterfaces []string
}

func cutCandidate(whole *corev1.Pod) candidate {
	c := candidate{
		labels:   map[string]string{bootstrap.DataplaneLabel: whole.Labels[bootstrap.DataplaneLabel]},
		ownProxy: kube.HasOwnProxy(whole), hostNetwork: whole.Spec.HostNetwork,
		ended:             kube.HasFinished(whole),
		virtualInterfaces: strings.FieldsFunc(whole.Annotations[virtualInterfacesAnnotation], func(r rune) bool { return r == ',' || r == ' ' }),
	}
	c.address, _ = netip.ParseAddr(whole.Status.PodIP)
	for _, each := range whole.Status.PodIPs {
		if address, err := netip.ParseAddr(each.IP); err == nil {
			c.addresses = append(c.addresses, address)
		}
	}
	if name := whole.Spec.RuntimeClassName; name != nil {
		c.runtimeClass = *name
	}
	for _, port := range kube.KubeletsPorts(&whole.Spec) {
		c.probePorts = append(c.probePorts, uint16(port.ContainerPort))
	}
	return c
}
