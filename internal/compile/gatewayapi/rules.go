package gatewayapi

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/compile/planpart"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/config/validate"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/memo"
)

// ruleQuery asks for a route's rules at a gateway or in the mesh, where backends need no grant.
type ruleQuery struct {
	route  config.Ref
	inMesh bool
}

// rules are a route's, in the plan's terms.
type rules struct {
	// http has a rule for each match, since each takes its own place among those of other routes.
	http []*planv1.HTTPRule
	// stream has the backends of a TLSRoute or a TCPRoute. It has no matches yet.
	stream *planv1.StreamRule

	unresolved problems
	// unsupported has at most one for each rule. whole is set if every rule has one.
	unsupported problems
	whole       bool
	// dropped are those of them for which there is no rule at all.
	dropped problems
}

// ruleBuilder compiles one route.
type ruleBuilder struct {
	*Resolver
	r *memo.Reader
	route
	inMesh  bool
	regexes validate.Regexes
	out     *rules
}

func (x *Resolver) compileRules(r *memo.Reader, query ruleQuery) *rules {
	b := ruleBuilder{Resolver: x, r: r, route: asRoute(x.around.Object(r, query.route)), inMesh: query.inMesh, out: &rules{}}
	for i, rule := range b.route.rules {
		at := specOf(b.Ref).item("rules", i)
		if !routesStreams(b.Kind) {
			b.out.unsupported.add(b.addHTTP(at, i, rule))
			continue
		}
		// Nothing tells such rules apart, so older versions, which allow several, have the first win.
		if targets, _ := b.targets(at, rule); i == 0 {
			b.out.stream = &planv1.StreamRule{Origin: at.origin(), Targets: targets}
		}
	}
	b.out.whole = len(b.out.unsupported) > 0 && len(b.out.unsupported) == len(b.route.rules)
	return b.out
}

func (p place) origin() *planv1.Origin { return planpart.Origin(p.owner, p.path) }

// addHTTP adds a rule, and returns what Clew cannot do of it. One that cannot be matched is dropped. One that
// cannot be carried out refuses its requests, which must not get round a filter by going to another rule.
func (b *ruleBuilder) addHTTP(at place, index int, rule gatewayv1.HTTPRouteRule) *Problem {
	matches, problem := b.matches(at, index, rule)
	if problem != nil {
		problem.Message += "; the rule is dropped"
		b.out.dropped.add(problem)
		return problem
	}
	forward := &planv1.Forward{Grpc: b.Kind == config.KindGRPCRoute}
	forward.Timeout, forward.Retry = patience(at, rule)
	forward.Targets, problem = b.targets(at, rule)
	filters := b.filters(at, rule.Filters)
	if blocker := cmp.Or(filters.unsupported, filters.unresolved); blocker != nil {
		forward.Targets, filters = []*planv1.Target{b.unusable(at, blocker.Message)}, filterSet{unsupported: filters.unsupported}
	}
	limit, _ := planpart.RateLimit(b.Ref, b.annotations) // its standing tells of one that cannot be read
	for _, match := range matches {
		out := &planv1.HTTPRule{Origin: at.origin(), Name: string(ptr.Deref(rule.Name, "")), Matches: []*planv1.HTTPMatch{match}, RateLimit: limit}
		filters.apply(out, proto.CloneOf(forward))
		b.out.http = append(b.out.http, out)
	}
	return cmp.Or(filters.unsupported, problem)
}

// targets returns a rule's backends, and the first of their filters that Clew cannot carry out.
func (b *ruleBuilder) targets(at place, rule gatewayv1.HTTPRouteRule) (targets []*planv1.Target, unsupported *Problem) {
	for i, backend := range rule.BackendRefs {
		here := at.item("backendRefs", i)
		target, problem := b.backend(here, backend.BackendObjectReference)
		b.out.unresolved.add(problem)
		filters := b.filters(here, backend.Filters)
		filters.unsupported = cmp.Or(filters.unsupported, filters.onlyForRules)
		if blocker := cmp.Or(problem, filters.unsupported, filters.unresolved); blocker != nil {
			target, unsupported = b.unusable(here, blocker.Message), cmp.Or(unsupported, filters.unsupported)
		} else {
			target.RequestHeaders, target.ResponseHeaders, target.RewriteAuthority = filters.request, filters.response, filters.authority
		}
		if target.Weight = uint32(ptr.Deref(backend.Weight, 1)); target.Weight > 0 {
			targets = append(targets, target)
		}
	}
	if len(targets) == 0 {
		targets = []*planv1.Target{b.unusable(at, "it has no backend with a weight")}
	}
	return targets, unsupported
}

// unusable returns a target whose requests get 500 or, for gRPC, the status that means UNAVAILABLE.
func (b *ruleBuilder) unusable(at place, why string) *planv1.Target {
	status := uint32(http.StatusInternalServerError)
	if b.Kind == config.KindGRPCRoute {
		status = http.StatusServiceUnavailable
	}
	return &planv1.Target{Origin: at.origin(), Weight: 1, Unusable: &planv1.Unusable{Status: status, Why: why}}
}

// backend returns a target with no weight, or the problem.
func (b *ruleBuilder) backend(at place, named gatewayv1.BackendObjectReference) (*planv1.Target, *Problem) {
	ref := backendOf(b.Namespace, named)
	target := &planv1.Target{Origin: at.origin(), Port: uint32(ptr.Deref(named.Port, 0))}
	switch ref.Kind {
	case kindHostname:
		if target.Host = strings.ToLower(ref.Name); !b.around.Defines(b.r, hostname.Name(target.Host)) {
			return nil, at.problem(config.BackendNotFound, "add a ServiceEntry", "no Service or ServiceEntry defines %s", ref.Name)
		}
		return target, nil
	case config.KindService:
		if !b.inMesh {
			if problem := b.forbidden(b.r, at, ref); problem != nil {
				return nil, problem
			}
		}
		target.Host = string(config.ServiceHost(ref.Name, ref.Namespace))
		return target, b.lacksPort(b.r, at, ref, target.Port)
	default:
		return nil, at.problem(config.InvalidKind, "name a Service", "a backend is a Service, or a Hostname of %s, and not of the kind %s", config.NetworkingGroup, ref.Kind)
	}
}

// lacksPort returns the problem with a Service that is missing or has no such port, or nil.
func (x *Resolver) lacksPort(r *memo.Reader, at place, ref config.Ref, number uint32) *Problem {
	service := find[*config.Service](r, x, ref)
	if service == nil {
		return at.missing(config.BackendNotFound, ref)
	}
	var numbers []string
	for _, port := range service.Spec.Ports {
		numbers = append(numbers, strconv.Itoa(int(port.Number)))
	}
	if service.Spec.ExternalName != "" || slices.Contains(numbers, strconv.Itoa(int(number))) {
		return nil
	}
	mend := fmt.Sprint("name a port of the service, not of its pods: ", cmp.Or(strings.Join(numbers, ", "), "it has none yet"))
	return at.field("port").problem(config.BackendNotFound, mend, "%s has no port %d", ref, number)
}

// defaultAttempts is for a retry policy that gives no number, as in Istio.
const defaultAttempts = 2

// patience returns a rule's timeout and its policy for retries, each nil if it has none.
func patience(at place, rule gatewayv1.HTTPRouteRule) (timeout *durationpb.Duration, retry *planv1.Retry) {
	limits := ptr.Deref(rule.Timeouts, gatewayv1.HTTPRouteTimeouts{})
	timeout, perTry := duration(limits.Request), duration(limits.BackendRequest)
	if rule.Retry == nil {
		return cmp.Or(perTry, timeout), nil // the CRD keeps perTry the shorter
	}
	retry = &planv1.Retry{Origin: at.field("retry").origin(), Attempts: uint32(max(0, ptr.Deref(rule.Retry.Attempts, defaultAttempts)))}
	if retry.Attempts == 0 {
		return cmp.Or(perTry, timeout), retry
	}
	retry.PerTryTimeout, retry.Backoff = perTry, duration(rule.Retry.Backoff)
	retry.On = []planv1.Retry_Condition{
		planv1.Retry_CONNECT_FAILURE, planv1.Retry_REFUSED_STREAM, planv1.Retry_RESET, planv1.Retry_UNAVAILABLE, planv1.Retry_CANCELLED,
	}
	for _, code := range rule.Retry.Codes {
		retry.Statuses = append(retry.Statuses, uint32(code))
	}
	return timeout, retry
}

// duration returns nil for one that is absent or zero, which both mean no limit.
func duration(text *gatewayv1.Duration) *durationpb.Duration {
	if parsed, _ := time.ParseDuration(string(ptr.Deref(text, ""))); parsed > 0 {
		return durationpb.New(parsed)
	}
	return nil
}
