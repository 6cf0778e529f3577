package http1

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/proxy/wire"
)

// script is a connection that reads from a text, and keeps what is written to it.
type script struct {
	net.Conn
	in  io.Reader
	out bytes.Buffer
}

func (s *script) Read(p []byte) (int, error)     { return s.in.Read(p) }
func (s *script) Write(p []byte) (int, error)    { return s.out.Write(p) }
func (*script) Close() error                     { return nil }
func (*script) SetReadDeadline(time.Time) error  { return nil }
func (*script) SetWriteDeadline(time.Time) error { return nil }

type handlerFunc func(message.Stream)

func (f handlerFunc) Handle(s message.Stream) { f(s) }

// tee passes a body on, and keeps a copy.
type tee struct {
	message.Body
	seen []byte
}

func (t *tee) Next() ([]byte, error) {
	piece, err := t.Body.Next()
	t.seen = append(t.seen, piece...)
	return piece, err
}

// forward returns the bytes that would be sent on for each whole request, and the body that Clew saw in it.
func forward(in io.Reader) (sent, bodies []string) {
	Server{Handler: handlerFunc(func(s message.Stream) {
		r, upstream, out := s.Request(), new(script), newOutput()
		defer out.release()
		body := &tee{Body: r.Body, seen: bytes.Clone(r.Whole)}
		out.requestHead(r)
		out.bytes = append(out.bytes, r.Whole...)
		var err error
		if r.Body != nil {
			err, _ = out.body(wire.New(upstream), body, r.Length < 0)
		}
		if _ = out.flush(wire.New(upstream)); err == nil && r.Method != http.MethodConnect {
			sent, bodies = append(sent, upstream.out.String()), append(bodies, string(body.seen))
			_ = s.Respond(message.Text(http.StatusOK, ""))
		}
	})}.Serve(wire.New(&script{in: in}))
	return sent, bodies
}

func FuzzNetHTTPFramesRequestsAsClewDid(f *testing.F) {
	for _, seed := range []string{
		"GET / HTTP/1.1\r\nHost: a\r\n\r\nPOST http://b?c HTTP/1.1\r\nhost: a\r\nContent-Length: 2\r\ncontent-length: 2\r\n\r\nab",
		"POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: Chunked\r\nConnection: transfer-encoding\r\n\r\n1;x\r\na\r\n0\r\nT: v\r\nContent-Length: 9\r\n\r\n",
		"\r\nGET / HTTP/1.1\r\nHost: a\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n",
	} {
		f.Add(seed)
	}
	// Refusing more than Clew does, such as a bad escape, misleads nobody.
	f.Fuzz(func(t *testing.T, text string) { compareFraming(t, text) })
}

// compareFraming has net/http read each request that Clew forwards for a text, and counts those that it takes.
func compareFraming(t *testing.T, text string) (forwarded, taken int) {
	t.Helper()
	sent, bodies := forward(strings.NewReader(text))
	if _, trickled := forward(iotest.OneByteReader(strings.NewReader(text))); strings.Join(trickled, "|") != strings.Join(bodies, "|") || len(trickled) != len(bodies) {
		t.Fatalf("whole, the bodies are %q; a byte at a time, %q", bodies, trickled)
	}
	for i, request := range sent {
		reader := bufio.NewReaderSize(strings.NewReader(request), 2*len(request))
		parsed, err := http.ReadRequest(reader)
		if err != nil {
			continue
		}
		taken++
		if body, err := io.ReadAll(parsed.Body); err != nil || string(body) != bodies[i] || reader.Buffered() > 0 {
			t.Errorf("%q: net/http read the body %q (%v) and left %d bytes; Clew read %q", request, body, err, reader.Buffered(), bodies[i])
		}
	}
	return len(sent), taken
}

func TestNetHTTPFramesEachMixOfFieldsAndBodiesAsClewDid(t *testing.T) {
	const next = "GET /next HTTP/1.1\r\nHost: a\r\n\r\n"
	fields := []string{
		"", "Content-Length: 0", "Content-Length: 5", "content-length: 05", "Content-Length:\t5 ", "Content-Length: 5, 5", "Content-Length: -5", "Content-Length : 5",
		"Content_Length: 5", "Transfer-Encoding: chunked", "transfer-encoding:\tCHUNKED ", "Transfer-Encoding: identity", "Transfer-Encoding: chunked, chunked",
		"Transfer-Encoding:", "Transfer-Encoding: \vchunked", "A: b\nContent-Length: 5", "Connection: content-length", "Connection: transfer-encoding", "Trailer: X",
	}
	bodies := []string{
		"", "hello", "0\r\n\r\n", "5\r\nhello\r\n0\r\n\r\n", "05;a=\"b\"\r\nhello\r\n00\r\nX: y\r\n\r\n", "5\nhello\n0\n\n", "5 \r\nhello\r\n0\r\n\r\n",
		"0\r\nContent-Length: 5\r\n\r\n", fmt.Sprintf("%x\r\n%s\r\n0\r\n\r\n", len(next), next),
	}
	compared := 0
	for _, method := range []string{"GET", "POST"} {
		for _, first := range fields {
			for _, second := range fields {
				lines := slices.DeleteFunc([]string{method + " / HTTP/1.1", first, "Host: a", second}, func(line string) bool { return line == "" })
				for _, body := range bodies {
					text := strings.Join(lines, "\r\n") + "\r\n\r\n" + body + next
					forwarded, taken := compareFraming(t, text)
					if compared += taken; taken != forwarded {
						t.Errorf("%q: net/http took %d of the %d requests that Clew made of it", text, taken, forwarded)
					}
				}
			}
		}
	}
	if compared < 1000 {
		t.Errorf("only %d requests were forwarded", compared)
	}
}

func FuzzNetHTTPFramesResponsesAsClewDid(f *testing.F) {
	for _, seed := range []string{
		"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nabc",
		"HTTP/1.1 103 Hints\nContent-Length: 1\n\nHTTP/1.0 200\n\nabc",
		"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\nT: v\r\n\r\n",
		"HTTP/1.1 304 Same\r\nTransfer-Encoding: chunked\r\n\r\n",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		downstream, body := &script{in: strings.NewReader("GET / HTTP/1.1\r\nHost: a\r\n\r\n")}, new(tee)
		var failure error
		Server{Handler: handlerFunc(func(s message.Stream) {
			client := NewClient(wire.New(&script{in: strings.NewReader(text)}))
			response, err := client.RoundTrip(s, message.Timing{Start: time.Now()})
			if failure = err; err != nil {
				client.Finish()
				return
			}
			if body.Body = response.Body; response.Body != nil {
				response.Body = body
			}
			_, failure = client.Relay(response, wire.Counts{})
		})}.Serve(wire.New(downstream))
		if failure != nil {
			return
		}
		relayed := downstream.out.String()
		reader := bufio.NewReaderSize(&downstream.out, 2*MaxHead+len(relayed))
		for {
			parsed, err := http.ReadResponse(reader, nil)
			if err != nil {
				return
			}
			got, err := io.ReadAll(parsed.Body)
			if err = errors.Join(err, parsed.Body.Close()); parsed.StatusCode < http.StatusOK {
				continue
			}
			if err != nil || !bytes.Equal(got, body.seen) || reader.Buffered() > 0 {
				t.Errorf("%q: net/http read the body %q (%v) and left %d bytes; Clew read %q", relayed, got, err, reader.Buffered(), body.seen)
			}
			return
		}
	})
}

func TestLooksTellsHTTPFromOtherProtocols(t *testing.T) {
	for text, want := range map[string][2]bool{
		"GET / HTTP/1.1\r\n": {true, false}, "\r\nM-SEARCH * HTTP/1.1": {true, false}, "GE": {false, true}, "GET /long": {false, true},
		"GET key\r\n": {false, false}, "SSH-2.0-OpenSSH_9\r\n": {false, false}, "\x00\x00\x00\x08": {false, false}, `{"a": 1}`: {false, false},
	} {
		if isHTTP, undecided := Looks([]byte(text)); [2]bool{isHTTP, undecided} != want {
			t.Errorf("%q: HTTP %v, undecided %v", text, isHTTP, undecided)
		}
	}
}

// A request that the sniffer took for TCP would be routed and judged as TCP.
func FuzzWhatParsesAsARequestLooksLikeOne(f *testing.F) {
	f.Add("GET / HTTP/1.1\r\nHost: a\r\n\r\n")
	f.Add(strings.Repeat("LONG", 9) + " / HTTP/1.1\r\nHost: a\r\n\r\n")
	f.Fuzz(func(t *testing.T, head string) {
		if _, err := parseRequest(head, new(message.Request)); err != nil {
			return
		}
		for end := range len(head) + 1 {
			if isHTTP, undecided := Looks([]byte(head[:end])); !isHTTP && (!undecided || end == len(head)) {
				t.Fatalf("%q is taken for TCP", head[:end])
			}
		}
	})
}
