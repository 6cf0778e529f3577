package config

import (
	"strings"

	"github.com/clewmesh/clew/internal/hostname"
)

// ServiceHost returns the full name of a Service.
func ServiceHost(name, namespace string) hostname.Name {
	return hostname.OfService(name, namespace, ClusterDomain)
}

// SearchSuffixes returns what the DNS of a pod in a namespace tries after a name, in order.
func SearchSuffixes(namespace string) []string {
	return []string{"." + namespace + ServiceSuffix, ServiceSuffix, "." + ClusterDomain}
}

// FullHost returns the host that a rule in the given namespace means. Only a name with no dot is
// expanded, so "reviews.shop" names no Service.
func FullHost(host, namespace string) hostname.Name {
	host = strings.ToLower(host)
	if host == "*" || strings.ContainsAny(host, ".:") {
		return hostname.Name(host)
	}
	return ServiceHost(host, namespace)
}
