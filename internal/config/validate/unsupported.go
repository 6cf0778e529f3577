package validate

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	networking "istio.io/api/networking/v1alpha3"
	security "istio.io/api/security/v1beta1"

	"github.com/clewmesh/clew/internal/config"
)

// actedOn lists, for each of Istio's messages, the fields that Clew acts on. Any other field that
// is set is reported, so that a field which Istio adds is never silently ignored.
var actedOn = map[protoreflect.Name]string{
	"VirtualService":       "hosts gateways http tls tcp exportTo",
	"HTTPRoute":            "name match route redirect directResponse delegate rewrite timeout headers",
	"HTTPMatchRequest":     "name uri scheme method authority headers port sourceLabels gateways queryParams ignoreUriCase withoutHeaders sourceNamespace",
	"HTTPRouteDestination": "destination weight headers",
	"HTTPRedirect":         "uri authority port derivePort scheme redirectCode prefixRewrite",
	"HTTPDirectResponse":   "status body",
	"HTTPBody":             "string bytes",
	"HTTPRewrite":          "uri authority uriRegexRewrite",
	"RegexRewrite":         "match rewrite",
	"StringMatch":          "exact prefix regex",
	"Headers":              "request response",
	"HeaderOperations":     "set add remove",
	"Delegate":             "name namespace",
	"TCPRoute":             "match route",
	"TLSRoute":             "match route",
	"L4MatchAttributes":    "destinationSubnets port sourceLabels gateways sourceNamespace",
	"TLSMatchAttributes":   "sniHosts destinationSubnets port sourceLabels gateways sourceNamespace",
	"RouteDestination":     "destination weight",
	"Destination":          "host subset port",
	"PortSelector":         "number",

	"DestinationRule":   "host trafficPolicy subsets exportTo workloadSelector",
	"Subset":            "name labels trafficPolicy",
	"TrafficPolicy":     "tls portLevelSettings",
	"PortTrafficPolicy": "port tls",
	"ClientTLSSettings": "mode sni subjectAltNames insecureSkipVerify",

	"Gateway":           "servers selector",
	"Server":            "port hosts tls name",
	"Port":              "number protocol name",
	"ServerTLSSettings": "httpsRedirect mode credentialName",

	"ServiceEntry":          "hosts addresses ports location resolution endpoints workloadSelector exportTo subjectAltNames",
	"ServicePort":           "number protocol name targetPort",
	"WorkloadEntry":         "address ports labels weight serviceAccount",
	"WorkloadSelector":      "labels matchLabels",
	"Sidecar":               "workloadSelector egress outboundTrafficPolicy",
	"IstioEgressListener":   "port hosts",
	"SidecarPort":           "number protocol name",
	"OutboundTrafficPolicy": "mode",

	"PeerAuthentication":    "selector mtls portLevelMtls",
	"MutualTLS":             "mode",
	"RequestAuthentication": "selector",
	"AuthorizationPolicy":   "selector rules action",
	"Rule":                  "from to when",
	"From":                  "source",
	"To":                    "operation",
	"Condition":             "key values notValues",
	"Operation":             "hosts notHosts ports notPorts methods notMethods paths notPaths",
	"Source": "principals notPrincipals namespaces notNamespaces serviceAccounts notServiceAccounts " +
		"ipBlocks notIpBlocks remoteIpBlocks notRemoteIpBlocks trustDomains notTrustDomains",

	"MeshConfig": "rootNamespace trustDomain trustDomainAliases outboundTrafficPolicy enableAutoMtls pathNormalization connectTimeout " +
		"protocolDetectionTimeout defaultServiceExportTo defaultVirtualServiceExportTo defaultDestinationRuleExportTo defaultConfig enablePrometheusMerge",
	"ProxyConfig":            "concurrency holdApplicationUntilProxyStarts interceptionMode proxyMetadata terminationDrainDuration",
	"ProxyPathNormalization": "normalization",
}

const (
	noVerifiedToken = "no request has a verified token"
	nothingSent     = "nothing is sent to this destination"
	noHandshake     = "the server refuses every handshake"
)

// consequences says what Clew does instead, for a field or a "field=VALUE" that is not just left out.
var consequences = map[string]string{
	"RequestAuthentication.jwtRules":                   "requests that carry a token are refused",
	"Source.requestPrincipals":                         noVerifiedToken,
	"Source.notRequestPrincipals":                      noVerifiedToken,
	"AuthorizationPolicy.provider":                     "requests that the policy matches are refused",
	"ClientTLSSettings.mode=MUTUAL":                    nothingSent,
	"ClientTLSSettings.credentialName":                 nothingSent,
	"ClientTLSSettings.caCertificates":                 nothingSent,
	"ClientTLSSettings.caCertCredentialName":           nothingSent,
	"ClientTLSSettings.caCrl":                          nothingSent,
	"ServerTLSSettings.mode=MUTUAL":                    noHandshake,
	"ServerTLSSettings.mode=OPTIONAL_MUTUAL":           noHandshake,
	"ServerTLSSettings.mode=ISTIO_MUTUAL":              noHandshake,
	"ServerTLSSettings.mode=AUTO_PASSTHROUGH":          "the server takes no connection",
	"ServiceEntry.resolution=DYNAMIC_DNS":              "it is treated as NONE",
	"OutboundTrafficPolicy.mode=ALLOW_ANY_DYNAMIC_DNS": "it is treated as ALLOW_ANY",
}

// ActedOn returns the names of those of a message's fields that Clew acts on.
func ActedOn(message proto.Message) []string {
	return strings.Fields(actedOn[message.ProtoReflect().Descriptor().Name()])
}

// Unsupported returns the parts of a valid object that Clew does not act on.
func Unsupported(object config.Object) []config.Flaw {
	if _, ok := object.(*config.Extension); ok {
		return []config.Flaw{{Message: "Clew does not act on this kind"}}
	}
	message := object.Message()
	if message == nil {
		return nil
	}
	root := config.Spec
	if object.Metadata().Kind == config.KindMeshConfig {
		root = ""
	}
	return append(unsupportedFields(message.ProtoReflect(), root), object.Metadata().Unknown...)
}

func unsupportedFields(message protoreflect.Message, path config.Path) (flaws []config.Flaw) {
	descriptor := message.Descriptor()
	if descriptor.FullName().Parent() == "google.protobuf" {
		return nil
	}
	flaws = unsupportedValues(message.Interface(), path)
	supported := ActedOn(message.Interface())
	for field, value := range message.Range {
		at, name := path.Field(field.JSONName()), string(descriptor.Name())+"."+field.JSONName()
		switch {
		case !slices.Contains(supported, field.JSONName()):
			flaws = append(flaws, unsupported(at, "this field", consequences[name]))
		case field.IsMap():
			if field.MapValue().Message() != nil {
				for key, entry := range value.Map().Range {
					flaws = append(flaws, unsupportedFields(entry.Message(), at.Field(key.String()))...)
				}
			}
		case field.IsList():
			for i := 0; field.Message() != nil && i < value.List().Len(); i++ {
				flaws = append(flaws, unsupportedFields(value.List().Get(i).Message(), at.Index(i))...)
			}
		case field.Message() != nil:
			flaws = append(flaws, unsupportedFields(value.Message(), at)...)
		case field.Enum() != nil:
			if choice := field.Enum().Values().ByNumber(value.Enum()); choice != nil && consequences[name+"="+string(choice.Name())] != "" {
				flaws = append(flaws, unsupported(at, string(choice.Name()), consequences[name+"="+string(choice.Name())]))
			}
		}
	}
	return flaws
}

// unsupportedValues finds small languages inside strings, which descriptors cannot show.
func unsupportedValues(message proto.Message, path config.Path) (flaws []config.Flaw) {
	switch message := message.(type) {
	case *networking.Headers_HeaderOperations:
		for operation, headers := range map[string]map[string]string{"set": message.Set, "add": message.Add} {
			for name, value := range headers {
				if strings.Contains(strings.ReplaceAll(value, "%%", ""), "%") {
					flaws = append(flaws, unsupported(path.Field(operation).Field(name), "Envoy's % operators", "the text is sent as it stands"))
				}
			}
		}
	case *security.Condition:
		switch clauses := config.WhenClauses(message, path); {
		case len(clauses) == 0:
		case clauses[0].Attribute == config.TokenClaim:
			flaws = append(flaws, unsupported(path.Field("key"), "this key", noVerifiedToken))
		case clauses[0].Attribute == config.EnvoyMetadata:
			flaws = append(flaws, unsupported(path.Field("key"), "this key", "it holds in a rule that refuses, and fails in one that admits"))
		}
	}
	return flaws
}

func unsupported(path config.Path, what, consequence string) config.Flaw {
	message := "Clew does not act on " + what
	if consequence != "" {
		message += ": " + consequence
	}
	return config.Flaw{Field: path, Message: message}
}
