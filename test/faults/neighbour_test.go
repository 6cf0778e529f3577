//go:build faults && linux

package faults

import (
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/clewmesh/clew/internal/meshtest"
	"github.com/clewmesh/clew/internal/sidecar"
)

func (m *mesh) connect(from *pod) *meshtest.Conn {
	conn, err := from.DialContext(m.t.Context(), "tcp", netip.AddrPortFrom(service, httpPort).String())
	m.check(err)
	return meshtest.Wrap(m.t, conn)
}

func TestOnlyTheRequestsConcernedFail(t *testing.T) {
	m := newMesh(t)
	l := m.startLoad()
	l.during("an endpoint that hangs, resets or answers garbage", func() {
		for _, c := range []struct {
			port   uint16
			path   string
			status int
		}{
			{httpPort, "/hang", http.StatusGatewayTimeout}, {http2Port, "/hang", http.StatusGatewayTimeout},
			{httpPort, "/reset", http.StatusServiceUnavailable}, {http2Port, "/reset", http.StatusServiceUnavailable},
			{httpPort, "/garbage", http.StatusBadGateway}, {httpPort, "/half", http.StatusOK},
		} {
			got, err := get(newClient(t, m.web.DialContext, c.port, true), url(service, c.port, c.path))
			if got.status != c.status || errors.Is(err, io.ErrUnexpectedEOF) != (c.path == "/half") {
				t.Errorf("%s at port %d: %d %q (%v)", c.path, c.port, got.status, got.body, err)
			}
		}
	})
	l.during("clients that write and read a byte a second", func() {
		const request, slowly = "POST /slow HTTP/1.1\r\nHost: api\r\nContent-Length: 5\r\n\r\norder", 5
		head, body, reader := m.connect(m.web), m.connect(m.web), m.connect(m.web)
		body.Send(request[:len(request)-slowly])
		reader.Send("GET /large HTTP/1.1\r\nHost: api\r\n\r\n")
		before := m.web.proxy.Memory().Private
		for i := range slowly {
			head.Send(request[i : i+1])
			body.Send(request[len(request)-slowly+i:][:1])
			_, err := reader.Reader.Peek(i + 1)
			m.check(err)
			time.Sleep(time.Second)
		}
		if grown := m.web.proxy.Memory().Private - before; grown > largeReply/2 {
			t.Errorf("the sidecar has grown by %d bytes for a reader that is slow", grown)
		}
		head.Send(request[slowly:])
		if first, second, large := head.Reply("POST"), body.Reply("POST"), reader.Reply("GET"); first.Body != "/slow" || second.Body != "/slow" || len(large.Body) != largeReply {
			t.Errorf("they have got %q, %q and %d bytes", first.Body, second.Body, len(large.Body))
		}
	})
	l.during("file descriptors used up", func() {
		const limit, request = 64, "GET /a HTTP/1.1\r\nHost: api\r\n\r\n"
		starved := m.run("web", sidecar.Sidecar)
		old := m.connect(starved)
		for range 20 { // which gives it a connection to each endpoint
			old.Send(request)
			old.Reply("GET")
		}
		m.check(unix.Prlimit(starved.proxy.Cmd.Process.Pid, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: limit, Max: limit}, nil))
		var crowd []net.Conn
		for range 2 * limit {
			crowd = append(crowd, m.connect(starved).TCPConn)
		}
		late := m.connect(starved)
		late.Send(request)
		m.check(late.SetReadDeadline(time.Now().Add(time.Second)))
		if _, err := late.TCPConn.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Error("the descriptors are not used up:", err)
		}
		if old.Send(request); old.Reply("GET").Body != "/a" {
			t.Error("a connection that was open has failed")
		}
		for _, conn := range crowd {
			conn.Close()
		}
		m.check(late.SetReadDeadline(time.Now().Add(meshtest.Patience)))
		if got := late.Reply("GET"); !strings.HasPrefix(got.Body, "/a") {
			t.Errorf("once there is room, the connection that waited gets %+v", got)
		}
	})
}
