// Package bootstrap is what a proxy's containers are told when they start: the contract between the
// injector, which writes it into a pod, and clew-proxy, which reads it. A pod outlives the control
// plane that injected it, so fields are only ever added.
package bootstrap

// Names that Istio's users and their tools know.
const (
	ProxyContainer   = "istio-proxy"
	CaptureContainer = "istio-init"
	// ValidationContainer takes the place of CaptureContainer where the node agent sets up capture.
	ValidationContainer = "istio-validation"
	// ProxyUser is the proxy's user and group. Capture lets their traffic pass.
	ProxyUser = 1337

	// AdminPort, on loopback, answers what the scripts of a Job ask of Envoy there.
	AdminPort = 15000
	// OutboundPort takes the app's connections, and InboundPort those that are meant for the app.
	OutboundPort = 15001
	InboundPort  = 15006
	// StatusPort serves the app's probes, and its metrics merged with the proxy's.
	StatusPort = 15020
	// HealthPort serves ReadyPath.
	HealthPort = 15021
	// DNSPort takes the app's DNS queries, on UDP and TCP, if they are captured.
	DNSPort = 15053
	// MetricsPort serves the proxy's own metrics.
	MetricsPort = 15090

	ReadyPath   = "/healthz/ready"
	MetricsPath = "/stats/prometheus"
)

// The files that a proxy reads, again whenever it needs them.
const (
	// TokenFile is a projected service-account token for TokenAudience.
	TokenFile     = "/var/run/secrets/tokens/istio-token"
	TokenAudience = "istio-ca"
	// RootsFile is the key RootsKey of the ConfigMap RootsConfigMap, which is in every namespace.
	RootsFile      = "/var/run/secrets/istio/" + RootsKey
	RootsKey       = "root-cert.pem"
	RootsConfigMap = "istio-ca-root-cert"
)

// The environment of the containers.
const (
	PodNameVariable      = "POD_NAME"
	PodNamespaceVariable = "POD_NAMESPACE"
	// PodIPsVariable lists the pod's addresses, the primary one first, with commas between.
	PodIPsVariable = "POD_IPS"
	// ProxyVariable holds a [Proxy] as JSON.
	ProxyVariable = "CLEW_PROXY"
	// NodeSocketVariable tells a node proxy the path of the socket on which the node agent hands it pods.
	NodeSocketVariable = "CLEW_NODE_SOCKET"
	// CaptureVariable holds a [Capture] as JSON. The node agent reads it from the pod's spec.
	CaptureVariable = "CLEW_CAPTURE"
)

// Program is the entry point of the proxy's image. It takes these arguments:
//
//	proxy sidecar   run as a sidecar
//	proxy router    run as a gateway
//	proxy node      run as the proxy of a node's ambient pods
//	capture         send the pod's connections through its sidecar
//	await-capture   wait until the node agent has done that
//	wait            wait until the proxy in this pod can serve; for a postStart hook
//	drain           have the proxy in this pod ask its clients to move on; for a preStop hook
const Program = "/usr/local/bin/clew-proxy"
