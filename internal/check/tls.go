package check

import (
	"net/netip"
	"slices"
	"strconv"

	"istio.io/api/annotation"
	networking "istio.io/api/networking/v1alpha3"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/compile"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/plan"
)

// clientTLS returns what a DestinationRule asks for on a port, or nil.
func clientTLS(subset *planv1.Subset, port uint32) *planv1.ClientTLS {
	if i := slices.IndexFunc(subset.Ports, func(p *planv1.PortPolicy) bool { return p.Port == port }); i >= 0 {
		return subset.Ports[i].Tls
	}
	return nil
}

// checkTLS holds what callers send against what receivers take: for each Service as its own namespace
// calls it, and for each host as the namespace of a DestinationRule does.
func (c *checker) checkTLS() {
	rules := accepted[*config.DestinationRule](c)
	hasPolicy := func(rule *config.DestinationRule) bool {
		return rule.Spec.TrafficPolicy != nil || slices.ContainsFunc(rule.Spec.Subsets, func(s *networking.Subset) bool { return s.TrafficPolicy != nil })
	}
	if !slices.ContainsFunc(rules, hasPolicy) && !c.inventory.has(config.KindPeerAuthentication) && !c.inventory.has(config.KindBackendTLSPolicy) {
		return // the defaults agree
	}
	seen := map[*planv1.Destination]bool{nil: true}
	check := func(viewer string, host hostname.Name) {
		if d := c.Destination(viewer, host); !seen[d] {
			seen[d] = true
			c.checkHops(d)
		}
	}
	for _, service := range accepted[*config.Service](c) {
		check(service.Namespace, config.ServiceHost(service.Name, service.Namespace))
	}
	for _, rule := range rules {
		check(rule.Namespace, config.FullHost(rule.Spec.Host, rule.Namespace))
	}
}

func (c *checker) checkHops(d *planv1.Destination) {
	all := c.Endpoints(d)
	for _, endpoint := range all.Endpoints {
		ip, _ := netip.ParseAddr(endpoint.Address)
		w := c.cluster.WorkloadAt(ip)
		if w == nil || w.Spec.Proxy == config.GatewayProxy {
			continue
		}
		for _, variant := range d.Variants {
			for _, subset := range variant.Subsets {
				if !plan.Selects(subset.Labels, endpoint.Labels) {
					continue
				}
				for _, port := range endpoint.Ports {
					settings := clientTLS(subset, port.ServicePort)
					if speech, sends := speechOf(settings, d, all, endpoint, port); sends {
						c.checkHop(d, settings, speech, w, port.TargetPort)
					}
				}
			}
		}
	}
}

// speechOf returns what a caller's proxy opens a connection with. Plain text of any kind counts as HTTP.
func speechOf(settings *planv1.ClientTLS, d *planv1.Destination, all *planv1.Endpoints, endpoint *planv1.Endpoint, port *planv1.EndpointPort) (decide.Speech, bool) {
	var mutual bool
	switch mode := settings.GetMode(); {
	case mode == planv1.ClientTLS_REFUSE:
		return decide.HTTP, false
	case mode == planv1.ClientTLS_SIMPLE:
		return decide.TLS, true
	case mode == planv1.ClientTLS_MESH || mode == planv1.ClientTLS_PLAIN:
		mutual = mode == planv1.ClientTLS_MESH
	case d.KeepAddress:
		mutual = all.KeptAddressMtls
	default:
		mutual = mode == planv1.ClientTLS_AUTO && port.Mtls || mode == planv1.ClientTLS_AUTO_EAGER && endpoint.EagerMtls
	}
	if mutual {
		return decide.MeshTLS, true
	}
	return decide.HTTP, true
}

func (c *checker) checkHop(d *planv1.Destination, settings *planv1.ClientTLS, speech decide.Speech, w *config.Workload, port uint32) {
	automatic := "remove tls, and callers choose what each workload takes"
	if settings.GetBackend() != nil {
		automatic = "remove this policy, and callers choose what each workload takes"
	}
	receiver := c.proxyOf[w.Ref]
	if receiver == nil {
		// Nothing says whether a WorkloadEntry's machine runs a proxy.
		if speech == decide.MeshTLS && settings != nil && w.Kind != config.KindWorkloadEntry {
			c.report(placeOf(settings.Origin), problemf(config.TLSMismatch, "callers use mutual TLS, which %s has no sidecar to answer", compile.OwnerID(w)).
				mendf("%s", automatic).see(place{object: w.Ref}.related("this has no sidecar")))
		}
		return
	}
	in := c.inboundPort(receiver, port)
	if w.Spec.IsProxyless() {
		c.checkProxylessHop(d, settings, speech, w, in)
		return
	}
	c.checkProxylessCallers(settings, w, in)
	if (decide.Inbound{InboundPort: in}).Accepts(speech, nil) ||
		slices.Contains(config.SplitList(w.Spec.Annotations[annotation.SidecarTrafficExcludeInboundPorts.Name]), strconv.Itoa(int(port))) {
		return
	}
	sent := map[decide.Speech]string{decide.MeshTLS: "use mutual TLS", decide.TLS: "start TLS of their own", decide.HTTP: "send plain text"}[speech]
	server := placeOf(in.ModeOrigin)
	switch {
	case speech == decide.TLS && in.Mode != planv1.InboundPort_STRICT:
		c.report(placeOf(settings.GetOrigin()), problemf(config.TLSMismatch, "callers %s, but port %d of %s is declared as HTTP", sent, port, compile.OwnerID(w)).
			mendf("%s; or declare the port as HTTPS if the app ends TLS", automatic).see(placeOf(d.Service).below("spec").below("ports").related("the port is declared here")))
	case settings != nil:
		c.report(placeOf(settings.Origin), problemf(config.TLSMismatch, "callers %s, which port %d of %s refuses: %s is %s", sent, port, compile.OwnerID(w), server.object, in.Mode).
			mendf("%s", automatic).see(server.related("the server's mode is set here")))
	default:
		c.report(server, problemf(config.TLSMismatch, "port %d of %s is %s, but callers of %s %s: automatic mutual TLS does not follow this setting here", port, compile.OwnerID(w), in.Mode, d.Host, sent).
			mendf("set tls.mode in a DestinationRule for %s", d.Host))
	}
}
