package compile

import (
	"slices"
	"strings"

	networking "istio.io/api/networking/v1alpha3"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/memo"
	"github.com/clewmesh/clew/internal/plan"
)

// scope is a class of callers that all see the same mesh. Each has one layer of the plan:
//
//   - The zero scope is a caller that nothing treats specially. Its layer is complete.
//   - A namespace's layer holds only what differs from that, and lies over it.
//   - A scope that a Sidecar narrows has a complete layer of its own.
type scope struct {
	namespace string
	sidecar   config.Ref
}

// scoped is something as one scope sees it.
type scoped[K comparable] struct {
	scope
	key K
}

func (s scope) narrowed() bool { return s.sidecar != config.Ref{} }

func (s scope) overlays() bool { return s.namespace != "" && !s.narrowed() }

func (s scope) layer() plan.Layer {
	switch {
	case s.narrowed():
		return plan.Layer("sidecar/" + s.namespace + "/" + s.sidecar.Namespace + "/" + s.sidecar.Name)
	case s.overlays():
		return plan.Layer("namespace/" + s.namespace)
	}
	return plan.MeshLayer
}

// stack returns the scopes whose layers make up this one's view, topmost first.
func (s scope) stack() []scope {
	if s.overlays() {
		return []scope{s, {}}
	}
	return []scope{s}
}

// sidecarOf returns the Sidecar that applies to a workload, or nil: one that selects it, else its
// namespace's, else the root namespace's.
func (c *Compiler) sidecarOf(r *memo.Reader, w *config.Workload) *config.Sidecar {
	if !w.Spec.HasSidecar() {
		return nil
	}
	hasSelector := func(s *config.Sidecar) bool { return s.Spec.WorkloadSelector != nil }
	local := c.index.sidecars.selecting(r, w.Namespace, w.Spec.Labels)
	root := c.index.sidecars.selecting(r, config.RootNamespace(c.index.mesh(r)), nil)
	if candidates := slices.Concat(filter(local, hasSelector), local, slices.DeleteFunc(root, hasSelector)); len(candidates) > 0 {
		return candidates[0]
	}
	return nil
}

func scopeOf(w *config.Workload, sidecar *config.Sidecar) scope {
	s := scope{namespace: w.Namespace}
	if sidecar != nil && slices.ContainsFunc(sidecar.Spec.Egress, narrows) {
		s.sidecar = sidecar.Ref
	}
	return s
}

func narrows(listener *networking.IstioEgressListener) bool {
	excludes := func(host string) bool { return strings.HasPrefix(host, "~") }
	return listener.Port != nil || !slices.Contains(listener.Hosts, "*/*") || slices.ContainsFunc(listener.Hosts, excludes)
}

// egress is one egress listener of a scope: what callers may reach on one port, or on any.
type egress struct {
	port               uint32 // 0 for any
	protocol           planv1.Protocol
	included, excluded []hostPattern
}

// hostPattern is "namespace/host", where either may be a wildcard.
type hostPattern struct {
	namespace string
	host      hostname.Name
}

const anyNamespace = "*"

// parseHostPattern reads a pattern on behalf of the namespace that "." stands for.
func parseHostPattern(text, own string) hostPattern {
	namespace, host, found := strings.Cut(text, "/")
	switch {
	case !found:
		return hostPattern{anyNamespace, entryHost(text)}
	case namespace == "":
		namespace = anyNamespace
	case namespace == ".":
		namespace = own
	}
	return hostPattern{namespace, entryHost(host)}
}

func (p hostPattern) in(namespace string) bool {
	return p.namespace == anyNamespace || p.namespace == namespace
}

func (c *Compiler) compileEgress(r *memo.Reader, s scope) (listeners []egress) {
	sidecar := lookup[*config.Sidecar](r, c.index, s.sidecar)
	if sidecar == nil {
		return []egress{{included: []hostPattern{{anyNamespace, "*"}}}}
	}
	for _, listener := range sidecar.Spec.Egress {
		e := egress{port: listener.Port.GetNumber(), protocol: planProtocol(config.ParseProtocol(listener.Port.GetProtocol()))}
		for _, host := range listener.Hosts {
			if host, excluded := strings.CutPrefix(host, "~"); excluded {
				e.excluded = append(e.excluded, parseHostPattern(host, s.namespace))
			} else {
				e.included = append(e.included, parseHostPattern(host, s.namespace))
			}
		}
		listeners = append(listeners, e)
	}
	return listeners
}

func (e egress) serves(port uint32) bool { return e.port == 0 || e.port == port }

// httpEgress returns the listener whose hosts alone are routed as HTTP on a port. One that imports
// nothing stands in where there is none.
func httpEgress(listeners []egress, port uint32) egress {
	if i := slices.IndexFunc(listeners, func(e egress) bool { return e.serves(port) }); i >= 0 {
		return listeners[i]
	}
	return egress{}
}

func (e egress) imports(namespace string, host hostname.Name, fits func(pattern, host hostname.Name) bool) bool {
	return slices.ContainsFunc(e.included, func(p hostPattern) bool { return p.in(namespace) && fits(p.host, host) }) &&
		!slices.ContainsFunc(e.excluded, func(p hostPattern) bool { return p.in(namespace) && p.host.Covers(host) })
}

func (e egress) importsService(s service) bool {
	return e.imports(s.meta().Namespace, s.host, hostname.Name.Covers)
}

// importsRoutes goes by the namespace of the VirtualService, not by that of its hosts.
func (e egress) importsRoutes(vs *config.VirtualService) bool {
	return slices.ContainsFunc(routedHosts(vs), func(host hostname.Name) bool {
		return e.imports(vs.Namespace, host, hostname.Name.Overlaps)
	})
}
