package jwks

import (
	"bytes"
	"cmp"
	"crypto/rsa"
	"encoding/base64"
	"encoding/json"
	"strings"

	"github.com/go-jose/go-jose/v4"
)

// verifying is the part of a key that verifying needs. It leaves out private halves, which must not
// reach a proxy, and certificates, which issuers often get wrong.
type verifying struct {
	Type      string `json:"kty"`
	ID        string `json:"kid,omitempty"`
	Algorithm string `json:"alg,omitempty"`
	Use       string `json:"use,omitempty"`
	Curve     string `json:"crv,omitempty"`
	N         string `json:"n,omitempty"`
	E         string `json:"e,omitempty"`
	X         string `json:"x,omitempty"`
	Y         string `json:"y,omitempty"`
	K         string `json:"k,omitempty"`
}

// readKey returns a key that can verify, and the part of it that does as JSON.
func readKey(raw json.RawMessage) (key jose.JSONWebKey, encoded string, usable bool) {
	var part verifying
	if json.Unmarshal(raw, &part) != nil || part.Use == "enc" {
		return key, "", false
	}
	for _, number := range []*string{&part.N, &part.E, &part.X, &part.Y, &part.K} {
		*number = strings.TrimRight(*number, "=")
	}
	if part.Type == "EC" {
		part.completePoint()
	}
	text, err := json.Marshal(part)
	usable = err == nil && key.UnmarshalJSON(text) == nil && isLongEnough(key)
	return key, string(text), usable
}

// completePoint takes what Envoy takes and RFC 7518 does not: no curve, and coordinates of another length.
// Many issuers drop leading zeros, which three keys in four of P-521 have, or add one for a sign.
func (v *verifying) completePoint() {
	v.Curve = cmp.Or(v.Curve, map[string]string{"ES384": "P-384", "ES512": "P-521"}[v.Algorithm], "P-256")
	size := map[string]int{"P-256": 32, "P-384": 48, "P-521": 66}[v.Curve]
	for _, coordinate := range []*string{&v.X, &v.Y} {
		digits, err := base64.RawURLEncoding.DecodeString(*coordinate)
		if digits = bytes.TrimLeft(digits, "\x00"); err == nil && len(digits) <= size {
			*coordinate = base64.RawURLEncoding.EncodeToString(append(make([]byte, size-len(digits)), digits...))
		}
	}
}

// isLongEnough reports false for a key by which go-jose or Go would call every signature wrong.
func isLongEnough(key jose.JSONWebKey) bool {
	const minSecretBytes, minRSABits = 32, 1024
	switch key := key.Key.(type) {
	case []byte:
		return len(key) >= minSecretBytes
	case *rsa.PublicKey:
		return key.N.BitLen() >= minRSABits
	}
	return true
}
