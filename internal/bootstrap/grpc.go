package bootstrap

// What a proxyless pod's app shares with the agent beside it. The names are Istio's.
const (
	// GRPCFolder holds GRPCFile, which GRPCVariable names, and GRPCSocket, which serves xDS.
	GRPCFolder   = "/etc/istio/proxy"
	GRPCFile     = "grpc-bootstrap.json"
	GRPCSocket   = "XDS"
	GRPCVariable = "GRPC_XDS_BOOTSTRAP"
	// GRPCSecurityVariable is "true" for the releases of gRPC in which mutual TLS was an experiment.
	GRPCSecurityVariable = "GRPC_XDS_EXPERIMENTAL_SECURITY_SUPPORT"

	// CertificatesFolder holds the workload's KeyFile and ChainFile, and the roots as RootsKey.
	CertificatesFolder = "/var/lib/istio/data"
	KeyFile            = "key.pem"
	ChainFile          = "cert-chain.pem"
)

// What GRPCFile and the control plane's xDS must agree on.
const (
	// CertificateProvider names the files of CertificatesFolder.
	CertificateProvider = "default"
	// ServerListenerPrefix, and then the address that it listens on, is what a server asks for.
	ServerListenerPrefix = "xds.istio.io/grpc/lds/inbound/"
)
