package check

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/clewmesh/clew/internal/compile"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/suggest"
)

// selectProxies returns those that an object's selector takes in its own namespace, and tells of one that takes none.
func (c *checker) selectProxies(where place, selector map[string]string) (proxies []*proxy) {
	selected := c.Selected(where.object.Namespace, selector)
	for _, w := range selected {
		if p := c.proxyOf[w.Ref]; p != nil {
			proxies = append(proxies, p)
		}
	}
	switch {
	case len(proxies) > 0 || len(selector) == 0:
	case len(selected) > 0:
		c.report(where, problemf(config.Ineffective, "selects only workloads with no proxy, such as %s, and so is not enforced", compile.OwnerID(selected[0])).
			mendf("give them a sidecar").see(place{object: selected[0].Ref}.related("this has no proxy")))
	default:
		c.unmatched(where, selector, "it applies to nothing")
	}
	return proxies
}

// checkRivalSelectors tells of an object in whose place another applies. Its own selector stands for workloads that the files lack.
func (c *checker) checkRivalSelectors(where place, selector map[string]string, proxies []*proxy, rival func(map[string]string) config.Related) {
	tell := func(labels map[string]string, whom string) {
		if winner := rival(labels); winner != (config.Related{}) {
			c.report(where, problemf(config.SelectorConflict, "is not used for %s: only one %s applies, and %s wins", whom, where.object.Kind, winner.Object).
				mendf("merge the two, or have them select different workloads").see(winner))
		}
	}
	if len(selector) == 0 {
		tell(nil, "the namespace")
		return
	}
	for _, p := range proxies {
		tell(p.Spec.Labels, string(compile.OwnerID(p.Workload)))
	}
	tell(selector, "the workloads that it selects")
}

func (c *checker) checkSidecars() {
	for _, sidecar := range accepted[*config.Sidecar](c) {
		where, selector := place{sidecar.Ref, "spec.workloadSelector"}, sidecar.Spec.WorkloadSelector.GetLabels()
		proxies := c.selectProxies(where, selector)
		c.checkRivalSelectors(where, selector, proxies, func(labels map[string]string) config.Related { return c.SidecarRival(sidecar, labels) })
		isDefault := len(selector) == 0 && sidecar.Namespace == config.RootNamespace(c.Mesh())
		if len(proxies) > 0 && !isDefault && !slices.ContainsFunc(proxies, func(p *proxy) bool { return p.Spec.Ambient == config.NotAmbient }) {
			c.report(where, problemf(config.Ineffective, "is only for pods such as %s, which are ambient, and a Sidecar does not apply to those", proxies[0].name).
				mendf("remove it; exportTo hides a service from ambient pods too").see(place{object: proxies[0].Ref}.related("this is ambient")))
		}
		for i, listener := range sidecar.Spec.Egress {
			for j, pattern := range listener.Hosts {
				namespace, host, _ := strings.Cut(pattern, "/")
				if namespace == "." || namespace == "*" {
					namespace = sidecar.Namespace
				}
				if full, ok := hostname.Expand(host, namespace, config.ClusterDomain); ok && c.Defined(full) && !c.Defined(hostname.Name(host)) {
					c.report(place{sidecar.Ref, config.Path("spec.egress").Index(i).Field("hosts").Index(j)},
						problemf(config.HostUnmatched, "%s names no Service: a Sidecar's hosts are not expanded", host).mendf("write %s", strings.TrimSuffix(pattern, host)+string(full)))
				}
			}
		}
	}
}

func (c *checker) checkAuthentications() {
	root := config.RootNamespace(c.Mesh())
	for _, policy := range accepted[*config.PeerAuthentication](c) {
		where, selector := place{policy.Ref, "spec.selector"}, policy.Spec.Selector.GetMatchLabels()
		if policy.Namespace == root && len(selector) > 0 {
			c.report(where, problemf(config.Ineffective, "a PeerAuthentication with a selector does nothing in the root namespace").mendf("move it to the namespace of its workloads"))
			continue
		}
		proxies := c.selectProxies(where, selector)
		c.checkRivalSelectors(where, selector, proxies, func(labels map[string]string) config.Related { return c.PeerRival(policy, labels) })
		for _, port := range slices.Sorted(maps.Keys(policy.Spec.PortLevelMtls)) {
			c.checkTargetPort(place{policy.Ref, config.Path("spec.portLevelMtls").Field(strconv.Itoa(int(port)))}, port, proxies)
		}
	}
	used := map[config.Ref]bool{}
	for _, p := range c.posts {
		for _, rule := range p.tokens {
			used[placeOf(rule.Origin).object] = true
		}
	}
	for _, policy := range accepted[*config.RequestAuthentication](c) {
		if !used[policy.Ref] {
			c.selectProxies(place{policy.Ref, "spec.selector"}, policy.Spec.Selector.GetMatchLabels())
		}
	}
}

// unmatched tells of a selector that takes no workload.
func (c *checker) unmatched(where place, selector map[string]string, consequence string) {
	namespace := where.object.Namespace
	among := "in the namespace " + namespace
	if namespace == config.RootNamespace(c.Mesh()) && where.object.Kind.Guards() {
		among = "of the mesh"
	}
	p := problemf(config.SelectorUnmatched, "no workload %s has the labels %s, so %s", among, decide.Labels(selector), consequence)
	switch {
	case c.cluster.IsObserved() || c.inventory.accounts[namespace] != nil:
		// A Service's pods come and go.
		c.report(where, p.mendf("%s", mendLabels(selector, labelsOf(c.Selected(namespace, nil)))).minorIf(c.cluster.IsObserved() && where.object.Kind == config.KindService))
	case len(c.inventory.accounts) == 0:
		c.absent("workloads", p.at(where))
	default:
		c.absent("workloads in the namespace "+namespace, p.at(where))
	}
}

func labelsOf(workloads []*config.Workload) (labels []map[string]string) {
	for _, w := range workloads {
		labels = append(labels, w.Spec.Labels)
	}
	return labels
}

// mendLabels looks for one value of a selector whose correction would have it take a candidate.
func mendLabels(selector map[string]string, candidates []map[string]string) string {
	for _, key := range slices.Sorted(maps.Keys(selector)) {
		rest := maps.Clone(selector)
		delete(rest, key)
		var values []string
		for _, labels := range candidates {
			if value, has := labels[key]; has && plan.Selects(rest, labels) {
				values = append(values, value)
			}
		}
		slices.Sort(values)
		if meant, ok := suggest.Closest(selector[key], slices.Compact(values)); ok {
			return fmt.Sprintf("did you mean %s: %s?", key, meant)
		}
	}
	return "use labels of the pod template, not those of the Deployment itself"
}
