package gatewayapi

import (
	"slices"
	"strconv"
	"strings"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/memo"
)

// Provision is what a Gateway asks to have deployed.
type Provision struct {
	Gateway    *config.APIGateway
	Controller gatewayv1.GatewayController
	// Name is that of its Deployment and its Service, and Account that of its pods' ServiceAccount.
	Name, Account string
	// Ports has each port of its listeners and of its ListenerSets' once. Its pods listen on the same numbers.
	Ports []Port
}

// Port is one of a Gateway's Service.
type Port struct {
	// Name is that of the first listener on it, made fit for a Service.
	Name     string
	Number   int32
	Protocol config.Protocol
}

// addPort has the Service take a listener's port, unless it does already.
func (p *Provision) addPort(listener *gatewayv1.Listener) {
	if slices.ContainsFunc(p.Ports, func(port Port) bool { return port.Number == listener.Port }) {
		return
	}
	const maxName = 63
	name := strings.ReplaceAll(string(listener.Name), ".", "-")
	name = strings.TrimRight(name[:min(len(name), maxName)], "-")
	if slices.ContainsFunc(p.Ports, func(port Port) bool { return port.Name == name }) {
		name = "port-" + strconv.Itoa(int(listener.Port))
	}
	p.Ports = append(p.Ports, Port{name, listener.Port, config.ParseProtocol(string(listener.Protocol))})
}

// Provisions returns what the Gateways among some valid objects ask to have deployed, oldest first.
func Provisions(objects config.Set) (all []*Provision) {
	var graph memo.Graph
	x := New(&graph, standingStill(objects))
	for _, set := range config.All[*config.ListenerSet](objects) {
		x.Count(set, 1)
	}
	graph.Settle()
	graph.Query(func(r *memo.Reader) {
		for _, gateway := range config.All[*config.APIGateway](objects) {
			if p := x.Provision(r, gateway.Ref); p != nil {
				all = append(all, p)
			}
		}
	})
	return all
}

// standingStill is a configuration that does not change, and in which nothing runs yet.
type standingStill config.Set

func (s standingStill) Object(_ *memo.Reader, ref config.Ref) config.Object { return s[ref] }

func (standingStill) Defines(*memo.Reader, hostname.Name) bool { return false }

func (standingStill) Selected(*memo.Reader, string, map[string]string) []*config.Workload { return nil }
