package traffic

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/clewmesh/clew/internal/local"
	"github.com/clewmesh/clew/internal/local/loopback"
	"github.com/clewmesh/clew/internal/meshtest"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
)

func TestNoRequestIsLostWhileTheMeshChanges(t *testing.T) {
	// Each version brings a new pod, with a new identity and subset, and takes the last one away.
	version := func(n int) []string {
		name := fmt.Sprint("v", n)
		return shop(strict(), configtest.Pod(name, "app: api, version: "+name),
			object("DestinationRule", "api", fmt.Sprintf("host: api, subsets: [{name: %s, labels: {version: %[1]s}}]", name)),
			route("http: [{route: [{destination: {host: api, subset: "+name+"}}]}]"))
	}
	mesh := meshtest.Start(t, configtest.Read(t, version(0)...), local.Options{})
	var stop atomic.Bool
	var answered atomic.Int64
	var clients sync.WaitGroup
	for _, text := range []string{request("GET", "/"), request("POST", "/", "Content-Length: 1") + "a", request("POST", "/", "Transfer-Encoding: chunked") + "0\r\n\r\n"} {
		conn := mesh.Connect(web, "api:80")
		clients.Go(func() {
			for !stop.Load() && !t.Failed() {
				wantStatus(t, roundTrip(conn, text), 200)
				answered.Add(1)
			}
		})
	}
	for n := 1; n <= 25; n++ {
		before := answered.Load()
		mesh.Update(configtest.Read(t, version(n)...))
		if got := mesh.Get(web, "http://api/").Echo().Workload; got != fmt.Sprint("shop/v", n) {
			t.Errorf("after change %d, %q answered", n, got)
		}
		meshtest.Eventually(func() bool { return answered.Load() > before+20 || t.Failed() })
	}
	stop.Store(true)
	clients.Wait()
}

func TestNoConnectionIsLostWhileAWorkloadChangesItsIdentityOrSidecar(t *testing.T) {
	mesh := start(t, "")
	var stop atomic.Bool
	var client sync.WaitGroup
	door, _ := mesh.Door(web, 0)
	client.Go(func() {
		for !stop.Load() && !t.Failed() {
			// On a TCP port, no pooled connection hides a failed handshake.
			conn := meshtest.Dial(t, door)
			wantStatus(t, roundTrip(conn, request("POST", "http://api:90/")), 200)
			conn.Close()
		}
	})
	for n := range 12 {
		documents := shop()
		documents[1] = strings.Replace(documents[1], "serviceAccountName: api", fmt.Sprintf("serviceAccountName: api%d, hostNetwork: %v", n, n%3 == 2), 1)
		mesh.Update(configtest.Read(t, documents...))
		wantStatus(t, mesh.Get(web, "http://api/"), 200)
	}
	stop.Store(true)
	client.Wait()
}

func TestAPodMayMoveWithNoChangeToThePlan(t *testing.T) {
	mesh := start(t, "", configtest.Pod("lone", "")+"\nstatus: {podIP: 10.9.9.1}")
	mesh.Update(configtest.Read(t, shop(configtest.Pod("lone", "")+"\nstatus: {podIP: 10.9.9.2}")...))
	wantStatus(t, mesh.Get("shop/lone", "http://api/"), 200)
}

func TestAnotherGatewayInheritsTheChosenPort(t *testing.T) {
	free, err := loopback.Listen(0)
	if err != nil {
		t.Fatal(err)
	}
	free.Close()
	mesh := meshtest.Start(t, configtest.Read(t, shop(plainGateway())...), local.Options{Port: loopback.Address(free).Port()})
	mesh.Update(configtest.Read(t, shop(plainGateway(), strings.Replace(configtest.Pod("mine", "istio: ingressgateway"), "name: app", "name: app, args: [proxy, router]", 1))...))
	if door, _ := mesh.Door("shop/mine", 80); door != loopback.Address(free) {
		t.Errorf("it is at %s, not %s", door, free.Addr())
	}
	wantStatus(t, mesh.Get("shop/mine", "http://any/"), 200)
}

func TestNewPoliciesEndTheStreamsThatTheyRefuse(t *testing.T) {
	mesh := start(t, greeter(t))
	refused, plain, kept := mesh.Connect(web, "api:90"), mesh.Connect(outsider, "api:90"), mesh.Connect("shop/api", "api:90")
	for _, conn := range []*meshtest.Conn{refused, plain, kept} {
		conn.Head()
	}
	mesh.Update(configtest.Read(t, shop(strict(), policy("action: DENY, rules: [{from: [{source: {serviceAccounts: [web]}}]}]"))...))
	refused.Rest()
	plain.Rest()
	if kept.Send("still\r\n\r\n"); kept.Head() != "still\r\n\r\n" {
		t.Error("a stream that is still allowed was ended too")
	}
}

func TestAWorkloadThatIsRemovedFinishesWhatItHasBegun(t *testing.T) {
	arrived, removed := make(chan struct{}), make(chan struct{})
	mesh := start(t, httpServer(t, func(w http.ResponseWriter, _ *http.Request) {
		close(arrived)
		<-removed
		fmt.Fprint(w, "done")
	}))
	conn := mesh.Connect(web, "api:80")
	conn.Send(request("POST", "/"))
	<-arrived
	mesh.Update(configtest.Read(t, configtest.App("web")))
	time.Sleep(1500 * time.Millisecond) // for the pod to start draining; a slower machine only tests less
	close(removed)
	wantReply(t, conn.Reply("POST"), 200, "done")
}

func TestNewPoliciesBindConnectionsThatAreOpen(t *testing.T) {
	mesh := start(t, "")
	inside, outside := mesh.Connect(web, "api:80"), mesh.Connect(outsider, "api:80")
	wantStatus(t, roundTrip(inside, request("GET", "/")), 200)
	wantStatus(t, roundTrip(outside, request("GET", "/")), 200)
	mesh.Update(configtest.Read(t, shop(strict(), policy("action: DENY, rules: [{from: [{source: {serviceAccounts: [web]}}]}]"))...))
	wantStatus(t, roundTrip(inside, request("GET", "/")), 403)
	wantStatus(t, roundTrip(outside, request("GET", "/")), 0)
}

func TestANewServiceAccountIsNotHiddenByPooledConnections(t *testing.T) {
	mesh := start(t, "", policy("rules: [{from: [{source: {serviceAccounts: [web]}}]}]"))
	wantStatus(t, mesh.Get(web, "http://api/"), 200)
	documents := shop(policy("rules: [{from: [{source: {serviceAccounts: [web]}}]}]"))
	documents[0] = strings.Replace(documents[0], "serviceAccountName: web", "serviceAccountName: demoted", 1)
	mesh.Update(configtest.Read(t, documents...))
	wantStatus(t, mesh.Get(web, "http://api/"), 403)
}

func TestCertificatesRotateUnderTraffic(t *testing.T) {
	mesh := meshtest.Start(t, configtest.Read(t, shop(strict(), policy("rules: [{from: [{source: {serviceAccounts: [web]}}]}]"))...),
		local.Options{CertificateLifetime: 8 * time.Second})
	hashes, hash := map[string]bool{}, regexp.MustCompile(`Hash=\w+`)
	// An upgrade that is not accepted ends its connections, so each request makes a new handshake.
	fresh := map[string]string{"connection": "upgrade", "upgrade": "websocket"}
	if !meshtest.Eventually(func() bool {
		reply := mesh.Do(web, "GET", "http://api/", fresh)
		wantStatus(t, reply, 200)
		hashes[hash.FindString(reply.Body)] = true
		return len(hashes) > 1
	}) {
		t.Error("the caller's certificate never changed")
	}
}

func TestAnInvalidEditKeepsTheLastGoodRouteButAPolicyFailsClosed(t *testing.T) {
	teapot, open := route("http: [{directResponse: {status: 418}, match: [{uri: {exact: /tea}}]}, {route: [{destination: {host: api}}]}]"), policy("rules: [{}]")
	mesh := start(t, "", teapot, open)
	mesh.Update(configtest.Read(t, shop(strings.Replace(teapot, "418", "hot", 1), open)...))
	mesh.Log.Await(t, `must be a number, not the string "hot" [InvalidSpec]; its last good version stays`)
	wantStatus(t, mesh.Get(web, "http://api/tea"), 418)

	mesh.Update(configtest.Read(t, shop(teapot, policy("rules: [{form: []}]"))...))
	mesh.Log.Await(t, "it fails closed until this is mended")
	wantStatus(t, mesh.Get(web, "http://api/"), 403)
	wantStatus(t, mesh.Get(web, "http://web/"), 200)
}
