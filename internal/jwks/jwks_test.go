package jwks

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/go-jose/go-jose/v4"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func sign(algorithm jose.SignatureAlgorithm, key jose.JSONWebKey) string {
	signer := must(jose.NewSigner(jose.SigningKey{Algorithm: algorithm, Key: key}, nil))
	return must(must(signer.Sign([]byte("{}"))).CompactSerialize())
}

func TestASetKeepsOnlyWhatVerifies(t *testing.T) {
	seeded := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	ofRSA, ofEd25519 := jose.JSONWebKey{Key: must(rsa.GenerateKey(rand.Reader, 2048))}, jose.JSONWebKey{Key: seeded}
	set, err := Parse(`{"keys": [{"kty": "new"}, ` + string(must(json.Marshal(ofRSA))) + "," + string(must(json.Marshal(ofEd25519))) + "]}")
	if err != nil || strings.Contains(set.String(), `"d"`) {
		t.Fatalf("got %v and %s", err, set)
	}
	for _, token := range []string{sign(jose.RS256, ofRSA), sign(jose.PS512, ofRSA), sign(jose.EdDSA, ofEd25519)} {
		if err := set.Verify(token); err != nil {
			t.Errorf("%s: %v", token, err)
		}
	}
	public := jose.JSONWebKey{Key: []byte(seeded[ed25519.SeedSize:])}
	if err := set.Verify(sign(jose.HS256, public)); !errors.Is(err, ErrSignature) {
		t.Errorf("a public key used as a shared secret gives %v", err)
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{`{"keys":[{"kty":"oct","k":"YQ=="}]}`, `{"kty":"RSA","n":"AQ","e":"AQAB"}`, `{"keys":[null,1]}`, "[]"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		set, err := Parse(text)
		if set.Verify("eyJhbGciOiJSUzI1NiJ9.e30.AAAA") == nil {
			t.Error("a made-up signature passes")
		}
		if again, _ := Parse(set.String()); err == nil && again.String() != set.String() {
			t.Errorf("%s is read again as %s", set, again)
		}
	})
}
