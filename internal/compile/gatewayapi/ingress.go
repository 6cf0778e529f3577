package gatewayapi

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/memo"
	"github.com/clewmesh/clew/internal/plan"
)

// The ports of an Ingress, which are those of its gateway's Service.
const ingressHTTP, ingressHTTPS = 80, 443

// ingressRules is an Ingress of Clew's class, in the plan's terms.
type ingressRules struct {
	*config.Ingress
	byHost   map[hostname.Name][]*planv1.HTTPRule
	problems problems
}

// compileIngress returns nil for one that is missing or of another class.
func (x *Resolver) compileIngress(r *memo.Reader, ref config.Ref) *ingressRules {
	ingress := find[*config.Ingress](r, x, ref)
	if ingress == nil || !config.TakesIngress(x.mesh(r), ingress, find[*config.IngressClass](r, x, config.IngressClassRef(ingress))) {
		return nil
	}
	out := &ingressRules{Ingress: ingress, byHost: map[hostname.Name][]*planv1.HTTPRule{}}
	if ingress.Spec.DefaultBackend != nil {
		out.problems.add(specOf(ref).field("defaultBackend").problem(config.Unsupported, "add a rule for the path /", "is not acted on, as in Istio"))
	}
	for i, rule := range ingress.Spec.Rules {
		host := cmp.Or(hostname.Name(rule.Host), anyHost)
		for j, path := range ptr.Deref(rule.HTTP, networkingv1.HTTPIngressRuleValue{}).Paths {
			at := specOf(ref).item("rules", i).field("http").item("paths", j)
			target, problem := x.ingressBackend(r, at.field("backend"), path.Backend)
			if out.problems.add(problem) {
				target = &planv1.Target{Origin: at.field("backend").origin(), Weight: 1, Unusable: &planv1.Unusable{Status: http.StatusServiceUnavailable, Why: problem.Message}}
			}
			out.byHost[host] = append(out.byHost[host], &planv1.HTTPRule{
				Origin: at.origin(), Matches: []*planv1.HTTPMatch{{Path: ingressPath(path)}},
				Action: &planv1.HTTPRule_Forward{Forward: &planv1.Forward{Targets: []*planv1.Target{target}}},
			})
		}
	}
	return out
}

// ingressPath reads a path of no particular type as Istio does: exactly, unless it ends with /* or .*
func ingressPath(in networkingv1.HTTPIngressPath) *planv1.StringMatch {
	switch kind := ptr.Deref(in.PathType, ""); {
	case kind == networkingv1.PathTypePrefix:
		return below(in.Path)
	case kind == networkingv1.PathTypeExact:
	case slices.Contains([]string{"", "*", "/*", ".*"}, in.Path):
		return nil
	case strings.HasSuffix(in.Path, "/*") || strings.HasSuffix(in.Path, ".*"):
		return &planv1.StringMatch{Kind: planv1.StringMatch_PREFIX, Value: in.Path[:len(in.Path)-2]}
	}
	return &planv1.StringMatch{Kind: planv1.StringMatch_EXACT, Value: in.Path}
}

func (x *Resolver) ingressBackend(r *memo.Reader, at place, backend networkingv1.IngressBackend) (*planv1.Target, *Problem) {
	if backend.Service == nil {
		return nil, at.problem(config.InvalidKind, "name a Service", "a backend is a Service, and no other resource")
	}
	at = at.field("service")
	ref := config.Ref{Kind: config.KindService, Namespace: at.owner.Namespace, Name: backend.Service.Name}
	number := uint32(backend.Service.Port.Number)
	if ports, found := x.portsOf(r, ref); found && number == 0 {
		i := slices.IndexFunc(ports, func(p namedPort) bool { return string(p.name) == backend.Service.Port.Name })
		if i < 0 {
			return nil, at.field("port").problem(config.BackendNotFound, "give the name or the number of a port", "%s has no port named %s", ref, backend.Service.Port.Name)
		}
		number = ports[i].number
	}
	host := config.ServiceHost(ref.Name, ref.Namespace)
	return &planv1.Target{Origin: at.origin(), Host: string(host), Port: number, Weight: 1}, x.lacksPort(r, at, ref, number)
}

// IngressServers returns what a gateway's workload serves for every Ingress. It may be nothing.
func (x *Resolver) IngressServers(r *memo.Reader, w *config.Workload) []Server {
	if !plan.Selects(config.IngressSelector(x.mesh(r)), w.Spec.Labels) {
		return nil
	}
	return x.ingressServers.Get(r, w.Namespace)
}

// compileIngressServers merges the rules of all for one host. The oldest that has a certificate for a host gives it.
func (x *Resolver) compileIngressServers(r *memo.Reader, namespace string) []Server {
	var all []*ingressRules
	byHost := map[hostname.Name][]*planv1.HTTPRule{}
	for _, given := range x.ingresses.Get(r, struct{}{}) {
		if ingress := x.ingress.Get(r, given.Ref); ingress != nil {
			all = append(all, ingress)
			for host, rules := range ingress.byHost {
				byHost[host] = append(byHost[host], rules...)
			}
		}
	}
	if len(all) == 0 {
		return nil
	}
	plain := Server{Owner: all[0].Ref, Path: "spec.rules", Port: ingressHTTP, Protocol: config.HTTP, Host: anyHost}
	for _, name := range slices.Sorted(maps.Keys(byHost)) {
		slices.SortStableFunc(byHost[name], longestFirst)
		plain.Hosts = append(plain.Hosts, VirtualHost{name, byHost[name]})
	}
	servers, secured := []Server{plain}, map[hostname.Name]bool{}
	for _, ingress := range all {
		for i, entry := range ingress.Spec.TLS {
			at := specOf(ingress.Ref).item("tls", i)
			tls, _ := x.ingressTLS(r, at, namespace, entry)
			for _, host := range tlsHosts(entry) {
				if !secured[host] && entry.SecretName != "" {
					secured[host] = true
					servers = append(servers, Server{Owner: ingress.Ref, Path: at.path, Port: ingressHTTPS, Protocol: config.HTTPS, Host: host, TLS: tls, Hosts: hostsFor(host, plain.Hosts)})
				}
			}
		}
	}
	return servers
}

// longestFirst is the order of Kubernetes: by the length of the path, and then an exact one first.
func longestFirst(a, b *planv1.HTTPRule) int {
	x, y := b.Matches[0], a.Matches[0]
	return cmp.Or(byPathLength(x, y), byPathKind(x, y))
}

func tlsHosts(entry networkingv1.IngressTLS) (hosts []hostname.Name) {
	for _, host := range entry.Hosts {
		hosts = append(hosts, hostname.Name(host))
	}
	if len(hosts) == 0 {
		return []hostname.Name{anyHost}
	}
	return hosts
}

// hostsFor returns those that a server's name covers, and under that name, the narrowest that covers it.
func hostsFor(name hostname.Name, all []VirtualHost) (hosts []VirtualHost) {
	var narrowest *VirtualHost
	for i, host := range all {
		if host.Name.Covers(name) && (narrowest == nil || host.Name.Narrower(narrowest.Name)) {
			narrowest = &all[i]
		}
		if name.Covers(host.Name) && name != host.Name {
			hosts = append(hosts, host)
		}
	}
	if narrowest != nil {
		hosts = slices.Insert(hosts, 0, VirtualHost{name, narrowest.Rules})
	}
	return hosts
}

// ingressTLS reads a Secret from the gateway's namespace, as Istio does, and not from that of the Ingress.
func (x *Resolver) ingressTLS(r *memo.Reader, at place, namespace string, entry networkingv1.IngressTLS) (*planv1.ServerTLS, *Problem) {
	if entry.SecretName == "" {
		return nil, at.problem(config.SecretUnusable, "name a Secret", "has no secretName, so its hosts are not served over TLS")
	}
	asGateway := place{config.Ref{Namespace: namespace}, at.path.Field("secretName")}
	secret, problem := x.keyPair(r, asGateway, gatewayv1.SecretObjectReference{Name: gatewayv1.ObjectName(entry.SecretName)}, config.SecretUnusable)
	if problem != nil {
		if problem.Object = at.owner; problem.Missing.Name != "" {
			problem.Mend = "put the Secret in the gateway's namespace, " + namespace
		}
		return &planv1.ServerTLS{Unavailable: problem.Message}, problem
	}
	return &planv1.ServerTLS{KeyPairs: []*planv1.KeyPair{{Certificate: &planv1.PEM{Text: secret.Certificate}, Key: &planv1.PEM{Text: secret.Key}}}}, nil
}

func (x *Resolver) judgeIngress(r *memo.Reader, ref config.Ref) *Standing {
	ingress := x.ingress.Get(r, ref)
	if ingress == nil {
		return nil
	}
	s, front := &Standing{Problems: slices.Clone(ingress.problems)}, config.IngressService(x.mesh(r))
	for i, entry := range ingress.Spec.TLS {
		_, problem := x.ingressTLS(r, specOf(ref).item("tls", i), front.Namespace, entry)
		s.note(problem)
	}
	if service := find[*config.Service](r, x, front); service != nil && len(service.Spec.External) > 0 {
		s.Addresses = addressesOf(service)
	}
	return s
}
