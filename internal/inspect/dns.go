package inspect

import (
	"net/netip"

	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/hostname"
)

// resolveAtSidecar is resolve for a caller whose sidecar may capture DNS. It returns the full name.
func (q *inquiry) resolveAtSidecar(engine *decide.Engine) hostname.Name {
	found := q.cluster.Resolve(q.caller.Namespace, q.host)
	addresses, service := engine.Lookup(string(found.Name))
	if !engine.Workload().CapturesDns || len(found.Addresses) > 0 || len(addresses) == 0 {
		return q.resolve().Name
	}
	q.trace.Add(service, "the sidecar captures DNS, and gives %s the address %s, for %s", found.Name, addresses[0], decide.Resource(service))
	for _, ip := range addresses {
		q.dialled = append(q.dialled, netip.AddrPortFrom(ip, q.port))
	}
	return found.Name
}
