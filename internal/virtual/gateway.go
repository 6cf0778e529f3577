package virtual

import (
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/plan"
)

// IngressGateway is the workload that Istio's default installation brings.
const IngressGateway plan.WorkloadID = config.SystemNamespace + "/istio-ingressgateway"

// assumeGateways adds a workload for each Gateway that selects none, as an installation would have
// brought it, and returns the Services of those workloads.
func (c *Cluster) assumeGateways(given []*config.Service) (services []*config.Service) {
	gateways := slices.Concat(valid[*config.Gateway](c.Objects), c.ingressGateway(), c.onIngressGateway())
	// Those that ask most come first, so that one workload serves those that ask less.
	slices.SortStableFunc(gateways, func(a, b *config.Gateway) int { return len(b.Spec.Selector) - len(a.Spec.Selector) })
	running := slices.DeleteFunc(c.listPods(), func(w *config.Workload) bool { return w.Spec.Proxy != config.GatewayProxy })
	for _, gateway := range gateways {
		if slices.ContainsFunc(running, func(w *config.Workload) bool { return plan.Selects(gateway.Spec.Selector, w.Spec.Labels) }) {
			continue
		}
		ref := c.assumedName(gateway)
		w := &config.Workload{Meta: config.Meta{Ref: ref}, Spec: &config.WorkloadSpec{
			Labels: gateway.Spec.Selector, ServiceAccount: ref.Name + "-service-account", Proxy: config.GatewayProxy, RunsRouter: true,
		}}
		if len(w.Spec.Labels) == 0 {
			w.Spec.Labels = map[string]string{"istio": "ingressgateway"}
		}
		c.addPod(w)
		running = append(running, w)
		ref.Kind = config.KindService
		if c.Objects[ref] == nil && !slices.ContainsFunc(given, func(s *config.Service) bool { return selects(s, w) }) {
			services = append(services, &config.Service{
				Meta: config.Meta{Ref: ref},
				Spec: &config.ServiceSpec{Selector: w.Spec.Labels, Ports: assumedPorts(w, gateways)},
			})
		}
	}
	return services
}

func (c *Cluster) assumedName(gateway *config.Gateway) config.Ref {
	ref := config.Ref{Kind: "Deployment", Namespace: gateway.Namespace, Name: gateway.Name}
	if role := gateway.Spec.Selector["istio"]; role != "" {
		ref.Namespace, ref.Name = config.SystemNamespace, "istio-"+role
	} else if len(gateway.Spec.Selector) == 0 {
		ref.Namespace, ref.Name = IngressGateway.Split()
	}
	for base, n := ref.Name, 2; c.workloads[plan.NewWorkloadID(ref.Namespace, ref.Name)] != nil || c.Objects[ref] != nil; n++ {
		ref.Name = base + "-" + strconv.Itoa(n)
	}
	return ref
}

// assumedPorts returns Istio's usual two, and any other that a server declares.
func assumedPorts(w *config.Workload, gateways []*config.Gateway) []config.ServicePort {
	ports := []config.ServicePort{
		{Name: "http2", Number: 80, Target: intstr.FromInt32(8080)},
		{Name: "https", Number: 443, Target: intstr.FromInt32(8443)},
	}
	for _, gateway := range gateways {
		for _, server := range gateway.Spec.Servers {
			number := server.Port.Number
			known := slices.ContainsFunc(ports, func(p config.ServicePort) bool { return p.Number == number || uint32(p.Target.IntVal) == number })
			if !known && number != 0 && plan.Selects(gateway.Spec.Selector, w.Spec.Labels) {
				ports = append(ports, config.ServicePort{
					Name: "port-" + strconv.Itoa(int(number)), AppProtocol: server.Port.Protocol, Number: number, Target: intstr.FromInt32(int32(number)),
				})
			}
		}
	}
	return ports
}
