package decide

import (
	"cmp"
	"strconv"
)

// Operation returns Istio's name for a request's span: where it goes, and the path that its rule matches.
// It is "" for one that no route has taken.
func (e *Engine) Operation(hop *Hop, d *Decision) string {
	name, port, path := d.Route.GetName(), d.port, "/*"
	switch {
	case hop.Side == Arriving:
		inbound := e.Inbound(hop.Destination.Port())
		name, port = inbound.GetService(), cmp.Or(inbound.GetServicePort(), uint32(hop.Destination.Port()))
	case len(d.Targets) == 1:
		name, port = d.Targets[0].Host, d.Targets[0].Port
	case d.rule == nil:
		return ""
	}
	if isPrefix(d.path) {
		path = d.path.Value + "*"
	} else if d.path.GetValue() != "" {
		path = d.path.Value
	}
	return name + ":" + strconv.Itoa(int(port)) + path
}
