package decide

import (
	"slices"
	"strconv"
	"strings"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/hostname"
)

// passBySNI decides a handshake of the mesh's whose SNI names a service that an AUTO_PASSTHROUGH server
// exposes. It reports false for any other connection.
func (l *Listener) passBySNI(opening Opening, trace *Trace) (h Handling, ok bool) {
	if len(l.bySNI) == 0 {
		return h, false
	}
	e, target := l.engine, parseClusterSNI(opening.SNI)
	service := e.destination(target.GetHost()).GetService()
	for _, server := range l.bySNI {
		exposes := slices.ContainsFunc(server.GetBySni().Patterns, func(p *planv1.ExposedHosts_Pattern) bool {
			return (p.Namespace == "" || p.Namespace == service.GetNamespace()) && hostname.Name(p.Host).Covers(hostname.Name(target.GetHost()))
		})
		if service == nil || !exposes || opening.Speech != MeshTLS {
			trace.Add(server.Origin, "%s of %s takes only the mesh's mutual TLS for a service that it exposes", Field(server.Origin), Resource(server.Origin))
			continue
		}
		trace.Add(server.Origin, "%s of %s passes the connection to %s, which its SNI names", Field(server.Origin), Resource(server.Origin), target.Host)
		if resolved := e.resolve(target, target.Port, false, trace); resolved.Cluster != nil {
			h.Host, h.Sealed, h.Stream = hostname.Name(target.Host), true, Decision{Outcome: Forward, Rule: server.Origin, Targets: []Target{resolved}}
		}
		return h, true
	}
	return h, false
}

// parseClusterSNI reads "outbound_.PORT_.SUBSET_.HOST", which sidecars send. It returns nil for any other name.
func parseClusterSNI(sni string) *planv1.Target {
	parts := strings.SplitN(sni, "_.", 4)
	if len(parts) != 4 || parts[0] != "outbound" {
		return nil
	}
	port, err := strconv.ParseUint(parts[1], 10, 16)
	if err != nil || port == 0 {
		return nil
	}
	return &planv1.Target{Host: parts[3], Port: uint32(port), Subset: parts[2], Weight: 1}
}
