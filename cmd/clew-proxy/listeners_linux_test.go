package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"syscall"
	"testing"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
	"github.com/clewmesh/clew/internal/meshtest/netnstest"
	"github.com/clewmesh/clew/internal/sidecar"
)

func TestASidecarsListenersHaveAddressesOfTheirOwn(t *testing.T) {
	c := newCluster(t, shop(ipv4,
		configtest.Object("Sidecar", "api", "workloadSelector: {labels: {app: api}}, "+
			"ingress: [{port: {number: 8080, name: http, protocol: HTTP}, captureMode: NONE, bind: "+ipv4+"3, defaultEndpoint: '127.0.0.1:9000'}]"),
		configtest.Object("Sidecar", "web", "workloadSelector: {labels: {app: web}}, "+
			"egress: [{port: {number: 8081, name: http, protocol: HTTP}, captureMode: NONE, hosts: ['*/*']}]"),
		configtest.Object("Service", "direct", "selector: {app: api}, ports: [{name: http, port: 8081, targetPort: 8080}]"),
	)...).startControlPlane()
	// Neither pod is captured.
	web, api := c.newPod("shop/web"), c.newPod("shop/api")
	for _, p := range []*pod{web, api} {
		p.startProxy(sidecar.Sidecar, bootstrap.Proxy{})
		p.hook("wait").exits(0)
	}
	app, listener := &http.Server{Handler: http.HandlerFunc(sayOK)}, api.Listen("127.0.0.1:9000")
	go func() { _ = app.Serve(listener) }() // ends with Close
	defer app.Close()

	for host, status := range map[string]int{"direct": 200, "unknown": 503} {
		conn := web.connect(netip.MustParseAddrPort("127.0.0.1:8081"))
		if conn.Send("GET / HTTP/1.1\r\nHost: " + host + "\r\n\r\n"); conn.Reply("GET").Status != status {
			t.Errorf("%s does not give %d", host, status)
		}
	}
	get(t, web.fromNode(8081), "/", 0)
	get(t, api.fromNode(8080), "/", 0)
}

func TestACapturedPodResolvesAServiceEntry(t *testing.T) {
	c := newCluster(t, shop(ipv4, configtest.Object("ServiceEntry", "db", fmt.Sprintf(
		"hosts: [db.example], resolution: STATIC, endpoints: [{address: %s}], ports: [{name: tcp, protocol: TCP, number: 5432}]", netnstest.Node4)))...).startControlPlane()
	writeFile(t, "/run/resolv.conf", fmt.Sprintln("nameserver", netnstest.Node4))
	check(t, syscall.Mount("/run/resolv.conf", "/etc/resolv.conf", "", syscall.MS_BIND, ""))
	db, err := net.Listen("tcp", ":5432")
	check(t, err)
	defer db.Close()
	go func() {
		if conn, err := db.Accept(); err == nil {
			fmt.Fprint(conn, "db")
			conn.Close()
		}
	}()

	web := c.newPod("shop/web")
	web.start(0, []string{bootstrap.CaptureVariable + `={"outboundRanges": ["0.0.0.0/0"], "dns": true}`}, "capture").exits(0)
	web.startProxy(sidecar.Sidecar, bootstrap.Proxy{DNS: true})
	web.hook("wait").exits(0)
	resolver := net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return web.DialContext(ctx, network, netip.AddrPortFrom(netnstest.Node4, 53).String())
	}}
	addresses, err := resolver.LookupNetIP(t.Context(), "ip4", "db.example.")
	check(t, err)
	if ip := addresses[0].Unmap(); !netip.MustParsePrefix("240.240.0.0/16").Contains(ip) || web.connect(netip.AddrPortFrom(ip, 5432)).Rest() != "db" {
		t.Errorf("%s does not lead to the server", ip)
	}
}
