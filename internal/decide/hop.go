package decide

import (
	"crypto/tls"
	"net/netip"
	"slices"
	"strings"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/message"
)

// Side is the part that a proxy plays for a connection.
type Side uint8

// The sides.
const (
	// Leaving is a sidecar with a connection from its own app.
	Leaving Side = iota
	// Arriving is a sidecar with a connection to its app.
	Arriving
	// Edge is a gateway.
	Edge
)

// Hop is one connection on which requests arrive at a proxy.
type Hop struct {
	Connection
	Side    Side
	Routing Routing
	// Secure is set where a gateway has ended TLS.
	Secure bool
	// ClientCert describes the peer's certificate to the app, under mutual TLS.
	ClientCert string
	// Topology is nil but at a gateway that has been told what stands in front of it.
	Topology *planv1.Topology
	// Relayed is the client that a header of the PROXY protocol has named, if one has.
	Relayed netip.Addr
	// SourcePort is 0 where it is not known. TLS is nil unless a gateway has ended that.
	SourcePort uint16
	TLS        *tls.ConnectionState

	// keepsTokens is set where the same rules will verify them again further on.
	keepsTokens bool
}

const (
	protoHeader     = "x-forwarded-proto"
	forwardedHeader = "x-forwarded-for"
)

// ClientAddress returns the address of the original client, as far as this proxy has reason to believe
// it. r has been through vouch, or is nil for a connection that is not HTTP.
func (h *Hop) ClientAddress(r *message.Request) netip.Addr {
	if r != nil {
		// The last entry is the one that the nearest gateway vouches for. Each trusted proxy vouches for one more.
		forwarded, _ := r.Header.Get(forwardedHeader)
		if ip, ok := addressFromEnd(forwarded, h.Topology.GetTrustedProxies()); ok {
			return ip
		}
	}
	return h.nearestClient()
}

// Client is [Hop.ClientAddress] with a port. That is 0 for a client further off, as nobody tells its port.
func (h *Hop) Client(r *message.Request) netip.AddrPort {
	ip := h.ClientAddress(r)
	if ip == h.Source {
		return netip.AddrPortFrom(ip, h.SourcePort)
	}
	return netip.AddrPortFrom(ip, 0)
}

func (h *Hop) nearestClient() netip.Addr {
	if h.Relayed.IsValid() {
		return h.Relayed
	}
	return h.Source
}

// addressFromEnd returns the entry of a list that has skip others after it.
func addressFromEnd(list string, skip uint32) (netip.Addr, bool) {
	for range skip {
		comma := strings.LastIndexByte(list, ',')
		if comma < 0 {
			return netip.Addr{}, false
		}
		list = list[:comma]
	}
	entry := strings.TrimSpace(list[strings.LastIndexByte(list, ',')+1:])
	if entry == "" {
		return netip.Addr{}, false // without the cost of an error
	}
	ip, err := netip.ParseAddr(entry)
	return ip.Unmap().WithZone(""), err == nil
}

// vouch removes what the sender has no standing to claim, and adds what this proxy knows. Only
// mutual TLS and a gateway's topology earn trust. A private address earns none.
func (h *Hop) vouch(r *message.Request) {
	if r.URLHost != "" {
		r.Authority, r.URLHost = r.URLHost, ""
	}
	if h.Side == Edge || h.Side == Arriving && h.Peer.Principal == "" {
		r.Header = slices.DeleteFunc(r.Header, func(f message.Field) bool {
			return len(f.Name) > len(message.InternalPrefix) && strings.EqualFold(f.Name[:len(message.InternalPrefix)], message.InternalPrefix)
		})
	}
	h.vouchForCertificate(&r.Header)

	proto, claimed := r.Header.Get(protoHeader)
	believed := claimed && (h.Side != Edge || h.Topology.GetTrustedProxies() > 0)
	if r.Scheme = "http"; believed && proto == "https" || h.Secure && (!believed || proto != "http") {
		r.Scheme = "https"
	}
	if !believed {
		r.Header.Set(protoHeader, r.Scheme)
	}
	if h.Side != Edge {
		return
	}
	nearest := h.nearestClient().String()
	forwarded, client := nearest, nearest
	if earlier, ok := r.Header.Get(forwardedHeader); ok {
		forwarded = earlier + "," + nearest
		if skip := h.Topology.GetTrustedProxies(); skip > 0 {
			if ip, ok := addressFromEnd(forwarded, skip); ok {
				client = ip.String()
			}
		}
	}
	r.Header.Add("x-envoy-external-address", client)
	r.Header.Set(forwardedHeader, forwarded)
}

func (h *Hop) vouchForCertificate(header *message.Header) {
	mode := planv1.Topology_APPEND_FORWARD
	if h.Side == Edge {
		mode = h.Topology.GetClientCert()
	}
	switch proved := h.ClientCert != "" || h.Peer.Principal != ""; {
	case mode == planv1.Topology_ALWAYS_FORWARD_ONLY, proved && mode == planv1.Topology_FORWARD_ONLY:
	case !proved || mode == planv1.Topology_SANITIZE:
		header.Delete(message.ClientCertHeader)
	default:
		value := h.ClientCert
		if earlier, ok := header.Get(message.ClientCertHeader); ok && mode == planv1.Topology_APPEND_FORWARD {
			value = earlier + "," + value
		}
		header.Set(message.ClientCertHeader, value)
	}
}
