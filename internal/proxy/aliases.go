package proxy

import (
	"slices"

	"github.com/spiffe/go-spiffe/v2/bundle/x509bundle"
	"github.com/spiffe/go-spiffe/v2/spiffeid"

	"github.com/clewmesh/clew/internal/decide"
)

// aliasedTrust takes the mesh's trust domain and its aliases for names of one and the same.
type aliasedTrust struct {
	credentials Credentials
	domains     []string
}

func (p *Proxy) trust() aliasedTrust {
	return aliasedTrust{p.config.Credentials, p.engine.Load().Workload().Settings.GetTrustDomains()}
}

// GetX509BundleForTrustDomain has the workload's own roots vouch for each of the names.
func (t aliasedTrust) GetX509BundleForTrustDomain(domain spiffeid.TrustDomain) (*x509bundle.Bundle, error) {
	if slices.Contains(t.domains, domain.Name()) {
		own, err := t.credentials.GetX509SVID()
		if err != nil {
			return nil, err
		}
		domain = own.ID.TrustDomain()
	}
	return t.credentials.GetX509BundleForTrustDomain(domain)
}

// allows reports whether id is one of those that are expected, under any of the names.
func (t aliasedTrust) allows(expected decide.Identities, id spiffeid.ID) bool {
	return expected.AllowsUnder(t.domains, id.String())
}
