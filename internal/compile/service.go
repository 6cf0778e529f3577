package compile

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"istio.io/api/annotation"
	networking "istio.io/api/networking/v1alpha3"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/hostname"
)

// service is one definition of a host: a Kubernetes Service, or one host of a ServiceEntry.
type service struct {
	host       hostname.Name
	kubernetes *config.Service
	entry      *config.ServiceEntry
}

type servicePort struct {
	name     string
	number   uint32
	protocol planv1.Protocol
	// target returns the port of a workload that this one leads to, or 0.
	target func(*config.Workload) uint32
	// entryTarget is a ServiceEntry's targetPort.
	entryTarget uint32
	declared    config.Protocol
}

// entryHost returns the name of a host of a ServiceEntry, which is never expanded.
func entryHost(host string) hostname.Name { return hostname.Name(strings.ToLower(host)) }

func compareServices(a, b service) int {
	return cmp.Or(a.meta().Created.Compare(b.meta().Created), cmp.Compare(a.sortName(), b.sortName()),
		cmp.Compare(a.meta().Namespace, b.meta().Namespace), cmp.Compare(a.meta().String(), b.meta().String()))
}

func (s service) sortName() string {
	if s.kubernetes != nil {
		return s.kubernetes.Name
	}
	return string(s.host)
}

func (s service) meta() *config.Meta {
	if s.kubernetes != nil {
		return &s.kubernetes.Meta
	}
	return &s.entry.Meta
}

func (s service) exportTo() []string {
	if s.kubernetes != nil {
		return config.SplitList(s.kubernetes.Annotations[annotation.NetworkingExportTo.Name])
	}
	return s.entry.Spec.ExportTo
}

func (s service) selects() bool {
	return len(s.selector()) > 0 || s.entry != nil && s.entry.Spec.WorkloadSelector != nil
}

func (s service) selector() labels {
	if s.kubernetes != nil {
		return s.kubernetes.Spec.Selector
	}
	return s.entry.Spec.WorkloadSelector.GetLabels()
}

// alias returns the name that an ExternalName Service stands for, or "".
func (s service) alias() hostname.Name {
	if s.kubernetes == nil {
		return ""
	}
	return entryHost(strings.TrimSuffix(s.kubernetes.Spec.ExternalName, "."))
}

func (s service) headless() bool { return s.kubernetes != nil && s.kubernetes.Spec.Headless }

// keepsAddress reports whether connections go to the address that the caller dialled.
func (s service) keepsAddress() bool {
	if s.kubernetes != nil {
		return s.headless()
	}
	return s.entry.Spec.Resolution == networking.ServiceEntry_NONE || s.entry.Spec.Resolution == networking.ServiceEntry_DYNAMIC_DNS
}

func (s service) resolvesNames() bool {
	return s.entry != nil && !s.keepsAddress() && s.entry.Spec.Resolution != networking.ServiceEntry_STATIC
}

// usesOneAddress reports whether a name stands for one endpoint, however many addresses it has.
func (s service) usesOneAddress() bool {
	return s.entry != nil && s.entry.Spec.Resolution == networking.ServiceEntry_DNS_ROUND_ROBIN
}

// mergesWith reports whether s can add its ports to the first definition of its host. Those of one
// that cannot are still listened for, but lead nowhere.
func (s service) mergesWith(first service) bool {
	if s.entry == nil || first.entry == nil {
		return s == first
	}
	return s.entry.Namespace == first.entry.Namespace && s.entry.Spec.Resolution == first.entry.Spec.Resolution &&
		maps.Equal(s.entry.Labels, first.entry.Labels) && maps.Equal(s.selector(), first.selector()) &&
		slices.Equal(sortedSet(slices.Clone(s.exportTo())), sortedSet(slices.Clone(first.exportTo())))
}

func (s service) outsideMesh() bool {
	return s.entry != nil && s.entry.Spec.Location == networking.ServiceEntry_MESH_EXTERNAL
}

func (s service) addresses() (addresses []netip.Prefix) {
	if s.kubernetes != nil {
		for _, ip := range s.kubernetes.Spec.Addresses {
			addresses = append(addresses, netip.PrefixFrom(ip, ip.BitLen()))
		}
		return addresses
	}
	return config.EntrySubnets(s.entry)
}

func (s service) ports() (ports []servicePort) {
	if s.kubernetes != nil {
		for _, port := range s.kubernetes.Spec.Ports {
			if port.Protocol() != config.UDP {
				target := func(w *config.Workload) uint32 { return config.TargetPort(w, port) }
				ports = append(ports, servicePort{port.Name, port.Number, planProtocol(port.Protocol()), target, 0, port.Protocol()})
			}
		}
		return ports
	}
	for _, port := range s.entry.Spec.Ports {
		if protocol := config.ParseProtocol(port.Protocol); protocol != config.UDP {
			target := func(w *config.Workload) uint32 {
				return cmp.Or(w.Spec.NamedPort(port.Name), port.TargetPort, port.Number)
			}
			ports = append(ports, servicePort{port.Name, port.Number, planProtocol(protocol), target, port.TargetPort, protocol})
		}
	}
	return ports
}

func planProtocol(protocol config.Protocol) planv1.Protocol {
	switch {
	case protocol == config.Undeclared:
		return planv1.Protocol_PROTOCOL_SNIFF
	case protocol.IsHTTP():
		return planv1.Protocol_PROTOCOL_HTTP
	case protocol.IsTLS():
		return planv1.Protocol_PROTOCOL_TLS
	}
	return planv1.Protocol_PROTOCOL_TCP
}

func mayBeHTTP(protocol planv1.Protocol) bool {
	return protocol == planv1.Protocol_PROTOCOL_HTTP || protocol == planv1.Protocol_PROTOCOL_SNIFF
}
