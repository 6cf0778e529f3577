package proxy

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httputil"
	"time"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/proxy/wire"
)

const (
	tunnelTimeout = 10 * time.Second
	maxTunnelHead = 16 << 10
)

// openTunnel asks the HTTP proxy at the other end of conn for a tunnel, and returns that. With an
// error, conn is closed.
func openTunnel(conn *wire.Conn, settings *planv1.Tunnel) (_ *wire.Conn, err error) {
	defer func() {
		if err != nil {
			conn.Close()
			err = fmt.Errorf("tunnel to %s: %w", settings.Target, err)
		}
	}()
	head := "CONNECT " + settings.Target + " HTTP/1.1\r\n"
	if settings.Post {
		head = "POST / HTTP/1.1\r\ntransfer-encoding: chunked\r\n"
	}
	if _, err := io.WriteString(conn, head+"host: "+settings.Target+"\r\n\r\n"); err != nil {
		return nil, err
	}
	conn.ReadBy(time.Now().Add(tunnelTimeout))
	bounded := &io.LimitedReader{R: conn, N: maxTunnelHead}
	reader := bufio.NewReader(bounded)
	response, err := http.ReadResponse(reader, nil) //nolint:bodyclose // the body is the tunnel, and ends with conn
	if err != nil {
		return nil, err
	}
	if response.StatusCode/100 != 2 {
		return nil, fmt.Errorf("the proxy answered %d", response.StatusCode)
	}
	bounded.N = math.MaxInt64
	if settings.Post {
		return wire.New(&outboundTunnel{Conn: conn, in: response.Body, chunks: httputil.NewChunkedWriter(conn)}), nil
	}
	return wire.New(&outboundTunnel{Conn: conn, in: reader}), nil
}

// outboundTunnel is the connection that an HTTP proxy has granted.
type outboundTunnel struct {
	*wire.Conn
	in io.Reader
	// chunks frames what is sent as the body of a POST. It is nil after a CONNECT.
	chunks io.WriteCloser
}

func (t *outboundTunnel) Read(p []byte) (int, error) { return t.in.Read(p) }

func (t *outboundTunnel) Write(p []byte) (int, error) {
	if t.chunks == nil {
		return t.Conn.Write(p)
	}
	return t.chunks.Write(p)
}

func (t *outboundTunnel) CloseWrite() error {
	if t.chunks == nil {
		return t.Conn.CloseWrite()
	}
	err := t.chunks.Close()
	_, end := io.WriteString(t.Conn, "\r\n")
	return errors.Join(err, end)
}

// Close must not wait to say goodbye, since it is also how the tunnel is aborted.
func (t *outboundTunnel) Close() error {
	t.Abort()
	return t.Conn.Close()
}
