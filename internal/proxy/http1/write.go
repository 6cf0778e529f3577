package http1

import (
	"errors"
	"io"
	"net/http"
	"strconv"
	"sync"

	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/proxy/wire"
)

// output gathers a head and what has arrived of the body, so that they leave in one write.
type output struct {
	bytes []byte
}

const outputSize = 2*wire.BufferSize + 64

var outputs = sync.Pool{New: func() any { return &output{make([]byte, 0, outputSize)} }}

func newOutput() *output {
	o, _ := outputs.Get().(*output)
	return o
}

func (o *output) release() {
	if o.bytes = o.bytes[:0]; cap(o.bytes) == outputSize {
		outputs.Put(o)
	}
}

func (o *output) text(parts ...string) {
	for _, part := range parts {
		o.bytes = append(o.bytes, part...)
	}
}

func (o *output) field(name, value string) {
	o.bytes = append(append(append(append(o.bytes, name...), ':', ' '), value...), '\r', '\n')
}

func (o *output) flush(conn *wire.Conn) (err error) {
	if len(o.bytes) > 0 {
		_, err = conn.Write(o.bytes)
	}
	o.bytes = o.bytes[:0]
	return err
}

// framing is what a head must say of its message, whatever its fields said when they arrived.
type framing struct {
	host    string
	length  int64
	chunked bool
	// declareLength writes the length even where no field held its place.
	declareLength bool
	upgrade       string
	close         bool
}

// header writes the fields in their order, and ends the head.
func (o *output) header(header message.Header, f framing) {
	mayDeclare := f.length >= 0
	writeLength := func(name string) {
		o.text(name, ": ")
		o.bytes = append(strconv.AppendInt(o.bytes, f.length, 10), '\r', '\n')
		mayDeclare = false
	}
	for _, field := range header {
		switch role := roleOf(field); {
		case role == ordinary:
			o.field(field.Name, field.Value)
		case role == hostField && f.host != "":
			o.field(field.Name, f.host)
			f.host = ""
		case role == lengthField && mayDeclare:
			writeLength(field.Name)
		case role == encodingField && f.chunked:
			o.field(field.Name, "chunked")
			f.chunked = false
		}
	}
	if f.host != "" {
		o.field("host", f.host)
	}
	if mayDeclare && f.declareLength {
		writeLength("content-length")
	}
	if f.chunked {
		o.field("transfer-encoding", "chunked")
	}
	if f.upgrade != "" {
		o.field("connection", "upgrade")
		o.field("upgrade", f.upgrade)
	} else if f.close {
		o.field("connection", "close")
	}
	o.text("\r\n")
}

func (o *output) requestHead(r *message.Request) {
	o.text(r.Method, " ", r.Target, " HTTP/1.1\r\n")
	o.header(r.Header, framing{host: r.Authority, length: r.Length, chunked: r.Length < 0, declareLength: r.Length > 0, upgrade: r.Upgrade})
}

func (o *output) responseHead(r *message.Response, f framing) {
	reason := r.Reason
	if reason == "" {
		reason = http.StatusText(r.Status)
	}
	o.text("HTTP/1.1 ")
	o.bytes = strconv.AppendInt(o.bytes, int64(r.Status), 10)
	o.text(" ", reason, "\r\n")
	o.header(r.Header, f)
}

// body sends a body after whatever has been gathered. It never sits on bytes while waiting for more.
func (o *output) body(conn *wire.Conn, body message.Body, chunked bool) (readErr, writeErr error) {
	for {
		if len(o.bytes) >= wire.BufferSize || !body.Ready() {
			if err := o.flush(conn); err != nil {
				return nil, err
			}
		}
		piece, err := body.Next()
		switch {
		case errors.Is(err, io.EOF):
			if chunked {
				o.text("0\r\n")
				o.header(body.Trailer(), framing{length: message.UnknownLength})
			}
			return nil, o.flush(conn)
		case err != nil:
			return err, nil
		case !chunked:
			o.bytes = append(o.bytes, piece...)
		case len(piece) > 0:
			o.bytes = append(strconv.AppendInt(o.bytes, int64(len(piece)), 16), '\r', '\n')
			o.bytes = append(append(o.bytes, piece...), '\r', '\n')
		}
	}
}
