package files

import (
	"strings"
	"testing"
)

func TestATrustDomainMustFitACertificate(t *testing.T) {
	for domain, sound := range map[string]bool{"": true, "corp_1.example": true, "Corp.example": false, "spiffe://corp.example": false, "a b": false} {
		_, err := DecodeMesh("mesh", []byte("trustDomain: '"+domain+"'"))
		if sound != (err == nil) || !sound && !strings.Contains(err.Error(), "mesh:1: mesh settings: trustDomain must be") {
			t.Errorf("%q: got %v", domain, err)
		}
	}
}
