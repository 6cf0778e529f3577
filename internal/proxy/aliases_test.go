package proxy

import (
	"testing"

	"github.com/spiffe/go-spiffe/v2/bundle/x509bundle"
	"github.com/spiffe/go-spiffe/v2/spiffeid"
	"github.com/spiffe/go-spiffe/v2/svid/x509svid"
)

func TestAnAliasIsTheSameTrustDomainAndNoOtherIs(t *testing.T) {
	own := spiffeid.RequireFromString("spiffe://new.test/ns/shop/sa/web")
	credentials := struct {
		*x509svid.SVID
		*x509bundle.Bundle
	}{&x509svid.SVID{ID: own}, x509bundle.New(own.TrustDomain())}
	trust := aliasedTrust{credentials, []string{"new.test", "old.test"}}
	for name, want := range map[string]struct{ vouchedFor, allowed bool }{
		"new.test/ns/shop/sa/api": {true, true}, "old.test/ns/shop/sa/api": {true, true},
		"old.test/ns/shop/sa/db": {true, false}, "other.test/ns/shop/sa/api": {false, false},
	} {
		id := spiffeid.RequireFromString("spiffe://" + name)
		_, err := trust.GetX509BundleForTrustDomain(id.TrustDomain())
		if allowed := trust.allows("spiffe://new.test/ns/shop/sa/api", id); (err == nil) != want.vouchedFor || allowed != want.allowed {
			t.Errorf("%s: got %v and %v, want %+v", name, err, allowed, want)
		}
	}
}
