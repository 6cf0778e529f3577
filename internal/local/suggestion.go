package local

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/compile"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/inspect"
)

// maxTrials bounds the search in a large mesh that lets little through.
const maxTrials = 50

// shellSafe is what may go into a command that people paste.
var shellSafe = regexp.MustCompile(`^[A-Za-z0-9/._-]*$`)

type trial struct {
	question inspect.Question
	command  string
}

// Suggestion returns a curl command that the mesh lets through, by a gateway if it can, or "".
func (m *Mesh) Suggestion() string {
	addresses, mesh := m.Addresses(), inspect.New(m.inForce.Objects)
	viaGateways, viaWorkloads := gatewayTrials(mesh, addresses), m.workloadTrials(addresses)
	for _, t := range slices.Concat(viaGateways[:min(len(viaGateways), maxTrials)], viaWorkloads) {
		answer, err := mesh.Explain(t.question)
		if err == nil && getsThrough(answer) {
			return t.command
		}
	}
	return ""
}

func getsThrough(answer *inspect.Answer) bool {
	return len(answer.Destinations) > 0 && !slices.ContainsFunc(answer.Destinations, func(d inspect.Destination) bool { return d.Missing }) &&
		slices.ContainsFunc(answer.Destinations[0].Workloads, func(r inspect.Receiver) bool { return r.Allowed })
}

func gatewayTrials(mesh *inspect.Mesh, addresses Addresses) (trials []trial) {
	mesh.Compiler().Inquire(func(q *compile.Inquiry) {
		for _, gateway := range addresses.Gateways {
			w, err := mesh.Cluster().Workload(gateway.Name)
			if err != nil {
				continue
			}
			for _, host := range q.Gateway(w).Hosts {
				trials = append(trials, hostTrials(gateway, host)...)
			}
		}
	})
	return trials
}

func hostTrials(gateway GatewayAddresses, host *planv1.VirtualHost) (trials []trial) {
	name := strings.Replace(host.Name, "*", "www", 1)
	option := "-H 'host: " + name + "' "
	if host.Name == "*" {
		option = ""
	}
	for _, path := range likelyPaths(host) {
		for _, port := range slices.Sorted(maps.Keys(gateway.Ports)) {
			if shellSafe.MatchString(name + path) {
				trials = append(trials, trial{
					inspect.Question{From: gateway.Name, URL: fmt.Sprintf("http://%s:%d%s", name, port, path)},
					fmt.Sprintf("curl %shttp://%s%s", option, gateway.Ports[port], path),
				})
			}
		}
	}
	return trials
}

// likelyPaths returns the root, and the first few paths that a host's rules name.
func likelyPaths(host *planv1.VirtualHost) []string {
	const most = 4
	paths := []string{"/"}
	for _, table := range host.Tables {
		for _, rule := range table.Http {
			for _, match := range rule.Matches {
				if path := match.Path.GetValue(); len(paths) < most && match.Path.GetKind() != planv1.StringMatch_REGEX && strings.HasPrefix(path, "/") && !slices.Contains(paths, path) {
					paths = append(paths, path)
				}
			}
		}
	}
	return paths
}

func (m *Mesh) workloadTrials(addresses Addresses) (trials []trial) {
	for _, service := range config.All[*config.Service](m.inForce.Objects) {
		if len(service.Spec.Ports) == 0 || !shellSafe.MatchString(service.Name+service.Namespace) {
			continue
		}
		url := fmt.Sprintf("http://%s.%s:%d/", service.Name, service.Namespace, service.Spec.Ports[0].Number)
		for _, w := range addresses.Workloads {
			if trials = append(trials, trial{inspect.Question{From: w.Name, URL: url}, fmt.Sprintf("curl -x %s %s", w.Proxy, url)}); len(trials) == maxTrials {
				return trials
			}
		}
	}
	return trials
}
