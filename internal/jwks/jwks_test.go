package jwks

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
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

func TestKeysThatEnvoyTakesVerify(t *testing.T) {
	// Every other x starts with a zero.
	var ofP521 *ecdsa.PrivateKey
	var x, y []byte
	for len(x) == 0 || x[0] != 0 {
		ofP521 = must(ecdsa.GenerateKey(elliptic.P521(), rand.Reader))
		point := must(ofP521.PublicKey.Bytes())
		x, y = point[1:67], point[67:]
	}
	encode := base64.RawURLEncoding.EncodeToString
	template := &x509.Certificate{}
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: must(x509.CreateCertificate(rand.Reader, template, template, ofP521.Public(), ofP521))})
	token := sign(jose.ES512, jose.JSONWebKey{Key: ofP521, KeyID: "a"})
	for _, text := range []string{
		fmt.Sprintf(`{"kty": "EC", "crv": "P-521", "x": %q, "y": %q}`, encode(x[1:]), encode(y)),
		fmt.Sprintf(`{"kty": "EC", "crv": "P-521", "x": %q, "y": %q}`, encode(x), encode(append([]byte{0}, y...))),
		fmt.Sprintf(`{"kty": "EC", "alg": "ES512", "x": %q, "y": %q}`, encode(x), encode(y)),
		fmt.Sprintf(`{"a": %q}`, certificate),
	} {
		set, err := Parse(text)
		// A proxy reads what the control plane has made of it.
		if sent, _ := Parse(set.String()); err != nil || sent.Verify(token) != nil {
			t.Errorf("%s: %v, and %v", text, err, sent.Verify(token))
		}
	}
}

func TestWhatCouldVerifyNothingIsAnError(t *testing.T) {
	for text, want := range map[string]error{
		`{"kty": "oct", "k": "c2VjcmV0"}`:            ErrNoKeys,
		`{"kty": "RSA", "n": "3q2-7w", "e": "AQAB"}`: ErrNoKeys,
		`{"keys": []}`:           ErrNoKeys,
		`{"error": "try later"}`: ErrSyntax,
		`{}`:                     ErrSyntax,
	} {
		if _, err := Parse(text); !errors.Is(err, want) {
			t.Errorf("%s: got %v", text, err)
		}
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
