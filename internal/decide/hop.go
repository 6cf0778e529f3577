package decide

import (
	"slices"
	"strings"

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
}

const (
	clientCertHeader = "x-forwarded-client-cert"
	protoHeader      = "x-forwarded-proto"
	forwardedHeader  = "x-forwarded-for"
	internalPrefix   = "x-envoy-"
)

// vouch removes what the sender has no standing to claim, and adds what this proxy knows. Only
// mutual TLS earns trust. A private address earns none.
func (h *Hop) vouch(r *message.Request) {
	if r.URLHost != "" {
		r.Authority, r.URLHost = r.URLHost, ""
	}
	proved := h.Peer.Principal != ""
	if !proved {
		r.Header = slices.DeleteFunc(r.Header, func(f message.Field) bool {
			internal := len(f.Name) > len(internalPrefix) && strings.EqualFold(f.Name[:len(internalPrefix)], internalPrefix)
			return internal && h.Side != Leaving || f.Is(clientCertHeader)
		})
	} else if earlier, ok := r.Header.Get(clientCertHeader); ok {
		r.Header.Set(clientCertHeader, earlier+","+h.ClientCert)
	} else {
		r.Header.Add(clientCertHeader, h.ClientCert)
	}

	proto, claimed := r.Header.Get(protoHeader)
	if r.Scheme = "http"; h.Secure || h.Side != Edge && proto == "https" {
		r.Scheme = "https"
	}
	if h.Side != Edge {
		if !claimed {
			r.Header.Add(protoHeader, r.Scheme)
		}
		return
	}
	r.Header.Set(protoHeader, r.Scheme)
	source := h.Source.String()
	r.Header.Add("x-envoy-external-address", source)
	if earlier, ok := r.Header.Get(forwardedHeader); ok {
		source = earlier + "," + source
	}
	r.Header.Set(forwardedHeader, source)
}
