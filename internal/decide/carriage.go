package decide

import (
	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/message"
)

var asDialled = &planv1.Carriage{Version: planv1.Carriage_UNDECLARED}

// Carriage returns how requests go on from a hop: to a cluster or, if that is nil, to the address that
// was dialled. It may return nil, for the default.
func (e *Engine) Carriage(hop *Hop, to *Cluster) *planv1.Carriage {
	switch {
	case to != nil:
		return to.Carriage
	case hop.Side == Arriving:
		return e.Inbound(hop.Destination.Port()).GetCarriage()
	}
	return asDialled
}

// SendsHTTP2 reports whether a request goes on in HTTP/2. Only HTTP/1.1 can switch protocols.
func (e *Engine) SendsHTTP2(carriage *planv1.Carriage, r *message.Request) bool {
	switch carriage.GetVersion() {
	case planv1.Carriage_HTTP2, planv1.Carriage_UPGRADED:
		return r.Upgrade == ""
	case planv1.Carriage_CLIENT:
		return r.HTTP2
	case planv1.Carriage_UNDECLARED:
		return r.HTTP2 && (!e.IsGateway() || r.RoutedAsGRPC)
	default:
		return false
	}
}
