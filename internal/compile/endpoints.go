package compile

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/memo"
)

// backend is a workload, or a bare address, and where a service's ports lead on it.
type backend struct {
	*config.Workload
	// address is the workload's own, or its second one in a dual-stack cluster.
	address string
	target  func(servicePort) uint32
}

// compileEndpoints lists what stands behind a host, by every definition in one namespace.
func (c *Compiler) compileEndpoints(r *memo.Reader, key serviceKey) *planv1.Endpoints {
	out := &planv1.Endpoints{KeptAddressMtls: true}
	mesh := c.index.mesh(r)
	// A namespace that disables mutual TLS turns it off for its services, whatever their workloads say.
	automatic := hasAutoMTLS(mesh) && c.peerModes(r, key.namespace, nil).general.mode != planv1.InboundPort_DISABLE

	definitions := filter(c.index.services.Get(r, key.host), func(s service) bool { return s.meta().Namespace == key.namespace })
	// The first definition, or a Kubernetes Service, says for all of them whether they are in the mesh.
	if len(definitions) > 0 && definitions[0].outsideMesh() && !slices.ContainsFunc(definitions, func(s service) bool { return s.kubernetes != nil }) {
		automatic = false
	}
	for _, s := range definitions {
		if s.entry != nil {
			out.Identities = append(out.Identities, s.entry.Spec.SubjectAltNames...)
		}
		for _, b := range c.backends(r, s) {
			endpoint := &planv1.Endpoint{Address: b.address, Labels: b.Spec.Labels, Weight: max(b.Spec.Weight, 1), Place: c.placeOf(r, b.Workload)}
			if b.Name != "" {
				endpoint.Workload = string(OwnerID(b.Workload))
			}
			if b.Spec.ServiceAccount != "" {
				endpoint.Identity = config.Identity(mesh, key.namespace, b.Spec.ServiceAccount)
			}
			if endpoint.Ambient = b.Spec.Ambient == config.InAmbient; b.Spec.ExplicitProxy {
				endpoint.SidecarPort = bootstrap.InboundPort
			}
			mtls := automatic && b.Spec.TakesMutualTLS()
			endpoint.EagerMtls, out.KeptAddressMtls = mtls, out.KeptAddressMtls && mtls
			modes := c.peerModes(r, key.namespace, b.Spec.Labels)
			for _, port := range s.ports() {
				if target := b.target(port); target != 0 {
					endpoint.Ports = append(endpoint.Ports, &planv1.EndpointPort{
						ServicePort: port.number, TargetPort: target, Mtls: mtls && modes.on(target).mode != planv1.InboundPort_DISABLE,
						MtlsOnly: automatic && takesOnlyMutualTLS(b.Spec, modes.on(target).mode),
					})
				}
			}
			out.Endpoints = append(out.Endpoints, endpoint)
		}
	}
	out.KeptAddressMtls = out.KeptAddressMtls && len(out.Endpoints) > 0
	slices.SortStableFunc(out.Endpoints, func(a, b *planv1.Endpoint) int {
		return cmp.Or(cmp.Compare(a.Workload, b.Workload), cmp.Compare(a.Address, b.Address))
	})
	out.Endpoints = slices.CompactFunc(out.Endpoints, sameMessage)
	return out
}

func (c *Compiler) backends(r *memo.Reader, s service) (backends []backend) {
	add := func(w *config.Workload) {
		if w.Spec.Address != "" && !strings.HasPrefix(w.Spec.Address, "unix://") {
			backends = append(backends, backend{w, w.Spec.Address, func(port servicePort) uint32 { return port.target(w) }})
		}
	}
	resolvesNames := s.resolvesNames()
	if s.selects() {
		for _, w := range c.index.Selected(r, s.meta().Namespace, s.selector()) {
			// A Service's pods come from its slices, which know whether they are ready.
			if (s.entry != nil && !w.Spec.Unready || w.Kind == config.KindWorkloadEntry) && (w.Spec.IP().IsValid() || resolvesNames) {
				add(w)
			}
		}
	}
	if s.kubernetes != nil {
		return append(backends, c.sliceBackends(r, s)...)
	}
	for _, endpoint := range s.entry.Spec.Endpoints {
		add(config.EntryWorkload(config.Meta{}, endpoint))
	}
	if resolvesNames && !s.selects() && len(s.entry.Spec.Endpoints) == 0 {
		add(bareAddress(string(s.host)))
	}
	return backends
}

func (c *Compiler) sliceBackends(r *memo.Reader, s service) (backends []backend) {
	for _, slice := range c.index.slices.Get(r, s.host) {
		for _, ip := range slice.Spec.Addresses {
			// The kubelet hears that a pod is to end before its slices do.
			if w := c.behindSlice(r, slice, ip); w != nil && (!w.Spec.Ending || s.kubernetes.Spec.KeepsUnready) {
				backends = append(backends, backend{w, ip.String(), func(port servicePort) uint32 { return slice.Spec.Ports[port.name] }})
			}
		}
	}
	return backends
}

// behindSlice returns what an endpoint stands for. For a pod that is not known yet it returns nil,
// since plain text might be sent to one that wants mutual TLS.
func (c *Compiler) behindSlice(r *memo.Reader, slice *config.EndpointSlice, ip netip.Addr) *config.Workload {
	if pod, named := slice.Spec.Pods[ip]; named {
		return lookup[*config.Workload](r, c.index, pod)
	}
	found := bareAddress(ip.String())
	for _, w := range c.index.workloadsAt.Get(r, ip) {
		if w.Namespace == slice.Namespace && w.Kind != config.KindWorkloadEntry {
			found = w
		}
	}
	return found
}

func bareAddress(address string) *config.Workload {
	return &config.Workload{Spec: &config.WorkloadSpec{Address: address}}
}
