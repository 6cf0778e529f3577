package decide

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"unique"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/plan"
)

// Cluster is one subset of a service on one port, as one caller reaches it. It is immutable.
type Cluster struct {
	Host    string
	Port    uint32
	Subset  *planv1.Subset
	Service *planv1.Origin
	// TLS is what a DestinationRule asks for, or nil.
	TLS *planv1.ClientTLS
	// Carriage is nil for the default.
	Carriage *planv1.Carriage
	// Policy is all that a DestinationRule sets here, or nil.
	Policy *planv1.PortPolicy
	// Localities is the setting that gave the endpoints their ranks or their shares, if any did.
	Localities *planv1.Localities
	// Dialling is the zero handle for the defaults.
	Dialling  unique.Handle[Dialling]
	Endpoints []Endpoint
	// KeepsAddress is set where there is nothing to choose: see [Cluster.Dialled].
	KeepsAddress bool
	// OneAddress is set where a name is one endpoint. Otherwise each of its addresses is.
	OneAddress bool

	kept Endpoint
	// These say which endpoints have their node's proxy, and are reached with mutual TLS.
	allAmbient, someAmbient bool
	// With Subset and Port, these are all that it was made from.
	caller *planv1.Workload
	listed *planv1.Endpoints
	// fellows stand behind the caller's own service. They are read only for zone-aware balancing.
	fellows *planv1.Endpoints
}

// Endpoint is somewhere to connect to, and how.
type Endpoint struct {
	// IP is invalid where Name must be resolved.
	IP   netip.Addr
	Name string
	Port uint16
	// SidecarPort, unless it is 0, is where the mesh's mutual TLS must go, since nothing redirects it.
	SidecarPort uint16
	// Security is none of the automatic modes.
	Security planv1.ClientTLS_Mode
	// ServerName is the SNI to send. Under SIMPLE it may be empty, for the host that the request names.
	ServerName string
	Identities Identities
	Workload   plan.WorkloadID
	Labels     map[string]string
	Party      plan.PartyRef
	Weight     uint32
	// Place may be nil.
	Place *planv1.Place
	Tier  Tier
}

// withParty fills in Party from the other fields.
func (e Endpoint) withParty() Endpoint {
	var identity string
	// Of several that are allowed, it is not known which the server will prove.
	if e.Security == planv1.ClientTLS_MESH && !strings.Contains(string(e.Identities), " ") {
		identity = string(e.Identities)
	}
	namespace, name := e.Workload.Split()
	e.Party = plan.NewParty(namespace, name, e.Labels, identity).Ref()
	return e
}

// Same reports whether two clusters were made from the same parts of a plan, as they are across
// versions that change only others. other may be nil.
func (c *Cluster) Same(other *Cluster) bool {
	return other != nil && c.Subset == other.Subset && c.Port == other.Port && c.listed == other.listed && c.caller == other.caller && c.fellows == other.fellows
}

// Caller returns what the plan says of the proxy that reaches the cluster.
func (c *Cluster) Caller() *planv1.Workload { return c.caller }

// Dialled returns the endpoint for a connection that keeps the address that its caller dialled.
func (c *Cluster) Dialled(address netip.AddrPort) Endpoint {
	endpoint := c.kept
	if i := slices.IndexFunc(c.Endpoints, func(e Endpoint) bool { return e.IP == address.Addr() }); i >= 0 {
		known := &c.Endpoints[i]
		endpoint.Identities, endpoint.Workload, endpoint.Labels, endpoint.SidecarPort = known.Identities, known.Workload, known.Labels, known.SidecarPort
	}
	if endpoint.IP = address.Addr(); endpoint.Port == 0 {
		endpoint.Port = address.Port()
	}
	return endpoint.withParty()
}

// Successor returns what has become of a cluster of an earlier plan, or nil if it is gone.
func (e *Engine) Successor(earlier *Cluster) *Cluster {
	target := &planv1.Target{Host: earlier.Host, Port: earlier.Port, Subset: earlier.Subset.Name}
	return e.resolve(target, earlier.Port, false, nil).Cluster
}

type targetsQuery struct {
	first *planv1.Target
	port  uint32
}

type clusterQuery struct {
	host, subset string
	port         uint32
}

// forward completes a decision to send to targets. With sameHTTPPort, only services that have the
// port called are taken into account, as for HTTP at Istio's sidecars.
func (e *Engine) forward(d *Decision, targets []*planv1.Target, port uint32, sameHTTPPort bool, trace *Trace) {
	if d.Outcome, d.Refusal = Reject, noCluster; len(targets) == 0 {
		return
	}
	query := targetsQuery{targets[0], port}
	resolved, ok := e.targets.get(query)
	if !ok || trace != nil {
		resolved = nil
		for _, target := range targets {
			resolved = append(resolved, e.resolve(target, port, sameHTTPPort, trace))
		}
		e.targets.put(query, resolved)
	}
	d.Targets, d.Refusal = resolved, resolved[0].Refusal()
	for i := range resolved {
		if resolved[i].Cluster != nil {
			d.Outcome, d.Refusal = Forward, Refusal{}
		}
	}
}

func (e *Engine) destination(host string) *planv1.Destination {
	destination := e.get(plan.DestinationKey(hostname.Name(host))).GetDestination()
	if destination.GetSidecarsOnly() && e.IsGateway() {
		return nil
	}
	return destination
}

func (e *Engine) resolve(target *planv1.Target, called uint32, sameHTTPPort bool, trace *Trace) Target {
	out := Target{Target: target, Host: target.Host, Port: target.Port}
	if target.Unusable != nil {
		trace.Add(target.Origin, "%s is refused: %s", Field(target.Origin), target.Unusable.Why)
		return out
	}
	destination := e.destination(target.Host)
	known := destination != nil && (!sameHTTPPort || portNumbered(destination.GetPorts(), called) != nil)
	if out.Port == 0 {
		if out.Port = called; known && len(destination.Ports) == 1 {
			out.Port = destination.Ports[0].Number
		}
	}
	if known && destination.AliasFor != "" {
		trace.Add(destination.Service, "%s is another name for %s", Resource(destination.Service), destination.AliasFor)
		out.Host = destination.AliasFor
		destination = e.destination(out.Host)
	}
	switch {
	case destination == nil:
		trace.Add(target.Origin, "the destination %s is no service that this caller can see", out.Host)
	case destination.AliasFor != "":
		trace.Add(destination.Service, "%s is an ExternalName that does not declare port %d, or that names another", Resource(destination.Service), called)
	case portNumbered(destination.GetPorts(), out.Port) == nil && target.Port == 0:
		trace.Add(target.Origin, "the destination names no port, so it gets the request's, and %s has no port %d", out.Host, out.Port)
	case portNumbered(destination.GetPorts(), out.Port) == nil:
		trace.Add(target.Origin, "%s has no port %d", out.Host, out.Port)
	default:
		out.Cluster = e.cluster(destination, out.Port, target, trace)
	}
	return out
}

func (e *Engine) cluster(destination *planv1.Destination, port uint32, target *planv1.Target, trace *Trace) *Cluster {
	query := clusterQuery{destination.Host, target.Subset, port}
	if cluster, ok := e.clusters.get(query); ok && trace == nil {
		return cluster
	}
	var variant *planv1.Variant
	if i := slices.IndexFunc(destination.Variants, func(v *planv1.Variant) bool { return e.call(plan.MeshGateway, port).Fits(v.Caller) }); i >= 0 {
		variant = destination.Variants[i]
	}
	i := slices.IndexFunc(variant.GetSubsets(), func(s *planv1.Subset) bool { return s.Name == target.Subset })
	switch {
	case i < 0 && variant.GetOrigin() == nil:
		trace.Add(target.Origin, "no DestinationRule that applies here defines the subset %q of %s", target.Subset, destination.Host)
		return nil
	case i < 0:
		trace.Add(variant.Origin, "%s applies, and has no subset %q", Resource(variant.Origin), target.Subset)
		return nil
	}
	subset := variant.Subsets[i]
	if subset.Origin != nil {
		trace.Add(subset.Origin, "%s defines the subset %s as %s", Resource(subset.Origin), subset.Name, Labels(subset.Labels))
	}
	cluster := &Cluster{
		Host: destination.Host, Port: port, Subset: subset, Service: destination.Service,
		OneAddress: destination.OneAddress,
		caller:     e.Workload(),
		listed:     e.get(plan.EndpointsKey(hostname.Name(destination.Host))).GetEndpoints(),
		kept:       Endpoint{Port: uint16(portNumbered(destination.GetPorts(), port).Override)},
	}
	if i := slices.IndexFunc(subset.Ports, func(p *planv1.PortPolicy) bool { return p.Port == port }); i >= 0 {
		cluster.Policy, cluster.TLS, cluster.Carriage = subset.Ports[i], subset.Ports[i].Tls, subset.Ports[i].Carriage
	}
	passes := cluster.Policy.GetBalancing().GetMethod() == planv1.Balancing_PASSTHROUGH
	cluster.KeepsAddress = (destination.KeepAddress || passes) && !e.IsGateway()
	cluster.Dialling = dialling(cluster.Policy, e.Workload())
	if cluster.kept.ServerName = cluster.TLS.GetSni(); cluster.kept.ServerName == "" && cluster.TLS.GetMode() != planv1.ClientTLS_SIMPLE {
		// The form that Istio's sidecars send.
		cluster.kept.ServerName = fmt.Sprintf("outbound_.%d_.%s_.%s", port, subset.Name, destination.Host)
	}
	if matched := cluster.addEndpoints(); destination.NeedsEndpoints && !matched {
		trace.Add(destination.Service, "%s is resolved by DNS, and has no endpoint for this destination", Resource(destination.Service))
		return nil
	}
	if cluster.Localities.GetZoneAware() {
		cluster.fellows = e.get(plan.EndpointsKey(hostname.Name(e.Workload().Client.GetService()))).GetEndpoints()
		cluster.favourOwnZone()
	}
	if e.proxyless {
		cluster.unifyTLS()
	}
	e.clusters.put(query, cluster)
	return cluster
}

// addEndpoints reports whether the subset has any, be they all in localities that get no traffic.
func (c *Cluster) addEndpoints() (matched bool) {
	all, tierOf := c.listed, c.tiering()
	var every []string
	c.allAmbient = true
	for _, endpoint := range all.GetEndpoints() {
		var own []string
		if endpoint.Identity != "" {
			own = []string{endpoint.Identity}
		}
		every = append(every, own...)
		i := slices.IndexFunc(endpoint.Ports, func(p *planv1.EndpointPort) bool { return p.ServicePort == c.Port })
		if i < 0 || !selectsPlaced(c.Subset.Labels, endpoint) {
			continue
		}
		tier, used := tierOf(endpoint)
		if matched = true; !used || c.OneAddress && len(c.Endpoints) > 0 {
			continue
		}
		ip, _ := netip.ParseAddr(endpoint.Address)
		c.Endpoints = append(c.Endpoints, Endpoint{
			ServerName: c.kept.ServerName,
			IP:         ip, Name: endpoint.Address, Port: uint16(endpoint.Ports[i].TargetPort), SidecarPort: uint16(endpoint.SidecarPort),
			Security: c.security(automaticFor(c.TLS.GetMode(), endpoint, endpoint.Ports[i])), Identities: c.identities(own, all),
			Workload: plan.WorkloadID(endpoint.Workload), Labels: endpoint.Labels, Weight: max(endpoint.Weight, 1), Place: endpoint.Place, Tier: tier,
		}.withParty())
		ambient := endpoint.Ambient && c.Endpoints[len(c.Endpoints)-1].Security == planv1.ClientTLS_MESH
		c.allAmbient, c.someAmbient = c.allAmbient && ambient, c.someAmbient || ambient
	}
	if c.KeepsAddress {
		slices.Sort(every)
		c.kept.Security, c.kept.Identities = c.security(all.GetKeptAddressMtls()), c.identities(slices.Compact(every), all)
		c.allAmbient = c.allAmbient && c.kept.Security == planv1.ClientTLS_MESH
	}
	return matched
}

func automaticFor(mode planv1.ClientTLS_Mode, endpoint *planv1.Endpoint, port *planv1.EndpointPort) bool {
	return mode == planv1.ClientTLS_AUTO && port.Mtls || mode == planv1.ClientTLS_AUTO_EAGER && endpoint.EagerMtls
}

// security returns the mode that is asked for or, if that is one of the automatic ones, what it comes to.
func (c *Cluster) security(automatic bool) planv1.ClientTLS_Mode {
	switch mode := c.TLS.GetMode(); {
	case mode != planv1.ClientTLS_AUTO && mode != planv1.ClientTLS_AUTO_EAGER && mode != planv1.ClientTLS_AUTO_IF_KEPT:
		return mode
	case automatic:
		return planv1.ClientTLS_MESH
	}
	return planv1.ClientTLS_PLAIN
}

func (c *Cluster) identities(ofEndpoints []string, all *planv1.Endpoints) Identities {
	names := c.TLS.GetSubjectAltNames()
	if len(names) == 0 && c.TLS.GetMode() == planv1.ClientTLS_SIMPLE {
		names = all.GetIdentities()
	} else if len(names) == 0 {
		names = slices.Concat(ofEndpoints, all.GetIdentities())
	}
	return Identities(strings.Join(names, " "))
}
