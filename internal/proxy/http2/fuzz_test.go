package http2

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	h2 "golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/proxy/wire"
)

func frames(write func(*peer)) []byte {
	var out bytes.Buffer
	p := &peer{Framer: h2.NewFramer(&out, nil)}
	p.encoder = hpack.NewEncoder(&p.encoded)
	write(p)
	return out.Bytes()
}

// FuzzServer holds that a server ends with its connection, whatever it is sent, and that each request
// which it takes is, in HTTP/1.1, one head with the same parts.
func FuzzServer(f *testing.F) {
	f.Add(frames(func(p *peer) { p.head(1, true, post("cookie", "a=1", "host", "other", "cookie", "b=2")...) }))
	f.Add(frames(func(p *peer) {
		p.head(1, false, post("content-length", "2")...)
		p.data(1, false, "ab")
		p.head(1, true, "sum", "1")
		_ = p.WriteWindowUpdate(0, 1)
		_ = p.WriteRSTStream(1, h2.ErrCodeCancel)
	}))
	f.Fuzz(func(t *testing.T, input []byte) {
		near, far := net.Pipe()
		go func() { _, _ = io.Copy(io.Discard, near) }()
		newPeer(t, near).start(Server{}, func(s message.Stream) {
			checkAsHTTP1(t, s.Request())
			readWhole(s)
		}, wire.New(far))
		_, _ = near.Write(input)
		_, _ = near.Write([]byte{0}) // is taken only once all before it has been acted on
	})
}

func checkAsHTTP1(t *testing.T, r *message.Request) {
	head := "PUT / HTTP/1.1\r\nhost: " + r.Authority + "\r\n"
	for _, field := range r.Header {
		head += fmt.Sprintf("%s: %s\r\n", field.Name, field.Value)
	}
	rest := bufio.NewReader(strings.NewReader(head + "\r\n"))
	parsed, err := http.ReadRequest(rest)
	if err != nil && strings.Count(head, "content-length:") > 1 {
		return // lengths that are spelt differently, of which one is written
	}
	if err != nil || parsed.Host != r.Authority || rest.Buffered() > 0 || len(parsed.TransferEncoding) > 0 ||
		strings.Count(head, "\n") != len(r.Header)+2 || strings.ContainsAny(r.Method+r.Target, " \t\r\n") {
		t.Errorf("%q %q %q: %v", r.Method, r.Target, head, err)
	}
}

// FuzzClient holds that a call ends with its connection, whatever it is answered.
func FuzzClient(f *testing.F) {
	f.Add(frames(func(p *peer) {
		p.head(1, false, ":status", "100")
		p.head(1, false, ":status", "200")
		p.data(1, false, "ab")
		p.head(1, true, "grpc-status", "0")
		_ = p.WriteGoAway(1, h2.ErrCodeNo, nil)
	}))
	f.Fuzz(func(t *testing.T, input []byte) {
		near, far := net.Pipe()
		p := newPeer(t, near)
		go func() { _ = p.WriteSettings() }()
		client, err := NewClient(wire.New(far), Terms{}, time.Now().Add(patience))
		if err != nil {
			t.Fatal(err)
		}
		defer client.Close()
		result := get(client, message.Timing{})
		_, _ = io.ReadFull(near, make([]byte, len(h2.ClientPreface)))
		p.want("HEADERS GET")
		_, _ = near.Write(input)
		near.Close()
		<-result //nolint:errcheck // any end will do, so long as there is one
	})
}
