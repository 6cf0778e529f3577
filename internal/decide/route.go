package decide

import (
	"net/netip"
	"slices"
	"strings"
	"time"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/plan"
)

const (
	maxHostLength    = 255
	movedPermanently = 301
)

// Routing says among which hosts the requests of one connection are routed.
type Routing struct {
	port uint32
	// service is set where the address that was dialled has settled the host.
	service string
	// group is set at a gateway.
	group string
}

type hostQuery struct {
	Routing
	name string
}

// namedHost is what a Host header leads to.
type namedHost struct {
	name string
	// tables are tried in turn. With none, service gets everything.
	tables        []*table
	service       []*planv1.Target
	httpsRedirect *planv1.Origin
}

// route decides a request whose path is normalised, at a gateway or at the caller's sidecar.
func (e *Engine) route(d *Decision, hop *Hop, r *message.Request, now time.Time, trace *Trace) {
	routing := hop.Routing
	switch host := e.hostFor(routing, r.Authority, trace); {
	case host == nil && e.IsGateway():
		trace.Add(nil, "no route is bound to this port for the host %q", r.Authority)
		d.Refusal = noRoute
	case host == nil:
		if trace != nil {
			trace.Add(nil, "no service or route on port %d has the name %q", routing.port, r.Authority)
		}
		e.unknown(d, hop.Destination, trace)
	case host.httpsRedirect != nil && r.Scheme != "https":
		trace.Add(host.httpsRedirect, "%s sends plain HTTP for this host to HTTPS", Resource(host.httpsRedirect))
		d.Outcome, d.Status, d.Location = Redirect, movedPermanently, "https://"+r.Authority+r.Target
	case host.service != nil:
		e.forward(d, host.service, routing.port, true, trace)
	default:
		if !e.IsGateway() {
			d.Host = host.name
		}
		if rule := e.routeByRule(d, host, routing.port, r, trace); rule != nil && rule.hasOperators {
			d.scene = e.newScene(*hop, r, now)
		}
	}
}

// routeByRule returns the rule that has decided, or nil.
func (e *Engine) routeByRule(d *Decision, host *namedHost, port uint32, r *message.Request, trace *Trace) *httpRule {
	for i, t := range host.tables {
		if e.IsGateway() {
			port = t.HttpPorts[0]
		}
		if trace != nil && (i == 0 || Resource(t.Origin) != Resource(host.tables[i-1].Origin)) {
			trace.Add(t.Origin, "%s the host %s", t.describeRoutes(), host.name)
		}
		if rule, match := t.find(e.call(t.Gateway, port), r, trace); rule != nil {
			d.Route = rule.route
			e.act(d, rule, match, port, r, trace)
			return rule
		}
	}
	trace.Add(nil, "no rule matches")
	d.Refusal = noRoute
	return nil
}

// Host returns the name in the plan that an authority leads to, or "" for none.
func (e *Engine) Host(routing Routing, authority string) hostname.Name {
	if host := e.hostFor(routing, authority, nil); host != nil {
		return hostname.Name(host.name)
	}
	return ""
}

// unknown decides what the mesh has no service or route for.
func (e *Engine) unknown(d *Decision, dialled netip.AddrPort, trace *Trace) {
	if e.toPod(d, dialled, trace) {
		return
	}
	if setting := e.Workload().RegistryOnly; setting != nil {
		trace.Add(setting, "%s sets REGISTRY_ONLY, which refuses what the mesh does not know", Resource(setting))
		d.Refusal = blocked
		return
	}
	trace.Add(nil, "what the mesh does not know is sent on unchanged (ALLOW_ANY)")
	d.Outcome = Passthrough
}

func (e *Engine) hostFor(routing Routing, authority string, trace *Trace) *namedHost {
	query := hostQuery{Routing: routing}
	if routing.service == "" {
		query.name, _ = hostname.SplitAuthority(authority)
	}
	if host, ok := e.named.get(query); ok && trace == nil {
		return host
	}
	var host *namedHost
	switch name := strings.ToLower(query.name); {
	case len(name) > maxHostLength:
		// Too long to be a name, or to be cached. Only a wildcard can take it, by its end.
		return e.hostFor(routing, name[len(name)-maxHostLength:], trace)
	case routing.service != "":
		if host = e.claimedBy(claimant{resource: e.host(routing.service)}, routing.port, trace); host == nil {
			host = &namedHost{name: routing.service}
		}
	case routing.group != "":
		host = e.gatewayHost(routing.group, hostname.Name(name))
	default:
		host = e.sidecarHost(name, routing.port, trace)
	}
	// The name is part of a request's head, which the cache must not keep alive.
	query.name = strings.Clone(query.name)
	e.named.put(query, host)
	return host
}

func (e *Engine) gatewayHost(group string, name hostname.Name) *namedHost {
	for _, candidate := range append(slices.AppendSeq([]hostname.Name{name}, name.Wildcards()), "*") {
		found := e.get(plan.VirtualHostKey(group, candidate))
		if host := found.GetVirtualHost(); host != nil {
			return &namedHost{name: host.Name, tables: found.tables, httpsRedirect: host.HttpsRedirect}
		}
	}
	return nil
}
