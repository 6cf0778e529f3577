package gatewayapi

import (
	"slices"
	"strconv"
	"strings"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/clewmesh/clew/internal/config"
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
