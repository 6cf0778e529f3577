// Package capture sends a pod's TCP connections through its sidecar or its node's proxy, and is that proxy's
// way to the kernel: it tells where each connection was headed, and dials past the rules.
package capture

import "net/netip"

// Namespace is the path of a network namespace, such as /proc/PID/ns/net.
type Namespace string

// Own is the namespace that the process is in.
const Own Namespace = ""

// The app sees its callers at these addresses, as under Istio. The rules let them pass, which is how
// the sidecar reaches the app without coming back to itself.
var (
	inboundSource4 = netip.MustParseAddr("127.0.0.6")
	inboundSource6 = netip.MustParseAddr("::6")
)

func inboundSourceFor(app netip.Addr) netip.Addr {
	if app.Is4() {
		return inboundSource4
	}
	return inboundSource6
}

// isPodAddress reports whether an interface's address is one by which others can reach the pod.
func isPodAddress(ip netip.Addr) bool { return ip.IsGlobalUnicast() && ip != inboundSource6 }
