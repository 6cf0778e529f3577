// Package jwks reads JSON Web Key Sets, and checks signatures against them. It does no I/O.
package jwks

import (
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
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
	ErrNoKeys    = errors.New("the set has no key that can verify a signature; a shared secret needs 256 bits, and RSA 1024")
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

// Parse reads a set, a lone key, or certificates by their kid. Keys of other kinds and uses are passed over.
func Parse(text string) (Set, error) {
	listed, err := listKeys([]byte(text))
	if err != nil {
		return Set{}, err
	} else if len(listed) > maxKeys {
		return Set{}, fmt.Errorf("the set has more than the limit of %d keys", maxKeys)
	}
	var set Set
	for _, raw := range listed {
		if key, encoded, usable := readKey(raw); usable {
			set.keys, set.encoded = append(set.keys, key), append(set.encoded, encoded)
		}
	}
	if len(set.keys) == 0 {
		return set, ErrNoKeys
	}
	return set, nil
}

func listKeys(text []byte) ([]json.RawMessage, error) {
	var document struct {
		Keys []json.RawMessage `json:"keys"`
		Type string            `json:"kty"`
	}
	switch err := json.Unmarshal(text, &document); {
	case err != nil:
		return nil, ErrSyntax
	case document.Keys != nil:
		return document.Keys, nil
	case document.Type != "":
		return []json.RawMessage{text}, nil
	}
	return listCertified(text)
}

// listCertified reads the form in which Google publishes keys, and which Envoy takes: {"KID": "PEM"}.
func listCertified(text []byte) (keys []json.RawMessage, _ error) {
	var byID map[string]string
	if json.Unmarshal(text, &byID) != nil || len(byID) == 0 {
		return nil, ErrSyntax
	}
	for id, written := range byID {
		block, _ := pem.Decode([]byte(written))
		if block == nil {
			return nil, ErrSyntax
		}
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, ErrSyntax
		}
		if key, err := json.Marshal(jose.JSONWebKey{Key: certificate.PublicKey, KeyID: id}); err == nil {
			keys = append(keys, key)
		}
	}
	return keys, nil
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
