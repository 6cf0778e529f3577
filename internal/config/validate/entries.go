package validate

import (
	"slices"
	"strings"

	"istio.io/api/label"
	networking "istio.io/api/networking/v1alpha3"

	"github.com/clewmesh/clew/internal/config"
)

func (c *checker) serviceEntry(entry *networking.ServiceEntry) {
	c.entryHosts(entry)
	c.entryPorts(entry)
	c.entryEndpoints(entry)
	c.entryCopies(entry)
	c.exportTo(entry.ExportTo, true)
	c.workloadSelector(entry.WorkloadSelector)

	const addresses config.Path = "spec.addresses"
	c.subnets(entry.Addresses, addresses)
	c.maxEntries(len(entry.Addresses), 256, addresses)
	for i, address := range entry.Addresses {
		c.maxLength(address, 64, addresses.Index(i))
		c.require(!strings.Contains(address, "/") || entry.Resolution == networking.ServiceEntry_NONE || entry.Resolution == networking.ServiceEntry_STATIC,
			addresses.Index(i), "a range needs resolution NONE or STATIC")
	}
	if entry.Resolution == networking.ServiceEntry_DYNAMIC_DNS {
		c.require(len(entry.Addresses) == 0, addresses, "cannot be set under resolution DYNAMIC_DNS")
		c.require(len(entry.Endpoints) == 0, "spec.endpoints", "cannot be set under resolution DYNAMIC_DNS")
		waypoint := c.meta.Labels[label.IoIstioUseWaypoint.Name]
		c.require(entry.Location != networking.ServiceEntry_MESH_INTERNAL || waypoint == "" || strings.EqualFold(waypoint, "none"),
			"spec.location", "cannot be MESH_INTERNAL under resolution DYNAMIC_DNS with a waypoint")
	}
}

func looksUp(entry *networking.ServiceEntry) bool {
	return entry.Resolution == networking.ServiceEntry_DNS || entry.Resolution == networking.ServiceEntry_DNS_ROUND_ROBIN
}

func (c *checker) entryHosts(entry *networking.ServiceEntry) {
	const hosts config.Path = "spec.hosts"
	c.require(len(entry.Hosts) > 0, hosts, "is required")
	c.maxEntries(len(entry.Hosts), 256, hosts)
	for i, host := range entry.Hosts {
		switch path := hosts.Index(i); {
		case !c.host(host, path) || !c.require(host != "*", path, `cannot be "*"`):
		case entry.Resolution == networking.ServiceEntry_DYNAMIC_DNS:
			c.require(host[0] == '*', path, "%q must start with a wildcard under resolution DYNAMIC_DNS", host)
		case looksUp(entry) && len(entry.Endpoints) == 0:
			c.require(isDomain(host), path, "%q cannot be looked up in DNS; list endpoints, or use resolution NONE", host)
		}
	}
}

func (c *checker) entryPorts(entry *networking.ServiceEntry) {
	const ports config.Path = "spec.ports"
	c.maxEntries(len(entry.Ports), 256, ports)
	var numbers distinct[uint32]
	var names distinct[string]
	for i, port := range entry.Ports {
		path := ports.Index(i)
		c.port(port.Number, path.Field("number"))
		c.optionalPort(port.TargetPort, path.Field("targetPort"))
		c.label(port.Name, path.Field("name"))
		c.require(numbers.add(port.Number), path.Field("number"), "port %d is listed twice", port.Number)
		c.require(port.Name == "" || names.add(port.Name), path.Field("name"), "an earlier port is also named %q", port.Name)
		switch protocol, at := config.ParseProtocol(port.Protocol), path.Field("protocol"); {
		case !c.protocol(port.Protocol, at):
		case entry.Resolution == networking.ServiceEntry_DYNAMIC_DNS:
			c.require(slices.Contains([]config.Protocol{config.HTTP, config.HTTP2, config.GRPC, config.TLS}, protocol), at, "must be HTTP, HTTP2, GRPC or TLS under resolution DYNAMIC_DNS")
		case entry.Resolution != networking.ServiceEntry_NONE && len(entry.Hosts) > 1:
			c.require(protocol.IsHTTP() || protocol.IsTLS(), at, "must be HTTP of some kind, HTTPS or TLS, since nothing else tells several hosts apart")
		}
	}
}

func (c *checker) entryEndpoints(entry *networking.ServiceEntry) {
	const endpoints config.Path = "spec.endpoints"
	if len(entry.Endpoints) == 0 {
		return
	}
	c.maxEntries(len(entry.Endpoints), 4096, endpoints)
	c.require(entry.Resolution != networking.ServiceEntry_DNS_ROUND_ROBIN || len(entry.Endpoints) == 1, endpoints, "can have only one entry under resolution DNS_ROUND_ROBIN")
	var ports distinct[string]
	for _, port := range entry.Ports {
		ports.add(port.Name)
	}
	for i, endpoint := range entry.Endpoints {
		path := endpoints.Index(i)
		c.workloadEntry(endpoint, path)
		for name := range endpoint.Ports {
			c.require(ports[name], path.Field("ports").Field(name), "is not the name of any of spec.ports")
		}
		switch address, at := endpoint.Address, path.Field("address"); {
		case looksUp(entry):
			c.require(!isSocket(address) && (address != "" || endpoint.Network == ""), at, "must be a host name or an IP address under resolution %s", entry.Resolution)
		case isSocket(address):
			c.require(len(ports) == 1, at, "a Unix socket needs a ServiceEntry with exactly one port")
		default:
			c.require(!isDomain(address), at, "%q must be an IP address under resolution STATIC; use resolution DNS for a name", address)
		}
	}
}

func (c *checker) workloadEntry(entry *networking.WorkloadEntry, path config.Path) {
	c.workloadTemplate(entry, path)
	c.labels(entry.Labels, path.Field("labels"))
	if !isSocket(entry.Address) && (entry.Address != "" || entry.Network == "") {
		c.hostOrAddress(entry.Address, path.Field("address"))
	}
}

// workloadTemplate has the rules that a WorkloadEntry shares with the template of a WorkloadGroup.
func (c *checker) workloadTemplate(entry *networking.WorkloadEntry, path config.Path) {
	if address, at := entry.Address, path.Field("address"); isSocket(address) && c.require(!strings.HasSuffix(address, "/"), at, "%q must not end with /", address) {
		c.socket(address, at)
	}
	c.maxLength(entry.Address, 256, path.Field("address"))
	c.maxLength(entry.Locality, 2048, path.Field("locality"))
	c.maxLength(entry.Network, 2048, path.Field("network"))
	c.maxLength(entry.ServiceAccount, maxNameLength, path.Field("serviceAccount"))
	c.maxEntries(len(entry.Labels), 256, path.Field("labels"))
	c.maxEntries(len(entry.Ports), 128, path.Field("ports"))
	for name, port := range entry.Ports {
		at := path.Field("ports").Field(name)
		c.require(isLabel(name) && len(name) < maxLabelLength, at, "is not the name of a port: at most 62 letters, digits and -")
		c.port(port, at)
	}
}

func (c *checker) workloadGroup(group *networking.WorkloadGroup) {
	if c.require(group.Template != nil, "spec.template", "is required") {
		c.workloadTemplate(group.Template, "spec.template")
	}
	c.labels(group.Metadata.GetLabels(), "spec.metadata.labels")
	c.maxEntries(len(group.Metadata.GetLabels()), 256, "spec.metadata.labels")
	c.maxEntries(len(group.Metadata.GetAnnotations()), 256, "spec.metadata.annotations")
	if group.Probe != nil {
		c.probe(group.Probe, "spec.probe")
	}
}

func (c *checker) probe(probe *networking.ReadinessProbe, path config.Path) {
	c.notNegative(probe.InitialDelaySeconds, path.Field("initialDelaySeconds"))
	c.notNegative(probe.TimeoutSeconds, path.Field("timeoutSeconds"))
	c.notNegative(probe.PeriodSeconds, path.Field("periodSeconds"))
	c.notNegative(probe.SuccessThreshold, path.Field("successThreshold"))
	c.notNegative(probe.FailureThreshold, path.Field("failureThreshold"))
	switch method := probe.HealthCheckMethod.(type) {
	case *networking.ReadinessProbe_HttpGet:
		get, at := method.HttpGet, path.Field("httpGet")
		c.port(get.Port, at.Field("port"))
		c.require(get.Scheme == "" || get.Scheme == "HTTP" || get.Scheme == "HTTPS", at.Field("scheme"), "must be HTTP or HTTPS")
		for i, header := range get.HttpHeaders {
			c.require(madeOf(header.Name, "-"), at.Field("httpHeaders").Index(i).Field("name"), "must be letters, digits and -")
		}
	case *networking.ReadinessProbe_TcpSocket:
		c.port(method.TcpSocket.Port, path.Field("tcpSocket").Field("port"))
	case *networking.ReadinessProbe_Exec:
		c.require(len(method.Exec.Command) > 0, path.Field("exec").Field("command"), "is required")
		c.noEmptyItems(method.Exec.Command, path.Field("exec").Field("command"))
	default: // the CRD has grpc too, which istiod refuses
		c.fail(path, "needs httpGet, tcpSocket or exec")
	}
}
