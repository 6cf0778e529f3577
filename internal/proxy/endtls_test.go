package proxy

import (
	"crypto/x509"
	"encoding/pem"
	"testing"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/identity"
)

func TestAGatewaysKeyIsParsedOnceForAPlan(t *testing.T) {
	ca, err := identity.NewCA()
	if err != nil {
		t.Fatal(err)
	}
	issued, err := ca.ServerCertificate("shop.example")
	if err != nil {
		t.Fatal(err)
	}
	key, _ := x509.MarshalPKCS8PrivateKey(issued.PrivateKey)
	server := &planv1.ServerTLS{KeyPairs: []*planv1.KeyPair{{
		Certificate: &planv1.PEM{Text: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issued.Certificate[0]})},
		Key:         &planv1.PEM{Text: pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})},
	}}}
	var pairs keyPairs
	leaf := func() *x509.Certificate {
		pair, err := pairs.parse(server)
		if err != nil {
			t.Fatal(err)
		}
		return pair.certificates[0].Leaf
	}
	first := leaf()
	if leaf() != first {
		t.Error("it was parsed again")
	}
	if pairs.forget(); leaf() == first {
		t.Error("it was kept past its plan")
	}
}
