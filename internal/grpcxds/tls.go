package grpcxds

import (
	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/decide"
)

func (t *translation) serverTLS() *core.TransportSocket {
	return t.transportSocket(&tlsv3.DownstreamTlsContext{CommonTlsContext: meshCertificates(nil), RequireClientCertificate: wrapperspb.Bool(true)})
}

// clientTLS has the server prove one of the identities, under any of the mesh's trust domains.
func (t *translation) clientTLS(identities decide.Identities) *core.TransportSocket {
	var expected []*matcherv3.StringMatcher
	for _, name := range identities.Under(t.engine.Workload().Settings.GetTrustDomains()) {
		expected = append(expected, &matcherv3.StringMatcher{MatchPattern: &matcherv3.StringMatcher_Exact{Exact: name}})
	}
	return t.transportSocket(&tlsv3.UpstreamTlsContext{CommonTlsContext: meshCertificates(expected)})
}

func (t *translation) transportSocket(context proto.Message) *core.TransportSocket {
	return &core.TransportSocket{Name: "envoy.transport_sockets.tls", ConfigType: &core.TransportSocket_TypedConfig{TypedConfig: t.pack(context)}}
}

func meshCertificates(expected []*matcherv3.StringMatcher) *tlsv3.CommonTlsContext {
	files := &tlsv3.CertificateProviderPluginInstance{InstanceName: bootstrap.CertificateProvider}
	return &tlsv3.CommonTlsContext{
		TlsCertificateProviderInstance: files,
		ValidationContextType: &tlsv3.CommonTlsContext_ValidationContext{ValidationContext: &tlsv3.CertificateValidationContext{
			CaCertificateProviderInstance: files,
			MatchSubjectAltNames:          expected, //nolint:staticcheck // gRPC does not read its successor
		}},
	}
}
