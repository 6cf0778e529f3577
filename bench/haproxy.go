package main

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os/exec"
	"time"

	"github.com/spiffe/go-spiffe/v2/spiffeid"
)

// haproxyCommon pools connections, logs nothing, and uses the cipher that Go chooses.
const haproxyCommon = `
global
  nbthread 1
  maxconn 2000
  ssl-default-bind-ciphersuites TLS_AES_128_GCM_SHA256
  ssl-default-server-ciphersuites TLS_AES_128_GCM_SHA256
defaults
  mode http
  http-reuse always
  timeout connect 10s
  timeout client 1h
  timeout server 15s
listen hop
`

func (r *rig) haproxyPair() contender {
	root := r.write("root.pem", encodePEM("CERTIFICATE", r.ca.Root().Raw))
	tls := fmt.Sprintf("ssl crt %s ca-file %s verify required", r.write("haproxy.pem", r.keyPair()), root)
	tls, plain := tls+r.forHTTP2(" alpn h2"), r.forHTTP2(" proto h2")
	first, second := r.freeAddress(), r.freeAddress()
	start := func(name, address, config string) *exec.Cmd {
		return r.serve(address, "haproxy", "-db", "-q", "-f", r.write(name, haproxyCommon+config))
	}
	return contender{name: "HAProxy, two processes", address: first, target: "/", processes: []*exec.Cmd{
		start("server.cfg", second, fmt.Sprintf("  bind %s %s\n  server app %s\n", second, tls, r.app+plain)),
		start("client.cfg", first, fmt.Sprintf("  bind %s\n  server peer %s %s\n", first+plain, second, tls)),
	}}
}

// keyPair returns a workload's certificate and its key, in PEM.
func (r *rig) keyPair() string {
	holder, err := r.ca.ServerCertificate("haproxy")
	if !r.ok(err) {
		return ""
	}
	leaf, err := r.ca.Issue(spiffeid.RequireFromString("spiffe://cluster.local/ns/bench/sa/haproxy"), holder.Leaf.PublicKey, 24*time.Hour)
	if !r.ok(err) {
		return ""
	}
	key, err := x509.MarshalPKCS8PrivateKey(holder.PrivateKey)
	r.ok(err)
	return encodePEM("CERTIFICATE", leaf.Raw) + encodePEM("PRIVATE KEY", key)
}

func encodePEM(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}
