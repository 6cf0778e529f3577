package local

import (
	"maps"
	"net/netip"
	"slices"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/local/loopback"
	"github.com/clewmesh/clew/internal/plan"
)

// Addresses says where the mesh can be reached. Its JSON is a contract with users' scripts.
type Addresses struct {
	Workloads []WorkloadAddresses `json:"workloads"`
	Gateways  []GatewayAddresses  `json:"gateways"`
	// Certificates is nil unless some had to be made.
	Certificates *MadeCertificates `json:"certificates,omitempty"`
}

// WorkloadAddresses are those of a workload that is not a gateway.
type WorkloadAddresses struct {
	Name plan.WorkloadID `json:"name"`
	// Proxy is an HTTP proxy that sends requests as this workload.
	Proxy   netip.AddrPort `json:"proxy"`
	Metrics netip.AddrPort `json:"metrics"`
	Sidecar bool           `json:"sidecar"`
	// App says what answers as this workload.
	App string `json:"app"`
}

// GatewayAddresses are those of a gateway.
type GatewayAddresses struct {
	Name plan.WorkloadID `json:"name"`
	// Ports is keyed by the ports of the gateway's Service.
	Ports   map[uint32]netip.AddrPort `json:"ports"`
	Metrics netip.AddrPort            `json:"metrics"`
}

// Addresses returns where the mesh can be reached, in order of name.
func (m *Mesh) Addresses() Addresses {
	all := Addresses{Workloads: []WorkloadAddresses{}, Gateways: []GatewayAddresses{}, Certificates: m.secrets.describe()}
	for _, id := range slices.Sorted(maps.Keys(m.pods)) {
		p := m.pods[id]
		metrics := loopback.Address(p.metricsListener)
		if p.workload.Spec.Proxy != config.GatewayProxy {
			app := p.instance.Load().app
			all.Workloads = append(all.Workloads, WorkloadAddresses{id, loopback.Address(p.door), metrics, p.workload.Spec.Proxy == config.SidecarProxy && !app.proxyless, app.describe()})
			continue
		}
		gateway := GatewayAddresses{id, map[uint32]netip.AddrPort{}, metrics}
		for port, entrance := range p.entrances {
			gateway.Ports[port] = loopback.Address(entrance.listener)
		}
		all.Gateways = append(all.Gateways, gateway)
	}
	return all
}
