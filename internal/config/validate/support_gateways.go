package validate

import (
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	networking "istio.io/api/networking/v1alpha3"

	"github.com/clewmesh/clew/internal/config"
)

const unixPrefix = "unix://"

var gatewaySupport = support{
	fields: map[protoreflect.Name]string{
		"Gateway": "servers selector",
		"Server":  "port bind hosts tls name",
		"Port":    "number protocol name",
		"ServerTLSSettings": "httpsRedirect mode credentialName credentialNames caCertCredentialName serverCertificate privateKey caCertificates caCrl " +
			"tlsCertificates subjectAltNames verifyCertificateSpki verifyCertificateHash insecureSkipVerify " +
			"minProtocolVersion maxProtocolVersion cipherSuites ecdhCurves alpnProtocols",
		"TLSCertificate": "serverCertificate privateKey",
		"ProxyConfig":    "gatewayTopology",
		"Topology":       "numTrustedProxies forwardClientCertDetails proxyProtocol",

		"Sidecar":               "workloadSelector egress outboundTrafficPolicy",
		"IstioEgressListener":   "port hosts",
		"SidecarPort":           "number protocol name",
		"OutboundTrafficPolicy": "mode",
	},
	consequences: map[string]string{
		"OutboundTrafficPolicy.mode=ALLOW_ANY_DYNAMIC_DNS": "it is treated as ALLOW_ANY",
	},
	values: unsupportedListenerValues,
}

func unsupportedListenerValues(message proto.Message, path config.Path) (flaws []config.Flaw) {
	switch m := message.(type) {
	case *networking.Server:
		if strings.HasPrefix(m.Bind, unixPrefix) {
			flaws = append(flaws, unsupported(path.Field("bind"), "Unix sockets", "the server takes no connection"))
		}
	case *networking.ServerTLSSettings:
		return unsupportedServerTLS(m, path)
	}
	return flaws
}

func unsupportedServerTLS(tls *networking.ServerTLSSettings, path config.Path) (flaws []config.Flaw) {
	for i, name := range tls.CipherSuites {
		if len(config.CipherSuites(name)) == 0 {
			flaws = append(flaws, unsupported(path.Field("cipherSuites").Index(i), "this cipher suite", "it is left out"))
		}
	}
	for i, name := range tls.EcdhCurves {
		if config.Curve(name) == 0 {
			flaws = append(flaws, unsupported(path.Field("ecdhCurves").Index(i), "this curve", "it is left out"))
		}
	}
	var idle []protoreflect.Name
	switch tls.Mode {
	case networking.ServerTLSSettings_SIMPLE:
		idle = []protoreflect.Name{"subject_alt_names", "verify_certificate_spki", "verify_certificate_hash", "ca_cert_credential_name"}
	case networking.ServerTLSSettings_ISTIO_MUTUAL:
		idle = []protoreflect.Name{"max_protocol_version", "cipher_suites", "ecdh_curves", "alpn_protocols", "insecure_skip_verify", "ca_crl", "ca_cert_credential_name"}
	default:
	}
	settings := tls.ProtoReflect()
	for _, name := range idle {
		if field := settings.Descriptor().Fields().ByName(name); settings.Has(field) {
			flaws = append(flaws, unsupported(path.Field(field.JSONName()), "this field in mode "+tls.Mode.String(), ""))
		}
	}
	return flaws
}
