package validate

import (
	"google.golang.org/protobuf/reflect/protoreflect"
)

var meshSupport = support{
	fields: map[protoreflect.Name]string{
		"MeshConfig": "rootNamespace trustDomain trustDomainAliases outboundTrafficPolicy enableAutoMtls pathNormalization connectTimeout " +
			"protocolDetectionTimeout defaultServiceExportTo defaultVirtualServiceExportTo defaultDestinationRuleExportTo defaultConfig enablePrometheusMerge " +
			"caCertificates ingressClass ingressService ingressSelector ingressControllerMode",
		"CertificateData":        "pem certSigners",
		"ProxyConfig":            "concurrency holdApplicationUntilProxyStarts interceptionMode proxyMetadata terminationDrainDuration",
		"ProxyPathNormalization": "normalization",
	},
}
