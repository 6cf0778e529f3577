package local

import (
	"slices"
	"strings"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/compile"
	"github.com/clewmesh/clew/internal/compile/gatewayapi"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/virtual"
)

// addListeners adds those of Gateway API's, and the hosts of Ingresses, that lack nothing but a Secret. One that
// needs a ReferenceGrant gets none without it.
func (l *lackedSecrets) addListeners(cluster *virtual.Cluster) {
	if len(config.All[*config.APIGateway](cluster.Objects))+len(config.All[*config.Ingress](cluster.Objects)) == 0 {
		return
	}
	compiler := compile.New()
	compiler.Replace(cluster.Objects)
	compiler.Inquire(func(q *compile.Inquiry) {
		for _, w := range cluster.Pods() {
			if w.Spec.Proxy != config.GatewayProxy {
				continue
			}
			for _, server := range q.Gateway(w).Servers {
				if server.Listener == nil || server.Listener.TLS.GetUnavailable() == "" {
					continue
				}
				for _, reference := range q.References(server.Listener.Owner) {
					isOwn := strings.HasPrefix(string(reference.Field), string(server.Listener.Path))
					if secret := reference.Missing; isOwn && secret.Kind == config.KindSecret && cluster.Objects[secret] == nil {
						made := MadeServer{Gateway: compile.PodID(w), Port: server.Listener.Port, Mutual: server.Listener.TLS.Clients == planv1.ServerTLS_VERIFIED}
						l.add(made, secret, listenerNames(server.Listener))
					}
				}
			}
		}
	})
}

// listenerNames returns those that a listener's routes have, then its own, then localhost.
func listenerNames(listener *gatewayapi.Server) []string {
	var names []hostname.Name
	for _, host := range listener.Hosts {
		names = append(names, host.Name)
	}
	for _, stream := range listener.Streams {
		names = append(names, stream.Name)
	}
	names = slices.DeleteFunc(names, func(name hostname.Name) bool { return name == listener.Host })
	return certifiable(append(names, listener.Host))
}
