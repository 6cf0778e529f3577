// Package meshtest runs real meshes for tests, and talks to them. Nothing can leave loopback.
package meshtest

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/clewmesh/clew/internal/config/files"
	"github.com/clewmesh/clew/internal/local"
	"github.com/clewmesh/clew/internal/local/standin"
	"github.com/clewmesh/clew/internal/plan"
)

// Patience bounds every wait. It only turns a hang into a failure, so it is generous.
const Patience = time.Minute

// LoopbackOnly is an outside world that has only this machine. Names lists what resolves.
type LoopbackOnly struct {
	Names map[string]netip.Addr
}

// DialContext refuses every address that is not a loopback one.
func (LoopbackOnly) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	if parsed, err := netip.ParseAddrPort(address); err != nil || !parsed.Addr().IsLoopback() {
		return nil, fmt.Errorf("tests do not dial %s", address)
	}
	return new(net.Dialer).DialContext(ctx, network, address)
}

// LookupNetIP asks no server.
func (l LoopbackOnly) LookupNetIP(_ context.Context, _, host string) ([]netip.Addr, error) {
	if ip, ok := l.Names[host]; ok {
		return []netip.Addr{ip}, nil
	}
	return nil, &net.DNSError{Err: "no such host", Name: host, IsNotFound: true}
}

// Log gathers text from many goroutines.
type Log struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *Log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// Await waits until the log holds text.
func (l *Log) Await(t testing.TB, text string) {
	t.Helper()
	if !Eventually(func() bool { return strings.Contains(l.String(), text) }) {
		t.Fatalf("the log never got %q:\n%s", text, l)
	}
}

// Eventually reports whether the condition comes to hold.
func Eventually(condition func() bool) bool {
	for deadline := time.Now().Add(Patience); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

// Mesh is a mesh that runs until its test ends.
type Mesh struct {
	*local.Mesh
	Log *Log
	t   testing.TB
}

// Start runs a mesh.
func Start(t testing.TB, input files.Result, options local.Options) *Mesh {
	t.Helper()
	m := &Mesh{Log: new(Log), t: t}
	if options.Log = m.Log; options.Outside == nil {
		options.Outside = LoopbackOnly{}
	}
	var err error
	if m.Mesh, err = local.Start(t.Context(), input, options); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(m.Close)
	return m
}

// Update applies other files.
func (m *Mesh) Update(input files.Result) {
	m.t.Helper()
	if _, err := m.Apply(m.t.Context(), input); err != nil {
		m.t.Fatal(err)
	}
}

// Door returns the address of a workload's HTTP proxy, or that of a port of a gateway.
func (m *Mesh) Door(name plan.WorkloadID, gatewayPort uint32) (address netip.AddrPort, isGateway bool) {
	m.t.Helper()
	addresses := m.Addresses()
	for _, w := range addresses.Workloads {
		if w.Name == name {
			return w.Proxy, false
		}
	}
	for _, g := range addresses.Gateways {
		if address, ok := g.Ports[gatewayPort]; ok && g.Name == name {
			return address, true
		}
	}
	m.t.Fatalf("the mesh has no way in as %s: %+v", name, addresses)
	return address, false
}

// Conn is a client's connection, on which a test writes exactly the bytes that it wants.
type Conn struct {
	*net.TCPConn
	Reader *bufio.Reader
	t      testing.TB
}

// Dial connects to an address on this machine, until the test ends.
func Dial(t testing.TB, address netip.AddrPort) *Conn {
	t.Helper()
	conn, err := LoopbackOnly{}.DialContext(t.Context(), "tcp", address.String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return Wrap(t, conn)
}

// Wrap takes a TCP connection, and bounds all waits on it.
func Wrap(t testing.TB, conn net.Conn) *Conn {
	_ = conn.SetDeadline(time.Now().Add(Patience)) // a closed connection fails by itself
	tcp, _ := conn.(*net.TCPConn)
	return &Conn{tcp, bufio.NewReader(conn), t}
}

// Connect opens a connection to "host:port" as a workload's app would.
func (m *Mesh) Connect(from plan.WorkloadID, target string) *Conn {
	m.t.Helper()
	door, _ := m.Door(from, 0)
	conn := Dial(m.t, door)
	conn.Send("CONNECT " + target + " HTTP/1.0\r\n\r\n")
	if head := conn.Head(); !strings.HasPrefix(head, "HTTP/1.1 200") {
		m.t.Fatalf("CONNECT %s: %s", target, head)
	}
	return conn
}

func (c *Conn) Read(p []byte) (int, error) { return c.Reader.Read(p) }

// WriteTo keeps io.Copy from passing over what is buffered.
func (c *Conn) WriteTo(w io.Writer) (int64, error) { return c.Reader.WriteTo(w) }

// Send writes text. A failure shows in what is read next.
func (c *Conn) Send(text string) { _, _ = io.WriteString(c.TCPConn, text) }

// Head reads up to and with the first empty line, or as much as comes.
func (c *Conn) Head() (head string) {
	for {
		line, err := c.Reader.ReadString('\n')
		if head += line; err != nil || line == "\r\n" {
			return head
		}
	}
}

// Rest reads until the other end closes. It fails the test if that never happens.
func (c *Conn) Rest() string {
	c.t.Helper()
	rest, err := io.ReadAll(c.Reader)
	if timeout, ok := err.(net.Error); ok && timeout.Timeout() { //nolint:errorlint // ReadAll does not wrap
		c.t.Errorf("the connection was not closed after %q", rest)
	}
	return string(rest)
}

// Reply is a response, read to its end. Its status is 0 if the connection ended without one.
type Reply struct {
	Status          int
	Header, Trailer http.Header
	Body            string
	// Err is what broke the response off, if anything did.
	Err error
}

// Reply reads the response to a request with the given method, as net/http frames it.
func (c *Conn) Reply(method string) Reply {
	response, err := http.ReadResponse(c.Reader, &http.Request{Method: method})
	if err != nil {
		return Reply{Err: err}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return Reply{response.StatusCode, response.Header, response.Trailer, string(body), err}
}

// Echo returns what a stand-in has said, or nothing.
func (r Reply) Echo() (echo standin.Echo) {
	_ = json.Unmarshal([]byte(r.Body), &echo) // whoever else answered is no stand-in
	return echo
}

// Do sends one request on a connection of its own, with its path exactly as given. from may be a gateway.
func (m *Mesh) Do(from plan.WorkloadID, method, url string, headers map[string]string) Reply {
	m.t.Helper()
	authority, path, _ := strings.Cut(strings.TrimPrefix(url, "http://"), "/")
	port := uint32(80)
	if _, digits, ok := strings.Cut(authority, ":"); ok {
		_, _ = fmt.Sscan(digits, &port) // a bad port is the mesh's to refuse
	}
	door, isGateway := m.Door(from, port)
	if isGateway {
		url = "/" + path
	}
	var fields strings.Builder
	for name, value := range headers {
		if strings.EqualFold(name, "host") {
			authority = value
		} else {
			fields.WriteString(name + ": " + value + "\r\n")
		}
	}
	conn := Dial(m.t, door)
	defer conn.Close()
	conn.Send(method + " " + url + " HTTP/1.1\r\nHost: " + authority + "\r\n" + fields.String() + "\r\n")
	return conn.Reply(method)
}

// Get is Do for a GET with no headers.
func (m *Mesh) Get(from plan.WorkloadID, url string) Reply {
	m.t.Helper()
	return m.Do(from, http.MethodGet, url, nil)
}
