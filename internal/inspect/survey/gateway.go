package survey

import (
	"maps"
	"slices"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/plan"
)

// servicePorts returns where the ports by which a gateway is called lead, on one side.
func (s *survey) servicePorts(gateway *caller, side int) map[uint32]uint32 {
	if gateway.selves[side] == nil {
		return nil
	}
	return s.sides[side].Cluster().ServicePorts(gateway.selves[side].pod)
}

// gatewayTargets returns what can be called through a gateway.
func (s *survey) gatewayTargets(gateway *caller) []target {
	names, known := []string{UnknownHost}, offers{}
	var serverNames []string
	for _, id := range gateway.names() {
		for _, r := range s.atlas.resources(id) {
			if host := r.GetVirtualHost(); host != nil {
				names = append(names, host.Name)
			}
		}
		serverNames = append(serverNames, serverNamesIn(s.atlas.site(workloadPlace(id)).conditions)...)
	}
	for side, self := range gateway.selves {
		if self == nil {
			continue
		}
		leads := s.servicePorts(gateway, side)
		for _, listener := range self.proxy.GetListeners() {
			ports := slices.DeleteFunc(slices.Collect(maps.Keys(leads)), func(port uint32) bool { return leads[port] != listener.Port })
			if len(ports) == 0 {
				ports = []uint32{listener.Port}
			}
			for _, port := range ports {
				for _, server := range listener.Servers {
					known.addServer(server, port, names, serverNames)
				}
			}
		}
	}
	targets := known.targets()
	for i := range targets {
		to := &targets[i]
		for _, id := range gateway.names() {
			to.roots = append(to.roots, workloadPlace(id))
			for _, name := range covering(to.name) {
				to.roots = append(to.roots, virtualHostPlace(id, name))
			}
		}
	}
	return targets
}

// serverNamesIn returns a host for each SNI that a policy names.
func serverNamesIn(conditions []*planv1.Condition) (names []string) {
	for _, condition := range conditions {
		for _, match := range condition.Strings {
			if condition.Attribute == planv1.Condition_SNI && (match.Kind == planv1.StringMatch_EXACT || match.Kind == planv1.StringMatch_SUFFIX) {
				names = append(names, plan.AsWritten(match))
			}
		}
	}
	return names
}

func (o offers) addServer(server *planv1.Server, port uint32, virtualHosts, serverNames []string) {
	speaks := plainTCP
	switch isHTTP := server.GetVirtualHosts() != ""; {
	case isHTTP && server.Tls != nil:
		speaks = secureHTTP
	case isHTTP:
		speaks = plainHTTP
	case server.Tls != nil || len(server.SniHosts) > 0:
		speaks = ownTLS
	}
	for _, name := range server.SniHosts {
		o.add(name, port, speaks)
	}
	names := map[scheme][]string{plainHTTP: virtualHosts, secureHTTP: slices.Concat(virtualHosts, serverNames), ownTLS: serverNames}
	o.add(UnknownHost, port, speaks)
	for _, name := range names[speaks] {
		if len(server.SniHosts) == 0 || slices.ContainsFunc(server.SniHosts, func(sni string) bool { return hostname.Name(sni).Covers(hostname.Name(name)) }) {
			o.add(name, port, speaks)
		}
	}
}
