package validate

import (
	"google.golang.org/protobuf/reflect/protoreflect"
)

const noHandshake = "the server refuses every handshake"

var gatewaySupport = support{
	fields: map[protoreflect.Name]string{
		"Gateway":           "servers selector",
		"Server":            "port hosts tls name",
		"Port":              "number protocol name",
		"ServerTLSSettings": "httpsRedirect mode credentialName",

		"Sidecar":               "workloadSelector egress outboundTrafficPolicy",
		"IstioEgressListener":   "port hosts",
		"SidecarPort":           "number protocol name",
		"OutboundTrafficPolicy": "mode",
	},
	consequences: map[string]string{
		"ServerTLSSettings.mode=MUTUAL":                    noHandshake,
		"ServerTLSSettings.mode=OPTIONAL_MUTUAL":           noHandshake,
		"ServerTLSSettings.mode=ISTIO_MUTUAL":              noHandshake,
		"ServerTLSSettings.mode=AUTO_PASSTHROUGH":          "the server takes no connection",
		"OutboundTrafficPolicy.mode=ALLOW_ANY_DYNAMIC_DNS": "it is treated as ALLOW_ANY",
	},
}
