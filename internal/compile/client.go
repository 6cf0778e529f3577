package compile

import (
	"cmp"
	"strings"

	"google.golang.org/protobuf/proto"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/memo"
)

// addClient gives a workload what it needs as a caller.
func (c *Compiler) addClient(r *memo.Reader, w *config.Workload, workload *planv1.Workload) []config.Finding {
	mesh := c.index.mesh(r)
	credentials, findings := c.clientCredentials(r, w)
	client := &planv1.Client{
		Place:       c.placeOf(r, w),
		Credentials: credentials,
		Localities: cmp.Or(translateZoneAware(mesh.GetZoneAwareLbSetting(), origin(config.MeshRef(), "zoneAwareLbSetting")),
			translateLocalities(mesh.GetLocalityLbSetting(), origin(config.MeshRef(), "localityLbSetting"))),
		Probes:     translateProbes(mesh.GetTcpKeepalive()),
		DnsRefresh: mesh.GetDnsRefreshRate(),
	}
	if w.Spec.Proxy == config.GatewayProxy {
		for _, gateway := range c.apiGatewaysOf(r, w) {
			client.BackendCredential = cmp.Or(client.BackendCredential, c.index.api.BackendCredential(r, gateway))
		}
	}
	if client.Place.GetZone() != "" {
		if services := c.index.servicesOf(r, w); len(services) > 0 {
			client.Service = string(services[0].host)
		}
	}
	if proto.Size(client) > 0 {
		workload.Client = client
	}
	return findings
}

// placeOf returns where a workload runs, or nil if nothing says.
func (c *Compiler) placeOf(r *memo.Reader, w *config.Workload) *planv1.Place {
	locality := w.Spec.Locality
	if locality == "" && w.Spec.Node != "" {
		if node := lookup[*config.Node](r, c.index, config.Ref{Kind: config.KindNode, Name: w.Spec.Node}); node != nil {
			locality = node.Spec.Locality
		}
	}
	if locality == "" && w.Spec.Node == "" && w.Spec.Network == "" {
		return nil
	}
	parts := append(strings.Split(locality, "/"), "", "")
	return &planv1.Place{Region: parts[0], Zone: parts[1], Subzone: parts[2], Node: w.Spec.Node, Network: w.Spec.Network}
}
