package validate

import (
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	networking "istio.io/api/networking/v1alpha3"

	"github.com/clewmesh/clew/internal/config"
)

var destinationSupport = support{
	fields: map[protoreflect.Name]string{
		"DestinationRule":   "host trafficPolicy subsets exportTo workloadSelector",
		"Subset":            "name labels trafficPolicy",
		"TrafficPolicy":     "loadBalancer connectionPool outlierDetection tls portLevelSettings tunnel proxyProtocol retryBudget",
		"PortTrafficPolicy": "port loadBalancer connectionPool outlierDetection tls",
		"TunnelSettings":    "protocol targetHost targetPort",
		"ProxyProtocol":     "version",
		"RetryBudget":       "percent minRetryConcurrency budgetInterval",
		"ClientTLSSettings": "mode sni subjectAltNames insecureSkipVerify credentialName caCertCredentialName clientCertificate privateKey caCertificates caCrl",

		"LoadBalancerSettings": "simple consistentHash backendUtilization localityLbSetting zoneAwareLbSetting warmup warmupDurationSecs",
		"BackendUtilizationLB": "weightStabilizationPeriod weightExpirationPeriod weightUpdatePeriod errorUtilizationPenaltyPercent " +
			"metricNamesForComputingUtilization",
		"ZoneAwareLoadBalancerSetting": "enabled failover failoverPriority minClusterSize",
		"ConsistentHashLB":             "httpHeaderName httpCookie useSourceIp httpQueryParameterName ringHash maglev minimumRingSize",
		"RingHash":                     "minimumRingSize",
		"MagLev":                       "tableSize",
		"HTTPCookie":                   "name path ttl attributes",
		"Attribute":                    "name value",
		"WarmupConfiguration":          "duration minimumPercent aggression",
		"LocalityLoadBalancerSetting":  "distribute failover failoverPriority enabled",
		"Distribute":                   "from to",
		"Failover":                     "from to",
		"OutlierDetection": "consecutive5xxErrors consecutiveGatewayErrors splitExternalLocalOriginErrors consecutiveLocalOriginFailures interval " +
			"baseEjectionTime maxEjectionPercent minHealthPercent outlierDetectionHttpErrorCodes failurePercentageThreshold",

		"ConnectionPoolSettings": "tcp http",
		"TCPSettings":            "maxConnections connectTimeout tcpKeepalive maxConnectionDuration idleTimeout",
		"TcpKeepalive":           "probes time interval",
		"HTTPSettings":           "http1MaxPendingRequests http2MaxRequests maxRetries",

		"ServiceEntry":     "hosts addresses ports location resolution endpoints workloadSelector exportTo subjectAltNames",
		"ServicePort":      "number protocol name targetPort",
		"WorkloadEntry":    "address ports labels network locality weight serviceAccount",
		"WorkloadSelector": "labels matchLabels",

		"MeshConfig":           "localityLbSetting zoneAwareLbSetting defaultTrafficPolicy tcpKeepalive dnsRefreshRate",
		"DefaultTrafficPolicy": "connectionPool outlierDetection",
	},
	consequences: map[string]string{
		"OutlierDetection.consecutiveErrors":  "nor does Istio; use consecutive5xxErrors or consecutiveGatewayErrors",
		"ServiceEntry.resolution=DYNAMIC_DNS": "it is treated as NONE",
	},
	values: func(message proto.Message, path config.Path) (flaws []config.Flaw) {
		if settings, ok := message.(*networking.ClientTLSSettings); ok && strings.Contains(settings.CredentialName+settings.CaCertCredentialName, "://") {
			flaws = append(flaws, unsupported(path, "credentials that are not Secrets", "nothing is sent to this destination"))
		}
		return flaws
	},
}
