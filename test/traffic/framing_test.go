package traffic

import (
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"

	"github.com/clewmesh/clew/internal/meshtest"
)

func TestAmbiguousRequestsAreRefusedAndTheConnectionClosed(t *testing.T) {
	api, heads := recorder(t)
	mesh := start(t, api, plainGateway())
	gateway, _ := mesh.Door(ingress, 80)
	entries := map[string]func() *meshtest.Conn{
		"caller's sidecar":   func() *meshtest.Conn { return mesh.Connect(web, "api:80") },
		"receiver's sidecar": func() *meshtest.Conn { return mesh.Connect(outsider, "api:80") },
		"gateway":            func() *meshtest.Conn { return meshtest.Dial(t, gateway) },
	}
	for name, c := range map[string]struct {
		text   string
		status int
	}{
		"length with encoding":   {request("POST", "/", "Content-Length: 5", "Transfer-Encoding: chunked") + "0\r\n\r\n", 400},
		"two lengths":            {request("POST", "/", "Content-Length: 1", "Content-Length: 2") + "ab", 400},
		"a list of lengths":      {request("POST", "/", "Content-Length: 1, 1") + "a", 400},
		"a signed length":        {request("POST", "/", "Content-Length: +1") + "a", 400},
		"bare LF":                {"GET / HTTP/1.1\nHost: api\n\n", 400},
		"bare LF in a header":    {request("GET", "/", "A: b\nC: d"), 400},
		"bare CR in a header":    {request("GET", "/", "A: b\rC: d"), 400},
		"folded line":            {request("GET", "/", "A: b", " c"), 400},
		"space in a name":        {request("GET", "/", "A b: c"), 400},
		"space before the colon": {request("POST", "/", "Transfer-Encoding : chunked") + "0\r\n\r\n", 400},
		"lower-case method":      {request("get", "/"), 400},
		"NUL in a value":         {request("GET", "/", "A: \x00"), 400},
		"two hosts":              {request("GET", "/", "Host: web"), 400},
		"no host":                {"GET / HTTP/1.1\r\n\r\n", 400},
		"upgrade with a body":    {request("GET", "/", "Connection: upgrade", "Upgrade: websocket", "Content-Length: 1") + "a", 400},
		"unknown encoding":       {request("POST", "/", "Transfer-Encoding: gzip, chunked") + "0\r\n\r\n", 501},
		"HTTP/1.0":               {"GET / HTTP/1.0\r\nHost: api\r\n\r\n", 426},
		"CONNECT":                {request("CONNECT", "api:80"), 403},
		"another upgrade":        {request("GET", "/", "Connection: upgrade", "Upgrade: spdy/3.1"), 403},
		"a head over 60 KiB":     {request("GET", "/", "Cookie: "+strings.Repeat("c", 60<<10)), 431},
		"a head of 300 kB":       {request("GET", "/", "Cookie: "+strings.Repeat("c", 300_000)), 431},
		"a path over 60 KiB":     {request("GET", "/"+strings.Repeat("p", 70<<10)), 431},
	} {
		for entry, connect := range entries {
			t.Run(name+" at the "+entry, func(t *testing.T) {
				conn := connect()
				defer conn.Close()
				conn.Send(c.text + request("GET", "/smuggled"))
				wantStatus(t, conn.Reply("GET"), c.status)
				if rest := conn.Rest(); rest != "" || len(heads) > 0 {
					t.Errorf("the client went on to get %q, and the app got %d requests", rest, len(heads))
				}
			})
		}
	}
}

func TestAHeadOfExactlyTheLimitPassesBothSidecars(t *testing.T) {
	const limit = 60 << 10
	cookie := strings.Repeat("c", limit-len(request("GET", "/", "Cookie: ")))
	reply := roundTrip(start(t, "").Connect(web, "api:80"), request("GET", "/", "Cookie: "+cookie))
	if got := reply.Echo().Headers["cookie"]; len(got) != 1 || got[0] != cookie {
		t.Errorf("got %d %.100s", reply.Status, reply.Body)
	}
}

func TestMalformedChunksGet400(t *testing.T) {
	mesh := start(t, httpServer(t, func(_ http.ResponseWriter, r *http.Request) {
		if _, err := io.ReadAll(r.Body); err == nil {
			t.Error("the app took a broken body for a whole one")
		}
	}))
	for _, chunks := range []string{"zz\r\n", "1\nA\n0\n\n", "1\r\nAB\r\n0\r\n\r\n", "0x1\r\nA\r\n0\r\n\r\n", "ffffffffffffffffff\r\n", "1;a\rb\r\nA\r\n0\r\n\r\n", "0\r\nbad trailer\r\n\r\n"} {
		conn := mesh.Connect(web, "api:80")
		wantStatus(t, roundTrip(conn, request("POST", "/", "Transfer-Encoding: chunked")+chunks), 400)
		conn.Rest()
	}
}

func TestPipelinedRequestsAreAnsweredInOrder(t *testing.T) {
	conn := start(t, "").Connect(web, "api:80")
	conn.Send(request("GET", "/0") + request("POST", "/1", "Content-Length: 3") + "abc" +
		request("POST", "/2", "Transfer-Encoding: chunked") + "3\r\nabc\r\n0\r\n\r\n\r\n" + request("GET", "/3", "Connection: close"))
	for i := range 4 {
		if got := conn.Reply("GET").Echo().Path; got != fmt.Sprint("/", i) {
			t.Fatalf("reply %d is for %q", i, got)
		}
	}
	conn.Rest()
}

func TestResponsesKeepTheirFraming(t *testing.T) {
	for name, c := range map[string]struct {
		method, response string
		status           int
		body             string
	}{
		"chunked":           {"GET", "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2;x=y\r\nab\r\n1\r\nc\r\n0\r\n\r\n", 200, "abc"},
		"until close":       {"GET", "HTTP/1.0 200 OK\r\n\r\nabc", 200, "abc"},
		"bare LF":           {"GET", "HTTP/1.1 200\nContent-Length: 3\n\nabc", 200, "abc"},
		"HEAD":              {"HEAD", "HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n", 200, ""},
		"204 with a length": {"GET", "HTTP/1.1 204 No Content\r\nContent-Length: 99\r\n\r\n", 204, ""},
		"304":               {"GET", "HTTP/1.1 304 Not Modified\r\nContent-Length: 99\r\n\r\n", 304, ""},
		"a second response": {"GET", okReply + "HTTP/1.1 418 Stray\r\nContent-Length: 0\r\n\r\n", 200, "ok"},
	} {
		t.Run(name, func(t *testing.T) {
			conn := start(t, rawServer(t, func(app *meshtest.Conn) {
				for app.Head() != "" {
					if app.Send(c.response); strings.HasPrefix(c.response, "HTTP/1.0") {
						return
					}
				}
			})).Connect(web, "api:80")
			// The second exchange shows that the first left the connections in step.
			for range 2 {
				reply := roundTrip(conn, request(c.method, "/"))
				if wantReply(t, reply, c.status, c.body); c.method == "HEAD" && reply.Header.Get("Content-Length") != "99" {
					t.Errorf("HEAD lost its length: %v", reply.Header)
				}
			}
		})
	}
}

func TestMalformedResponsesGet502(t *testing.T) {
	for _, response := range []string{
		"SSH-2.0-OpenSSH\r\n",
		"HTTP/1.1 20 OK\r\n\r\n",
		"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
		"HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n",
	} {
		mesh := start(t, rawServer(t, func(app *meshtest.Conn) {
			app.Head()
			app.Send(response)
			app.Rest()
		}))
		wantStatus(t, mesh.Get(web, "http://api/"), 502)
	}
}

func TestAResponseThatBreaksOffIsNotPassedOffAsWhole(t *testing.T) {
	for _, framing := range []string{"Content-Length: 9\r\n\r\nabc", "Transfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n"} {
		mesh := start(t, rawServer(t, func(app *meshtest.Conn) {
			app.Head()
			app.Send("HTTP/1.1 200 OK\r\n" + framing)
		}))
		if reply := mesh.Get(web, "http://api/"); reply.Err == nil {
			t.Errorf("%q came out whole: %+v", framing, reply)
		}
	}
}

func TestLargeBodiesStreamBothWaysAtOnce(t *testing.T) {
	const size = 64 << 20
	mesh := start(t, httpServer(t, func(w http.ResponseWriter, r *http.Request) {
		if err := http.NewResponseController(w).EnableFullDuplex(); err != nil {
			t.Error(err)
		}
		_, _ = io.Copy(w, r.Body)
	}), plainGateway())
	gateway, _ := mesh.Door(ingress, 80)
	client := &http.Client{Transport: &http.Transport{}, Timeout: meshtest.Patience}
	defer client.CloseIdleConnections()
	for _, length := range []int64{size, -1} {
		received := sha256.New()
		upload, _ := http.NewRequest(http.MethodPost, "http://"+gateway.String(), io.LimitReader(rand.NewChaCha8([32]byte{}), size))
		upload.ContentLength = length
		response, err := client.Do(upload)
		if err != nil {
			t.Fatal(err)
		}
		n, err := io.Copy(received, response.Body)
		response.Body.Close()
		want := sha256.New()
		_, _ = io.CopyN(want, rand.NewChaCha8([32]byte{}), size)
		if n != size || err != nil || string(received.Sum(nil)) != string(want.Sum(nil)) {
			t.Errorf("with length %d, %d bytes came back (%v), or not the same ones", length, n, err)
		}
	}
}

func TestEachPieceIsPassedOnAsItComes(t *testing.T) {
	conn := start(t, httpServer(t, func(w http.ResponseWriter, r *http.Request) {
		control := http.NewResponseController(w)
		_ = control.EnableFullDuplex()
		for piece := make([]byte, 4); control.Flush() == nil; _, _ = w.Write(piece) {
			if _, err := io.ReadFull(r.Body, piece); err != nil {
				return
			}
		}
	})).Connect(web, "api:80")
	conn.Send(request("POST", "/", "Transfer-Encoding: chunked"))
	response, err := http.ReadResponse(conn.Reader, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	for _, word := range []string{"ping", "pong"} {
		conn.Send("4\r\n" + word + "\r\n")
		got := make([]byte, 4)
		if _, err := io.ReadFull(response.Body, got); err != nil || string(got) != word {
			t.Fatalf("got %q (%v), want %q", got, err, word)
		}
	}
	conn.Send("0\r\n\r\n")
}

func TestTrailersStayTrailers(t *testing.T) {
	mesh := start(t, httpServer(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Trailer", "X-Done")
		fmt.Fprintf(w, "header %q, trailer %q, forged %q", r.Header.Get("X-Role"), r.Trailer.Get("X-Role"), r.Trailer.Get(xfcc))
		w.Header().Set("X-Done", "yes")
	}), policy("rules: [{to: [{operation: {paths: [/open]}}]}, {when: [{key: 'request.headers[x-role]', values: [admin]}]}]"))
	const body = "1\r\na\r\n0\r\nX-Role: admin\r\n" + xfcc + ": forged\r\n\r\n"
	reply := roundTrip(mesh.Connect(web, "api:80"), request("POST", "/open", "Transfer-Encoding: chunked", "Trailer: X-Role")+body)
	wantReply(t, reply, 200, `header "", trailer "admin", forged ""`)
	if reply.Trailer.Get("X-Done") != "yes" || reply.Header.Get("X-Done") != "" {
		t.Errorf("the response has the header %v and the trailer %v", reply.Header, reply.Trailer)
	}
	wantStatus(t, roundTrip(mesh.Connect(web, "api:80"), request("POST", "/closed", "Transfer-Encoding: chunked")+body), 403)
}

func TestExpectContinueIsTheAppsToAnswer(t *testing.T) {
	mesh := start(t, httpServer(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/full" {
			w.WriteHeader(http.StatusRequestEntityTooLarge)
		} else if body, err := io.ReadAll(r.Body); err == nil {
			_, _ = w.Write(body)
		}
	}))
	conn := mesh.Connect(web, "api:80")
	wantStatus(t, roundTrip(conn, request("PUT", "/", "Expect: 100-continue", "Content-Length: 3")), 100)
	conn.Send("abc")
	wantReply(t, conn.Reply("PUT"), 200, "abc")

	wantStatus(t, roundTrip(conn, request("PUT", "/full", "Expect: 100-continue", "Content-Length: 3")), 413)
	conn.Rest() // whether the body would still follow cannot be known
}

func TestARefusalReachesAClientThatIsStillUploading(t *testing.T) {
	mesh := start(t, "", policy("action: DENY, rules: [{to: [{operation: {methods: [POST]}}]}]"))
	for _, size := range []int{100, 100_000, 20 << 20} {
		conn := mesh.Connect(web, "api:80")
		conn.Send(request("POST", "/", fmt.Sprint("Content-Length: ", size)))
		// What is unread must never be taken for the next request.
		smuggled := request("GET", "/smuggled")
		conn.Send(smuggled + strings.Repeat("x", size-len(smuggled)))
		wantReply(t, conn.Reply("POST"), 403, "RBAC: access denied")
		if next := roundTrip(conn, request("GET", "/next")); next.Status != 0 && next.Echo().Path != "/next" {
			t.Errorf("after %d bytes, the next reply is %+v", size, next)
		}
	}
}

func TestAnUpgradeBecomesATunnelOnlyOnceItIsAccepted(t *testing.T) {
	afterRefusal := make(chan string, 1)
	mesh := start(t, rawServer(t, func(app *meshtest.Conn) {
		if head := app.Head(); strings.HasPrefix(head, "GET /socket ") && strings.Contains(strings.ToLower(head), "upgrade: websocket") {
			app.Send("HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\nhello ")
			_, _ = io.Copy(app, app)
			return
		}
		app.Send(okReply)
		afterRefusal <- app.Rest()
	}))
	upgrade := []string{"Connection: keep-alive, Upgrade", "Upgrade: websocket"}

	conn := mesh.Connect(web, "api:80")
	conn.Send(request("GET", "/socket", upgrade...) + "early ")
	if head := conn.Head(); !strings.HasPrefix(head, "HTTP/1.1 101") || !strings.Contains(head, "websocket") {
		t.Fatal(head)
	}
	conn.Send("late")
	if _ = conn.CloseWrite(); conn.Rest() != "hello early late" {
		t.Error("the tunnel did not carry every byte")
	}

	conn = mesh.Connect(web, "api:80")
	wantReply(t, roundTrip(conn, request("GET", "/page", upgrade...)+request("GET", "/smuggled")), 200, "ok")
	if client, app := conn.Rest(), <-afterRefusal; client+app != "" {
		t.Errorf("after an upgrade that was not accepted, the client got %q and the app %q", client, app)
	}
}
