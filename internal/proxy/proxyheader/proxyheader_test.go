package proxyheader

import (
	"errors"
	"strings"
	"testing"
)

const none, refused = "invalid IP", "refused"

var headers = map[string]string{
	"PROXY TCP4 192.0.2.1 192.0.2.2 1 443\r\n":                                     "192.0.2.1",
	"PROXY TCP6 2001:db8::1 2001:db8::2 1 443\r\n":                                 "2001:db8::1",
	"PROXY UNKNOWN whatever\r\n":                                                   none,
	binarySignature + "\x21\x11\x00\x0f\xc0\x00\x02\x01\xc0\x00\x02\x02portTLV":    "192.0.2.1",
	binarySignature + "\x21\x21\x00\x24" + strings.Repeat("\x00\x01", 16) + "port": "1:1:1:1:1:1:1:1",
	binarySignature + "\x20\x00\x00\x00":                                           none,
	"GET / HTTP/1.1\r\n":                                                           refused,
	"PROXY \r\n":                                                                   refused,
	"PROXY TCP4 2001:db8::1 192.0.2.2 1 443\r\n":                                   refused,
	"PROXY TCP4 192.0.2.1 192.0.2.2 1 65536\r\n":                                   refused,
	"PROXY UNKNOWN " + strings.Repeat("x", maxText) + "\r\n":                       refused,
	binarySignature + "\x21\x11\x00\x04\xc0\x00\x02\x01":                           refused,
	binarySignature + "\x31\x11\x00\x0c\xc0\x00\x02\x01\xc0\x00\x02\x02port":       refused,
}

func TestAHeaderNamesItsClient(t *testing.T) {
	for header, want := range headers {
		client, length, err := Parse([]byte(header + "rest"))
		if want == refused {
			if err == nil || errors.Is(err, ErrIncomplete) {
				t.Errorf("%q: got %v", header, err)
			}
		} else if err != nil || client.String() != want || length != len(header) {
			t.Errorf("%q: got %s after %d bytes (%v), want %s", header, client, length, err, want)
		}
	}
}

// However a header is cut into packets, it is read the same.
func FuzzParse(f *testing.F) {
	for header := range headers {
		f.Add([]byte(header))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		client, length, err := Parse(b)
		if err != nil {
			return
		}
		if again, _, err := Parse(b[:length]); err != nil || again != client {
			t.Errorf("alone, the header gives %s (%v), not %s", again, err, client)
		}
		for n := range length {
			if _, _, err := Parse(b[:n]); !errors.Is(err, ErrIncomplete) {
				t.Fatalf("the first %d bytes give %v", n, err)
			}
		}
	})
}
