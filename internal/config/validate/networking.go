package validate

import (
	"net/netip"
	"strings"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/clewmesh/clew/internal/config"
)

func (c *checker) gateway(gateway *networking.Gateway) {
	c.require(len(gateway.Servers) > 0, "spec.servers", "is required")
	for i, server := range gateway.Servers {
		path := config.Path("spec.servers").Index(i)
		c.scopedHosts(server.Hosts, false, path.Field("hosts"))
		if !c.require(server.Port != nil, path.Field("port"), "is required") {
			continue
		}
		if !strings.HasPrefix(server.Bind, "unix://") {
			c.port(server.Port.Number, path.Field("port").Field("number"))
			c.bind(server.Bind, path.Field("bind"))
		}
		c.serverTLS(server.Tls, path.Field("tls"))
		c.require(server.Port.Name != "", path.Field("port").Field("name"), "is required")
		switch protocol, tls := config.ParseProtocol(server.Port.Protocol), path.Field("tls"); {
		case protocol == config.Undeclared:
			c.require(false, path.Field("port").Field("protocol"), "%q is not one of HTTP, HTTPS, HTTP2, GRPC, GRPC-WEB, TCP, TLS, MONGO", server.Port.Protocol)
		case protocol.IsTLS():
			c.require(server.Tls != nil, tls, "is required for HTTPS and TLS")
		case protocol.IsHTTP():
			c.require(server.Tls.GetMode() == networking.ServerTLSSettings_PASSTHROUGH, tls, "can hold only httpsRedirect on a plain HTTP port")
		default:
			c.require(server.Tls == nil, tls, "is only for HTTPS and TLS")
		}
	}
}

// scopedHosts takes hosts of the form "namespace/name".
func (c *checker) scopedHosts(hosts []string, needNamespace bool, path config.Path) {
	c.require(len(hosts) > 0, path, "is required")
	for i, host := range hosts {
		_, name, scoped := strings.Cut(host, "/")
		if !scoped {
			name = host
		}
		if c.require(scoped || !needNamespace, path.Index(i), `%q must be of the form "namespace/host"`, host) {
			c.host(name, path.Index(i))
		}
	}
}

func (c *checker) sidecar(sidecar *networking.Sidecar) {
	c.selector(sidecar.WorkloadSelector.GetLabels(), "spec.workloadSelector.labels")
	taken := map[uint32]bool{}
	listenerPort := func(port *networking.SidecarPort, path config.Path) {
		c.require(port.TargetPort == 0, path.Field("targetPort"), "has no meaning in a Sidecar") //nolint:staticcheck // deprecated, and so refused
		c.require(port.Protocol == "" || config.ParseProtocol(port.Protocol) != config.Undeclared, path.Field("protocol"), "%q is not a protocol", port.Protocol)
		c.require(port.Number == 0 || !taken[port.Number], path.Field("number"), "port %d is listed twice", port.Number)
		taken[port.Number] = true
	}
	for i, ingress := range sidecar.Ingress {
		if path := config.Path("spec.ingress").Index(i); c.require(ingress.Port != nil, path.Field("port"), "is required") {
			listenerPort(ingress.Port, path.Field("port"))
			c.ingressListener(ingress, path)
		}
	}
	clear(taken)
	for i, egress := range sidecar.Egress {
		path := config.Path("spec.egress").Index(i)
		c.scopedHosts(egress.Hosts, true, path.Field("hosts"))
		c.optionalPort(egress.Port.GetNumber(), path.Field("port"))
		c.require(egress.Port != nil || i == len(sidecar.Egress)-1, path, "only the last egress listener may have no port")
		if egress.Port != nil {
			listenerPort(egress.Port, path.Field("port"))
		}
		if egress.Port.GetNumber() != 0 {
			c.bind(egress.Bind, path.Field("bind"))
		}
	}
}

func (c *checker) ingressListener(ingress *networking.IstioIngressListener, path config.Path) {
	c.port(ingress.Port.Number, path.Field("port").Field("number"))
	c.bind(ingress.Bind, path.Field("bind"))
	_, ok := config.ParseDefaultEndpoint(ingress.DefaultEndpoint)
	c.require(ok || ingress.DefaultEndpoint == "" || strings.HasPrefix(ingress.DefaultEndpoint, unixPrefix), path.Field("defaultEndpoint"),
		"%q must be a port at 127.0.0.1, 0.0.0.0, [::1] or [::], as in 127.0.0.1:8080", ingress.DefaultEndpoint)
	if tls, at := ingress.Tls, path.Field("tls"); tls != nil {
		c.serverTLS(tls, at)
		c.require(config.ParseProtocol(ingress.Port.Protocol).IsTLS(), at, "is only for HTTPS and TLS")
		c.require(tls.Mode != networking.ServerTLSSettings_ISTIO_MUTUAL && tls.Mode != networking.ServerTLSSettings_AUTO_PASSTHROUGH, at.Field("mode"), "cannot be %s in a Sidecar", tls.Mode)
		c.require(!tls.HttpsRedirect && tls.CredentialName == "" && len(tls.SubjectAltNames)+len(tls.CredentialNames)+len(tls.TlsCertificates) == 0, at,
			"takes none of httpsRedirect, subjectAltNames, credentialName, credentialNames and tlsCertificates in a Sidecar")
	}
}

func (c *checker) serviceEntry(entry *networking.ServiceEntry) {
	c.require(len(entry.Hosts) > 0, "spec.hosts", "is required")
	for i, host := range entry.Hosts {
		c.host(host, config.Path("spec.hosts").Index(i))
		c.require(host != "*", config.Path("spec.hosts").Index(i), `cannot be "*"`)
	}
	c.subnets(entry.Addresses, "spec.addresses")
	c.exportTo(entry.ExportTo, true)
	c.selector(entry.WorkloadSelector.GetLabels(), "spec.workloadSelector.labels")
	taken := map[uint32]bool{}
	for i, port := range entry.Ports {
		path := config.Path("spec.ports").Index(i)
		c.port(port.Number, path.Field("number"))
		c.optionalPort(port.TargetPort, path.Field("targetPort"))
		c.require(!taken[port.Number], path.Field("number"), "port %d is listed twice", port.Number)
		c.require(port.Protocol == "" || config.ParseProtocol(port.Protocol) != config.Undeclared, path.Field("protocol"), "%q is not a protocol", port.Protocol)
		taken[port.Number] = true
	}
	if len(entry.Endpoints) > 0 {
		c.require(entry.WorkloadSelector == nil, "spec.endpoints", "cannot be set together with workloadSelector")
		c.require(entry.Resolution != networking.ServiceEntry_NONE, "spec.endpoints", "need resolution STATIC or DNS")
	}
	for i, endpoint := range entry.Endpoints {
		path := config.Path("spec.endpoints").Index(i)
		c.workloadEntry(endpoint, path)
		_, err := netip.ParseAddr(endpoint.Address)
		c.require(entry.Resolution != networking.ServiceEntry_STATIC || err == nil || !hostPattern.MatchString(endpoint.Address),
			path.Field("address"), "%q must be an IP address under resolution STATIC", endpoint.Address)
	}
}

func (c *checker) workloadEntry(entry *networking.WorkloadEntry, path config.Path) {
	if !strings.HasPrefix(entry.Address, "unix://") && (entry.Address != "" || entry.Network == "") {
		c.host(entry.Address, path.Field("address"))
	}
	for name, port := range entry.Ports {
		c.port(port, path.Field("ports").Field(name))
	}
}
