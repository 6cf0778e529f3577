package meshtest

import (
	"crypto/x509"
	"net"
	"testing"

	"github.com/clewmesh/clew/internal/config/files"
	"github.com/clewmesh/clew/internal/control"
	"github.com/clewmesh/clew/internal/identity"
	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/virtual"
)

// A [Plane] proves this name, and takes this token from any workload.
const (
	PlaneName  = "control"
	PlaneToken = "secret"
)

// Plane is a control plane alone, for tests that run the proxies themselves.
type Plane struct {
	Root *x509.Certificate
	// Cluster is what was last applied.
	Cluster *virtual.Cluster
	plane   *control.Plane
	t       testing.TB
}

// NewPlane returns a control plane that lasts until the test ends.
func NewPlane(t testing.TB, input files.Result) *Plane {
	t.Helper()
	ca, err := identity.NewCA()
	if err != nil {
		t.Fatal(err)
	}
	p := &Plane{Root: ca.Root(), t: t}
	if p.plane, err = control.New(control.Config{Network: LoopbackOnly{}, CA: ca, ServerName: PlaneName, Authorize: control.SharedToken(PlaneToken)}); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.plane.Stop)
	p.Apply(input)
	return p
}

// CA returns the one that signs for the mesh.
func (p *Plane) CA() *identity.CA { return p.plane.CA() }

// Serve answers proxies in the background.
func (p *Plane) Serve(listener net.Listener) {
	go func() { _ = p.plane.Serve(listener) }() // ends with the test
}

// Apply changes the mesh, and waits for the proxies that are connected.
func (p *Plane) Apply(input files.Result) {
	p.t.Helper()
	p.Cluster = virtual.New(input.Objects)
	var workloads []plan.WorkloadID
	for _, pod := range p.Cluster.Pods() {
		workloads = append(workloads, plan.NewWorkloadID(pod.Namespace, pod.Name))
	}
	if _, err := p.plane.Apply(p.Cluster.Objects, workloads); err != nil {
		p.t.Fatal(err)
	}
	if err := p.plane.AwaitProxies(p.t.Context()); err != nil {
		p.t.Fatal(err)
	}
}
