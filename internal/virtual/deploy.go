package virtual

import (
	"maps"
	"slices"

	"istio.io/api/label"
	networking "istio.io/api/networking/v1alpha3"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/clewmesh/clew/internal/compile/gatewayapi"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/config/validate"
	"github.com/clewmesh/clew/internal/plan"
)

// deployGateways does the control plane's work: it adds the workload of each Gateway that deploys itself,
// unless the files have it already, and returns the Services of those workloads.
func (c *Cluster) deployGateways() (services []*config.Service) {
	if len(config.All[*config.APIGateway](c.Given)) == 0 {
		return nil
	}
	usable := maps.Clone(c.Given)
	maps.DeleteFunc(usable, func(ref config.Ref, object config.Object) bool {
		isRead := slices.Contains([]config.Kind{config.KindAPIGateway, config.KindGatewayClass, config.KindListenerSet, config.KindNamespace}, ref.Kind)
		return !isRead || len(validate.Flaws(object)) > 0
	})
	for _, p := range gatewayapi.Provisions(usable) {
		selector := config.DeployedSelector(p.Gateway)
		ref := config.Ref{Kind: "Deployment", Namespace: p.Gateway.Namespace, Name: p.Name}
		if c.workloads[plan.NewWorkloadID(ref.Namespace, ref.Name)] == nil {
			c.addPod(&config.Workload{Meta: config.Meta{Ref: ref}, Spec: deployedPod(p)})
		}
		if ref.Kind = config.KindService; c.Objects[ref] != nil {
			continue
		}
		service := &config.Service{Meta: config.Meta{Ref: ref}, Spec: &config.ServiceSpec{Selector: selector}}
		for _, port := range p.Ports {
			service.Spec.Ports = append(service.Spec.Ports, config.ServicePort{
				Name: port.Name, AppProtocol: string(port.Protocol), Number: uint32(port.Number), Target: intstr.FromInt32(port.Number),
			})
		}
		services = append(services, service)
	}
	return services
}

func deployedPod(p *gatewayapi.Provision) *config.WorkloadSpec {
	spec := &config.WorkloadSpec{
		Labels: config.PassedLabels(p.Gateway), Annotations: config.PassedPodAnnotations(p.Gateway),
		ServiceAccount: p.Account, Proxy: config.GatewayProxy, RunsRouter: true,
	}
	maps.Copy(spec.Labels, config.DeployedSelector(p.Gateway))
	maps.Copy(spec.Annotations, config.DeployedAnnotations(p.Gateway))
	spec.Labels[label.IoK8sNetworkingGatewayGatewayClassName.Name] = config.LabelValue(string(p.Gateway.Spec.GatewayClassName))
	return spec
}

// ingressGateway returns a Gateway that selects what serves every Ingress, or nothing if no Ingress is Clew's.
func (c *Cluster) ingressGateway() []*config.Gateway {
	var settings config.Mesh
	if mesh, ok := c.Given[config.MeshRef()].(*config.Mesh); ok {
		settings = *mesh
	}
	for _, ingress := range valid[*config.Ingress](c.Given) {
		if class, _ := c.Given[config.IngressClassRef(ingress)].(*config.IngressClass); config.TakesIngress(settings.Spec, ingress, class) {
			return []*config.Gateway{{Spec: &networking.Gateway{Selector: config.IngressSelector(settings.Spec)}}}
		}
	}
	return nil
}

// onIngressGateway returns a Gateway with the same ports for each of Gateway API's that names the Service of
// the usual ingress gateway as its address.
func (c *Cluster) onIngressGateway() (gateways []*config.Gateway) {
	for _, given := range valid[*config.APIGateway](c.Given) {
		class, _ := c.Given[config.ClassRef(given)].(*config.GatewayClass)
		if config.Controller(given.Spec.GatewayClassName, class) == "" || c.Given[config.IngressService(nil)] != nil ||
			!slices.Contains(gatewayapi.ServicesOf(given), config.IngressService(nil)) || config.DeploysItself(given) {
			continue
		}
		spec := &networking.Gateway{Selector: config.IngressSelector(nil)}
		for _, listener := range given.Spec.Listeners {
			spec.Servers = append(spec.Servers, &networking.Server{Port: &networking.Port{Number: uint32(listener.Port), Protocol: string(listener.Protocol)}})
		}
		gateways = append(gateways, &config.Gateway{Spec: spec})
	}
	return gateways
}
