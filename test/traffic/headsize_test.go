package traffic

import (
	"bytes"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/clewmesh/clew/internal/meshtest"
)

// entrances returns a connection to each kind of proxy that a request for api can come to first.
func entrances(t *testing.T, mesh *meshtest.Mesh) map[string]*meshtest.Conn {
	gateway, _ := mesh.Door(ingress, 80)
	return map[string]*meshtest.Conn{
		"caller's sidecar": mesh.Connect(web, "api:80"), "receiver's sidecar": mesh.Connect(outsider, "api:80"), "gateway": meshtest.Dial(t, gateway),
	}
}

// heedlessClient speaks HTTP/2 and, unlike net/http, sends heads that the server has said it will not take.
type heedlessClient struct {
	*http2.Framer
	encoder *hpack.Encoder
	block   bytes.Buffer
	stream  uint32
}

func newHeedlessClient(conn *meshtest.Conn) *heedlessClient {
	c := &heedlessClient{Framer: http2.NewFramer(conn, conn), stream: 1}
	c.encoder, c.ReadMetaHeaders = hpack.NewEncoder(&c.block), hpack.NewDecoder(4096, nil)
	conn.Send(http2.ClientPreface)
	_ = c.WriteSettings() // a failure shows in what is read next
	return c
}

// get returns the status that a request with a cookie gets, or 0 for none.
func (c *heedlessClient) get(cookie string) int {
	const frameSize = 16 << 10
	for _, field := range [][2]string{{":method", "GET"}, {":scheme", "http"}, {":authority", "api"}, {":path", "/"}, {"cookie", cookie}} {
		_ = c.encoder.WriteField(hpack.HeaderField{Name: field[0], Value: field[1]})
	}
	first := c.block.Next(frameSize)
	_ = c.WriteHeaders(http2.HeadersFrameParam{StreamID: c.stream, BlockFragment: first, EndStream: true, EndHeaders: c.block.Len() == 0})
	for c.block.Len() > 0 {
		next := c.block.Next(frameSize)
		_ = c.WriteContinuation(c.stream, c.block.Len() == 0, next)
	}
	c.stream += 2
	for frame, err := c.ReadFrame(); err == nil; frame, err = c.ReadFrame() {
		if head, ok := frame.(*http2.MetaHeadersFrame); ok {
			status, _ := strconv.Atoi(head.PseudoValue("status"))
			return status
		}
	}
	return 0
}

func TestAHeadOf300kBGets431OverHTTP2AndItsConnectionGoesOn(t *testing.T) {
	for entrance, conn := range entrances(t, start(t, "", plainGateway())) {
		// Huffman's code does not shorten this character.
		client, cookie := newHeedlessClient(conn), strings.Repeat("~", 300_000)
		if large, next := client.get(cookie), client.get("a=b"); large != 431 || next != 200 {
			t.Errorf("the %s answered %d, and then %d", entrance, large, next)
		}
	}
}

func TestACookieOf30kBPassesSidecarsAndGatewaysInBothVersions(t *testing.T) {
	cookie := "session=" + strings.Repeat("~", 30_000)
	eachWay(t, func(to string) string { return everywhere("{route: [{" + to + "}]}") }, func(t *testing.T, client *http.Client, app *scriptedApp, _ string) {
		r, _ := http.NewRequest("GET", "http://api.shop.svc.cluster.local/", nil)
		r.Header.Set("Cookie", cookie)
		if wantStatus(t, replyOf(client.Do(r)), 200); app.cookie.Load() != cookie {
			t.Errorf("the app got the cookie %.40v", app.cookie.Load())
		}
	})
}
