// Package jwks reads JSON Web Key Sets, and checks signatures against them. It does no I/O.
package jwks

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-jose/go-jose/v4"
)

// maxKeys bounds a set, all of whose keys may be tried on a token that names none.
const maxKeys = 100

// The ways in which a set or a signature is of no use.
var (
	ErrSyntax    = errors.New(`it is not a JSON Web Key Set, such as {"keys": [...]}`)
	ErrNoKeys    = errors.New("the set has no key that can verify a signature")
	ErrAlgorithm = errors.New("the token's algorithm is not supported")
	ErrNoMatch   = errors.New("no key has the token's kid and alg")
	ErrSignature = errors.New("the token's signature is wrong")
)

var algorithms = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512,
	jose.ES256, jose.ES384, jose.ES512, jose.EdDSA, jose.HS256, jose.HS384, jose.HS512,
}

// Set holds keys that verify. The zero value has none. It is immutable.
type Set struct {
	keys    []jose.JSONWebKey
	encoded []string
}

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

// Parse reads a set, or a lone key. Keys of other kinds and uses are passed over.
func Parse(text string) (Set, error) {
	var document struct {
		Keys []json.RawMessage `json:"keys"`
		Type string            `json:"kty"`
	}
	switch err := json.Unmarshal([]byte(text), &document); {
	case err != nil || document.Keys == nil && document.Type == "":
		return Set{}, ErrSyntax
	case len(document.Keys) > maxKeys:
		return Set{}, fmt.Errorf("the set has more than the limit of %d keys", maxKeys)
	case document.Keys == nil:
		document.Keys = []json.RawMessage{[]byte(text)}
	}
	var set Set
	for _, raw := range document.Keys {
		var part verifying
		if json.Unmarshal(raw, &part) != nil || part.Use == "enc" {
			continue
		}
		for _, number := range []*string{&part.N, &part.E, &part.X, &part.Y, &part.K} {
			*number = strings.TrimRight(*number, "=")
		}
		var key jose.JSONWebKey
		if encoded, err := json.Marshal(part); err == nil && key.UnmarshalJSON(encoded) == nil {
			set.keys, set.encoded = append(set.keys, key), append(set.encoded, string(encoded))
		}
	}
	if len(set.keys) == 0 {
		return set, ErrNoKeys
	}
	return set, nil
}

// String returns the set as JSON, which is the same in whatever order its keys came.
func (s Set) String() string {
	return `{"keys":[` + strings.Join(slices.Sorted(slices.Values(s.encoded)), ",") + "]}"
}

// Empty reports whether the set has no key.
func (s Set) Empty() bool { return len(s.keys) == 0 }

// Verify checks the signature of a token in compact form, and nothing that it claims.
func (s Set) Verify(token string) error {
	signed, err := jose.ParseSignedCompact(token, algorithms)
	if _, unexpected := errors.AsType[*jose.ErrUnexpectedSignatureAlgorithm](err); unexpected {
		return ErrAlgorithm
	} else if err != nil {
		return ErrSignature
	}
	header, failure := signed.Signatures[0].Header, ErrNoMatch
	agree := func(a, b string) bool { return a == "" || b == "" || a == b }
	for _, key := range s.keys {
		if agree(key.KeyID, header.KeyID) && agree(key.Algorithm, header.Algorithm) {
			// The key's own type picks the verifier, so a public key never serves as a shared secret.
			if _, err := signed.Verify(key.Key); err == nil {
				return nil
			}
			failure = ErrSignature
		}
	}
	return failure
}
