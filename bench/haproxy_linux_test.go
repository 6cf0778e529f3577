package bench

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/spiffe/go-spiffe/v2/spiffeid"

	"github.com/clewmesh/clew/bench/measure"
	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/identity"
	"github.com/clewmesh/clew/internal/meshtest/netnstest"
	"github.com/clewmesh/clew/internal/meshtest/podtest"
)

// haproxyConfig only forwards. It pools connections, logs nothing, and uses the cipher that Go chooses.
// Like Clew, it checks certificates in each handshake, and resumes no session.
const haproxyConfig = `
global
  nbthread 1
  maxconn 2000
  ssl-default-bind-ciphersuites TLS_AES_128_GCM_SHA256
  ssl-default-server-ciphersuites TLS_AES_128_GCM_SHA256
  ssl-default-bind-options no-tls-tickets
  tune.ssl.cachesize 0
defaults
  %s
  timeout connect 10s
  timeout client 1h
  timeout server 15s
listen hop
  bind %s %s
  server next %s %s
`

// hop is where one proxy runs and listens.
type hop struct {
	in      *netnstest.Pod
	address netip.AddrPort
}

// startHAProxies has the first forward to between, and the second to app.
func startHAProxies(b *testing.B, ca *identity.CA, speaks protocol, first, second hop, between, app netip.AddrPort) []*podtest.Process {
	podtest.WriteFile(b, "/run/haproxy/root.pem", encodePEM("CERTIFICATE", ca.Root().Raw))
	certificate, key := keyPair(ca, "haproxy", "haproxy")
	podtest.WriteFile(b, "/run/haproxy/own.pem", certificate+key)
	mode, plain, secure := "mode http\n  http-reuse always", "", "ssl crt /run/haproxy/own.pem ca-file /run/haproxy/root.pem verify required"
	switch speaks {
	case http2:
		plain, secure = "proto h2", secure+" alpn h2"
	case tcp:
		mode = "mode tcp"
	case http1:
	}
	start := func(at hop, front string, next netip.AddrPort, back string) *podtest.Process {
		config := fmt.Sprint("/run/haproxy/", at.address, ".cfg")
		podtest.WriteFile(b, config, fmt.Sprintf(haproxyConfig, mode, at.address, front, next, back))
		p := podtest.Start(b, at.in, "haproxy", podtest.AsProxy(measure.Program(b, "haproxy", "haproxy"), "-db", "-q", "-f", config))
		awaitListener(b, at.in, netip.AddrPortFrom(loopback, at.address.Port()))
		return p
	}
	return []*podtest.Process{start(second, secure, app, plain+" source 127.0.0.6"), start(first, plain, between, secure)}
}

var loopback = netip.MustParseAddr("127.0.0.1")

// haproxy is a pair of pods that have HAProxy for their sidecars, behind the same capture.
func (m *mesh) haproxy(speaks protocol) measure.Contender {
	c, server := m.pods(pair{name: "HAProxy", number: 100}, podtest.NewCapturedPod)
	first, second := netip.AddrPortFrom(netip.IPv4Unspecified(), bootstrap.OutboundPort), netip.AddrPortFrom(netip.IPv4Unspecified(), bootstrap.InboundPort)
	c.Proxies = startHAProxies(m.b, m.CA(), speaks, hop{c.Client, first}, hop{server, second}, c.Address, c.Address)
	return c
}

// keyPair returns a workload's certificate and its key, in PEM.
func keyPair(ca *identity.CA, namespace, account string) (certificate, key string) {
	own := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	leaf := must(ca.Issue(spiffeid.RequireFromString("spiffe://cluster.local/ns/"+namespace+"/sa/"+account), own.Public(), time.Hour))
	return encodePEM("CERTIFICATE", leaf.Raw), encodePEM("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(own)))
}

func encodePEM(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}
