package config

import (
	"slices"
	"strings"
)

// Protocol is one of the protocols that Istio knows by name, in lower case.
type Protocol string

// The protocols that code names.
const (
	// Undeclared is for a port whose protocol is found from its traffic.
	Undeclared Protocol = ""
	HTTP       Protocol = "http"
	HTTP2      Protocol = "http2"
	GRPC       Protocol = "grpc"
	GRPCWeb    Protocol = "grpc-web"
	HTTPS      Protocol = "https"
	TLS        Protocol = "tls"
	TCP        Protocol = "tcp"
	UDP        Protocol = "udp"
)

// ParseProtocol reads a name in any case. An unknown one is Undeclared.
func ParseProtocol(name string) Protocol {
	p := Protocol(strings.ToLower(name))
	if p.IsHTTP() || p.IsTLS() || slices.Contains([]Protocol{TCP, UDP, "mongo", "mysql", "redis"}, p) {
		return p
	}
	return Undeclared
}

// IsHTTP reports whether p is HTTP of some version, in plain text.
func (p Protocol) IsHTTP() bool {
	return p == HTTP || p.IsHTTP2() || p == "http_proxy"
}

// IsHTTP2 reports whether p is HTTP/2 in plain text. As in Istio, gRPC-Web counts.
func (p Protocol) IsHTTP2() bool { return p == HTTP2 || p == GRPC || p == GRPCWeb }

// IsTLS reports whether p starts with a TLS handshake.
func (p Protocol) IsTLS() bool { return p == HTTPS || p == TLS }

// Protocol returns what the port declares by its appProtocol or, failing that, the start of its name.
func (p ServicePort) Protocol() Protocol {
	name := p.Name
	switch p.AppProtocol {
	case "":
	case "kubernetes.io/h2c":
		return HTTP2
	case "kubernetes.io/ws":
		return HTTP
	case "kubernetes.io/wss":
		return HTTPS
	default:
		name = p.AppProtocol
	}
	if strings.HasPrefix(strings.ToLower(name), string(GRPCWeb)) {
		return GRPCWeb
	}
	prefix, _, _ := strings.Cut(name, "-")
	const smtp, dns, mysql, mongo = 25, 53, 3306, 27017
	if protocol := ParseProtocol(prefix); protocol != Undeclared || !slices.Contains([]uint32{smtp, dns, mysql, mongo}, p.Number) {
		return protocol
	}
	return TCP // these would hang if their traffic were sniffed
}
