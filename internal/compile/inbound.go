package compile

import (
	"cmp"
	"maps"
	"slices"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/memo"
)

// inboundPorts gives each port the protocol that the oldest service leading to it declares.
func (c *Compiler) inboundPorts(r *memo.Reader, w *config.Workload) (ports []*planv1.InboundPort, others *planv1.InboundPort) {
	modes := c.peerModes(r, w.Namespace, w.Spec.Labels)
	byNumber := map[uint32]*planv1.InboundPort{}
	add := func(port *planv1.InboundPort) {
		if mode := modes.on(port.Number); byNumber[port.Number] == nil {
			port.Mode, port.ModeOrigin = mode.mode, mode.origin
			byNumber[port.Number] = port
		}
	}
	mesh := c.index.mesh(r)
	add(&planv1.InboundPort{Carriage: carriage(config.Undeclared, nil, mesh, true)})
	for _, s := range c.index.servicesBySelector.selecting(r, w.Namespace, w.Spec.Labels) {
		for _, port := range s.ports() {
			add(&planv1.InboundPort{Number: port.target(w), Protocol: port.protocol, Service: string(s.host), Carriage: carriage(port.declared, nil, mesh, true)})
		}
	}
	for number := range modes.ports {
		add(&planv1.InboundPort{Number: number, Carriage: carriage(config.Undeclared, nil, mesh, true)})
	}
	ports = slices.SortedFunc(maps.Values(byNumber), func(a, b *planv1.InboundPort) int { return cmp.Compare(a.Number, b.Number) })
	return ports[1:], ports[0]
}
