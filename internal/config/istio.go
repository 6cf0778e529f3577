package config

// The API groups of Istio's kinds.
const (
	NetworkingGroup = "networking.istio.io"
	SecurityGroup   = "security.istio.io"
	TelemetryGroup  = "telemetry.istio.io"
	ExtensionsGroup = "extensions.istio.io"
)

// IstioKind is one of Istio's kinds, as an API server knows it.
type IstioKind struct {
	Kind            Kind
	Group, Resource string
}

// IstioKinds lists all of Istio's kinds, whether or not Clew acts on them, in order of name.
func IstioKinds() []IstioKind {
	return []IstioKind{
		{KindAuthorizationPolicy, SecurityGroup, "authorizationpolicies"},
		{KindDestinationRule, NetworkingGroup, "destinationrules"},
		{"EnvoyFilter", NetworkingGroup, "envoyfilters"},
		{KindGateway, NetworkingGroup, "gateways"},
		{KindPeerAuthentication, SecurityGroup, "peerauthentications"},
		{"ProxyConfig", NetworkingGroup, "proxyconfigs"},
		{KindRequestAuthentication, SecurityGroup, "requestauthentications"},
		{KindServiceEntry, NetworkingGroup, "serviceentries"},
		{KindSidecar, NetworkingGroup, "sidecars"},
		{"Telemetry", TelemetryGroup, "telemetries"},
		{"TrafficExtension", ExtensionsGroup, "trafficextensions"},
		{KindVirtualService, NetworkingGroup, "virtualservices"},
		{"WasmPlugin", ExtensionsGroup, "wasmplugins"},
		{KindWorkloadEntry, NetworkingGroup, "workloadentries"},
		{"WorkloadGroup", NetworkingGroup, "workloadgroups"},
	}
}
