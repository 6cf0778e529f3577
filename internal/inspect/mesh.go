// Package inspect answers questions about a mesh without sending anything, by running the proxies'
// own decisions on the plan that they would be given.
package inspect

import (
	"github.com/clewmesh/clew/internal/compile"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/virtual"
)

// Mesh is a configuration that can be asked about. It compiles only what the questions need, and is
// not safe for concurrent use.
type Mesh struct {
	cluster  *virtual.Cluster
	compiler *compile.Compiler
	engines  map[plan.WorkloadID]*decide.Engine
}

// New returns the mesh that a set of files describes.
func New(objects config.Set) *Mesh { return newMesh(virtual.New(objects)) }

// Observed returns the mesh of a real cluster.
func Observed(objects config.Set) *Mesh { return newMesh(virtual.Observed(objects)) }

func newMesh(cluster *virtual.Cluster) *Mesh {
	m := &Mesh{cluster: cluster, compiler: compile.New(), engines: map[plan.WorkloadID]*decide.Engine{}}
	m.compiler.Replace(m.cluster.Objects)
	return m
}

// Cluster returns the objects, and what Kubernetes makes of them.
func (m *Mesh) Cluster() *virtual.Cluster { return m.cluster }

// Compiler returns the compiler, which holds the cluster's objects. They are not to be changed.
func (m *Mesh) Compiler() *compile.Compiler { return m.compiler }

// Plan compiles for every workload.
func (m *Mesh) Plan() (plan.Set, error) {
	for _, w := range m.cluster.Pods() {
		m.compiler.Want(compile.PodID(w))
	}
	out, err := m.compiler.Commit()
	return out.Plan, err
}

// engine returns a workload's engine, or nil if it has no proxy.
func (m *Mesh) engine(id plan.WorkloadID) (*decide.Engine, error) {
	if engine, ok := m.engines[id]; ok {
		return engine, nil
	}
	m.compiler.Want(id)
	out, err := m.compiler.Commit()
	if err != nil {
		return nil, err
	}
	m.engines[id] = decide.New(out.Plan, id)
	return m.engines[id], nil
}
