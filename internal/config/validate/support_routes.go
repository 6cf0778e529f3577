package validate

import (
	"errors"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	networking "istio.io/api/networking/v1alpha3"

	"github.com/clewmesh/clew/internal/config"
)

var routeSupport = support{
	fields: map[protoreflect.Name]string{
		"VirtualService": "hosts gateways http tls tcp exportTo",
		"HTTPRoute": "name match route redirect directResponse delegate rewrite timeout headers " +
			"retries fault mirror mirrors mirrorPercent mirrorPercentage corsPolicy",
		"HTTPRetry":            "attempts perTryTimeout retryOn retryRemoteLocalities retryIgnorePreviousHosts backoff",
		"HTTPFaultInjection":   "delay abort",
		"Delay":                "percent fixedDelay percentage",
		"Abort":                "httpStatus grpcStatus percentage",
		"Percent":              "value",
		"HTTPMirrorPolicy":     "destination percentage",
		"CorsPolicy":           "allowOrigin allowOrigins allowMethods allowHeaders exposeHeaders maxAge allowCredentials unmatchedPreflights",
		"MeshConfig":           "defaultHttpRetryPolicy defaultInboundHttpRetryPolicy",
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
	},
	values: unsupportedOperators,
}

func unsupportedOperators(message proto.Message, path config.Path) (flaws []config.Flaw) {
	operations, ok := message.(*networking.Headers_HeaderOperations)
	if !ok {
		return nil
	}
	for operation, headers := range map[string]map[string]string{"set": operations.Set, "add": operations.Add} {
		for name, value := range headers {
			if strings.Contains(strings.ReplaceAll(value, "%%", ""), "%") {
				flaws = append(flaws, unsupported(path.Field(operation).Field(name), "Envoy's % operators", "the text is sent as it stands"))
			}
		}
	}
	return flaws
}

func unusableRateLimit(meta *config.Meta) []config.Flaw {
	text, found := meta.Annotations[config.RateLimitAnnotation]
	if !found {
		return nil
	}
	_, err := config.ParseRateLimit(text)
	if meta.Kind != config.KindVirtualService {
		err = errors.New("it belongs on a VirtualService or on a pod")
	}
	if err == nil {
		return nil
	}
	return []config.Flaw{{Field: config.RateLimitPath(), Message: "sets no limit: " + err.Error()}}
}
