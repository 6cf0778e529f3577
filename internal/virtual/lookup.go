package virtual

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/clewmesh/clew/internal/compile/gatewayapi"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/config/validate"
	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/suggest"
)

// Pods returns the workloads that would run in the cluster, in order of name.
func (c *Cluster) Pods() []*config.Workload { return slices.Clone(c.pods()) }

func (c *Cluster) listPods() (pods []*config.Workload) {
	for _, id := range slices.Sorted(maps.Keys(c.workloads)) {
		if w := c.workloads[id]; w.Kind != config.KindWorkloadEntry {
			pods = append(pods, w)
		}
	}
	return pods
}

// WorkloadAt returns the workload with the given address, or nil.
func (c *Cluster) WorkloadAt(ip netip.Addr) *config.Workload {
	if !ip.IsValid() {
		return nil
	}
	return c.workloadAt[ip]
}

// Workload returns the workload with the given name, or one of its pods. Failing that, the name may be that
// of a Gateway of Gateway API's. The error suggests one that may have been meant.
func (c *Cluster) Workload(id plan.WorkloadID) (*config.Workload, error) {
	if w := cmp.Or(c.workloads[id], c.owned[id]); w != nil {
		return w, nil
	}
	namespace, name := id.Split()
	if w := c.podOfGateway(namespace, name); w != nil {
		return w, nil
	}
	for _, w := range config.All[*config.Workload](c.Objects) {
		if flaws := validate.Flaws(w); w.Namespace == namespace && w.Name == name && len(flaws) > 0 {
			return nil, fmt.Errorf("%s: %s is invalid: %s: %s", c.Objects.Position(w.Ref, flaws[0].Field), w.Ref, flaws[0].Field, flaws[0].Message)
		}
	}
	var all, alike []string
	service := c.services[config.ServiceHost(name, namespace)]
	for _, known := range slices.Sorted(maps.Keys(c.workloads)) {
		w := c.workloads[known]
		all = append(all, w.Namespace+"/"+config.WorkloadName(w))
		if config.WorkloadName(w) == name || service != nil && selects(service, w) {
			alike = append(alike, all[len(all)-1])
		}
	}
	all = slices.Compact(all)
	hint := suggest.Hint(string(id), all)
	switch {
	case c.Objects[config.Ref{Kind: config.KindAPIGateway, Namespace: namespace, Name: name}] != nil:
		hint = "; the Gateway of that name has no pod: it is another controller's, or clew check tells why"
	case len(alike) > 0:
		hint = fmt.Sprintf("; did you mean %q?", alike[0])
	case hint == "" && len(all) > 0:
		hint = fmt.Sprintf("; there are %d, such as %q", len(all), all[0])
	}
	if c.observed {
		return nil, fmt.Errorf("the cluster has no workload %q%s", id, hint)
	}
	return nil, fmt.Errorf("the files have no workload %q%s", id, hint)
}

// podOfGateway returns one that serves a Gateway of Gateway API's, a ready one if it can, or nil.
func (c *Cluster) podOfGateway(namespace, name string) (found *config.Workload) {
	gateway, _ := c.Objects[config.Ref{Kind: config.KindAPIGateway, Namespace: namespace, Name: name}].(*config.APIGateway)
	if gateway == nil || len(validate.Flaws(gateway)) > 0 {
		return nil
	}
	for _, ref := range gatewayapi.ServicesOf(gateway) {
		service, _ := c.Objects[ref].(*config.Service)
		for _, w := range c.pods() {
			if service != nil && w.Spec.Proxy == config.GatewayProxy && selects(service, w) && (found == nil || found.Spec.Unready) {
				found = w
			}
		}
	}
	return found
}
