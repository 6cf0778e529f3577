package config

import (
	"net/netip"
	"strconv"
	"strings"

	meshv1 "istio.io/api/mesh/v1alpha1"
)

// The keys of proxyMetadata that Clew reads.
const (
	DNSCaptureKey = "ISTIO_META_DNS_CAPTURE"
	// DNSAllocationKey asks for what is now always done.
	DNSAllocationKey = "ISTIO_META_DNS_AUTO_ALLOCATE"
	// SignerKey names the outside CA that signs for a proxy, within the control plane's domain of signers.
	SignerKey = "ISTIO_META_CERT_SIGNER"
)

// CapturesDNS reports whether a pod's own settings, or else the mesh's, turn DNS capture on. Either may be nil.
func CapturesDNS(own, mesh *meshv1.ProxyConfig) bool {
	text, set := own.GetProxyMetadata()[DNSCaptureKey]
	if !set {
		text = mesh.GetProxyMetadata()[DNSCaptureKey]
	}
	on, _ := strconv.ParseBool(text) // anything else is off
	return on
}

// ParseDefaultEndpoint reads that of a Sidecar's ingress listener, unless it is a Unix socket. Its
// address is localhost, or unspecified for the pod's own.
func ParseDefaultEndpoint(text string) (netip.AddrPort, bool) {
	if strings.HasPrefix(text, ":") {
		text = "0.0.0.0" + text
	}
	endpoint, err := netip.ParseAddrPort(text)
	ip := endpoint.Addr()
	if err != nil || endpoint.Port() == 0 || !ip.IsUnspecified() && ip != netip.IPv6Loopback() && ip != netip.AddrFrom4([4]byte{127, 0, 0, 1}) {
		return netip.AddrPort{}, false
	}
	return endpoint, true
}
