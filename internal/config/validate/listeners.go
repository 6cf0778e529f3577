package validate

import (
	"net"
	"slices"
	"strconv"
	"strings"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/clewmesh/clew/internal/config"
)

func (c *checker) gateway(gateway *networking.Gateway) {
	if isObjectName(c.meta.Name) {
		c.require(isLabel(c.meta.Name), "metadata.name", "a Gateway's name must be at most 63 letters, digits and -, with no dots")
	}
	c.require(len(gateway.Servers) > 0, "spec.servers", "is required")
	listedHosts(c, gateway.Servers, "spec.servers")
	var names distinct[string]
	for i, server := range gateway.Servers {
		path := config.Path("spec.servers").Index(i)
		c.serverHosts(server.Hosts, path.Field("hosts"))
		c.serverTLS(server.Tls, path.Field("tls"))
		if at := path.Field("port"); c.require(server.Port != nil, at, "is required") {
			c.serverPort(server, path)
			if name := server.Port.Name; c.require(name != "", at.Field("name"), "is required") {
				c.require(names.add(name), at.Field("name"), "an earlier server's port is also named %q", name)
			}
		}
	}
}

func (c *checker) serverPort(server *networking.Server, path config.Path) {
	port, at := server.Port, path.Field("port")
	if isSocket(server.Bind) {
		c.socket(server.Bind, path.Field("bind"))
		c.require(port.Number == 0, at.Field("number"), "must be 0 where bind is a Unix socket")
	} else {
		c.bind(server.Bind, path.Field("bind"))
		c.port(port.Number, at.Field("number"))
	}
	c.require(port.TargetPort == 0, at.Field("targetPort"), "has no meaning in a Gateway") //nolint:staticcheck // deprecated, and so refused
	if !c.require(port.Protocol != "", at.Field("protocol"), "is required") || !c.protocol(port.Protocol, at.Field("protocol")) {
		return
	}
	switch protocol, tls := config.ParseProtocol(port.Protocol), server.Tls; {
	case protocol.IsTLS():
		c.require(tls != nil, path.Field("tls"), "is required for HTTPS and TLS")
	case tls == nil:
	case protocol.IsHTTP():
		c.require(!endsTLS(tls) && tls.ServerCertificate+tls.PrivateKey+tls.CaCertificates == "", path.Field("tls"), "can hold only httpsRedirect on a plain HTTP port")
	default:
		c.fail(path.Field("tls"), "is only for HTTPS and TLS")
	}
}

func (c *checker) serverHosts(hosts []string, path config.Path) {
	c.require(len(hosts) > 0, path, "is required")
	for i, host := range hosts {
		namespace, name, scoped := strings.Cut(host, "/")
		if !scoped {
			namespace, name = "*", host
		}
		// Istio asks for a dot even in an address.
		if c.hostNamespace(namespace, host, path.Index(i)) && (!isAddress(name) || !strings.Contains(name, ".")) {
			c.fullHost(name, path.Index(i))
		}
	}
}

func (c *checker) egressHosts(hosts []string, path config.Path) {
	c.require(len(hosts) > 0, path, "is required")
	for i, host := range hosts {
		namespace, name, scoped := strings.Cut(host, "/")
		if c.require(scoped, path.Index(i), `%q must be of the form "namespace/host"`, host) &&
			(namespace == "~" || c.hostNamespace(strings.TrimPrefix(namespace, "~"), host, path.Index(i))) {
			c.fullHost(name, path.Index(i))
		}
	}
}

func (c *checker) hostNamespace(namespace, host string, path config.Path) bool {
	return c.require(namespace == "*" || namespace == "." || isLabel(namespace), path, `%q must have "*", "." or a namespace before its slash`, host)
}

// fullHost takes "*", or a name with a dot whose wildcard, if any, is a whole label.
func (c *checker) fullHost(host string, path config.Path) {
	if host != "*" && c.host(host, path) && c.require(strings.Contains(host, "."), path, "%q is a short name; give the full one, with its dots", host) {
		c.require(host[0] != '*' || host[1] == '.', path, `%q can have a wildcard only as "*." at its start`, host)
	}
}

func (c *checker) sidecar(sidecar *networking.Sidecar) {
	c.workloadSelector(sidecar.WorkloadSelector)
	c.require(len(sidecar.Ingress)+len(sidecar.Egress) > 0 || sidecar.OutboundTrafficPolicy != nil || sidecar.InboundConnectionPool != nil,
		config.Spec, "needs ingress, egress, outboundTrafficPolicy or inboundConnectionPool")
	c.poolSettings(sidecar.InboundConnectionPool, "spec.inboundConnectionPool")
	var inbound distinct[uint32]
	for i, ingress := range sidecar.Ingress {
		if path := config.Path("spec.ingress").Index(i); c.require(ingress.Port != nil, path.Field("port"), "is required") {
			c.sidecarPort(ingress.Port, &inbound, path.Field("port"))
			c.ingressListener(ingress, path)
		}
	}
	c.egressListeners(sidecar.Egress)
	if proxy := sidecar.OutboundTrafficPolicy.GetEgressProxy(); proxy != nil {
		const path config.Path = "spec.outboundTrafficPolicy.egressProxy"
		c.require(sidecar.OutboundTrafficPolicy.Mode == networking.OutboundTrafficPolicy_ALLOW_ANY, path, "is only for the mode ALLOW_ANY")
		c.require(proxy.Port != nil, path.Field("port"), "is required")
		if c.require(proxy.Host == "" || isDomain(proxy.Host), path.Field("host"), "%q is not a host name without a wildcard", proxy.Host) {
			c.destination(proxy, path)
		}
	}
}

func (c *checker) sidecarPort(port *networking.SidecarPort, taken *distinct[uint32], path config.Path) {
	if port.Name != "" {
		c.label(port.Name, path.Field("name"))
	}
	c.protocol(port.Protocol, path.Field("protocol"))
	c.require(port.TargetPort == 0, path.Field("targetPort"), "has no meaning in a Sidecar") //nolint:staticcheck // deprecated, and so refused
	c.require(port.Number == 0 || taken.add(port.Number), path.Field("number"), "port %d is listed twice", port.Number)
}

func (c *checker) egressListeners(listeners []*networking.IstioEgressListener) {
	c.maxEntries(len(listeners), maxEgressListeners, "spec.egress")
	listedHosts(c, listeners, "spec.egress")
	var ports distinct[uint32]
	var sockets distinct[string]
	for i, egress := range listeners {
		path := config.Path("spec.egress").Index(i)
		c.egressHosts(egress.Hosts, path.Field("hosts"))
		if egress.Port == nil {
			c.require(i == len(listeners)-1, path, "only the last egress listener may have no port")
			continue
		}
		c.sidecarPort(egress.Port, &ports, path.Field("port"))
		if bind := path.Field("bind"); egress.Port.Number != 0 {
			c.port(egress.Port.Number, path.Field("port").Field("number"))
			c.bind(egress.Bind, bind)
		} else if c.require(isSocket(egress.Bind), path.Field("port").Field("number"), "is required, except where bind is a Unix socket") {
			c.socket(egress.Bind, bind)
			c.require(sockets.add(egress.Bind), bind, "%q is listed twice", egress.Bind)
			c.require(egress.CaptureMode != networking.CaptureMode_IPTABLES, path.Field("captureMode"), "must be DEFAULT or NONE for a Unix socket")
		}
	}
}

func (c *checker) ingressListener(ingress *networking.IstioIngressListener, path config.Path) {
	c.port(ingress.Port.Number, path.Field("port").Field("number"))
	c.bind(ingress.Bind, path.Field("bind"))
	c.poolSettings(ingress.ConnectionPool, path.Field("connectionPool"))
	if endpoint, at := ingress.DefaultEndpoint, path.Field("defaultEndpoint"); isSocket(endpoint) {
		c.socket(endpoint, at)
	} else if endpoint != "" {
		c.require(isLocalEndpoint(endpoint), at, "%q must be a port at 127.0.0.1, 0.0.0.0, [::1] or [::], as in 127.0.0.1:8080", endpoint)
	}
	if tls, at := ingress.Tls, path.Field("tls"); tls != nil {
		c.serverTLS(tls, at)
		c.require(config.ParseProtocol(ingress.Port.Protocol).IsTLS(), at, "is only for HTTPS and TLS")
		c.require(tls.Mode != networking.ServerTLSSettings_ISTIO_MUTUAL && tls.Mode != networking.ServerTLSSettings_AUTO_PASSTHROUGH, at.Field("mode"), "cannot be %s in a Sidecar", tls.Mode)
		c.require(!tls.HttpsRedirect && tls.CredentialName == "" && len(tls.SubjectAltNames)+len(tls.CredentialNames)+len(tls.TlsCertificates) == 0, at,
			"takes none of httpsRedirect, subjectAltNames, credentialName, credentialNames and tlsCertificates in a Sidecar")
	}
}

func isLocalEndpoint(endpoint string) bool {
	host, digits, _ := net.SplitHostPort(endpoint) // a failure leaves no port
	port, _ := strconv.Atoi(digits)
	return port > 0 && port <= maxPort && slices.Contains([]string{"", "127.0.0.1", "0.0.0.0", "::1", "::"}, host)
}
