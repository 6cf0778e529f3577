package compile

import (
	"fmt"
	"slices"
	"strings"

	networking "istio.io/api/networking/v1alpha3"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/memo"
	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/suggest"
)

// referenceCheck looks up what one object names. A gateway's Secrets are looked up as it is compiled.
type referenceCheck struct {
	*Compiler
	r        *memo.Reader
	object   config.Ref
	findings []config.Finding
}

func (c *Compiler) checkReferences(r *memo.Reader, ref config.Ref) []config.Finding {
	check := referenceCheck{Compiler: c, r: r, object: ref}
	switch object := c.index.byRef.First(r, ref).(type) {
	case *config.VirtualService:
		check.virtualService(object)
	case *config.DestinationRule:
		host := config.FullHost(object.Spec.Host, ref.Namespace)
		defined := func(name hostname.Name) bool { return len(c.index.services.Get(r, name)) > 0 }
		if !slices.ContainsFunc(c.index.covered(r, host), defined) {
			check.warn(config.HostNotFound, "spec.host", undefinedHost(host))
		}
	case *config.Gateway:
		if len(c.gatewayNamespaces.Get(r, ref)) == 0 {
			check.warn(config.WorkloadNotFound, "spec.selector", "no gateway's pod has these labels")
		}
	}
	return check.findings
}

// findGatewayNamespaces returns those in which a Gateway selects pods.
func (c *Compiler) findGatewayNamespaces(r *memo.Reader, ref config.Ref) (namespaces []string) {
	if gateway := lookup[*config.Gateway](r, c.index, ref); gateway != nil {
		for _, w := range c.index.gatewaysByLabel.Get(r, firstLabel("", gateway.Spec.Selector)) {
			if plan.Selects(gateway.Spec.Selector, w.Spec.Labels) {
				namespaces = append(namespaces, w.Namespace)
			}
		}
	}
	return sortedSet(namespaces)
}

func (c *referenceCheck) warn(reason config.Reason, field config.Path, message string) {
	c.findings = append(c.findings, config.Finding{Severity: config.Warning, Reason: reason, Object: c.object, Field: field, Message: message})
}

func undefinedHost(host hostname.Name) string {
	message := fmt.Sprintf("no Service or ServiceEntry defines %s", host)
	if strings.Count(string(host), ".") == 1 || strings.HasSuffix(string(host), ".svc") {
		message += "; a name with a dot is not expanded, so a Service needs its full one"
	}
	return message
}

func (c *referenceCheck) virtualService(vs *config.VirtualService) {
	// Its destinations need only be there for some of those whom it is meant for.
	audience := append([]string{vs.Namespace}, filter(vs.Spec.ExportTo, func(name string) bool { return name != "*" && name != "." })...)
	for i, name := range gatewayNames(vs.Spec.Gateways, vs.Namespace) {
		if name == plan.MeshGateway {
			continue
		}
		ref := config.Ref{Kind: config.KindGateway}
		ref.Namespace, ref.Name, _ = strings.Cut(name, "/")
		if lookup[*config.Gateway](c.r, c.index, ref) == nil {
			c.warn(config.GatewayNotFound, config.Path("spec.gateways").Index(i), ref.String()+" is missing or invalid")
		}
		audience = append(audience, c.gatewayNamespaces.Get(c.r, ref)...)
	}
	rules := httpRules(vs)
	delegates := c.delegates(c.r, rules)
	for _, rule := range rules {
		if rule.value.Delegate != nil {
			if to := delegates[delegateRef(rule)]; to.delegate == nil {
				c.warn(config.DelegateUnusable, rule.path.Field("delegate"), to.problem)
			}
		}
		checkRoute(c, audience, rule.path, rule.value.Route)
		for _, m := range mirrorsOf(rule) {
			c.destination(audience, m.value, m.path)
		}
	}
	for i, rule := range vs.Spec.Tcp {
		checkRoute(c, audience, config.Path("spec.tcp").Index(i), rule.Route)
	}
	for i, rule := range vs.Spec.Tls {
		checkRoute(c, audience, config.Path("spec.tls").Index(i), rule.Route)
	}
}

func checkRoute[D weighted](c *referenceCheck, audience []string, rule config.Path, route []D) {
	for i, d := range route {
		c.destination(audience, d.GetDestination(), rule.Field("route").Index(i).Field("destination"))
	}
}

// destination reports one that none of the audience can reach, as the first of them sees it.
func (c *referenceCheck) destination(audience []string, wanted *networking.Destination, path config.Path) {
	if !slices.ContainsFunc(audience, func(viewer string) bool { return c.unreachable(viewer, wanted).reason == "" }) {
		miss := c.unreachable(audience[0], wanted)
		c.warn(miss.reason, path.Field(miss.field), miss.message)
	}
}

// miss is why a destination cannot be reached. The zero value means that it can.
type miss struct {
	reason         config.Reason
	field, message string
}

func (c *referenceCheck) unreachable(viewer string, wanted *networking.Destination) miss {
	host := config.FullHost(wanted.Host, c.object.Namespace)
	found := c.compileDestination(c.r, scoped[hostname.Name]{scope{namespace: viewer}, host})
	switch {
	case found == nil && len(c.index.services.Get(c.r, host)) > 0:
		return miss{config.HostNotFound, "host", fmt.Sprintf("%s is not exported to the namespace %s", host, viewer)}
	case found == nil:
		return miss{config.HostNotFound, "host", undefinedHost(host)}
	case found.AliasFor != "":
		return miss{}
	}
	if number := wanted.Port.GetNumber(); number != 0 && !slices.ContainsFunc(found.Ports, func(p *planv1.DestinationPort) bool { return p.Number == number }) {
		return miss{config.PortNotFound, "port", fmt.Sprintf("%s has no port %d", host, number)}
	}
	var subsets []string
	for _, variant := range found.Variants {
		for _, subset := range variant.Subsets {
			subsets = append(subsets, subset.Name)
		}
	}
	if !slices.Contains(subsets, wanted.Subset) {
		hint := suggest.Hint(wanted.Subset, filter(subsets, func(name string) bool { return name != "" }))
		return miss{config.SubsetNotFound, "subset", fmt.Sprintf("no DestinationRule that applies to %s defines the subset %q%s", host, wanted.Subset, hint)}
	}
	return miss{}
}
