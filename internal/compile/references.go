package compile

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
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
	r            *memo.Reader
	object       config.Ref
	destinations destinationCache
	found        []Reference
}

// Reference is a finding about something that an object names.
type Reference struct {
	config.Finding
	// Undefined is set where that is a host which nothing defines.
	Undefined hostname.Name
	// Missing is set where that is an object which is not there.
	Missing config.Ref
}

// destinationCache holds destinations by their viewer's namespace. It is good for one reader.
type destinationCache map[serviceKey]*planv1.Destination

func (d destinationCache) get(c *Compiler, r *memo.Reader, viewer string, host hostname.Name) *planv1.Destination {
	found, known := d[serviceKey{viewer, host}]
	if !known {
		found = c.compileDestination(r, scoped[hostname.Name]{scope{namespace: viewer}, host})
		d[serviceKey{viewer, host}] = found
	}
	return found
}

func (c *Compiler) checkReferences(r *memo.Reader, ref config.Ref) (findings []config.Finding) {
	check := referenceCheck{Compiler: c, r: r, object: ref, destinations: destinationCache{}}
	for _, reference := range check.run() {
		findings = append(findings, reference.Finding)
	}
	return findings
}

func (c *referenceCheck) run() []Reference {
	switch object := c.index.byRef.First(c.r, c.object).(type) {
	case *config.VirtualService:
		c.virtualService(object)
		if isForSidecars(object) {
			c.apiRivals(routedHosts(object), "spec.hosts")
		}
	case *config.AuthorizationPolicy:
		c.missingTargets(object.Spec)
	case *config.RequestAuthentication:
		c.missingTargets(object.Spec)
	case *config.GatewayClass, *config.APIGateway, *config.ListenerSet, *config.BackendTLSPolicy, *config.Ingress,
		*config.HTTPRoute, *config.GRPCRoute, *config.TLSRoute, *config.TCPRoute:
		c.gatewayAPI()
	case *config.DestinationRule:
		host := config.FullHost(object.Spec.Host, object.Namespace)
		defined := func(name hostname.Name) bool { return c.index.Defines(c.r, name) }
		if !slices.ContainsFunc(c.index.covered(c.r, host), defined) {
			c.warn(config.Spec, c.undefinedHost(host))
		}
	case *config.Gateway:
		if len(c.gatewayNamespaces.Get(c.r, c.object)) == 0 {
			c.warn(config.Spec, miss{reason: config.WorkloadNotFound, field: "selector", message: "no gateway's pod has these labels", mend: "give it the labels of a gateway's pods"})
		}
	case *config.Telemetry:
		c.telemetry(object)
		c.missingTargets(object.Spec)
	case *config.Mesh:
		c.defaultProviders(object.Spec)
	}
	return c.found
}

// gatewayAPI tells of what fails the object's conditions.
func (c *referenceCheck) gatewayAPI() {
	standing := c.standing.Get(c.r, c.object)
	if standing == nil {
		return
	}
	for _, problem := range standing.Problems {
		c.found = append(c.found, Reference{Finding: problem.Finding, Missing: problem.Missing})
	}
	for _, parent := range standing.Services {
		c.apiRivals(c.hostsOfParent(c.r, parent), "spec.parentRefs")
	}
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

func (c *referenceCheck) warn(parent config.Path, m miss) {
	if m.field != "" {
		parent = parent.Field(m.field)
	}
	finding := config.Finding{Severity: config.Warning, Reason: m.reason, Object: c.object, Field: parent, Message: m.message, Mend: m.mend}
	c.found = append(c.found, Reference{Finding: finding, Undefined: m.undefined})
}

func (c *referenceCheck) undefinedHost(host hostname.Name) miss {
	m := miss{config.HostNotFound, "host", fmt.Sprintf("no Service or ServiceEntry defines %s", host), "correct the name, or define it", host}
	full, isShort := hostname.Expand(string(host), "", config.ClusterDomain)
	switch {
	case !isShort || host.Parent() == "" || host.IsWildcard():
	case c.index.Defines(c.r, full) || string(host.Parent()) == c.object.Namespace || strings.HasSuffix(string(host), ".svc"):
		m.message += "; a name with a dot is not expanded, so a Service needs its full one"
		m.mend = fmt.Sprintf("write %s for a Service, or add a ServiceEntry", full)
	default:
		// It may as well be a domain, such as example.com.
		m.mend = "add a ServiceEntry; for a Service, write NAME.NAMESPACE.svc." + config.ClusterDomain
	}
	return m
}

// audienceOf returns a VirtualService's own namespace, and those that it is exported to by name.
func audienceOf(vs *config.VirtualService) []string {
	return append([]string{vs.Namespace}, filter(vs.Spec.ExportTo, func(name string) bool { return name != "*" && name != "." })...)
}

func (c *referenceCheck) virtualService(vs *config.VirtualService) {
	// Its destinations need only be there for some of those whom it is meant for.
	audience := audienceOf(vs)
	for i, name := range gatewayNames(vs.Spec.Gateways, vs.Namespace) {
		if name == plan.MeshGateway {
			continue
		}
		ref := GatewayRef(name)
		if lookup[*config.Gateway](c.r, c.index, ref) == nil {
			c.warn(config.Path("spec.gateways").Index(i), miss{
				reason: config.GatewayNotFound, message: ref.String() + " is missing or invalid", mend: "name a Gateway of another namespace as NAMESPACE/NAME",
			})
		}
		audience = append(audience, c.gatewayNamespaces.Get(c.r, ref)...)
	}
	rules := httpRules(vs)
	delegates := c.delegates(c.r, vs, rules)
	for _, rule := range rules {
		if rule.value.Delegate != nil {
			if to := delegates[delegateRef(rule)]; to.delegate == nil {
				c.warn(rule.path, miss{config.DelegateUnusable, "delegate", to.problem, "name a valid VirtualService that has no hosts and is exported to " + vs.Namespace, ""})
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
		c.warn(path, c.unreachable(audience[0], wanted))
	}
}

// miss is why something that is named cannot be used. The zero value means that it can.
type miss struct {
	reason               config.Reason
	field, message, mend string
	undefined            hostname.Name
}

func (c *referenceCheck) unreachable(viewer string, wanted *networking.Destination) miss {
	host := config.FullHost(wanted.Host, c.object.Namespace)
	found := c.destinations.get(c.Compiler, c.r, viewer, host)
	switch {
	case found == nil && c.index.Defines(c.r, host):
		return miss{config.HostNotFound, "host", fmt.Sprintf("%s is not exported to the namespace %s", host, viewer), fmt.Sprintf("add %s to its exportTo", viewer), ""}
	case found == nil:
		return c.undefinedHost(host)
	case found.AliasFor != "":
		return miss{}
	}
	if number := wanted.Port.GetNumber(); number != 0 && !slices.ContainsFunc(found.Ports, func(p *planv1.DestinationPort) bool { return p.Number == number }) {
		var numbers []string
		for _, port := range found.Ports {
			numbers = append(numbers, strconv.Itoa(int(port.Number)))
		}
		mend := "name a port of the service, not of its pods: " + cmp.Or(strings.Join(numbers, ", "), "it has none yet")
		return miss{config.PortNotFound, "port", fmt.Sprintf("%s has no port %d", host, number), mend, ""}
	}
	var subsets []string
	for _, variant := range found.Variants {
		for _, subset := range variant.Subsets {
			subsets = append(subsets, subset.Name)
		}
	}
	if !slices.Contains(subsets, wanted.Subset) {
		return undefinedSubset(host, wanted.Subset, found.Variants[0].Origin, subsets)
	}
	return miss{}
}

// undefinedSubset tells of one that is not among those of the rule that applies, which may be nil.
func undefinedSubset(host hostname.Name, wanted string, rule *planv1.Origin, defined []string) miss {
	hint := suggest.Hint(wanted, suggest.WithoutSiblings(wanted, filter(defined, func(name string) bool { return name != "" })))
	mend := "define it in a DestinationRule in the service's namespace"
	if ref, _ := Source(rule); rule != nil {
		mend = fmt.Sprintf("name a subset of %s, or add it there; it does not merge with rules for a wildcard or of other namespaces", ref)
	}
	return miss{config.SubsetNotFound, "subset", fmt.Sprintf("no DestinationRule that applies to %s defines the subset %q%s", host, wanted, hint), mend, ""}
}
