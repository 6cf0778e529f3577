package http2

import (
	"bytes"
	"errors"
	"io"
	"net"
	"testing"
	"time"

	"go.uber.org/goleak"
	h2 "golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/proxy/wire"
)

// patience only turns a hang into a failure.
const patience = time.Minute

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// peer is the other end of a connection, which sends exactly the frames that a test wants. A write that
// fails shows in what is read next.
type peer struct {
	*h2.Framer
	t       *testing.T
	socket  net.Conn
	encoder *hpack.Encoder
	encoded bytes.Buffer
}

// connect returns both ends of a connection over loopback.
func connect(t *testing.T) (*peer, *wire.Conn) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	near, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	far, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { near.Close() })
	return newPeer(t, near), wire.New(far)
}

func newPeer(t *testing.T, socket net.Conn) *peer {
	_ = socket.SetDeadline(time.Now().Add(patience))
	p := &peer{Framer: h2.NewFramer(socket, socket), t: t, socket: socket}
	p.AllowIllegalWrites, p.ReadMetaHeaders, p.encoder = true, hpack.NewDecoder(initialTableSize, nil), hpack.NewEncoder(&p.encoded)
	return p
}

type handlerFunc func(message.Stream)

func (f handlerFunc) Handle(s message.Stream) { f(s) }

// serve returns a client of a server with the given handler, with the preface sent.
func serve(t *testing.T, server Server, handle handlerFunc, settings ...h2.Setting) *peer {
	t.Helper()
	p, socket := connect(t)
	p.start(server, handle, socket, settings...)
	return p
}

func (p *peer) start(server Server, handle handlerFunc, socket *wire.Conn, settings ...h2.Setting) {
	server.NewHandler = func() message.Handler { return handle }
	done := make(chan struct{})
	go func() {
		defer close(done)
		server.Serve(socket)
	}()
	p.t.Cleanup(func() {
		p.socket.Close()
		<-done
	})
	_, _ = io.WriteString(p.socket, h2.ClientPreface)
	_ = p.WriteSettings(settings...)
}

// readWhole answers 200 once it has all of the body, and nothing if that breaks off.
func readWhole(s message.Stream) {
	if body := s.Request().Body; body != nil {
		if err := drain(body); err != nil {
			return
		}
	}
	_ = s.Respond(message.Text(200, ""))
}

func drain(body message.Body) error {
	for {
		if _, err := body.Next(); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// hold reads nothing and answers nothing, until the stream breaks off.
func hold(s message.Stream) {
	gone := make(chan struct{})
	defer s.Watch(func() { close(gone) })()
	<-gone
}

// post returns the names and values of a sound request, and more.
func post(more ...string) []string {
	return append([]string{":method", "POST", ":scheme", "http", ":authority", "api", ":path", "/"}, more...)
}

func (p *peer) head(id uint32, end bool, pairs ...string) {
	for i := 0; i < len(pairs); i += 2 {
		_ = p.encoder.WriteField(hpack.HeaderField{Name: pairs[i], Value: pairs[i+1]})
	}
	_ = p.WriteHeaders(h2.HeadersFrameParam{StreamID: id, EndStream: end, BlockFragment: p.encoded.Next(maxFrame), EndHeaders: p.encoded.Len() == 0})
	for p.encoded.Len() > 0 {
		fragment := p.encoded.Next(maxFrame)
		_ = p.WriteContinuation(id, p.encoded.Len() == 0, fragment)
	}
}

func (p *peer) data(id uint32, end bool, text string) { _ = p.WriteData(id, end, []byte(text)) }

// next returns the next frame that is neither SETTINGS nor WINDOW_UPDATE, as a few words.
func (p *peer) next() string {
	for {
		frame, err := p.ReadFrame()
		switch f := frame.(type) {
		case nil:
			return "closed: " + err.Error()
		case *h2.MetaHeadersFrame:
			return "HEADERS " + f.PseudoValue("status") + f.PseudoValue("method")
		case *h2.DataFrame:
			return "DATA " + string(f.Data())
		case *h2.RSTStreamFrame:
			return "RST_STREAM " + f.ErrCode.String()
		case *h2.GoAwayFrame:
			return "GOAWAY " + f.ErrCode.String()
		case *h2.PingFrame:
			return "PING"
		}
	}
}

func (p *peer) want(frames ...string) {
	p.t.Helper()
	for _, want := range frames {
		if got := p.next(); got != want {
			p.t.Fatalf("got %.100q, want %.100q", got, want)
		}
	}
}

// sync returns once all that has been sent has been read, and fails if anything was said to it.
func (p *peer) sync() {
	p.t.Helper()
	_ = p.WritePing(false, [8]byte{})
	p.want("PING")
}
