package gatewayapi

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"istio.io/api/annotation"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/memo"
	"github.com/clewmesh/clew/internal/plan"
)

func typeOf(address gatewayv1.GatewaySpecAddress) gatewayv1.AddressType {
	return ptr.Deref(address.Type, gatewayv1.IPAddressType)
}

func unsupportedAddress(gateway *config.APIGateway) *Problem {
	for i, address := range gateway.Spec.Addresses {
		if kind := typeOf(address); kind != gatewayv1.IPAddressType && kind != gatewayv1.HostnameAddressType {
			return specOf(gateway.Ref).item("addresses", i).problem(config.UnsupportedAddress, "use IPAddress or Hostname", "Clew has no addresses of the type %s", kind)
		}
	}
	return nil
}

// serviceNamed returns the Service that an address stands for. It reports false unless that is one of the
// Gateway's own namespace, since a Gateway must not program another's pods.
func serviceNamed(gateway *config.APIGateway, address gatewayv1.GatewaySpecAddress) (config.Ref, bool) {
	name, _, _ := strings.Cut(address.Value, ".")
	own := config.ServiceHost(name, gateway.Namespace)
	full, _ := hostname.Expand(address.Value, gateway.Namespace, config.ClusterDomain)
	return config.Ref{Kind: config.KindService, Namespace: gateway.Namespace, Name: name},
		typeOf(address) == gatewayv1.HostnameAddressType && (full == own || hostname.Name(address.Value) == own)
}

// ServicesOf returns those in front of a Gateway's pods.
func ServicesOf(gateway *config.APIGateway) (services []config.Ref) {
	if config.DeploysItself(gateway) {
		return []config.Ref{{Kind: config.KindService, Namespace: gateway.Namespace, Name: config.DeployedName(gateway)}}
	}
	for _, address := range gateway.Spec.Addresses {
		if service, ok := serviceNamed(gateway, address); ok {
			services = append(services, service)
		}
	}
	return services
}

// unusableAddress returns the problem with the addresses of a Gateway that is not deployed for, or nil.
func (x *Resolver) unusableAddress(r *memo.Reader, g *gateway) *Problem {
	if config.DeploysItself(g.APIGateway) || g.isWaypoint() {
		return nil
	}
	for i, address := range g.Spec.Addresses {
		at := specOf(g.Ref).item("addresses", i)
		switch service, ok := serviceNamed(g.APIGateway, address); {
		case typeOf(address) == gatewayv1.IPAddressType:
			return at.problem(config.AddressNotUsable, "keep one IP address, or name Services by Hostname", "a load balancer can be asked for an IP address only if that is the Gateway's one address")
		case !ok:
			return at.problem(config.AddressNotUsable, "name the Service of the gateway's pods, or leave addresses out to have them deployed",
				"%q is not the name of a Service in the namespace %s", address.Value, g.Namespace)
		case x.around.Object(r, service) == nil:
			return at.missing(config.AddressNotUsable, service)
		}
	}
	return nil
}

// reach returns where a Gateway is reached, and whether it takes traffic there.
func (x *Resolver) reach(r *memo.Reader, g *gateway) (addresses []gatewayv1.GatewayStatusAddress, programmed Condition) {
	if g.isWaypoint() {
		return nil, holds(Programmed, "it needs no pod: the nodes' proxies enforce its policies")
	}
	if problem := x.unusableAddress(r, g); problem != nil {
		return nil, listOf(problem).condition(Programmed, "")
	}
	ready := false
	for _, ref := range ServicesOf(g.APIGateway) {
		service := find[*config.Service](r, x, ref)
		switch {
		case service == nil:
			return nil, Condition{Programmed, false, pending, ref.String() + " is not there yet"}
		case config.DeploysItself(g.APIGateway) && !plan.Selects(config.DeployedSelector(g.APIGateway), service.Spec.Selector):
			return nil, Condition{Programmed, false, addressNotAssigned, ref.String() + " is not this Gateway's"}
		case service.Spec.Balanced && len(service.Spec.External) == 0:
			return nil, Condition{Programmed, false, addressNotAssigned, fmt.Sprintf(
				"%s waits for a load balancer; in a cluster with none, annotate the Gateway with %s: ClusterIP", ref, annotation.NetworkingServiceType.Name)}
		}
		addresses = append(addresses, addressesOf(service)...)
		ready = ready || len(service.Spec.Selector) > 0 && slices.ContainsFunc(x.around.Selected(r, ref.Namespace, service.Spec.Selector), func(w *config.Workload) bool {
			return w.Spec.Proxy == config.GatewayProxy && !w.Spec.Unready
		})
	}
	for _, wanted := range g.Spec.Addresses {
		got := func(a gatewayv1.GatewayStatusAddress) bool { return a.Value == wanted.Value }
		if typeOf(wanted) == gatewayv1.IPAddressType && wanted.Value != "" && !slices.ContainsFunc(addresses, got) {
			return addresses, Condition{Programmed, false, config.AddressNotUsable, "its Service has not been given the address " + wanted.Value}
		}
	}
	if !ready {
		return addresses, Condition{Programmed, false, pending, "none of its pods is ready"}
	}
	return addresses, holds(Programmed, "its pods take traffic")
}

// addressesOf returns those of a Service outside the cluster or, if it has none, inside.
func addressesOf(service *config.Service) (addresses []gatewayv1.GatewayStatusAddress) {
	values := slices.Clone(service.Spec.External)
	if len(values) == 0 {
		for _, ip := range service.Spec.Addresses {
			values = append(values, ip.String())
		}
		values = append(values, string(config.ServiceHost(service.Name, service.Namespace)))
	}
	for _, value := range values {
		kind := gatewayv1.IPAddressType
		if _, err := netip.ParseAddr(value); err != nil {
			kind = gatewayv1.HostnameAddressType
		}
		addresses = append(addresses, gatewayv1.GatewayStatusAddress{Type: &kind, Value: value})
	}
	return addresses
}
