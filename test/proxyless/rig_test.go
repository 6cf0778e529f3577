// Package proxyless runs grpc-go's own xDS client and server, as processes under clew up.
package proxyless

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/clewmesh/clew/internal/config/files"
	"github.com/clewmesh/clew/internal/inspect"
	"github.com/clewmesh/clew/internal/local"
	"github.com/clewmesh/clew/internal/meshtest"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
	"github.com/clewmesh/clew/internal/meshtest/grpcapp"
	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/plan"
)

// TestMain has the test's own program be the app, when it is run as "PROGRAM app NAME".
func TestMain(m *testing.M) {
	if len(os.Args) != 3 || os.Args[1] != "app" {
		os.Exit(m.Run())
	}
	time.AfterFunc(10*time.Minute, func() { os.Exit(1) }) // a test that times out stops nothing
	listen := func(port string) net.Listener {
		listener, err := net.Listen("tcp", "127.0.0.1:"+port)
		if err != nil {
			log.Fatal(err)
		}
		return listener
	}
	name, controls, served := os.Args[2], listen("0"), listen(os.Getenv("PORT"))
	go func() { log.Fatal(http.Serve(controls, new(grpcapp.Client))) }()
	fmt.Printf("%s is controlled at %s and reads %q.\n", name, controls.Addr(), os.Getenv("GRPC_XDS_BOOTSTRAP"))
	if os.Getenv("GRPC_XDS_BOOTSTRAP") == "" {
		log.Fatal(grpc.NewServer(grpcapp.Answer(name)).Serve(served))
	}
	log.Fatal(grpcapp.Serve(served, name))
}

const (
	target   = "xds:///api:7070"
	method   = "/shop.Catalog/List"
	identity = "spiffe://cluster.local/ns/shop/sa/client"
	strict   = "{apiVersion: security.istio.io/v1, kind: PeerAuthentication, metadata: {name: default}, spec: {mtls: {mode: STRICT}}}"
)

var object = configtest.Object

// proxyless returns a pod whose service account has its name. name is "name" or "namespace/name".
func proxyless(name, labels string) string {
	return strings.Replace(configtest.Pod(name, labels), "metadata: {", "metadata: {annotations: {inject.istio.io/templates: grpc-agent}, ", 1)
}

// shop is a client, and the service api with the subsets v1 and v2. Both servers want the same local port,
// so one of them listens on another than its pod declares.
func shop(more ...string) []string {
	return append([]string{
		proxyless("client", "app: client"), proxyless("v1", "app: api, version: v1"), proxyless("v2", "app: api, version: v2"),
		object("Service", "api", "selector: {app: api}, ports: [{name: grpc, port: 7070, targetPort: 17070}]"), subsets(""),
	}, more...)
}

// subsets takes the place of the DestinationRule of [shop].
func subsets(policy string) string {
	if policy != "" {
		policy = "trafficPolicy: {" + policy + "}, "
	}
	return object("DestinationRule", "api", policy+"host: api, subsets: [{name: v1, labels: {version: v1}}, {name: v2, labels: {version: v2}}]")
}

func routes(rules ...string) string {
	return object("VirtualService", "api", "hosts: [api], http: [{"+strings.Join(rules, "}, {")+"}]")
}

func to(subset string) string { return "route: [{destination: {host: api, subset: " + subset + "}}]" }

// rig is a mesh in which some workloads run the app.
type rig struct {
	*meshtest.Mesh
	t       *testing.T
	base    []string
	inForce files.Result
}

func start(t *testing.T, options local.Options, documents []string, running ...plan.WorkloadID) *rig {
	t.Helper()
	program, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	options.Run = map[plan.WorkloadID]string{}
	for _, id := range running {
		options.Run[id] = fmt.Sprintf(`"%s" app %s`, program, id)
	}
	r := &rig{t: t, base: documents, inForce: configtest.Read(t, documents...)}
	r.Mesh = meshtest.Start(t, r.inForce, options)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(r.Log)
		}
	})
	return r
}

func startShop(t *testing.T, more ...string) *rig {
	t.Helper()
	return start(t, local.Options{}, shop(more...), "shop/client", "shop/v1", "shop/v2")
}

// apply puts documents beside those that the mesh began with, in place of those that it was last given.
func (r *rig) apply(documents ...string) {
	r.t.Helper()
	r.inForce = configtest.Read(r.t, slices.Concat(r.base, documents)...)
	r.Update(r.inForce)
}

// app returns the address of an app's controls, and the path of its bootstrap file.
func (r *rig) app(id plan.WorkloadID) (controls, bootstrap string) {
	r.t.Helper()
	r.Log.Await(r.t, string(id)+" is controlled at ")
	found := regexp.MustCompile(string(id) + ` is controlled at (\S+) and reads (".*")\.`).FindStringSubmatch(r.Log.String())
	if _, err := fmt.Sscanf(found[2], "%q", &bootstrap); err != nil {
		r.t.Fatal(err)
	}
	return found[1], bootstrap
}

func (r *rig) send(from plan.WorkloadID, call grpcapp.Call) (result grpcapp.Result) {
	r.t.Helper()
	controls, _ := r.app(from)
	encoded, _ := json.Marshal(call)
	response, err := (&http.Client{Timeout: meshtest.Patience}).Post("http://"+controls, "application/json", bytes.NewReader(encoded))
	if err != nil {
		r.t.Fatal(err)
	}
	defer response.Body.Close()
	if err := json.NewDecoder(response.Body).Decode(&result); err != nil {
		r.t.Fatal(response.Status, err)
	}
	return result
}

// call has shop/client call the service api.
func (r *rig) call(metadata ...string) grpcapp.Result {
	r.t.Helper()
	return r.send("shop/client", grpcapp.Call{Target: target, Method: method, Metadata: metadata})
}

// throughSidecar calls the service api as an app that knows nothing of the mesh.
func (r *rig) throughSidecar(from plan.WorkloadID) grpcapp.Result {
	r.t.Helper()
	conn := r.Connect(from, "api:7070")
	channel, err := grpc.NewClient("passthrough:///api:7070", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) { return conn, nil }))
	if err != nil {
		r.t.Fatal(err)
	}
	defer channel.Close()
	return grpcapp.Send(r.t.Context(), channel, grpcapp.Call{Method: method})
}

// outcome is a result in few words, such as "shop/v1", "shop/v1 for spiffe://…" or "Unavailable".
func outcome(result grpcapp.Result) string {
	switch {
	case result.Code != codes.OK:
		return result.Code.String()
	case result.Caller != "":
		return result.Server + " for " + result.Caller
	}
	return result.Server
}

// settles waits until a run of calls has all of the given outcomes, and no other. gRPC acknowledges an
// update before it acts on it, so nothing else tells when it does.
func (r *rig) settles(call func() grpcapp.Result, want ...string) {
	r.t.Helper()
	var got []string
	var last grpcapp.Result
	if !meshtest.Eventually(func() bool {
		got = nil
		for range 20 {
			last = call()
			got = append(got, outcome(last))
		}
		got = slices.Compact(slices.Sorted(slices.Values(got)))
		return slices.Equal(got, want)
	}) {
		r.t.Fatalf("got %q, want %q; the last was %+v", got, want, last)
	}
}

func (r *rig) calls(metadata ...string) func() grpcapp.Result {
	return func() grpcapp.Result { return r.call(metadata...) }
}

func explain(t *testing.T, mesh *inspect.Mesh, from plan.WorkloadID, method string, metadata ...string) *inspect.Answer {
	t.Helper()
	question := inspect.Question{From: from, Method: "POST", URL: "http://api.shop:7070" + method}
	for pair := range slices.Chunk(metadata, 2) {
		question.Header = append(question.Header, message.Field{Name: pair[0], Value: pair[1]})
	}
	answer, err := mesh.Explain(question)
	if err != nil {
		t.Fatal(err)
	}
	return answer
}

// explains demands that explain gives the first receiver this verdict, by steps that hold each of the parts.
func (r *rig) explains(from plan.WorkloadID, mtls, allowed bool, parts ...string) {
	r.t.Helper()
	answer := explain(r.t, inspect.New(r.inForce.Objects), from, method)
	got, steps := answer.Destinations[0].Workloads[0], fmt.Sprint(answer.Steps)
	if got.MTLS != mtls || got.Allowed != allowed || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(steps, part) }) {
		r.t.Errorf("explain says %+v, want mtls %t, allowed %t and %q: %s", got, mtls, allowed, parts, steps)
	}
}
