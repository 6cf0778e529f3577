package http2

import (
	"errors"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/clewmesh/clew/internal/message"
)

// length returns what content-length declares, if anything.
func (b *block) length() (int64, error) {
	length := int64(message.UnknownLength)
	for _, field := range b.fields {
		if field.Name == "content-length" {
			n, ok := message.ParseLength(field.Value)
			if !ok || length >= 0 && length != n {
				return 0, errors.New("content-length is not one number")
			}
			length = n
		}
	}
	return length, nil
}

// request fills r, all but its body. It reuses r's header.
func (b *block) request(r *message.Request) (err error) {
	if *r = (message.Request{HTTP2: true, Header: r.Header[:0]}); b.err != nil {
		return b.err
	}
	var seen [maxPseudo]bool
	for _, field := range b.fields[:b.pseudo] {
		var i int
		switch field.Name {
		case ":method":
			r.Method, i = field.Value, 0
		case ":scheme":
			r.Scheme, i = field.Value, 1
		case ":authority":
			r.Authority, i = field.Value, 2
		case ":path":
			r.Target, i = field.Value, 3
		default:
			return errUnknownPseudo
		}
		if seen[i] {
			return errUnknownPseudo
		}
		seen[i] = true
	}
	hosts := b.requestFields(r)
	switch r.Length, err = b.length(); {
	case err != nil:
		return err
	case b.endsStream && r.Length > 0:
		return errors.New("the body is shorter than its content-length")
	case r.Method == http.MethodConnect:
		return errConnect
	case !message.IsMethod(r.Method):
		return errors.New("the method is not a token in capitals")
	case r.Scheme != "http" && r.Scheme != "https":
		return errors.New("the scheme is neither http nor https")
	case r.Target != "*" && !strings.HasPrefix(r.Target, "/") || strings.IndexByte(r.Target, ' ') >= 0 || strings.IndexByte(r.Target, '\t') >= 0:
		return errors.New("the path is malformed")
	case hosts > 1 || r.Authority == "" || !httpguts.ValidHostHeader(r.Authority):
		return errors.New("a request needs exactly one valid host")
	}
	return nil
}

// requestFields gives r its header, with the cookies in one field as HTTP/1.1 needs them. Host counts
// only where there is no :authority, and is never passed on beside it.
func (b *block) requestFields(r *message.Request) (hosts int) {
	var cookies []string
	place := 0
	for _, field := range b.fields[b.pseudo:] {
		switch field.Name {
		case "host":
			if hosts++; r.Authority == "" {
				r.Authority = field.Value
			}
			continue
		case "cookie":
			if cookies = append(cookies, field.Value); len(cookies) > 1 {
				continue
			}
			place = len(r.Header)
		}
		r.Header = append(r.Header, field)
	}
	if len(cookies) > 1 {
		r.Header[place].Value = strings.Join(cookies, "; ")
	}
	return hosts
}

// response returns a response, all but its body, with its fields appended to header.
func (b *block) response(header message.Header) (r message.Response, err error) {
	if b.err != nil {
		return r, b.err
	}
	if b.pseudo != 1 || b.fields[0].Name != ":status" {
		return r, errors.New("a response needs :status, and no other pseudo-header")
	}
	code := b.fields[0].Value
	status, ok := message.ParseStatus(code)
	if !ok || status == http.StatusSwitchingProtocols {
		return r, errors.New("the status is malformed")
	}
	header = append(header, b.fields[1:]...)
	r.Status, r.Header = status, header
	r.Length, err = b.length()
	return r, err
}

func (b *block) trailer() (message.Header, error) {
	switch {
	case b.err != nil:
		return nil, b.err
	case b.pseudo > 0 || !b.endsStream:
		return nil, errors.New("trailers must end the stream, and have no pseudo-header")
	}
	return slices.DeleteFunc(slices.Clone(b.fields), func(f message.Field) bool {
		return f.Name == "host" || f.Name == "content-length" || f.IsVouchedFor()
	}), nil
}
