package trust

import (
	"bytes"
	"testing"
)

// Text that yields no list must be refused, or revocation would be off without a word.
func FuzzParseRevocations(f *testing.F) {
	for _, seed := range []string{"", " ", "-----BEGIN X509 CRL-----\nMAA=\n-----END X509 CRL-----\n"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		if lists, err := ParseRevocations(text); err == nil && len(lists) == 0 != bytes.Equal(text, nil) {
			t.Errorf("%q gave %d lists", text, len(lists))
		}
	})
}
