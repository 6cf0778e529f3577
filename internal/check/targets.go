package check

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	networking "istio.io/api/networking/v1alpha3"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/compile"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/suggest"
)

func targetsOf(routes compile.Routes) (targets []*planv1.Target) {
	for _, rule := range routes.HTTP {
		targets = append(targets, rule.GetForward().GetTargets()...)
	}
	for _, rule := range slices.Concat(routes.TCP, routes.TLS) {
		targets = append(targets, rule.Targets...)
	}
	return targets
}

// noteSubsets remembers those that get traffic.
func (c *checker) noteSubsets(vs *config.VirtualService, routes compile.Routes) {
	for _, target := range targetsOf(routes) {
		host := hostname.Name(target.Host)
		used := c.usedSubsets[host]
		if target.Subset != "" {
			c.checkSubset(vs, target)
			if !slices.Contains(used, target.Subset) {
				used = append(used, target.Subset)
			}
		}
		c.usedSubsets[host] = used
	}
}

// checkSubset knows what the compiler does not: the invalid DestinationRules, and those of a Service that is absent from the files.
func (c *checker) checkSubset(vs *config.VirtualService, target *planv1.Target) {
	host, where := hostname.Name(target.Host), placeOf(target.Origin).below("destination").below("subset")
	defining := slices.DeleteFunc(slices.Clone(c.invalidRules[host]), func(rule *config.DestinationRule) bool {
		return !slices.ContainsFunc(rule.Spec.GetSubsets(), func(s *networking.Subset) bool { return s.GetName() == target.Subset })
	})
	if len(defining) == 0 && (c.cluster.IsObserved() || c.Defined(host)) {
		return
	}
	_, namespace, _ := splitServiceHost(host)
	defined := slices.Concat(c.Subsets(vs.Namespace, host), c.Subsets(namespace, host))
	slices.Sort(defined)
	switch defined = slices.Compact(defined); {
	case slices.Contains(defined, target.Subset) || hasSubset(c.Destination(vs.Namespace, host), target.Subset):
	case len(defining) > 0:
		rule := slices.MinFunc(defining, config.OldestFirst).Ref
		c.report(where, leftOut(config.SubsetNotFound, rule, fmt.Sprintf("%s, which defines the subset %q,", rule, target.Subset)))
	case len(defined) > 0:
		hint := suggest.Hint(target.Subset, suggest.WithoutSiblings(target.Subset, defined))
		c.report(where, problemf(config.SubsetNotFound, "no DestinationRule for %s defines the subset %q%s", host, target.Subset, hint).
			mendf("name one of %s, or add it to the DestinationRule", strings.Join(defined, ", ")))
	}
}

// checkTargets is for those of a rule that is reached through an entrance.
func (c *checker) checkTargets(vs *config.VirtualService, e entrance, targets []*planv1.Target) {
	viewer := vs.Namespace
	if e.proxy != nil {
		viewer = e.proxy.Namespace
	}
	for _, target := range targets {
		c.checkVisibility(vs, e, target)
		d := c.Destination(viewer, hostname.Name(target.Host))
		if d == nil {
			continue
		}
		if port := c.portOf(target, d, e); port != 0 && e.list == httpRules {
			c.checkPlainHTTP(viewer, target, d, port)
		}
		if e.proxy != nil && e.list == httpRules && target.Subset == "" {
			c.checkBypassedRoutes(vs, target)
		}
	}
}

func hasPort(d *planv1.Destination, number uint32) bool {
	return slices.ContainsFunc(d.Ports, func(p *planv1.DestinationPort) bool { return p.Number == number })
}

func hasSubset(d *planv1.Destination, name string) bool {
	return d.GetAliasFor() != "" || slices.ContainsFunc(d.GetVariants(), func(v *planv1.Variant) bool {
		return slices.ContainsFunc(v.Subsets, func(s *planv1.Subset) bool { return s.Name == name })
	})
}

// checkVisibility tells of a target that is there for the VirtualService's own namespace, and not for
// others that follow the rule.
func (c *checker) checkVisibility(vs *config.VirtualService, e entrance, target *planv1.Target) {
	host, viewer, who := hostname.Name(target.Host), e.call.Namespace, "callers in other namespaces"
	switch {
	case e.proxy != nil:
		who = "the gateway " + string(compile.OwnerID(e.proxy.Workload))
	case e.host == "" || !c.IsVisible(vs, viewer) || c.Destination(viewer, e.host) == nil:
		return
	case viewer != "":
		who = "callers in " + viewer
	}
	own, theirs := c.Destination(vs.Namespace, host), c.Destination(viewer, host)
	if !hasSubset(own, target.Subset) {
		return
	}
	// Files with one namespace may be all that there is.
	where, unlikely := placeOf(target.Origin).below("destination"), viewer == "" && len(c.inventory.accounts) < 2
	if theirs == nil || e.proxy != nil && theirs.SidecarsOnly {
		c.report(where.below("host"), problemf(config.DestinationHidden, "%s is not exported to %s, where this rule ends in 503", host, who).
			mendf("export it as widely as the VirtualService").see(placeOf(own.Service).related("it is defined here")).minorIf(unlikely))
	} else if !hasSubset(theirs, target.Subset) {
		c.report(where.below("subset"), problemf(config.DestinationHidden, "the subset %q is not defined for %s, where this rule ends in 503", target.Subset, who).
			mendf("define it in the service's own namespace, and export it as widely as the VirtualService").
			see(placeOf(own.Variants[0].Origin).related("this does not apply there")).minorIf(unlikely))
	}
}

// portOf returns the port that a target is sent to, or 0 if there is none or it cannot be told.
func (c *checker) portOf(target *planv1.Target, d *planv1.Destination, e entrance) uint32 {
	called, keepsPort := e.call.Port, e.isSidecar() && e.list == httpRules
	hasCalled := hasPort(d, called)
	switch {
	case d.AliasFor != "":
		if keepsPort && called != 0 && !hasCalled {
			c.report(placeOf(target.Origin).below("destination"), problemf(config.PortRequired, "%s is an ExternalName that does not declare port %d, so requests get 503", d.Host, called).
				mendf("declare the port in the Service, or route to %s itself", d.AliasFor).see(placeOf(d.Service).related("this is the ExternalName")))
		}
		return 0
	case target.Port != 0:
		return target.Port
	case hasCalled:
		return called
	case len(d.Ports) == 1 && !keepsPort:
		return d.Ports[0].Number
	case len(d.Ports) == 0 || called == 0 && (e.isSidecar() || e.call.Gateway == ""):
		return 0
	}
	var numbers []string
	for _, port := range d.Ports {
		numbers = append(numbers, strconv.Itoa(int(port.Number)))
	}
	p := problemf(config.PortRequired, "names no port, so it gets the one that was called, and %s has no port %d", d.Host, called)
	if called == 0 {
		p = problemf(config.PortRequired, "names no port, and %s has several; it works only if the gateway's server has one of them", d.Host)
	}
	c.report(placeOf(target.Origin).below("destination"), p.mendf("set port.number to %s", strings.Join(numbers, " or ")))
	return 0
}

// checkPlainHTTP tells of requests that are sent, with no TLS of their own, to a port that is declared to speak it.
func (c *checker) checkPlainHTTP(viewer string, target *planv1.Target, d *planv1.Destination, port uint32) {
	wantsTLS := func(p *planv1.HostPort) bool { return p.Number == port && p.Protocol == planv1.Protocol_PROTOCOL_TLS }
	if !slices.ContainsFunc(c.Service(viewer, hostname.Name(d.Host)).GetPorts(), wantsTLS) {
		return
	}
	for _, variant := range d.Variants {
		for _, subset := range variant.Subsets {
			if mode := clientTLS(subset, port).GetMode(); subset.Name == target.Subset && (mode == planv1.ClientTLS_SIMPLE || mode == planv1.ClientTLS_MESH) {
				return
			}
		}
	}
	c.report(placeOf(target.Origin).below("destination"), problemf(config.TLSMismatch, "the app gets plain HTTP on port %d of %s, which is declared to speak TLS", port, d.Host).
		mendf("have a DestinationRule start TLS there with mode: SIMPLE, or declare the port as HTTP").see(placeOf(d.Service).below("spec").below("ports").related("the port is declared here")))
}

// checkBypassedRoutes is for a gateway's target with no subset. It gets there with no further routing.
func (c *checker) checkBypassedRoutes(vs *config.VirtualService, target *planv1.Target) {
	for _, other := range c.RoutesFor(hostname.Name(target.Host)) {
		if other.Ref != vs.Ref && slices.ContainsFunc(targetsOf(c.Routes(other)), func(t *planv1.Target) bool { return t.Host == target.Host && t.Subset != "" }) {
			c.report(placeOf(target.Origin).below("destination"), problemf(config.RoutesBypassed, "the gateway sends to all of %s; the subsets of %s are only for sidecars", target.Host, other.Ref).
				mendf("name the subsets here too").see(place{other.Ref, httpRules}.related("these rules do not apply")))
			return
		}
	}
}
