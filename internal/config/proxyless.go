package config

// ProxylessTemplate is the value of inject.istio.io/templates for a pod whose gRPC library does a sidecar's work.
const ProxylessTemplate = "grpc-agent"

// IsProxyless reports whether what stands in the sidecar's place carries no traffic, and only supplies the app's gRPC.
func (w *WorkloadSpec) IsProxyless() bool { return w.Proxy == SidecarProxy && w.GRPCAgent }
