package compile

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/memo"
	"github.com/clewmesh/clew/internal/proxyless"
)

// grpcGaps finds what proxyless callers do not follow of the routes and policies for gRPC's services.
type grpcGaps struct {
	ofHost  *memo.Func[scoped[hostname.Name], []proxyless.Gap]
	ofScope *memo.Func[scope, []proxyless.Gap]
}

func newGRPCGaps(c *Compiler) grpcGaps {
	return grpcGaps{memo.NewFunc(&c.graph, c.findHostGaps, sameGaps), memo.NewFunc(&c.graph, c.findScopeGaps, sameGaps)}
}

func sameGaps(a, b []proxyless.Gap) bool {
	return slices.EqualFunc(a, b, func(a, b proxyless.Gap) bool {
		return a.Text == b.Text && proto.Equal(a.Origin, b.Origin) && slices.EqualFunc(a.Callers, b.Callers, sameMessage)
	})
}

func (c *Compiler) findScopeGaps(r *memo.Reader, top scope) (gaps []proxyless.Gap) {
	seen := map[hostname.Name]bool{}
	for _, s := range top.stack() {
		for _, host := range c.reach.Get(r, s).hosts {
			if !seen[host] {
				seen[host] = true
				gaps = append(gaps, c.grpcGaps.ofHost.Get(r, scoped[hostname.Name]{s, host})...)
			}
		}
	}
	return gaps
}

// findHostGaps passes over services that nothing marks as gRPC's. Otherwise a mesh's first proxyless pod
// would bring a warning for each rewrite in it.
func (c *Compiler) findHostGaps(r *memo.Reader, host scoped[hostname.Name]) []proxyless.Gap {
	servesGRPC := func(s service) bool {
		return slices.ContainsFunc(s.ports(), func(p servicePort) bool { return p.declared == config.GRPC || p.declared == config.HTTP2 }) ||
			s.selects() && slices.ContainsFunc(c.index.Selected(r, s.meta().Namespace, s.selector()), func(w *config.Workload) bool { return w.Spec.IsProxyless() })
	}
	if !slices.ContainsFunc(c.index.services.Get(r, host.key), servesGRPC) {
		return nil
	}
	_, ofRoutes := proxyless.Reduce(&planv1.Resource{Body: &planv1.Resource_Host{Host: cmp.Or(c.compileHost(r, host), &planv1.Host{})}})
	_, ofPolicies := proxyless.Reduce(&planv1.Resource{Body: &planv1.Resource_Destination{Destination: cmp.Or(c.compileDestination(r, host), &planv1.Destination{})}})
	return append(ofRoutes, ofPolicies...)
}

// proxylessFindings tells of all that a proxyless workload does not follow, as a server and as a caller.
func (c *Compiler) proxylessFindings(r *memo.Reader, w *config.Workload, workload *planv1.Workload) (findings []config.Finding) {
	_, own := proxyless.Reduce(&planv1.Resource{Body: &planv1.Resource_Workload{Workload: workload}})
	for _, gap := range slices.Concat(own, c.grpcGaps.ofScope.Get(r, scopeOf(w, c.sidecarOf(r, w)))) {
		if !gap.Concerns(workload) {
			continue
		}
		finding := config.Finding{Severity: config.Warning, Reason: config.GRPCUnsupported, Object: w.Ref, Message: gap.Text}
		if gap.Origin != nil {
			finding.Object, finding.Field = Source(gap.Origin)
		}
		switch gap.Effect {
		case proxyless.FailsClosed:
			finding.Reason, finding.Mend = config.GRPCFailsClosed, "give the workload a sidecar, or a policy of its own that gRPC can judge"
		case proxyless.NotPermissive:
			finding.Reason, finding.Mend = config.GRPCNotPermissive, "have a PeerAuthentication set STRICT for it, or DISABLE"
		default:
			finding.Mend = "do without it, or give a sidecar to the workloads that need it"
		}
		findings = append(findings, finding)
	}
	return findings
}

// ProxylessFindings returns those that a workload brings about by being proxyless.
func (q *Inquiry) ProxylessFindings(w *config.Workload) []config.Finding {
	if !w.Spec.IsProxyless() {
		return nil
	}
	out := &planv1.Workload{Namespace: w.Namespace, Name: config.WorkloadName(w), Labels: w.Spec.Labels, Settings: q.Settings()}
	q.c.addSecurity(q.r, w, out)
	q.c.addRouting(q.r, w, out)
	q.c.addInbound(q.r, w, q.c.sidecarOf(q.r, w), out)
	return q.c.proxylessFindings(q.r, w, out)
}

// takesOnlyMutualTLS reports whether a workload does so on a port where its PeerAuthentication has the given mode.
func takesOnlyMutualTLS(w *config.WorkloadSpec, mode planv1.InboundPort_Mode) bool {
	if w.IsProxyless() {
		return proxyless.Mode(mode, w.Labels) == planv1.InboundPort_STRICT
	}
	return mode == planv1.InboundPort_STRICT && w.TakesMutualTLS() && !w.ExplicitProxy
}
