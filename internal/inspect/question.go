package inspect

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/plan"
)

// Question is one request, and who sends it.
type Question struct {
	From plan.WorkloadID
	// Method is GET if it is empty.
	Method string
	Header message.Header
	// Claims are those of a well-signed token that the request is taken to carry, each as "name=value".
	Claims []string
	// Client is the address from which a gateway is called. It is 127.0.0.1 if it is not set.
	Client netip.Addr
	// URL has the scheme http, https, tls or tcp. Its path is taken as typed.
	URL string
}

// SplitURL takes apart one that has a scheme. The target is empty, or starts as a path, a query or a fragment does.
func SplitURL(url string) (scheme, authority, target string) {
	scheme, rest, _ := strings.Cut(url, "://")
	end := strings.IndexAny(rest+"/", "/?#")
	return scheme, rest[:end], rest[end:]
}

// ParseHeader reads a header as curl takes it. Its error starts with the text.
func ParseHeader(text string) (message.Field, error) {
	name, value, found := strings.Cut(text, ":")
	if !found || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
		return message.Field{}, fmt.Errorf("%q must be of the form 'name: value'", text)
	}
	return message.Field{Name: name, Value: strings.Trim(value, " \t")}, nil
}

// traffic is what is on a connection.
type traffic struct {
	opening decide.Opening
	// request is the HTTP that it carries, inside the client's own TLS or not. It is nil for none.
	request *message.Request
}

// call is a question, taken apart.
type call struct {
	traffic
	host   string
	port   uint16
	client netip.Addr
}

func parseQuestion(q Question) (call, error) {
	if !strings.Contains(q.URL, "://") {
		return call{}, fmt.Errorf("the URL %q needs a scheme, as in http://%s", q.URL, q.URL)
	}
	scheme, authority, target := SplitURL(q.URL)
	host, portText := hostname.SplitAuthority(authority)
	if host == "" || !httpguts.ValidHostHeader(authority) {
		return call{}, fmt.Errorf("the URL %q has no valid host", q.URL)
	}

	c := call{host: host, client: q.Client}
	switch scheme = strings.ToLower(scheme); scheme {
	case "http":
		c.port, c.opening.Speech = 80, decide.HTTP
	case "https", "tls":
		c.port, c.opening = 443, decide.Opening{Speech: decide.TLS, SNI: host}
	case "tcp":
	default:
		return call{}, fmt.Errorf("the URL %q must start with http://, https://, tls:// or tcp://", q.URL)
	}
	if portText != "" || c.port == 0 {
		port, err := strconv.ParseUint(strings.TrimPrefix(portText, ":"), 10, 16)
		if err != nil || port == 0 {
			return call{}, fmt.Errorf("the URL %q needs a port between 1 and 65535", q.URL)
		}
		c.port = uint16(port)
	}
	if scheme != "http" && scheme != "https" {
		if len(q.Claims) > 0 {
			return call{}, errors.New("only an http:// or https:// request can carry claims")
		}
		return c, nil
	}

	r := &message.Request{Method: cmp.Or(q.Method, "GET"), Authority: authority, Target: "/" + strings.TrimPrefix(target, "/"), Header: slices.Clone(q.Header)}
	if !httpguts.ValidHeaderFieldName(r.Method) || r.Method != strings.ToUpper(r.Method) {
		return call{}, fmt.Errorf("%q is not a method; write it in capitals, as in POST", r.Method)
	}
	if host, ok := r.Header.Get("host"); ok {
		r.Authority = host
	}
	r.Upgrade = message.UpgradeOf(r.Header)
	if len(q.Claims) > 0 {
		claims, err := parseClaims(q.Claims)
		if err != nil {
			return call{}, err
		}
		r.Token = &message.Token{Supposed: claims}
	}
	c.request = r
	return c, nil
}

// copy returns traffic that one more proxy may change.
func (t traffic) copy() traffic {
	if t.request != nil {
		request := *t.request
		request.Header = slices.Clone(request.Header)
		t.request = &request
	}
	return t
}
