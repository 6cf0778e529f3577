package validate

import (
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/clewmesh/clew/internal/config"
)

const ingressClassAnnotation = "kubernetes.io/ingress.class"

var (
	ingressControllerForm = form{limit: 250, fits: isDomainPath, want: "a domain and a path, such as istio.io/ingress-controller"}
	ingressPathTypeForm   = oneOf("Exact", "Prefix", "ImplementationSpecific")
	parametersScopeForm   = oneOf("Cluster", "Namespace")
	pathSegmentForm       = form{limit: unlimited, fits: isPathSegment, want: "a name with no / and no %"}
	portNameForm          = form{limit: 15, fits: isPortName, want: "the name of a port: lower-case letters, digits and -, with at least one letter"}
)

func isPathSegment(name string) bool {
	return name != "" && name != "." && name != ".." && !strings.ContainsAny(name, "/%")
}

func isPortName(name string) bool { return len(validation.IsValidPortName(name)) == 0 }

func (s *server) ingress(spec *networkingv1.IngressSpec) {
	s.require(len(spec.Rules) > 0 || spec.DefaultBackend != nil, config.Spec, "needs rules or a defaultBackend")
	optional(s, spec.IngressClassName, sectionForm, "spec.ingressClassName")
	// Kubernetes asks this only of a new Ingress, as it does for the name of a Secret below.
	if class, annotated := s.meta.Annotations[ingressClassAnnotation]; annotated {
		s.requireOfNew(class == or(spec.IngressClassName, class), annotationsPath.Field(ingressClassAnnotation), "must be the same as spec.ingressClassName, or be left out")
	}
	if spec.DefaultBackend != nil {
		s.ingressBackend(*spec.DefaultBackend, "spec.defaultBackend")
	}
	for i, tls := range spec.TLS {
		path := config.Path("spec.tls").Index(i)
		for j, host := range tls.Hosts {
			s.text(host, hostForm, path.Field("hosts").Index(j))
		}
		if tls.SecretName != "" && !s.Stored {
			s.text(tls.SecretName, sectionForm, path.Field("secretName"))
		}
	}
	for i, rule := range spec.Rules {
		s.ingressRule(rule, rulesPath.Index(i))
	}
}

func (s *server) ingressRule(rule networkingv1.IngressRule, path config.Path) {
	if rule.Host != "" && s.require(!isLooseAddress(rule.Host), path.Field("host"), "%q must be a host name, not an IP address", rule.Host) {
		s.text(rule.Host, hostForm, path.Field("host"))
	}
	if rule.HTTP == nil {
		return
	}
	paths := path.Field("http").Field("paths")
	s.oneUpTo(unlimited, len(rule.HTTP.Paths), paths)
	for i, entry := range rule.HTTP.Paths {
		at := paths.Index(i)
		switch pathType := or(entry.PathType, ""); {
		case !required(s, pathType, ingressPathTypeForm, at.Field("pathType")):
		case pathType != networkingv1.PathTypeImplementationSpecific:
			s.normalPath(entry.Path, at.Field("path"))
		case entry.Path != "":
			s.absolutePath(entry.Path, at.Field("path"))
		}
		s.ingressBackend(entry.Backend, at.Field("backend"))
	}
}

func (s *server) ingressBackend(backend networkingv1.IngressBackend, path config.Path) {
	switch resource, service := backend.Resource, backend.Service; {
	case resource != nil && service != nil:
		s.fail(path.Field("resource"), "cannot be set together with service")
	case resource != nil:
		s.typedReference(resource.APIGroup, resource.Kind, resource.Name, path.Field("resource"))
	case service != nil:
		// Whether the name may start with a digit depends on the cluster's version.
		required(s, service.Name, namespaceForm, path.Field("service").Field("name"))
		s.ingressPort(service.Port, path.Field("service").Field("port"))
	default:
		s.fail(path, "needs a service or a resource")
	}
}

func (s *server) ingressPort(port networkingv1.ServiceBackendPort, path config.Path) {
	switch {
	case port.Name != "" && port.Number != 0:
		s.fail(path.Field("number"), "cannot be set together with name")
	case port.Name != "":
		s.text(port.Name, portNameForm, path.Field("name"))
	case port.Number != 0:
		between(s, &port.Number, 1, maxPort, path.Field("number"))
	default:
		s.fail(path, "needs a name, or a number between 1 and %d", maxPort)
	}
}

func (s *server) typedReference(group *string, kind, name string, path config.Path) {
	optional(s, group, sectionForm, path.Field("apiGroup"))
	required(s, kind, pathSegmentForm, path.Field("kind"))
	required(s, name, pathSegmentForm, path.Field("name"))
}

func (s *server) ingressClass(spec *networkingv1.IngressClassSpec) {
	required(s, spec.Controller, ingressControllerForm, "spec.controller")
	if parameters := spec.Parameters; parameters != nil {
		const path config.Path = "spec.parameters"
		s.typedReference(parameters.APIGroup, parameters.Kind, parameters.Name, path)
		if optional(s, parameters.Scope, parametersScopeForm, path.Field("scope")) && optional(s, parameters.Namespace, namespaceForm, path.Field("namespace")) {
			s.belongsTo("scope is Namespace", or(parameters.Scope, "") == networkingv1.IngressClassParametersReferenceScopeNamespace, parameters.Namespace != nil, path.Field("namespace"))
		}
	}
}
