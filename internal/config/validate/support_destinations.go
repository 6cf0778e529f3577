package validate

import (
	"google.golang.org/protobuf/reflect/protoreflect"
)

const nothingSent = "nothing is sent to this destination"

var destinationSupport = support{
	fields: map[protoreflect.Name]string{
		"DestinationRule":   "host trafficPolicy subsets exportTo workloadSelector",
		"Subset":            "name labels trafficPolicy",
		"TrafficPolicy":     "tls portLevelSettings",
		"PortTrafficPolicy": "port tls",
		"ClientTLSSettings": "mode sni subjectAltNames insecureSkipVerify",

		"ServiceEntry":     "hosts addresses ports location resolution endpoints workloadSelector exportTo subjectAltNames",
		"ServicePort":      "number protocol name targetPort",
		"WorkloadEntry":    "address ports labels weight serviceAccount",
		"WorkloadSelector": "labels matchLabels",
	},
	consequences: map[string]string{
		"ClientTLSSettings.mode=MUTUAL":          nothingSent,
		"ClientTLSSettings.credentialName":       nothingSent,
		"ClientTLSSettings.caCertificates":       nothingSent,
		"ClientTLSSettings.caCertCredentialName": nothingSent,
		"ClientTLSSettings.caCrl":                nothingSent,
		"ServiceEntry.resolution=DYNAMIC_DNS":    "it is treated as NONE",
	},
}
