package compile

import (
	"slices"

	"google.golang.org/protobuf/proto"
	meshv1 "istio.io/api/mesh/v1alpha1"
	networking "istio.io/api/networking/v1alpha3"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/memo"
)

// reachable returns the definitions of a host that a scope's proxies can send to: one that they
// import, or one that a route of theirs names. A sidecar's route also reaches a service of its own
// namespace that is exported only to others.
func (c *Compiler) reachable(r *memo.Reader, host scoped[hostname.Name]) []service {
	var definitions []service
	if o := c.offer.Get(r, host); o != nil {
		definitions = c.definitions(r, host.namespace, host.key, func(s service) bool { return s.meta().Namespace == o.service.Namespace })
	} else if !host.narrowed() || len(c.reach.Get(r, host.scope).routedTo[host.key]) > 0 {
		own := filter(c.index.services.Get(r, host.key), func(s service) bool {
			return s.meta().Namespace == host.namespace && !slices.Contains(s.exportTo(), "~")
		})
		definitions = slices.Concat(own[:min(len(own), 1)], c.definitions(r, host.namespace, host.key, anyService))
	}
	return filter(definitions, func(s service) bool { return s.mergesWith(definitions[0]) })
}

// reachablePort reports whether a scope has a port of a host that it reaches. An egress listener with
// a port brings only that one.
func (c *Compiler) reachablePort(r *memo.Reader, host scoped[hostname.Name], number uint32) bool {
	if !host.narrowed() || c.offer.Get(r, host).port(number) != nil {
		return true
	}
	return slices.ContainsFunc(c.reach.Get(r, host.scope).routedTo[host.key], func(port uint32) bool { return port == 0 || port == number })
}

func (c *Compiler) compileDestination(r *memo.Reader, host scoped[hostname.Name]) *planv1.Destination {
	definitions := c.reachable(r, host)
	if len(definitions) == 0 {
		return nil
	}
	first := definitions[0]
	out := &planv1.Destination{
		Host:           string(host.key),
		Service:        origin(first.meta().Ref, ""),
		AliasFor:       string(first.alias()),
		KeepAddress:    first.keepsAddress(),
		NeedsEndpoints: first.resolvesNames(),
		OneAddress:     first.usesOneAddress(),
		SidecarsOnly:   c.serviceVisibility(r, host.namespace)(first) == hidden,
	}
	mesh := c.index.mesh(r)
	var ports []servicePort
	for _, s := range definitions {
		for _, port := range s.ports() {
			listed := slices.ContainsFunc(out.Ports, func(p *planv1.DestinationPort) bool { return p.Number == port.number })
			if !listed && c.reachablePort(r, host, port.number) {
				out.Ports = append(out.Ports, &planv1.DestinationPort{Number: port.number, Override: port.entryTarget})
				ports = append(ports, port)
			}
		}
	}
	var everyone mergedRule
	for _, rule := range c.destinationRules(r, host.namespace, first) {
		if rule.selector == nil {
			everyone = rule
		} else {
			out.Variants = append(out.Variants, c.withBackendTLS(r, first, ports, rule.variant(ports, mesh)))
		}
	}
	out.Variants = append(out.Variants, c.withBackendTLS(r, first, ports, everyone.variant(ports, mesh)))
	return out
}

// variant settles each subset's policy on each port. The zero rule gives that of a service with none.
func (m mergedRule) variant(ports []servicePort, mesh *meshv1.MeshConfig) *planv1.Variant {
	variant := &planv1.Variant{Caller: newCaller(0, "", m.selector.GetMatchLabels(), nil)}
	if len(m.from) > 0 {
		variant.Origin = origin(m.from[0].Ref, "")
	}
	for _, subset := range append([]written[*networking.Subset]{{}}, m.subsets...) {
		out := &planv1.Subset{Name: subset.value.GetName(), Labels: subset.value.GetLabels()}
		if subset.value != nil {
			out.Origin = subset.origin()
		}
		own := trafficPolicy{subset.value.GetTrafficPolicy(), subset.owner, subset.path.Field("trafficPolicy")}
		for _, port := range ports {
			policy := portPolicy(m.policy, own, port, mesh)
			if proto.Size(policy) > 0 {
				policy.Port = port.number
				out.Ports = append(out.Ports, policy)
			}
		}
		variant.Subsets = append(variant.Subsets, out)
	}
	return variant
}

type (
	trafficPolicy = written[*networking.TrafficPolicy]
	tlsSettings   = written[*networking.ClientTLSSettings]
)

// tlsOn returns a policy's own TLS settings, and those of its entry for a port if it has one.
func tlsOn(policy trafficPolicy, port uint32) (general, specific tlsSettings, hasPort bool) {
	general = tlsSettings{policy.value.GetTls(), policy.owner, policy.path.Field("tls")}
	for i, settings := range policy.value.GetPortLevelSettings() {
		if settings.Port.GetNumber() == port {
			return general, tlsSettings{settings.Tls, policy.owner, policy.path.Field("portLevelSettings").Index(i).Field("tls")}, true
		}
	}
	return general, tlsSettings{}, false
}

// clientTLS returns the TLS of a subset on a port, or nil for automatic.
//
// An entry for a port inherits nothing, so one without tls makes TLS automatic. But Istio's automatic
// choice then heeds the mode that was not inherited, in place of each endpoint's PeerAuthentication.
func clientTLS(rule, subset trafficPolicy, port uint32) *planv1.ClientTLS {
	inherited := true
	for _, policy := range []trafficPolicy{subset, rule} {
		general, specific, hasPort := tlsOn(policy, port)
		if specific.value != nil {
			return translateTLS(specific, inherited)
		}
		if inherited = inherited && !hasPort; general.value != nil {
			return translateTLS(general, inherited)
		}
	}
	return nil
}

func translateTLS(settings tlsSettings, inherited bool) *planv1.ClientTLS {
	in := settings.value
	out := &planv1.ClientTLS{Origin: settings.origin(), Mode: planv1.ClientTLS_PLAIN}
	switch {
	case !inherited && in.Mode == networking.ClientTLSSettings_ISTIO_MUTUAL:
		out.Mode = planv1.ClientTLS_AUTO_EAGER
	case !inherited:
		out.Mode = planv1.ClientTLS_AUTO_IF_KEPT
	case in.Mode == networking.ClientTLSSettings_ISTIO_MUTUAL:
		out.Mode = planv1.ClientTLS_MESH
	case in.Mode == networking.ClientTLSSettings_DISABLE:
	case startsOwnTLS(in):
		out.Mode, out.Credential, out.Files = planv1.ClientTLS_SIMPLE, secretsOf(in).key(), credentialFiles(in)
	default:
		out.Mode = planv1.ClientTLS_REFUSE
	}
	if inherited {
		out.Sni, out.SubjectAltNames, out.SkipVerify = in.Sni, in.SubjectAltNames, in.InsecureSkipVerify.GetValue()
	}
	return out
}

// destinationRules returns the rules for a service from the first namespace that has any: the
// caller's, the service's, then the root. Within it, only the narrowest host counts.
func (c *Compiler) destinationRules(r *memo.Reader, viewer string, s service) []mergedRule {
	return c.rulesAmong(r, viewer, s.meta().Namespace, c.covering.Get(r, s.host))
}

// rulesAmong heeds only the rules for some of the hosts that cover a service, given the narrowest first.
func (c *Compiler) rulesAmong(r *memo.Reader, viewer, owner string, covering []hostname.Name) []mergedRule {
	mesh := c.index.mesh(r)
	root := config.RootNamespace(mesh)
	isPrivate := func(rule *config.DestinationRule) bool {
		exportTo := ruleExportTo(rule)
		if len(exportTo) == 0 {
			return slices.Contains(mesh.GetDefaultDestinationRuleExportTo(), ".")
		}
		return len(exportTo) == 1 && (exportTo[0] == "." || exportTo[0] == rule.Namespace)
	}
	narrowest := func(namespace string, keep func(*config.DestinationRule) bool) []mergedRule {
		for _, host := range covering {
			if rules := filter(c.index.destinationRules.Get(r, serviceKey{namespace, host}), keep); len(rules) > 0 {
				return mergeDestinationRules(rules)
			}
		}
		return nil
	}

	// The root namespace's shared rules are the last resort even for its own workloads.
	own := narrowest(viewer, func(rule *config.DestinationRule) bool {
		return visibilityOf(ruleExportTo(rule), nil, rule.Namespace, viewer) != hidden && (viewer != root || isPrivate(rule))
	})
	if len(own) > 0 {
		return own
	}
	for _, namespace := range []string{owner, root} {
		shared := narrowest(namespace, func(rule *config.DestinationRule) bool { return !isPrivate(rule) })
		if shared = filter(shared, func(m mergedRule) bool { return m.exportedTo(viewer) }); len(shared) > 0 {
			return shared
		}
	}
	return nil
}
