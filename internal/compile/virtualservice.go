package compile

import (
	"cmp"
	"fmt"
	"strings"

	networking "istio.io/api/networking/v1alpha3"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/compile/planpart"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/config/validate"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/memo"
	"github.com/clewmesh/clew/internal/plan"
)

// routes is a VirtualService in the plan's terms, with its delegates merged in. It is the same for
// every caller.
type routes struct {
	http     []*planv1.HTTPRule
	tcp, tls []*planv1.StreamRule
	// dropped tells of the rules that are not among these.
	dropped []Note
}

// httpRule is a rule whose matches may come from two resources: a root and its delegate.
type httpRule struct {
	written[*networking.HTTPRoute]
	matches []written[*networking.HTTPMatchRequest]
}

func routedHosts(vs *config.VirtualService) []hostname.Name {
	hosts := make([]hostname.Name, len(vs.Spec.Hosts))
	for i, host := range vs.Spec.Hosts {
		hosts[i] = config.FullHost(host, vs.Namespace)
	}
	return hosts
}

func boundGateways(vs *config.VirtualService) []string {
	if len(vs.Spec.Gateways) == 0 {
		return []string{plan.MeshGateway}
	}
	return gatewayNames(vs.Spec.Gateways, vs.Namespace)
}

func isForSidecars(vs *config.VirtualService) bool { return validate.IsForSidecars(vs.Spec) }

// gatewayNames gives each as "namespace/name", from that, "name" or the older "name.namespace…".
func gatewayNames(names []string, namespace string) (full []string) {
	for _, name := range names {
		switch parts := strings.Split(name, "."); {
		case name == plan.MeshGateway:
		case strings.HasPrefix(name, "./"):
			name = namespace + name[1:]
		case strings.Contains(name, "/"):
		case len(parts) > 1:
			name = parts[1] + "/" + parts[0]
		default:
			name = namespace + "/" + name
		}
		full = append(full, name)
	}
	return full
}

func (c *Compiler) compileRoutes(r *memo.Reader, vs *config.VirtualService) (out routes) {
	roots := httpRules(vs)
	delegates := c.delegates(r, vs, roots)
	for _, root := range roots {
		rules := []httpRule{root}
		if root.value.Delegate != nil {
			var dropped []Note
			rules, dropped = delegatedRules(root, delegates[delegateRef(root)])
			out.dropped = append(out.dropped, dropped...)
		}
		for _, rule := range rules {
			compiled := compileHTTPRule(rule)
			compiled.RateLimit = c.ruleLimit(r, vs, rule)
			out.http = append(out.http, compiled)
		}
	}
	for i, rule := range vs.Spec.Tcp {
		path := config.Path("spec.tcp").Index(i)
		out.tcp = append(out.tcp, streamRule(vs.Ref, path, rule.Match, rule.Route))
	}
	for i, rule := range vs.Spec.Tls {
		compiled := streamRule(vs.Ref, config.Path("spec.tls").Index(i), rule.Match, rule.Route)
		for j, match := range rule.Match {
			for _, host := range match.SniHosts {
				compiled.Matches[j].SniHosts = append(compiled.Matches[j].SniHosts, strings.ToLower(host))
			}
		}
		out.tls = append(out.tls, compiled)
	}
	return out
}

// ruleLimit returns the rate limit of a rule's own VirtualService or, for a delegate with none, its root's.
func (c *Compiler) ruleLimit(r *memo.Reader, root *config.VirtualService, rule httpRule) *planv1.RateLimit {
	owner := root
	if rule.owner != root.Ref {
		owner = lookup[*config.VirtualService](r, c.index, rule.owner)
	}
	// Validation tells of one that cannot be read.
	own, _ := planpart.RateLimit(owner.Ref, owner.Annotations)
	inherited, _ := planpart.RateLimit(root.Ref, root.Annotations)
	return cmp.Or(own, inherited)
}

func httpRules(vs *config.VirtualService) (rules []httpRule) {
	for i, route := range vs.Spec.Http {
		rule := httpRule{written: written[*networking.HTTPRoute]{route, vs.Ref, config.Path("spec.http").Index(i)}}
		for j, match := range route.Match {
			resolved := match.DeepCopy()
			resolved.Gateways = gatewayNames(match.Gateways, vs.Namespace)
			rule.matches = append(rule.matches, written[*networking.HTTPMatchRequest]{resolved, vs.Ref, rule.path.Field("match").Index(j)})
		}
		rules = append(rules, rule)
	}
	return rules
}

func delegatedRules(root httpRule, to delegation) (rules []httpRule, dropped []Note) {
	delegate, problem := to.delegate, to.problem
	if delegate == nil {
		return nil, []Note{{root.origin(), fmt.Sprintf("%s is left out: its delegate %s", root.path.InSpec(), problem)}}
	}
	for _, leaf := range httpRules(delegate) {
		if merged, ok := mergeRules(root, leaf); ok {
			rules = append(rules, merged)
		} else {
			dropped = append(dropped, Note{leaf.origin(), fmt.Sprintf("%s of %s is left out: it matches outside what %s delegates", leaf.path.InSpec(), delegate.Ref, root.path.InSpec())})
		}
	}
	return rules, dropped
}

// streamMatch is what the matches of tcp and tls rules share.
type streamMatch interface {
	GetPort() uint32
	GetSourceLabels() map[string]string
	GetSourceNamespace() string
	GetGateways() []string
	GetDestinationSubnets() []string
}

func streamRule[M streamMatch](owner config.Ref, path config.Path, matches []M, destinations []*networking.RouteDestination) *planv1.StreamRule {
	rule := &planv1.StreamRule{Origin: origin(owner, path), Targets: targets(owner, path, destinations, nil)}
	for _, match := range matches {
		caller := newCaller(match.GetPort(), match.GetSourceNamespace(), match.GetSourceLabels(), gatewayNames(match.GetGateways(), owner.Namespace))
		rule.Matches = append(rule.Matches, &planv1.StreamMatch{Caller: caller, Subnets: subnets(match.GetDestinationSubnets())})
	}
	if len(matches) == 0 {
		rule.Matches = []*planv1.StreamMatch{{}}
	}
	return rule
}

func newCaller(port uint32, namespace string, selector labels, gateways []string) *planv1.Caller {
	if port == 0 && namespace == "" && len(selector)+len(gateways) == 0 {
		return nil
	}
	return &planv1.Caller{Port: port, Namespace: namespace, Labels: selector, Gateways: gateways}
}

func subnets(written []string) (normal []string) {
	for _, text := range written {
		if subnet, err := config.ParseSubnet(text); err == nil {
			normal = append(normal, subnet.String())
		}
	}
	return normal
}

type weighted interface {
	GetDestination() *networking.Destination
	GetWeight() int32
}

// targets returns the destinations that get traffic: a lone one whatever its weight, or else those
// with a weight. finish, if set, adds what only one kind of rule has.
func targets[D weighted](owner config.Ref, rule config.Path, destinations []D, finish func(D, *planv1.Target)) (out []*planv1.Target) {
	for i, d := range destinations {
		target := &planv1.Target{
			Origin: origin(owner, rule.Field("route").Index(i)),
			Host:   string(config.FullHost(d.GetDestination().Host, owner.Namespace)),
			Port:   d.GetDestination().Port.GetNumber(),
			Subset: d.GetDestination().Subset,
			Weight: uint32(d.GetWeight()),
		}
		if len(destinations) == 1 {
			target.Weight = 1
		}
		if finish != nil {
			finish(d, target)
		}
		if target.Weight > 0 {
			out = append(out, target)
		}
	}
	return out
}

// destinations lists every host that the rules send to.
func (r routes) destinations() (hosts []hostname.Name) {
	add := func(targets []*planv1.Target) {
		for _, target := range targets {
			if target.Unusable == nil {
				hosts = append(hosts, hostname.Name(target.Host))
			}
		}
	}
	for _, rule := range r.http {
		add(rule.GetForward().GetTargets())
		add(rule.GetForward().GetMirrors())
	}
	for _, rules := range [][]*planv1.StreamRule{r.tcp, r.tls} {
		for _, rule := range rules {
			add(rule.Targets)
		}
	}
	return hosts
}
