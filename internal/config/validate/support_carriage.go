package validate

import (
	"google.golang.org/protobuf/reflect/protoreflect"
)

var carriageSupport = support{
	fields: map[protoreflect.Name]string{
		"MeshConfig":             "h2UpgradePolicy",
		"TrafficPolicy":          "connectionPool",
		"PortTrafficPolicy":      "connectionPool",
		"ConnectionPoolSettings": "http tcp",
		"HTTPSettings":           "h2UpgradePolicy useClientProtocol idleTimeout maxRequestsPerConnection maxConcurrentStreams http2KeepAlive",
		"ConnectionKeepalive":    "interval timeout",
		"TCPSettings":            "maxConnectionDuration",
	},
}
