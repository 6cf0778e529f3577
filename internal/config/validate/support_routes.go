package validate

import (
	"errors"

	"google.golang.org/protobuf/reflect/protoreflect"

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
		"HTTPMatchRequest":     "name uri scheme method authority headers port sourceLabels gateways queryParams ignoreUriCase withoutHeaders sourceNamespace statPrefix",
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
	values: unsupportedEdits,
}

func unusableRateLimit(meta *config.Meta) []config.Flaw {
	text, found := meta.Annotations[config.RateLimitAnnotation]
	if !found {
		return nil
	}
	_, err := config.ParseRateLimit(text)
	if meta.Kind != config.KindVirtualService {
		err = errors.New("it belongs on a VirtualService, an HTTPRoute, a GRPCRoute or a pod")
	}
	if err == nil {
		return nil
	}
	return []config.Flaw{{Field: config.RateLimitPath(), Message: "sets no limit: " + err.Error()}}
}
