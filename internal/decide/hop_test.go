package decide

import (
	"net/netip"
	"testing"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/message"
)

func TestTheClientIsAsFarBackAsProxiesAreTrusted(t *testing.T) {
	for _, c := range []struct {
		trusted         uint32
		forwarded, want string
	}{
		{0, "192.0.2.1", "10.0.0.1"},
		{1, "192.0.2.1, 192.0.2.2", "192.0.2.2"},
		{2, "192.0.2.1, 192.0.2.2", "192.0.2.1"},
		{3, "192.0.2.1, 192.0.2.2", "10.0.0.1"},
		{1, "192.0.2.1, unknown", "10.0.0.1"},
		{1, "", "10.0.0.1"},
	} {
		hop := Hop{Connection: Connection{Source: netip.MustParseAddr("10.0.0.1")}, Side: Edge, Topology: &planv1.Topology{TrustedProxies: c.trusted}}
		r := &message.Request{Header: message.Header{{Name: "X-Forwarded-For", Value: c.forwarded}}}
		hop.vouch(r)
		told, _ := r.Header.Get("x-envoy-external-address")
		if got := hop.ClientAddress(r).String(); got != c.want || told != c.want {
			t.Errorf("%+v: the client is %s, and the app is told %s", c, got, told)
		}
	}
}

func TestAGatewayForwardsCertificateDetailsAsItsTopologySays(t *testing.T) {
	for mode, want := range map[planv1.Topology_ClientCert][2]string{
		planv1.Topology_SANITIZE:            {"", ""},
		planv1.Topology_SANITIZE_SET:        {"", "proved"},
		planv1.Topology_FORWARD_ONLY:        {"", "claimed"},
		planv1.Topology_APPEND_FORWARD:      {"", "claimed,proved"},
		planv1.Topology_ALWAYS_FORWARD_ONLY: {"claimed", "claimed"},
	} {
		for i, certificate := range []string{"", "proved"} {
			hop := Hop{Side: Edge, ClientCert: certificate, Topology: &planv1.Topology{ClientCert: mode}}
			r := &message.Request{Header: message.Header{{Name: message.ClientCertHeader, Value: "claimed"}}}
			hop.vouch(r)
			if got, _ := r.Header.Get(message.ClientCertHeader); got != want[i] {
				t.Errorf("%s with the certificate %q: got %q, want %q", mode, certificate, got, want[i])
			}
		}
	}
}
