package decide

import (
	"iter"
	"net/netip"
	"slices"
	"strings"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/message"
)

// Gateway returns what a gateway does with connections to one of its own ports.
func (e *Engine) Gateway(address netip.AddrPort) *Listener {
	l := &Listener{engine: e, address: address}
	for server := range e.servers(address) {
		if len(server.SniHosts) > 0 || server.GetBySni() != nil {
			l.Sniff = SniffHandshake
		}
		if server.GetBySni() != nil {
			l.bySNI = append(l.bySNI, server)
			continue
		}
		c := chain{sniHosts: server.SniHosts, server: server, stream: server.GetStream()}
		if c.stream == nil {
			c.routing = &Routing{port: server.DeclaredPort, group: server.GetVirtualHosts()}
		}
		l.chains = append(l.chains, c)
	}
	return l
}

var wrongServer = Refusal{Status: 421}

// misdirected reports whether a request has come over a connection to one of a gateway's TLS servers,
// though it is for another. Clients of HTTP/2 do that where one certificate covers both, and connect
// anew when told 421. A host that both serve is let be, unless that would pass by a check of clients
// or the other server is isolated.
func (e *Engine) misdirected(hop *Hop, r *message.Request, trace *Trace) bool {
	if hop.Side != Edge || !hop.Secure {
		return false
	}
	name, _ := hostname.SplitAuthority(r.Authority)
	if strings.EqualFold(name, hop.SNI) {
		return false
	}
	server := e.serverFor(hop.Destination, hostname.Name(strings.ToLower(name)))
	if server == nil || server.GetVirtualHosts() == hop.Routing.group {
		return false
	}
	if !server.Isolated && server.Tls.GetClients() == planv1.ServerTLS_ANYONE && e.hostFor(hop.Routing, r.Authority, nil) != nil {
		return false
	}
	if trace != nil {
		trace.Add(server.Origin, "%s of %s has the host %s, but the connection was made to another server", Field(server.Origin), Resource(server.Origin), name)
	}
	return true
}

// serverFor returns the server that would take a handshake for a name, or nil.
func (e *Engine) serverFor(address netip.AddrPort, name hostname.Name) (best *planv1.Server) {
	highest := noFit
	for server := range e.servers(address) {
		c := chain{sniHosts: server.SniHosts}
		if fit := c.sniFit(serverName{sent: name}); fit > highest {
			highest, best = fit, server
		}
	}
	return best
}

// servers yields those that take connections at an address. One that is bound to it shuts out the rest.
func (e *Engine) servers(address netip.AddrPort) iter.Seq[*planv1.Server] {
	return func(yield func(*planv1.Server) bool) {
		for _, listener := range e.Workload().Listeners {
			if listener.Port != uint32(address.Port()) {
				continue
			}
			bound := slices.ContainsFunc(listener.Servers, func(s *planv1.Server) bool { return s.Bind != "" && binds(s.Bind, address.Addr()) })
			for _, server := range listener.Servers {
				if (server.Bind != "") == bound && binds(server.Bind, address.Addr()) && !yield(server) {
					return
				}
			}
		}
	}
}

// binds reports whether something that is bound to an address, or to "" for any, takes connections to ip.
func binds(bind string, ip netip.Addr) bool {
	if bind == "" {
		return true
	}
	bound, err := netip.ParseAddr(bind)
	return err == nil && bound == ip.Unmap()
}
