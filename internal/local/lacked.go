package local

import (
	"slices"
	"strings"

	networking "istio.io/api/networking/v1alpha3"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/compile"
	"github.com/clewmesh/clew/internal/compile/gatewayapi"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/virtual"
)

// lackedSecrets has the servers that lack a Secret, and the names that each of those must have.
type lackedSecrets struct {
	servers []MadeServer
	names   map[config.Ref][]string
}

// findLackedSecrets asks the compiler, which alone knows what servers a gateway has.
func findLackedSecrets(cluster *virtual.Cluster) lackedSecrets {
	lacked := lackedSecrets{names: map[config.Ref][]string{}}
	if !mayEndTLS(cluster.Objects) {
		return lacked
	}
	compiler := compile.New()
	compiler.Replace(cluster.Objects)
	compiler.Inquire(func(q *compile.Inquiry) {
		for _, w := range cluster.Pods() {
			if w.Spec.Proxy != config.GatewayProxy {
				continue
			}
			for _, server := range q.Gateway(w).Servers {
				made := MadeServer{Gateway: compile.PodID(w), Port: server.Call.Port, Mutual: server.Mutual}
				secrets, names := server.Secrets, serverNames(q, server, cluster.Objects)
				if listener := server.Listener; listener != nil {
					made.Mutual, secrets, names = listener.TLS.GetClients() == planv1.ServerTLS_VERIFIED, listenerSecrets(q, listener), listenerNames(listener)
				}
				for _, secret := range secrets {
					if cluster.Objects[secret] == nil {
						lacked.add(made, secret, names)
					}
				}
			}
		}
	})
	return lacked
}

// mayEndTLS spares most meshes a second compiler at each save.
func mayEndTLS(objects config.Set) bool {
	hasTLS := func(gateway *config.Gateway) bool {
		return slices.ContainsFunc(gateway.Spec.GetServers(), func(s *networking.Server) bool { return s.GetTls() != nil })
	}
	return len(config.All[*config.APIGateway](objects))+len(config.All[*config.Ingress](objects)) > 0 ||
		slices.ContainsFunc(config.All[*config.Gateway](objects), hasTLS)
}

func (l *lackedSecrets) add(server MadeServer, secret config.Ref, names []string) {
	server.Secret, server.Host = secret.Namespace+"/"+secret.Name, strings.Replace(names[0], "*", "www", 1)
	l.servers, l.names[secret] = append(l.servers, server), append(l.names[secret], names...)
}

// listenerSecrets returns those that one of Gateway API's, or a host of an Ingress, finds missing. One that
// needs a ReferenceGrant is not looked for without it.
func listenerSecrets(q *compile.Inquiry, listener *gatewayapi.Server) (secrets []config.Ref) {
	if listener.TLS.GetUnavailable() == "" {
		return nil
	}
	for _, reference := range q.References(listener.Owner) {
		if reference.Missing.Kind == config.KindSecret && strings.HasPrefix(string(reference.Field), string(listener.Path)) {
			secrets = append(secrets, reference.Missing)
		}
	}
	return secrets
}

// serverNames returns those of a server's names that its routes have, then its own, then localhost.
func serverNames(q *compile.Inquiry, server compile.Server, objects config.Set) []string {
	var routed []hostname.Name
	for _, ref := range server.Bound {
		for _, name := range q.Routes(objects[ref].(*config.VirtualService)).Hosts {
			if slices.ContainsFunc(server.Hosts, func(own hostname.Name) bool { return own.Covers(name) }) {
				routed = append(routed, name)
			}
		}
	}
	return certifiable(append(routed, server.Hosts...))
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

// certifiable returns those of some names that a certificate and a command can have, and then localhost.
func certifiable(all []hostname.Name) (names []string) {
	for _, name := range all {
		if plain := strings.TrimSuffix(strings.TrimPrefix(string(name), "*."), "."); plain != "" && shellSafe.MatchString(plain) {
			names = append(names, strings.TrimSuffix(string(name), "."))
		}
	}
	return append(names, "localhost")
}
