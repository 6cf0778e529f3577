package config

// The API groups of Istio's kinds.
const (
	NetworkingGroup = "networking.istio.io"
	SecurityGroup   = "security.istio.io"
	TelemetryGroup  = "telemetry.istio.io"
	ExtensionsGroup = "extensions.istio.io"
)

// CustomKind is a kind that is read by its name and not through a client of its own, as an API server knows it.
type CustomKind struct {
	Kind            Kind
	Group, Resource string
}

// IstioKinds lists all of Istio's kinds, whether or not Clew acts on them, in order of name.
func IstioKinds() []CustomKind {
	return []CustomKind{
		{KindAuthorizationPolicy, SecurityGroup, "authorizationpolicies"},
		{KindDestinationRule, NetworkingGroup, "destinationrules"},
		{"EnvoyFilter", NetworkingGroup, "envoyfilters"},
		{KindGateway, NetworkingGroup, "gateways"},
		{KindPeerAuthentication, SecurityGroup, "peerauthentications"},
		{"ProxyConfig", NetworkingGroup, "proxyconfigs"},
		{KindRequestAuthentication, SecurityGroup, "requestauthentications"},
		{KindServiceEntry, NetworkingGroup, "serviceentries"},
		{KindSidecar, NetworkingGroup, "sidecars"},
		{KindTelemetry, TelemetryGroup, "telemetries"},
		{"TrafficExtension", ExtensionsGroup, "trafficextensions"},
		{KindVirtualService, NetworkingGroup, "virtualservices"},
		{"WasmPlugin", ExtensionsGroup, "wasmplugins"},
		{KindWorkloadEntry, NetworkingGroup, "workloadentries"},
		{"WorkloadGroup", NetworkingGroup, "workloadgroups"},
	}
}

// Versions returns those in which Istio serves one of its kinds. The first is the one that it stores.
func (k CustomKind) Versions() []string {
	switch {
	case k.Kind == "EnvoyFilter":
		return []string{"v1alpha3"}
	case k.Kind == "ProxyConfig":
		return []string{"v1beta1"}
	case k.Group == NetworkingGroup:
		return []string{"v1", "v1alpha3", "v1beta1"}
	case k.Group == SecurityGroup:
		return []string{"v1", "v1beta1"}
	case k.Group == TelemetryGroup:
		return []string{"v1alpha1", "v1"}
	}
	return []string{"v1alpha1"}
}
