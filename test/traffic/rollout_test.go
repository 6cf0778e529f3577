package traffic

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/clewmesh/clew/internal/config/files"
	"github.com/clewmesh/clew/internal/local"
	"github.com/clewmesh/clew/internal/meshtest"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
	"github.com/clewmesh/clew/internal/plan"
)

const (
	noticeHeader = "clew-undelivered"
	// nobody is an address at which nothing listens.
	nobody = "127.0.0.1:1"
)

// replicas returns a shop with the given number of pods, of which those from first to last serve api.
func replicas(t *testing.T, pods, first, last int, documents ...string) files.Result {
	all := shop(documents...)
	all[1] = strings.Replace(all[1], "labels: {app: api}", "labels: {}", 1)
	for n := range pods {
		labels := ""
		if first <= n && n <= last {
			labels = "app: api"
		}
		all = append(all, configtest.Pod(fmt.Sprint("api-", n), labels))
	}
	return configtest.Read(t, all...)
}

// attach makes the servers at the given addresses the apps of the replicas.
func attach(apps ...string) local.Options {
	options := local.Options{Attach: map[plan.WorkloadID]string{}}
	for n, app := range apps {
		options.Attach[plan.WorkloadID(fmt.Sprint("shop/api-", n))] = app
	}
	return options
}

// echoBody answers with the request's body and trailer, and counts.
func echoBody(delivered *atomic.Int64) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		delivered.Add(1)
		body, _ := io.ReadAll(r.Body)
		fmt.Fprint(w, string(body), r.Trailer.Get("Sum"))
	}
}

func post(body string) string {
	return request("POST", "/", fmt.Sprint("Content-Length: ", len(body))) + body
}

// counting returns a text in which no part could stand in for another.
func counting(length int) string {
	var text strings.Builder
	for n := 0; text.Len() < length; n++ {
		fmt.Fprint(&text, n, " ")
	}
	return text.String()[:length]
}

func TestARequestThatNoAppGotGoesToAnotherEndpoint(t *testing.T) {
	var delivered atomic.Int64
	mesh := meshtest.Start(t, replicas(t, 6, 0, 5, plainGateway()), attach(nobody, nobody, nobody, nobody, nobody, httpServer(t, echoBody(&delivered))))
	door, _ := mesh.Door(ingress, 80)
	kept, large := counting(64<<10), counting(1<<20)
	const rounds, kinds = 10, 6
	for _, conn := range []*meshtest.Conn{mesh.Connect(web, "api:80"), meshtest.Dial(t, door)} {
		for range rounds {
			wantReply(t, roundTrip(conn, request("GET", "/")), 200, "")
			wantReply(t, roundTrip(conn, post("whole")), 200, "whole")
			wantReply(t, roundTrip(conn, post(kept)), 200, kept)
			wantReply(t, roundTrip(conn, request("POST", "/", "Transfer-Encoding: chunked")+"1\r\na\r\n1\r\nb\r\n0\r\nSum: c\r\n\r\n"), 200, "abc")

			// The app's 100 Continue shows that the request has arrived. One body has begun by then, and
			// the other, which is too large to keep, has not.
			for _, body := range [][2]string{{"first half, ", "second half"}, {"", large}} {
				conn.Send(request("POST", "/", "Expect: 100-continue", fmt.Sprint("Content-Length: ", len(body[0]+body[1]))) + body[0])
				wantStatus(t, conn.Reply("POST"), 100)
				conn.Send(body[1])
				wantReply(t, conn.Reply("POST"), 200, body[0]+body[1])
			}
		}
	}
	if want := int64(2 * rounds * kinds); delivered.Load() != want {
		t.Errorf("%d requests were delivered %d times", want, delivered.Load())
	}
}

func TestABodyTooLargeToKeepArrivesWholeOrNotAtAll(t *testing.T) {
	var delivered atomic.Int64
	mesh := meshtest.Start(t, replicas(t, 2, 0, 1), attach(nobody, httpServer(t, echoBody(&delivered))))
	body, answered := counting(100<<10), int64(0)
	for range 40 {
		conn := mesh.Connect(web, "api:80")
		if reply := roundTrip(conn, post(body)); reply.Status != http.StatusServiceUnavailable {
			wantReply(t, reply, 200, body)
			answered++
		}
	}
	if delivered.Load() != answered || answered == 0 {
		t.Errorf("%d were answered, and %d delivered", answered, delivered.Load())
	}
}

func TestAnAppCannotHaveARequestSentAgain(t *testing.T) {
	var delivered atomic.Int64
	forger := httpServer(t, func(w http.ResponseWriter, _ *http.Request) {
		delivered.Add(1)
		w.Header().Set(noticeHeader, strings.Repeat("0", 32))
		http.Error(w, "mine", http.StatusServiceUnavailable)
	})
	// Port 90 is TCP, so the receiving sidecar passes on whatever the app says, unread.
	mesh := meshtest.Start(t, replicas(t, 2, 0, 1, route(`http: [{match: [{uri: {exact: /raw}}], route: [{destination: {host: api, port: {number: 90}}}]},
		{route: [{destination: {host: api, port: {number: 80}}}]}]`)), attach(forger, forger))
	for _, path := range []string{"/", "/raw"} {
		wantReply(t, mesh.Do(web, "POST", "http://api"+path, nil), 503, "mine\n")
		if times := delivered.Swap(0); times != 1 {
			t.Errorf("%s was delivered %d times", path, times)
		}
	}
}

func TestNoAppSeesANotice(t *testing.T) {
	// Port 90 is TCP, so the calling sidecar passes on whatever comes from port 80, unread.
	mesh := start(t, nobody, route("tcp: [{match: [{port: 90}], route: [{destination: {host: api, port: {number: 80}}}]}]"))
	for _, conn := range []*meshtest.Conn{mesh.Connect(web, "api:80"), mesh.Connect(web, "api:90"), mesh.Connect(outsider, "api:80")} {
		reply := roundTrip(conn, post("a"))
		wantReply(t, reply, 503, "upstream connect error or disconnect/reset before headers. reset reason: remote connection failure")
		if reply.Header.Get(noticeHeader) != "" {
			t.Errorf("the caller got %v", reply.Header)
		}
	}
}

func TestARequestWaitsForTheSuccessorOfTheOnlyEndpoint(t *testing.T) {
	mesh := meshtest.Start(t, replicas(t, 2, 0, 0), attach(nobody, httpServer(t, echoBody(new(atomic.Int64)))))
	conn, before, after := mesh.Connect(web, "api:80"), replicas(t, 2, 0, 0), replicas(t, 2, 1, 1)
	turnedAway := func() int { return strings.Count(mesh.Log.String(), "the app of shop/api-0 failed") }
	// The wait is short, so a busy machine may need several goes.
	if !meshtest.Eventually(func() bool {
		mesh.Update(before)
		earlier := turnedAway()
		conn.Send(post("a"))
		meshtest.Eventually(func() bool { return turnedAway() > earlier })
		mesh.Update(after)
		return conn.Reply("POST").Status == http.StatusOK
	}) {
		t.Error("no request reached the successor")
	}
}

func TestARollingUpdateFailsNoRequestThoughAppsCloseAtOnce(t *testing.T) {
	const pods = 10
	var posts, delivered, answered atomic.Int64
	var apps []*httptest.Server
	var addresses []string
	for range pods {
		app := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPost {
				echoBody(&delivered)(w, r)
			}
		}))
		t.Cleanup(app.Close)
		apps, addresses = append(apps, app), append(addresses, app.Listener.Addr().String())
	}
	mesh := meshtest.Start(t, replicas(t, pods, 0, 1, strict()), attach(addresses...))

	// An app that closes on a POST which it has been handed fails it, with or without a mesh. So the
	// apps close between two POSTs, and in the middle of anything else.
	var posting sync.RWMutex
	var stop atomic.Bool
	var clients sync.WaitGroup
	for _, text := range []string{request("GET", "/"), request("GET", "/"), request("PUT", "/"), post("a"), request("POST", "/", "Transfer-Encoding: chunked") + "1\r\na\r\n0\r\n\r\n"} {
		conn := mesh.Connect(web, "api:80")
		clients.Go(func() {
			for ; !stop.Load() && !t.Failed(); answered.Add(1) {
				if !strings.HasPrefix(text, "POST") {
					wantStatus(t, roundTrip(conn, text), 200)
					continue
				}
				posting.RLock()
				wantReply(t, roundTrip(conn, text), 200, "a")
				posting.RUnlock()
				posts.Add(1)
			}
		})
	}
	for n := range pods - 2 {
		posting.Lock()
		if err := apps[n].Config.Shutdown(t.Context()); err != nil {
			t.Error(err)
		}
		posting.Unlock()
		before := posts.Load()
		time.Sleep(100 * time.Millisecond)
		meshtest.Eventually(func() bool { return posts.Load() > before+20 || t.Failed() })
		mesh.Update(replicas(t, pods, n+1, n+2, strict()))
	}
	stop.Store(true)
	clients.Wait()
	if delivered.Load() != posts.Load() {
		t.Errorf("%d POSTs were delivered %d times", posts.Load(), delivered.Load())
	}
	t.Log(answered.Load(), "requests")
}
