// Package http1 speaks HTTP/1.1 for the proxy. It refuses whatever two parsers could read
// differently, and writes every message with framing of its own making.
package http1

import (
	"bytes"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/clewmesh/clew/internal/message"
)

const (
	// MaxHead is the default limit on a message's head, and on its trailers.
	MaxHead   = 60 << 10
	maxFields = 1000
)

// SyntaxError is a message that cannot be passed on safely.
type SyntaxError struct {
	// Status is the answer to a request with this error.
	Status int
	Cause  string
}

func (e *SyntaxError) Error() string { return e.Cause }

// Is makes every syntax error a [message.ErrMalformed].
func (*SyntaxError) Is(target error) bool { return target == message.ErrMalformed }

func malformed(cause string) error { return &SyntaxError{http.StatusBadRequest, cause} }

func tooLarge(limit int) error {
	return &SyntaxError{http.StatusRequestHeaderFieldsTooLarge, "the head is over the limit of " + strconv.Itoa(limit>>10) + " KiB"}
}

// blockEnd returns the length of the lines up to and with the first empty one, or 0 if that has not
// arrived. from is where to resume the search next time. A block longer than limit is an error, even
// before its end has arrived.
func blockEnd(data []byte, from, limit int) (end, resume int, err error) {
	end, resume = findEmptyLine(data, from)
	if end > limit || end == 0 && len(data) > limit {
		return 0, 0, tooLarge(limit)
	}
	return end, resume, nil
}

func findEmptyLine(data []byte, from int) (end, resume int) {
	for {
		length := bytes.IndexByte(data[from:], '\n')
		if length < 0 {
			return 0, from
		}
		if length == 0 || length == 1 && data[from] == '\r' {
			return from + length + 1, 0
		}
		from += length + 1
	}
}

// mayStartWith reports whether data starts with prefix, as far as it has arrived.
func mayStartWith(data []byte, prefix string) bool {
	known := min(len(data), len(prefix))
	return string(data[:known]) == prefix[:known]
}

// lines reads a block that ends with an empty line.
type lines struct {
	rest string
	// lenient takes a bare LF for a line's end.
	lenient bool
}

func (l *lines) next() (string, error) {
	line, rest := cut(l.rest, '\n')
	if l.rest = rest; line != "" && line[len(line)-1] == '\r' {
		return line[:len(line)-1], nil
	} else if !l.lenient {
		return "", malformed("a line ends with a bare LF")
	}
	return line, nil
}

// cut is [strings.Cut] for one byte, at half the cost.
func cut(text string, separator byte) (before, after string) {
	if i := strings.IndexByte(text, separator); i >= 0 {
		return text[:i], text[i+1:]
	}
	return text, ""
}

var isToken = func() (table [256]bool) {
	for c := range table {
		table[c] = httpguts.IsTokenRune(rune(c))
	}
	return table
}()

// fields appends the remaining lines to header.
func (l *lines) fields(header message.Header) (message.Header, error) {
	for {
		line, err := l.next()
		if err != nil || line == "" {
			return header, err
		}
		colon := 0
		for colon < len(line) && isToken[line[colon]] {
			colon++
		}
		name, value := line[:colon], message.TrimSpace(line[min(colon+1, len(line)):])
		switch {
		case line[0] == ' ' || line[0] == '\t':
			return header, malformed("a header is folded over lines")
		case colon == 0 || colon == len(line) || line[colon] != ':':
			return header, malformed("a header has no valid name")
		case message.HasControl(value):
			return header, malformed("a header's value holds a control character")
		case len(header) == maxFields:
			return header, &SyntaxError{http.StatusRequestHeaderFieldsTooLarge, "the head is over the limit of " + strconv.Itoa(maxFields) + " fields"}
		}
		header = append(header, message.Field{Name: name, Value: value})
	}
}

// role is what a field means to HTTP/1.1 itself.
type role uint8

const (
	ordinary role = iota
	hostField
	lengthField
	encodingField
	connectionField
	// hopField concerns one connection only.
	hopField
)

// roleOf tells most fields by their first letter.
func roleOf(f message.Field) role {
	const initials uint32 = 1<<('c'&31) | 1<<('h'&31) | 1<<('k'&31) | 1<<('p'&31) | 1<<('t'&31) | 1<<('u'&31)
	if f.Name == "" || initials>>(f.Name[0]&31)&1 == 0 {
		return ordinary
	}
	return roleByName(f)
}

func roleByName(f message.Field) role {
	switch len(f.Name) {
	case len("host"):
		if f.Is("host") {
			return hostField
		}
	case len("content-length"):
		if f.Is("content-length") {
			return lengthField
		}
		if f.Is("http2-settings") {
			return hopField
		}
	case len("transfer-encoding"):
		if f.Is("transfer-encoding") {
			return encodingField
		}
	case len("connection"):
		if f.Is("connection") {
			return connectionField
		}
		if f.Is("keep-alive") {
			return hopField
		}
	case len("te"), len("upgrade"), len("proxy-connection"):
		if f.Is("upgrade") || f.Is("proxy-connection") || f.Is("te") && !strings.EqualFold(f.Value, "trailers") {
			return hopField
		}
	}
	return ordinary
}

// envelope is what a header says of the message's framing and of its connection.
type envelope struct {
	length           int64 // message.UnknownLength if it is not declared
	chunked          bool
	host             string
	hosts            int
	close, keepAlive bool
	upgrade          string
}

// open reads a header's envelope, and takes out the fields that concern only this hop.
func open(header *message.Header) (envelope, error) {
	e := envelope{length: message.UnknownLength}
	var named []string // by Connection
	perHop := false
	for _, field := range *header {
		switch roleOf(field) {
		case hostField:
			e.host = field.Value
			e.hosts++
		case lengthField:
			length, ok := message.ParseLength(field.Value)
			if !ok || e.length >= 0 && e.length != length {
				return e, malformed("Content-Length is not one number")
			}
			e.length = length
		case encodingField:
			if e.chunked || !strings.EqualFold(field.Value, "chunked") {
				return e, &SyntaxError{http.StatusNotImplemented, "the only Transfer-Encoding is chunked"}
			}
			e.chunked = true
		case connectionField:
			perHop = true
			named = e.readOptions(field.Value, named)
		case hopField:
			perHop = true
		case ordinary:
		}
	}
	if e.chunked && e.length >= 0 {
		return e, malformed("the head has both Content-Length and Transfer-Encoding")
	}
	if len(named) > 0 {
		e.upgrade = message.UpgradeOf(*header)
	}
	if len(named) > maxFields {
		return e, malformed("Connection names too many headers")
	}
	if perHop {
		*header = slices.DeleteFunc(*header, func(f message.Field) bool {
			r := roleOf(f)
			return r >= connectionField || r == ordinary && !f.Is("te") && slices.ContainsFunc(named, f.Is)
		})
	}
	return e, nil
}

func (e *envelope) readOptions(list string, named []string) []string {
	for option := range strings.SplitSeq(list, ",") {
		switch option = message.TrimSpace(option); {
		case strings.EqualFold(option, "close"):
			e.close = true
		case strings.EqualFold(option, "keep-alive"):
			e.keepAlive = true
		default:
			named = append(named, option)
		}
	}
	return named
}

// parseRequest fills r from a head, all but its body. It reuses r's header.
func parseRequest(head string, r *message.Request) (envelope, error) {
	block := lines{rest: head}
	line, err := block.next()
	if err != nil {
		return envelope{}, err
	}
	method, rest := cut(line, ' ')
	target, version := cut(rest, ' ')
	*r = message.Request{Method: method, Target: target, Header: r.Header[:0]}
	switch {
	case line == "PRI * HTTP/2.0":
		return envelope{}, &SyntaxError{http.StatusHTTPVersionNotSupported, "HTTP/2 cannot begin here"}
	case !message.IsMethod(method):
		return envelope{}, malformed("the method is not a token in capitals")
	case version != "HTTP/1.1" && version != "HTTP/1.0" || target == "" || message.HasControl(target) || strings.Contains(target, "\t"):
		return envelope{}, malformed("the request line is malformed")
	case version == "HTTP/1.0" && method != http.MethodConnect:
		return envelope{}, &SyntaxError{http.StatusUpgradeRequired, "this proxy does not speak HTTP/1.0"}
	}
	if r.Header, err = block.fields(r.Header); err != nil {
		return envelope{}, err
	}
	e, err := open(&r.Header)
	if err != nil {
		return e, err
	}
	if r.Authority, r.Upgrade, r.Length = e.host, e.upgrade, max(e.length, 0); e.chunked {
		r.Length = message.UnknownLength
	}
	return e, parseTarget(r, e)
}

func parseTarget(r *message.Request, e envelope) error {
	switch {
	case r.Method == http.MethodConnect:
		r.URLHost, r.Target = r.Target, ""
	case e.hosts != 1 || e.host == "":
		return malformed("a request needs exactly one Host")
	case r.Target[0] == '/' || r.Target == "*":
	default:
		scheme, rest, _ := strings.Cut(r.Target, "://")
		end := strings.IndexAny(rest, "/?#")
		if end < 0 {
			end = len(rest)
		}
		if r.Scheme, r.URLHost, r.Target = strings.ToLower(scheme), rest[:end], rest[end:]; !strings.HasPrefix(r.Target, "/") {
			r.Target = "/" + r.Target
		}
		if r.URLHost == "" || r.Scheme != "http" && r.Scheme != "https" {
			return malformed("the target is neither a path nor an HTTP URL")
		}
	}
	if !httpguts.ValidHostHeader(r.Authority) || !httpguts.ValidHostHeader(r.URLHost) {
		return malformed("the host is malformed")
	}
	if r.Length != 0 && (r.Upgrade != "" || r.Method == http.MethodConnect) {
		return malformed("a request for a tunnel cannot have a body")
	}
	return nil
}

// parseResponse fills r from a head, all but its body. It reuses r's header.
func parseResponse(head string, r *message.Response) (envelope, error) {
	// Simple servers end lines with LF. The head is written anew, so nobody further on sees that.
	block := lines{rest: head, lenient: true}
	line, _ := block.next()
	version, rest := cut(line, ' ')
	code, reason := cut(rest, ' ')
	status, ok := message.ParseStatus(code)
	if version != "HTTP/1.1" && version != "HTTP/1.0" || !ok || message.HasControl(reason) {
		return envelope{}, malformed("the status line is malformed")
	}
	*r = message.Response{Status: status, Reason: reason, Header: r.Header[:0]}
	var err error
	if r.Header, err = block.fields(r.Header); err != nil {
		return envelope{}, err
	}
	e, err := open(&r.Header)
	if version == "HTTP/1.0" {
		e.close = e.close || !e.keepAlive || e.chunked
	}
	r.Length, r.Upgrade = e.length, e.upgrade
	return e, err
}

// Looks reports whether the first bytes of a connection are an HTTP request. It reports undecided
// while they could still be either.
func Looks(data []byte) (isHTTP, undecided bool) {
	line, _, complete := bytes.Cut(bytes.TrimLeft(data, "\r\n"), []byte("\n"))
	method, rest, hasTarget := bytes.Cut(line, []byte(" "))
	_, version, hasVersion := bytes.Cut(rest, []byte(" "))
	switch {
	case len(method) > message.LongestMethod, len(method) > 0 && !httpguts.ValidHeaderFieldName(string(method)), len(method) == 0 && hasTarget:
		return false, false
	case hasVersion && bytes.Contains(version, []byte("HTTP/")), hasTarget && len(line) > MaxHead:
		return true, false
	}
	return false, !complete && len(data) <= MaxHead
}
