package bench

import (
	_ "embed"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"text/template"

	"github.com/clewmesh/clew/bench/largemesh"
	"github.com/clewmesh/clew/bench/measure"
	"github.com/clewmesh/clew/internal/meshtest"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
	"github.com/clewmesh/clew/internal/meshtest/netnstest"
	"github.com/clewmesh/clew/internal/meshtest/podtest"
	"github.com/clewmesh/clew/internal/plan"
)

const appPort = 8080

//go:embed pair.yaml.tmpl
var pairTemplate string

// protocol is what a Service's port is named for.
type protocol string

const (
	http1 protocol = "http"
	http2 protocol = "http2"
	tcp   protocol = "tcp"
)

// pair is a client's pod and a server's, in a namespace of their own. What is exported is for the template.
type pair struct {
	name                     string
	number                   byte
	Protocol                 protocol
	Unmetered, Permissive    bool
	MoreRoutes, MorePolicies int
}

func (p pair) Namespace() string   { return fmt.Sprint("pair", p.number) }
func (p pair) Client() netip.Addr  { return netip.AddrFrom4([4]byte{10, 200, p.number, 1}) }
func (p pair) Server() netip.Addr  { return netip.AddrFrom4([4]byte{10, 200, p.number, 2}) }
func (p pair) Service() netip.Addr { return netip.AddrFrom4([4]byte{10, 97, p.number, 1}) }

// Match returns one of the kinds that large hosts have.
func (pair) Match(i int) string {
	kinds := []string{"{uri: {prefix: /api/%d/}}", "{uri: {exact: /page/%d}}", "{uri: {regex: '/items/%d/[a-z]+'}}", "{headers: {x-tenant: {exact: t%d}}}"}
	return fmt.Sprintf(kinds[i%len(kinds)], i)
}

func (p pair) manifests() string {
	var out strings.Builder
	must(0, template.Must(template.New("pair").Parse(pairTemplate)).Execute(&out, p))
	return out.String()
}

func (p pair) id(pod string) plan.WorkloadID { return plan.NewWorkloadID(p.Namespace(), pod) }

// mesh is a control plane, and the pairs that it knows of.
type mesh struct {
	*meshtest.Plane
	b       *testing.B
	sidecar string
	app     app
	pairs   []pair
}

// newMesh numbers the pairs, and puts so many more services around them.
func newMesh(b *testing.B, services int, serve app, pairs ...pair) *mesh {
	m := &mesh{b: b, sidecar: program(b, "clew-proxy"), app: serve, pairs: pairs}
	documents := []string{string(must(largemesh.Generate(0, services, true)))}
	for i := range pairs {
		pairs[i].number = byte(i + 1)
		documents = append(documents, pairs[i].manifests())
	}
	m.Plane = podtest.ServePlane(b, configtest.Read(b, documents...))
	return m
}

// pods makes a pair's, and starts the app. The way between them has no proxy yet.
func (m *mesh) pods(p pair, newPod func(testing.TB, netip.Addr) *netnstest.Pod) (_ measure.Contender, server *netnstest.Pod) {
	server = newPod(m.b, p.Server())
	address := netip.AddrPortFrom(p.Server(), appPort)
	m.app(m.b, server, address)
	return measure.Contender{Name: p.name, Client: newPod(m.b, p.Client()), Address: address, Host: "server", Target: "/api/users/42"}, server
}

// sidecars runs each pair with the real clew-proxy, behind real capture.
func (m *mesh) sidecars() (contenders []measure.Contender) {
	for _, p := range m.pairs {
		c, server := m.pods(p, podtest.NewCapturedPod)
		c.Address = netip.AddrPortFrom(p.Service(), appPort)
		c.Proxies = []*podtest.Process{
			podtest.StartSidecar(m.b, m.sidecar, c.Client, p.id("client")).Process, podtest.StartSidecar(m.b, m.sidecar, server, p.id("server")).Process,
		}
		contenders = append(contenders, c)
	}
	return contenders
}

// direct is a pair of pods with no proxy.
func (m *mesh) direct() measure.Contender {
	c, _ := m.pods(pair{name: "None", number: 101}, func(t testing.TB, address netip.Addr) *netnstest.Pod { return netnstest.NewPod(t, address) })
	return c
}
