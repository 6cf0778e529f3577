package compile

import (
	"cmp"
	"maps"
	"slices"

	networking "istio.io/api/networking/v1alpha3"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/memo"
)

// addInbound describes a sidecar's ports by its Sidecar's ingress listeners or, if there are none, by
// the oldest service that leads to each. sidecar may be nil.
func (c *Compiler) addInbound(r *memo.Reader, w *config.Workload, sidecar *config.Sidecar, workload *planv1.Workload) (findings []config.Finding) {
	modes := c.peerModes(r, w.Namespace, w.Spec.Labels)
	byNumber := map[uint32]*planv1.InboundPort{}
	add := func(port *planv1.InboundPort) {
		if mode := modes.on(port.Number); byNumber[port.Number] == nil {
			port.Mode, port.ModeOrigin = mode.mode, mode.origin
			byNumber[port.Number] = port
		}
	}
	var spec *networking.Sidecar
	if sidecar != nil {
		spec = sidecar.Spec
	}
	mesh, pool := c.index.mesh(r), spec.GetInboundConnectionPool()
	add(&planv1.InboundPort{Carriage: carriage(config.Undeclared, pool, mesh, true)})
	for i, listener := range spec.GetIngress() {
		path, declared := config.Path("spec.ingress").Index(i), config.ParseProtocol(listener.Port.Protocol)
		port := &planv1.InboundPort{Number: listener.Port.Number, Listener: origin(sidecar.Ref, path)}
		port.AppAddress, port.AppPort = appEndpoint(listener.DefaultEndpoint)
		add(port)
		switch settings := (written[*networking.ServerTLSSettings]{listener.Tls, sidecar.Ref, path.Field("tls")}); {
		case listener.Tls.GetMode() == networking.ServerTLSSettings_PASSTHROUGH:
		case port.Mode != planv1.InboundPort_DISABLE:
			findings = append(findings, config.Finding{
				Severity: config.Warning, Reason: config.Unsupported, Object: sidecar.Ref, Field: settings.path,
				Message: "has no effect unless a PeerAuthentication disables mutual TLS on this port",
			})
		default:
			var found []config.Finding
			port.Tls, found = c.serverTLS(r, w.Namespace, settings)
			findings, declared = append(findings, found...), insideTLS(declared)
		}
		port.Protocol, port.Carriage = planProtocol(declared), carriage(declared, cmp.Or(listener.ConnectionPool, pool), mesh, true)
	}
	for _, s := range c.index.servicesOf(r, w) {
		for _, port := range s.ports() {
			if len(spec.GetIngress()) == 0 {
				add(&planv1.InboundPort{
					Number: port.target(w), Protocol: port.protocol, Service: string(s.host), ServicePort: port.number,
					Carriage: carriage(port.declared, pool, mesh, true),
				})
			} else if listed := byNumber[port.target(w)]; listed.GetListener() != nil {
				listed.Service, listed.ServicePort = cmp.Or(listed.Service, string(s.host)), cmp.Or(listed.ServicePort, port.number)
			}
		}
	}
	for number := range modes.ports {
		add(&planv1.InboundPort{Number: number, Carriage: carriage(config.Undeclared, pool, mesh, true)})
	}
	ports := slices.SortedFunc(maps.Values(byNumber), func(a, b *planv1.InboundPort) int { return cmp.Compare(a.Number, b.Number) })
	workload.Inbound, workload.DefaultInbound = ports[1:], ports[0]
	return findings
}

func insideTLS(declared config.Protocol) config.Protocol {
	if declared == config.HTTPS {
		return config.HTTP
	}
	return config.TCP
}

// appEndpoint reads a defaultEndpoint. An empty address is the pod's own, and port 0 the one that was dialled.
func appEndpoint(endpoint string) (address string, port uint32) {
	parsed, ok := config.ParseDefaultEndpoint(endpoint)
	if ok && parsed.Addr().IsLoopback() {
		address = parsed.Addr().String()
	}
	return address, uint32(parsed.Port())
}

// boundPorts returns those of a Sidecar's listeners that have an address of their own. sidecar may be nil.
func (c *Compiler) boundPorts(r *memo.Reader, w *config.Workload, sidecar *config.Sidecar, uncaptured bool) (ports []*planv1.BoundPort) {
	if sidecar == nil {
		return nil
	}
	isDirect := func(mode networking.CaptureMode) bool { return uncaptured || mode == networking.CaptureMode_NONE }
	for i, listener := range sidecar.Spec.Ingress {
		bind, _ := bindAddress(listener.Bind)
		// With the app on the same port, the proxy would take its place and call itself.
		if _, appPort := appEndpoint(listener.DefaultEndpoint); isDirect(listener.CaptureMode) && appPort != 0 && appPort != listener.Port.Number {
			ports = append(ports, &planv1.BoundPort{Origin: origin(sidecar.Ref, config.Path("spec.ingress").Index(i)), Number: listener.Port.Number, Bind: bind, Inbound: true})
		}
	}
	for i, listener := range sidecar.Spec.Egress {
		port := &planv1.BoundPort{
			Origin: origin(sidecar.Ref, config.Path("spec.egress").Index(i)), Number: listener.Port.GetNumber(),
			Captured: !isDirect(listener.CaptureMode), Protocol: planProtocol(config.ParseProtocol(listener.Port.GetProtocol())),
		}
		var isAddress bool
		if port.Bind, isAddress = bindAddress(listener.Bind); listener.Bind == "" && !port.Captured {
			port.Bind = "127.0.0.1"
		}
		if port.Number == 0 || !isAddress || port.Captured && port.Bind == "" {
			continue
		}
		if port.Protocol != planv1.Protocol_PROTOCOL_HTTP {
			port.Hosts = c.importedOn(r, scopeOf(w, sidecar), port.Number)
		}
		ports = append(ports, port)
	}
	return ports
}

// importedOn returns the services that a scope has on a port, in order of precedence.
func (c *Compiler) importedOn(r *memo.Reader, s scope, port uint32) (hosts []string) {
	var ranks []rank
	for _, host := range c.reach.Get(r, s).hosts {
		if o := c.offer.Get(r, scoped[hostname.Name]{s, host}); o.port(port) != nil {
			ranks = append(ranks, o.rank)
		}
	}
	for _, rank := range slices.SortedFunc(slices.Values(ranks), rank.compare) {
		hosts = append(hosts, string(rank.host))
	}
	return hosts
}
