//go:build faults && linux

package faults

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

type dialer func(ctx context.Context, network, address string) (net.Conn, error)

// balancer holds the gateways that get new connections. It is safe for concurrent use.
type balancer struct {
	mu   sync.Mutex
	pods []*pod
}

func (b *balancer) add(p *pod) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.pods = append(b.pods, p)
}

func (b *balancer) remove(p *pod) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.pods = slices.DeleteFunc(b.pods, func(other *pod) bool { return other == p })
}

func (b *balancer) pick() *pod {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.pods[rand.IntN(len(b.pods))]
}

func (b *balancer) dial(ctx context.Context, network, _ string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, network, netip.AddrPortFrom(b.pick().Addresses[0], httpPort).String())
}

func newClient(t *testing.T, dial dialer, port uint16, keepAlive bool) *http.Client {
	transport := &http.Transport{DialContext: dial, DisableKeepAlives: !keepAlive, Protocols: new(http.Protocols)}
	transport.Protocols.SetHTTP1(port != http2Port)
	transport.Protocols.SetUnencryptedHTTP2(port == http2Port)
	if keepAlive {
		t.Cleanup(transport.CloseIdleConnections)
	}
	return &http.Client{Transport: transport, Timeout: 30 * time.Second}
}

func url(address netip.Addr, port uint16, path string) string {
	return "http://" + netip.AddrPortFrom(address, port).String() + path
}

type reply struct {
	status int
	header http.Header
	body   string
}

func get(client *http.Client, url string) (reply, error) { return read(client.Get(url)) }

func read(response *http.Response, err error) (reply, error) {
	if err != nil {
		return reply{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return reply{response.StatusCode, response.Header, string(body)}, err
}

// load is callers that each send a request every few milliseconds. Those are POSTs, which nobody may send twice
// to hide a failure.
type load struct {
	answered, refused, wrong atomic.Int64
	t                        *testing.T
}

// startLoad has a request that fares otherwise than it must fail the test.
func (m *mesh) startLoad() *load {
	l, ctx := &load{t: m.t}, m.t.Context()
	var callers sync.WaitGroup
	m.t.Cleanup(callers.Wait)
	call := func(name string, client *http.Client, to func() netip.Addr, port uint16, admitted bool) {
		callers.Go(func() {
			for i := 0; ctx.Err() == nil; i++ {
				path := fmt.Sprint("/", name, "/", i)
				got, err := read(client.Post(url(to(), port, path), "text/plain", strings.NewReader("order")))
				l.count(path, got, err, admitted)
				time.Sleep(10 * time.Millisecond)
			}
		})
	}
	toService := func() netip.Addr { return service }
	for _, port := range []uint16{httpPort, http2Port} {
		call(fmt.Sprint("kept-", port), newClient(m.t, m.web.DialContext, port, true), toService, port, true)
	}
	for _, port := range []uint16{httpPort, tcpPort} {
		call(fmt.Sprint("fresh-", port), newClient(m.t, m.web.DialContext, port, false), toService, port, true)
		call(fmt.Sprint("intruder-", port), newClient(m.t, m.intruder.DialContext, port, false), toService, port, false)
	}
	call("gateway-kept", newClient(m.t, m.gateways.dial, httpPort, true), toService, httpPort, true)
	call("gateway-fresh", newClient(m.t, m.gateways.dial, httpPort, false), toService, httpPort, true)
	call("outsider", newClient(m.t, m.outsider.DialContext, httpPort, false), func() netip.Addr { return *m.newest.Load() }, httpPort, false)
	return l
}

func (l *load) count(path string, got reply, err error, admitted bool) {
	const shown = 20
	switch {
	case admitted && err == nil && got.status == http.StatusOK && got.body == path:
		l.answered.Add(1)
	case !admitted && (err != nil || got.status == http.StatusForbidden):
		l.refused.Add(1)
	case l.wrong.Add(1) <= shown:
		l.t.Errorf("%s %s: %d %q (%v)", time.Now().Format("15:04:05.000"), path, got.status, got.body, err)
	}
}

// during runs a fault, and tells how the requests have fared meanwhile.
func (l *load) during(name string, fault func()) {
	began, answered, refused, wrong := time.Now(), l.answered.Load(), l.refused.Load(), l.wrong.Load()
	fault()
	time.Sleep(200 * time.Millisecond) // for what it has left behind to show
	answered, refused, wrong = l.answered.Load()-answered, l.refused.Load()-refused, l.wrong.Load()-wrong
	l.t.Logf("%s: %s, %d answered, %d refused as they must be, %d wrong", name, time.Since(began).Round(time.Second), answered, refused, wrong)
	if answered == 0 || refused == 0 {
		l.t.Errorf("%s: the load has stood still", name)
	}
}
