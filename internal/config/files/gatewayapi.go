package files

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/config/validate"
	"github.com/clewmesh/clew/internal/suggest"
)

// experimentalGroup has the kinds that Gateway API is trying out. Their names start with an X.
const experimentalGroup = "gateway.networking.x-k8s.io"

// gatewayAPIKind is how one of Gateway API's kinds is read.
type gatewayAPIKind struct {
	read objectReader
	// older are the versions that are served beside v1.
	older []string
}

// gatewayAPIKinds has all of Gateway API's kinds, by the name that a manifest has.
var gatewayAPIKinds = map[config.Kind]gatewayAPIKind{
	config.KindGateway:          {readTyped[gatewayv1.GatewaySpec], []string{"v1beta1"}},
	config.KindGatewayClass:     {readTyped[gatewayv1.GatewayClassSpec], []string{"v1beta1"}},
	config.KindListenerSet:      {readTyped[gatewayv1.ListenerSetSpec], nil},
	config.KindHTTPRoute:        {readTyped[gatewayv1.HTTPRouteSpec], []string{"v1beta1"}},
	config.KindGRPCRoute:        {readTyped[gatewayv1.GRPCRouteSpec], nil},
	config.KindTLSRoute:         {readTyped[gatewayv1.TLSRouteSpec], []string{"v1alpha3", "v1alpha2"}},
	config.KindTCPRoute:         {readTyped[gatewayv1.TCPRouteSpec], []string{"v1alpha2"}},
	config.KindReferenceGrant:   {readTyped[gatewayv1.ReferenceGrantSpec], []string{"v1beta1"}},
	config.KindBackendTLSPolicy: {readTyped[gatewayv1.BackendTLSPolicySpec], []string{"v1alpha3"}},

	"UDPRoute": {readForeign, []string{"v1alpha2"}},
}

// gatewayAPIReader returns the reader for a manifest of Gateway API's, or nil. A near miss of the kind
// or the apiVersion is read as flawed, and not passed over as somebody else's.
func gatewayAPIReader(m *manifest) objectReader {
	if m.group == experimentalGroup && strings.HasPrefix(string(m.meta.Kind), "X") {
		return readForeign
	}
	kind, known := gatewayAPIKinds[m.meta.Kind]
	if !known && (m.group == config.GatewayAPIGroup || m.group == experimentalGroup) {
		if _, ofIstio := istioKind(m.meta.Kind); ofIstio {
			return nil // as Istio's, with the wrong apiVersion, a security policy still fails closed
		}
		if !m.mendKind("Gateway API", slices.Sorted(maps.Keys(gatewayAPIKinds))) {
			m.fail("kind", fmt.Sprintf("Gateway API has no kind %q", m.meta.Kind))
			return readForeign
		}
		kind, known = gatewayAPIKinds[m.meta.Kind]
	}
	if !known || !m.meansGatewayAPI() {
		return nil
	}
	if m.group != config.GatewayAPIGroup || m.version != "v1" && !slices.Contains(kind.older, m.version) && !m.stored {
		m.fail("apiVersion", "must be "+config.GatewayAPIGroup+"/"+strings.Join(append([]string{"v1"}, kind.older...), " or "))
	}
	if m.meta.Kind == config.KindGateway {
		m.meta.Kind = config.KindAPIGateway
	}
	return kind.read
}

// meansGatewayAPI reports whether the group of a manifest, whose kind is one that Gateway API has, is
// Gateway API's or a slip for it. Other projects have kinds of the same names.
func (m *manifest) meansGatewayAPI() bool {
	if m.group == config.GatewayAPIGroup || m.group == networkingv1.GroupName {
		return true
	}
	_, near := suggest.Closest(m.group, []string{config.GatewayAPIGroup})
	return near || m.meta.Kind != config.KindGateway && (m.group == "" || m.group == config.NetworkingGroup)
}

// readTyped reads and judges an object whose spec is kept whole, as its own Go type.
func readTyped[S any](m *manifest) config.Object {
	object, decoder := &config.Resource[S]{Spec: new(S)}, structDecoder{passesUnknown: m.stored}
	if !m.stored {
		m.checkOuterFields()
	}
	// Under another apiVersion, fields have other names, and a flaw for each would bury the cause.
	misversioned := slices.ContainsFunc(m.meta.Flaws, func(flaw config.Flaw) bool { return flaw.Field == "apiVersion" })
	if spec := m.root.get("spec"); spec != nil && !misversioned {
		decoder.value(spec, reflect.ValueOf(object.Spec).Elem(), config.Spec)
	}
	object.Meta = m.meta
	if object.Flaws = append(object.Flaws, decoder.flaws...); len(object.Flaws) == 0 {
		written := func(path config.Path) bool { return m.root.at(path) != nil }
		object.Flaws = validate.Applied(object, validate.Manifest{Version: m.version, Stored: m.stored, Has: written})
	}
	decoder.escapeRoute(object)
	object.Unknown = decoder.unknown
	return object
}
