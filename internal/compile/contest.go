package compile

import (
	"slices"

	"google.golang.org/protobuf/proto"
	networking "istio.io/api/networking/v1alpha3"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/hostname"
)

// Loss is a part of an object that is not used, since another's takes its place.
type Loss struct {
	Field config.Path
	// Winner has a note that says why it wins.
	Winner config.Related
}

// byAge says why the first of two equals wins.
func byAge(winner, loser *config.Meta, field config.Path) config.Related {
	if winner.Created.Before(loser.Created) {
		return config.Related{Object: winner.Ref, Field: field, Note: "this one is older"}
	}
	return config.Related{Object: winner.Ref, Field: field, Note: "this one comes first by name; in a cluster, the older wins"}
}

// RuleLosses returns the parts of a DestinationRule that others for its host, in its namespace, take from it.
func (q *Inquiry) RuleLosses(rule *config.DestinationRule) (losses []Loss) {
	rules := q.c.index.destinationRules.Get(q.r, serviceKey{rule.Namespace, config.FullHost(rule.Spec.Host, rule.Namespace)})
	if len(rules) < 2 {
		return nil
	}
	merged := filter(mergeDestinationRules(rules), func(m mergedRule) bool { return slices.Contains(m.from, rule) })
	// A rule for some callers is meant to take the place of one for all.
	merged = filter(merged, func(m mergedRule) bool { return (m.selector == nil) == (rule.Spec.WorkloadSelector == nil) })
	if len(merged) == 0 {
		return nil
	}
	own := merged[len(merged)-1]
	note := func(field config.Path, winner config.Ref, at config.Path) {
		losses = append(losses, Loss{field, byAge(q.c.index.byRef.First(q.r, winner).Metadata(), &rule.Meta, at)})
	}
	if policy := rule.Spec.TrafficPolicy; policy != nil && !proto.Equal(policy, own.policy.value) {
		note("spec.trafficPolicy", own.policy.owner, own.policy.path)
	}
	for i, subset := range rule.Spec.Subsets {
		used := own.subsets[slices.IndexFunc(own.subsets, func(s written[*networking.Subset]) bool { return s.value.Name == subset.Name })]
		if !proto.Equal(subset, used.value) {
			note(config.Path("spec.subsets").Index(i), used.owner, used.path)
		}
	}
	return losses
}

// HiddenWildcard returns the rule for a wildcard whose trafficPolicy the callers in a rule's namespace
// would get for a destination, were it not for that rule and those that it merges with. It may be nil.
func (q *Inquiry) HiddenWildcard(rule *config.DestinationRule, d *planv1.Destination) (hidden *config.DestinationRule, merged []*config.DestinationRule) {
	covering := q.c.covering.Get(q.r, hostname.Name(d.Host))
	if len(covering) < 2 {
		return nil, nil
	}
	for _, own := range q.c.rulesAmong(q.r, rule.Namespace, d.Service.Namespace, covering) {
		if own.from[0] != rule {
			continue
		}
		for _, wider := range q.c.rulesAmong(q.r, rule.Namespace, d.Service.Namespace, covering[1:]) {
			if wider.selector == nil && wider.policy.value != nil {
				return lookup[*config.DestinationRule](q.r, q.c.index, wider.policy.owner), own.from
			}
		}
	}
	return nil, nil
}

// Subsets returns the names of those that the DestinationRules of a namespace define for a host, be
// there such a service or not.
func (q *Inquiry) Subsets(namespace string, host hostname.Name) (names []string) {
	for _, rule := range q.c.index.destinationRules.Get(q.r, serviceKey{namespace, host}) {
		for _, subset := range rule.Spec.Subsets {
			names = append(names, subset.Name)
		}
	}
	return names
}

// EntryLosses returns the hosts and ports of a ServiceEntry that other definitions take from it, even
// for callers of its own namespace.
func (q *Inquiry) EntryLosses(entry *config.ServiceEntry) (losses []Loss) {
	for i, name := range entry.Spec.Hosts {
		own, field := service{host: entryHost(name), entry: entry}, config.Path("spec.hosts").Index(i)
		if len(q.c.index.services.Get(q.r, own.host)) < 2 || q.c.serviceVisibility(q.r, entry.Namespace)(own) == hidden {
			continue
		}
		used := q.c.definitions(q.r, entry.Namespace, own.host, anyService)
		switch first := used[0]; {
		case first.kubernetes != nil:
			losses = append(losses, Loss{field, config.Related{Object: first.meta().Ref, Note: "a Service wins over a ServiceEntry"}})
		case !own.mergesWith(first):
			losses = append(losses, Loss{field, byAge(first.meta(), &entry.Meta, "spec.hosts")})
		default:
			losses = append(losses, portLosses(entry, used)...)
		}
	}
	return losses
}

// portLosses returns the ports that an earlier definition has under another protocol.
func portLosses(entry *config.ServiceEntry, definitions []service) (losses []Loss) {
	for i, port := range entry.Spec.Ports {
		for _, s := range definitions {
			j := slices.IndexFunc(s.entry.Spec.Ports, func(p *networking.ServicePort) bool { return p.Number == port.Number })
			if j < 0 {
				continue
			}
			if planProtocol(config.ParseProtocol(s.entry.Spec.Ports[j].Protocol)) != planProtocol(config.ParseProtocol(port.Protocol)) {
				losses = append(losses, Loss{config.Path("spec.ports").Index(i), byAge(s.meta(), &entry.Meta, config.Path("spec.ports").Index(j))})
			}
			break
		}
	}
	return losses
}

// PublicRival returns the ServiceEntry of another namespace that defines a host for third namespaces,
// though entry is exported to them too. It may be the zero value.
func (q *Inquiry) PublicRival(entry *config.ServiceEntry, name string) config.Related {
	own := service{host: entryHost(name), entry: entry}
	if len(q.c.index.services.Get(q.r, own.host)) < 2 || q.c.serviceVisibility(q.r, "")(own) != public {
		return config.Related{}
	}
	first := q.c.definitions(q.r, "", own.host, anyService)[0]
	if first.entry == nil || first.entry.Namespace == entry.Namespace {
		return config.Related{}
	}
	return byAge(first.meta(), &entry.Meta, "spec.hosts")
}

// TakesPort reports whether a ServiceEntry gets the connections to a port of any address.
func (q *Inquiry) TakesPort(entry *config.ServiceEntry, port uint32) bool {
	return slices.ContainsFunc(entry.Spec.Hosts, func(host string) bool {
		claim := q.c.offer.Get(q.r, scoped[hostname.Name]{scope{namespace: entry.Namespace}, entryHost(host)}).claims()[port]
		return claim.stream && len(claim.subnets) == 0
	})
}

// SidecarRival returns the Sidecar that applies in place of the given one to a workload with some
// labels. It may be the zero value.
func (q *Inquiry) SidecarRival(sidecar *config.Sidecar, workload map[string]string) config.Related {
	w := &config.Workload{Meta: sidecar.Meta, Spec: &config.WorkloadSpec{Proxy: config.SidecarProxy, Labels: workload}}
	used := q.c.sidecarOf(q.r, w)
	if used == nil || used == sidecar || (used.Spec.WorkloadSelector == nil) != (sidecar.Spec.WorkloadSelector == nil) {
		return config.Related{}
	}
	return byAge(&used.Meta, &sidecar.Meta, "spec.workloadSelector")
}

// PeerRival is [Inquiry.SidecarRival] for a PeerAuthentication.
func (q *Inquiry) PeerRival(policy *config.PeerAuthentication, workload map[string]string) config.Related {
	own := policy.Spec.Selector.GetMatchLabels()
	used := q.c.peerPolicy(q.r, policy.Namespace, len(own) > 0, workload)
	if used == nil || used.Ref == policy.Ref {
		return config.Related{}
	}
	return byAge(&used.Meta, &policy.Meta, "spec.selector")
}
