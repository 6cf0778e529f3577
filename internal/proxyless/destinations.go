package proxyless

import (
	"cmp"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
)

func (r *reduction) destination(destination *planv1.Destination) {
	// A client dials a name, and so has no address to keep.
	destination.KeepAddress = false
	for _, variant := range destination.Variants {
		r.callers = []*planv1.Caller{variant.Caller}
		for _, subset := range variant.Subsets {
			for _, policy := range subset.Ports {
				r.portPolicy(policy, variant.Origin)
			}
		}
	}
}

func (r *reduction) portPolicy(policy *planv1.PortPolicy, rule *planv1.Origin) {
	r.clientTLS(policy)
	r.balancing(policy.Balancing)
	if len(keepOnly(policy.Outliers, "failure_percent", "interval", "base_ejection", "max_ejected_percent")) > 0 {
		r.note(policy.Outliers.Origin, Ignored, "proxyless gRPC ejects an endpoint only by failurePercentageThreshold, and never for errors in a row")
	}
	if len(keepOnly(policy.Limits, "requests"))+len(keepOnly(policy.Carriage, "version"))+len(keepOnly(policy.Sockets)) > 0 {
		r.ignore(cmp.Or(policy.Limits.GetOrigin(), policy.Sockets.GetOrigin(), rule), "any setting of connectionPool but http2MaxRequests")
	}
	r.ignore(rule, keepOnly(policy, "port", "tls", "carriage", "balancing", "outliers", "limits", "sockets")...)
	policy.Sockets = nil
}

func (r *reduction) clientTLS(policy *planv1.PortPolicy) {
	switch tls := policy.Tls; tls.GetMode() {
	case planv1.ClientTLS_PLAIN, planv1.ClientTLS_MESH, planv1.ClientTLS_REFUSE:
	case planv1.ClientTLS_AUTO, planv1.ClientTLS_AUTO_EAGER, planv1.ClientTLS_AUTO_IF_KEPT:
		policy.Tls = nil
	default:
		// Istio leaves it to the app's fallback credentials, which are most often plain text.
		policy.Tls = &planv1.ClientTLS{Mode: planv1.ClientTLS_REFUSE, Origin: tls.Origin}
		r.note(tls.Origin, Fails, "proxyless gRPC has only the mesh's certificates, so its calls fail with UNAVAILABLE and are not sent in plain text")
	}
}

// balancing takes nil too.
func (r *reduction) balancing(b *planv1.Balancing) {
	if b == nil {
		return
	}
	hashes := b.Method == planv1.Balancing_RING || b.Method == planv1.Balancing_MAGLEV
	switch {
	case hashes && (b.GetSourceAddress() || b.GetHeader() != "" && isMetadata(b.GetHeader())):
		b.Method = planv1.Balancing_RING
	case hashes:
		b.Method, b.Key, b.TableSize = planv1.Balancing_ROUND_ROBIN, nil, 0
		r.note(b.Origin, Ignored, "proxyless gRPC can hash only metadata or the source, so it takes the endpoints in turn")
	case b.Method != planv1.Balancing_LEAST_REQUEST && b.Method != planv1.Balancing_ROUND_ROBIN:
		b.Method, b.LoadReports = planv1.Balancing_ROUND_ROBIN, nil
		r.note(b.Origin, Ignored, "proxyless gRPC is not given this way to balance, so it takes the endpoints in turn")
	}
	r.ignore(b.Origin, keepOnly(b, "method", "header", "source_address", "table_size", "localities")...)
}

// reduceEndpoints has automatic TLS choose mutual TLS only where nothing else is taken. gRPC cannot
// announce a handshake as the mesh's, so a PERMISSIVE sidecar would take it for the app's own.
func reduceEndpoints(all *planv1.Endpoints) {
	for _, endpoint := range all.Endpoints {
		endpoint.SidecarPort = 0
		for _, port := range endpoint.Ports {
			port.Mtls = port.MtlsOnly
		}
	}
}
