package bootstrap

import (
	"log/slog"
	"time"
)

// Proxy is what a sidecar or a gateway must know before it has a plan.
type Proxy struct {
	// ControlPlane is "host:port". The control plane's certificate must be for that host.
	ControlPlane string     `json:"controlPlane"`
	LogLevel     slog.Level `json:"logLevel,omitzero"`
	// Concurrency is the number of threads that carry traffic. 0 leaves it to the proxy.
	Concurrency int `json:"concurrency,omitzero"`

	// Captured is set for a plain sidecar whose pod has a capture step. Only the injector reads it, to tell
	// a copy that has lost its init containers.
	Captured bool `json:"captured,omitzero"`
	// DNS has a sidecar answer its app's queries on DNSPort.
	DNS bool `json:"dns,omitzero"`

	// Explicit is for a sidecar to which nothing is redirected: its app uses OutboundPort as an HTTP
	// proxy, and other proxies call InboundPort.
	Explicit bool `json:"explicit,omitzero"`
	// Proxyless is for an agent that carries no traffic, and supplies its app's gRPC with xDS and certificates.
	Proxyless bool `json:"proxyless,omitzero"`
	// Job is set in a pod that is meant to end by itself. Its sidecar opens AdminPort.
	Job bool `json:"job,omitzero"`

	// Native is set for a sidecar that the kubelet stops only once the app has ended.
	Native bool `json:"native,omitzero"`
	// Grace is the pod's termination grace period, within which the proxy must have exited.
	Grace Duration `json:"grace"`
	// Drain is the least time for which a proxy that is not Native goes on serving after SIGTERM.
	Drain Duration `json:"drain"`

	// Probes are the app's own, by the path at which the kubelet now asks for them on StatusPort.
	Probes map[string]Probe `json:"probes,omitempty"`
	// AppMetrics is where the app serves its metrics, if it does.
	AppMetrics *Scrape `json:"appMetrics,omitempty"`
}

// ProbeKind is the protocol of a probe.
type ProbeKind string

// The kinds of probe that are rewritten.
const (
	HTTPProbe  ProbeKind = "http"
	HTTPSProbe ProbeKind = "https"
	TCPProbe   ProbeKind = "tcp"
	GRPCProbe  ProbeKind = "grpc"
)

// Probe is a probe as the pod's author wrote it. It goes to the pod's own address.
type Probe struct {
	Kind ProbeKind `json:"kind"`
	Port uint16    `json:"port"`
	// PortName is the name that the author gave in place of Port. It serves to undo the injection.
	PortName string `json:"portName,omitempty"`
	// Path, which may have a query, and Headers are for HTTP and HTTPS.
	Path    string   `json:"path,omitempty"`
	Headers []Header `json:"headers,omitempty"`
	// Service is for gRPC.
	Service string `json:"service,omitempty"`
	// Timeout is 0 for the request of a lifecycle hook, which has none.
	Timeout Duration `json:"timeout,omitzero"`
}

// Header is one of a probe's.
type Header struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Scrape is an endpoint of Prometheus metrics, in plain HTTP on the pod's loopback or own address.
type Scrape struct {
	Port uint16 `json:"port"`
	Path string `json:"path"`
}

// Duration is written as "1m30s".
type Duration time.Duration

// MarshalText implements [encoding.TextMarshaler].
func (d Duration) MarshalText() ([]byte, error) { return []byte(time.Duration(d).String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	*d = Duration(parsed)
	return err
}
