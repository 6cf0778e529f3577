package validate

import (
	"net"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	netutils "k8s.io/utils/net"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/clewmesh/clew/internal/config"
)

const listenersPath config.Path = "spec.listeners"

var (
	controllerForm = form{limit: maxNameLength, fits: isDomainPath, want: "a domain and a path, such as istio.io/gateway-controller"}
	labelValueForm = form{limit: maxLabelLength, fits: isLabelValue, want: "letters, digits, -, _ and ., with a letter or a digit at each end"}
	ipForm         = form{limit: maxNameLength, fits: isLooseAddress, want: "an IP address, unless type is Hostname"}
	optionForm     = anyText(4096)

	// The CRDs anchor these two patterns only in part, and so take more than they mean to.
	addressTypeForm = form{
		limit: maxNameLength, fits: matches(`^Hostname|IPAddress|NamedAddress|[a-z\d]/[-\w/.~%!$&'()*+,;=:]+$`),
		want: "IPAddress, Hostname, NamedAddress, or a name such as example.com/type",
	}
	protocolForm = form{
		limit: 255, fits: matches(`^[[:alnum:]]([-[:alnum:]]*[[:alnum:]])?$|[a-z\d]/[[:alnum:]]+$`),
		want: "a protocol such as HTTP, HTTPS, TLS or TCP, or a name such as example.com/protocol",
	}

	tlsModeForm           = oneOf("Terminate", "Passthrough")
	clientCheckForm       = oneOf("AllowValidOnly", "AllowInsecureFallback")
	routeNamespacesForm   = oneOf("All", "Selector", "Same")
	listenerNamespaceForm = oneOf("All", "Selector", "Same", "None")
)

// isLooseAddress goes by the API server, which lets the numbers of an IPv4 address start with 0.
func isLooseAddress(text string) bool {
	return net.ParseIP(text) != nil || strings.Contains(text, ".") && netutils.ParseIPSloppy(text) != nil
}

func (s *server) gatewayClass(spec *gatewayv1.GatewayClassSpec) {
	required(s, spec.ControllerName, controllerForm, "spec.controllerName")
	optional(s, spec.Description, anyText(64), "spec.description")
	if ref := spec.ParametersRef; ref != nil {
		s.reference(ref.Group, ref.Kind, gatewayv1.ObjectName(ref.Name), "spec.parametersRef")
		optional(s, ref.Namespace, namespaceForm, "spec.parametersRef.namespace")
	}
}

func (s *server) apiGateway(spec *gatewayv1.GatewaySpec) {
	required(s, spec.GatewayClassName, nameForm, "spec.gatewayClassName")
	omissible(s, spec.DefaultScope, scopeForm, "spec.defaultScope")
	s.listeners(spec.Listeners)
	s.addresses(spec.Addresses)
	if spec.Infrastructure != nil {
		s.infrastructure(spec.Infrastructure)
	}
	if allowed := spec.AllowedListeners; allowed != nil && allowed.Namespaces != nil {
		optional(s, allowed.Namespaces.From, listenerNamespaceForm, "spec.allowedListeners.namespaces.from")
		s.namespaceSelector(allowed.Namespaces.Selector, "spec.allowedListeners.namespaces.selector")
	}
	if spec.TLS != nil && spec.TLS.Backend != nil && spec.TLS.Backend.ClientCertificateRef != nil {
		ref := spec.TLS.Backend.ClientCertificateRef
		s.shortReference(ref.Group, ref.Kind, ref.Namespace, ref.Name, "spec.tls.backend.clientCertificateRef")
	}
	if spec.TLS != nil && spec.TLS.Frontend != nil {
		s.frontend(spec.TLS.Frontend)
	}
}

func (s *server) listenerSet(spec *gatewayv1.ListenerSetSpec) {
	if ref := spec.ParentRef; s.present("spec.parentRef") {
		s.shortReference(ref.Group, ref.Kind, ref.Namespace, ref.Name, "spec.parentRef")
	}
	listeners := make([]gatewayv1.Listener, len(spec.Listeners))
	for i, entry := range spec.Listeners {
		listeners[i] = gatewayv1.Listener(entry)
	}
	s.listeners(listeners)
}

func (s *server) listeners(listeners []gatewayv1.Listener) {
	type claim struct {
		port     gatewayv1.PortNumber
		protocol gatewayv1.ProtocolType
		hostname gatewayv1.Hostname
	}
	var (
		names  distinct[gatewayv1.SectionName]
		claims distinct[claim]
	)
	s.oneUpTo(64, len(listeners), listenersPath)
	for i, l := range listeners {
		path := listenersPath.Index(i)
		if required(s, l.Name, sectionForm, path.Field("name")) {
			s.require(names.add(l.Name), path.Field("name"), "an earlier listener is also named %q", l.Name)
		}
		s.requiredPort(l.Port, path.Field("port"))
		required(s, l.Protocol, protocolForm, path.Field("protocol"))
		optional(s, l.Hostname, hostForm, path.Field("hostname"))
		s.require(l.Hostname == nil || l.Protocol != gatewayv1.TCPProtocolType && l.Protocol != gatewayv1.UDPProtocolType, path.Field("hostname"),
			"cannot be set for the protocol %s", l.Protocol)
		s.require(claims.add(claim{l.Port, l.Protocol, or(l.Hostname, "")}), path, "an earlier listener has the same port, protocol and hostname")
		s.listenerTLS(l.TLS, l.Protocol, path.Field("tls"))
		if l.AllowedRoutes != nil {
			s.allowedRoutes(l.AllowedRoutes, path.Field("allowedRoutes"))
		}
	}
}

func (s *server) requiredPort(port gatewayv1.PortNumber, path config.Path) {
	if port != 0 || s.present(path) {
		between(s, &port, 1, maxPort, path)
	}
}

func (s *server) listenerTLS(tls *gatewayv1.ListenerTLSConfig, protocol gatewayv1.ProtocolType, path config.Path) {
	if tls == nil {
		s.requireOfNew(protocol != gatewayv1.TLSProtocolType, path, "is required for the protocol TLS")
		return
	}
	if protocol == gatewayv1.HTTPProtocolType || protocol == gatewayv1.TCPProtocolType || protocol == gatewayv1.UDPProtocolType {
		s.fail(path, "cannot be set for the protocol %s", protocol)
		return
	}
	if or(tls.Mode, gatewayv1.TLSModeTerminate) == gatewayv1.TLSModeTerminate {
		s.require(len(tls.CertificateRefs)+len(tls.Options) > 0, path, "needs certificateRefs or options, unless its mode is Passthrough")
	} else if optional(s, tls.Mode, tlsModeForm, path.Field("mode")) {
		s.requireOfNew(protocol != gatewayv1.HTTPSProtocolType, path.Field("mode"), "must be Terminate for the protocol HTTPS; to pass TLS through, use the protocol TLS")
	}
	s.atMost(64, len(tls.CertificateRefs), path.Field("certificateRefs"))
	for i, ref := range tls.CertificateRefs {
		s.shortReference(ref.Group, ref.Kind, ref.Namespace, ref.Name, path.Field("certificateRefs").Index(i))
	}
	s.options(tls.Options, path.Field("options"))
}

func (s *server) options(options map[gatewayv1.AnnotationKey]gatewayv1.AnnotationValue, path config.Path) {
	s.atMost(16, len(options), path)
	for key, value := range options {
		s.text(string(value), optionForm, path.Field(string(key)))
	}
}

func (s *server) allowedRoutes(allowed *gatewayv1.AllowedRoutes, path config.Path) {
	s.atMost(8, len(allowed.Kinds), path.Field("kinds"))
	for i, kind := range allowed.Kinds {
		at := path.Field("kinds").Index(i)
		optional(s, kind.Group, groupForm, at.Field("group"))
		required(s, kind.Kind, kindForm, at.Field("kind"))
	}
	if namespaces := allowed.Namespaces; namespaces != nil {
		optional(s, namespaces.From, routeNamespacesForm, path.Field("namespaces").Field("from"))
		s.namespaceSelector(namespaces.Selector, path.Field("namespaces").Field("selector"))
	}
}

// namespaceSelector asks no more than the CRDs do, which take any operator.
func (s *server) namespaceSelector(selector *metav1.LabelSelector, path config.Path) {
	for i := 0; selector != nil && i < len(selector.MatchExpressions); i++ {
		s.present(path.Field("matchExpressions").Index(i).Field("key"))
		s.present(path.Field("matchExpressions").Index(i).Field("operator"))
	}
}

func (s *server) addresses(addresses []gatewayv1.GatewaySpecAddress) {
	const all config.Path = "spec.addresses"
	forms := map[gatewayv1.AddressType]form{gatewayv1.IPAddressType: ipForm, gatewayv1.HostnameAddressType: hostForm}
	var seen distinct[[2]string]
	s.atMost(16, len(addresses), all)
	for i, address := range addresses {
		optional(s, address.Type, addressTypeForm, all.Index(i).Field("type"))
		kind, path := or(address.Type, gatewayv1.IPAddressType), all.Index(i).Field("value")
		if f, known := forms[kind]; !known {
			s.maxLength(address.Value, maxNameLength, path)
		} else if omissible(s, address.Value, f, path) && address.Value != "" {
			s.require(seen.add([2]string{string(kind), address.Value}), path, "%q is listed twice", address.Value)
		}
	}
}

func (s *server) infrastructure(infrastructure *gatewayv1.GatewayInfrastructure) {
	const labels, annotations config.Path = "spec.infrastructure.labels", "spec.infrastructure.annotations"
	if ref := infrastructure.ParametersRef; ref != nil {
		s.reference(ref.Group, ref.Kind, gatewayv1.ObjectName(ref.Name), "spec.infrastructure.parametersRef")
	}
	if s.Stored {
		return // before v1.2, any text would do for a label
	}
	s.atMost(8, len(infrastructure.Labels), labels)
	for key, value := range infrastructure.Labels {
		s.require(isQualifiedName(string(key)), labels.Field(string(key)), notALabelKey)
		s.text(string(value), labelValueForm, labels.Field(string(key)))
	}
	s.options(infrastructure.Annotations, annotations)
	for key := range infrastructure.Annotations {
		s.require(isQualifiedName(string(key)), annotations.Field(string(key)), notALabelKey)
	}
}

func (s *server) frontend(frontend *gatewayv1.FrontendTLSConfig) {
	const perPort config.Path = "spec.tls.frontend.perPort"
	s.clientCheck(frontend.Default, "spec.tls.frontend.default")
	s.atMost(64, len(frontend.PerPort), perPort)
	var seen distinct[gatewayv1.PortNumber]
	for i, entry := range frontend.PerPort {
		path := perPort.Index(i)
		s.requiredPort(entry.Port, path.Field("port"))
		s.require(seen.add(entry.Port), path.Field("port"), "port %d is listed twice", entry.Port)
		s.clientCheck(entry.TLS, path.Field("tls"))
	}
}

func (s *server) clientCheck(tls gatewayv1.TLSConfig, path config.Path) {
	if !s.present(path) || tls.Validation == nil {
		return
	}
	omissible(s, tls.Validation.Mode, clientCheckForm, path.Field("validation").Field("mode"))
	refs := path.Field("validation").Field("caCertificateRefs")
	s.oneUpTo(16, len(tls.Validation.CACertificateRefs), refs)
	for i, ref := range tls.Validation.CACertificateRefs {
		s.reference(ref.Group, ref.Kind, ref.Name, refs.Index(i))
		optional(s, ref.Namespace, namespaceForm, refs.Index(i).Field("namespace"))
	}
}
