package local

import (
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/clewmesh/clew/internal/compile"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/config/files"
	"github.com/clewmesh/clew/internal/config/validate"
)

// keepLastGood puts the last valid version of an object in place of an invalid one, as a cluster does
// by refusing the change. A security policy is not kept, but fails closed: the edit may have been
// meant to shut someone out.
func (m *Mesh) keepLastGood(input files.Result) config.Set {
	given, objects := input.Objects, maps.Clone(input.Objects)
	m.refused = nil
	for ref, object := range given {
		last := m.inForce.Objects[ref]
		if last == nil || ref.Kind.Guards() || last.Equal(object) || len(validate.Flaws(last)) > 0 {
			continue
		}
		for _, flaw := range validate.Flaws(object) {
			objects[ref] = last
			finding := config.Finding{Severity: config.Error, Reason: config.InvalidSpec, Object: ref, Field: flaw.Field, Message: flaw.Message}
			m.log.line(given.Describe(finding) + "; its last good version stays")
			m.refused = errors.Join(m.refused, errors.New(given.Describe(finding)))
		}
	}
	m.inForce = files.Result{Objects: objects, Findings: input.Findings}
	return objects
}

// InForce returns the configuration that the mesh runs by.
func (m *Mesh) InForce() files.Result { return m.inForce }

// findingLog is what it takes to print each finding once.
type findingLog struct {
	// mu is held from compiling to printing, so that findings are placed in the files that they are about.
	mu      sync.Mutex
	objects config.Set
	// ofFiles are those that do not come from the compiler.
	ofFiles []config.Finding
	printed map[config.Finding]bool
	// foreign has the objects of other controllers, of which nothing is said while they are valid.
	foreign map[config.Ref]bool
}

// followReferences has the findings tell of what fails the conditions of Gateway API's objects and of Ingresses,
// and of policies whose targets are missing. The caller holds m.findings.mu.
func (m *Mesh) followReferences(objects config.Set) {
	m.findings.foreign = map[config.Ref]bool{}
	_, _ = m.plane.Update(func(c *compile.Compiler) { // the plan stays as it is
		for ref := range objects {
			if ref.Kind.IsGatewayAPIOrIngress() || ref.Kind.Guards() {
				c.CheckReferences(ref)
			}
		}
		c.Inquire(func(q *compile.Inquiry) {
			for ref := range objects {
				if q.IsForeign(ref) {
					m.findings.foreign[ref] = true
				}
			}
		})
	})
}

// reportFindings prints those that are new. The caller holds m.findings.mu.
func (m *Mesh) reportFindings(compiled []config.Finding) {
	standing := map[config.Finding]bool{}
	for _, finding := range slices.Concat(m.findings.ofFiles, compiled) {
		if standing[finding] = true; m.findings.printed[finding] || m.findings.foreign[finding.Object] {
			continue
		}
		text := m.findings.objects.Describe(finding)
		if finding.Severity == config.Error && finding.Object.Kind.Guards() {
			text += "; it fails closed until this is mended"
		}
		m.log.line(text)
	}
	m.findings.printed = standing
}

// followKeys publishes issuers' keys as they change between saves, and says which cannot be had.
func (m *Mesh) followKeys(changed <-chan struct{}) {
	for {
		select {
		case <-m.ctx.Done():
			return
		case <-changed:
		}
		m.findings.mu.Lock()
		_, _ = m.plane.Update(func(*compile.Compiler) {}) // keys always encode
		m.reportFindings(m.plane.Findings())
		m.findings.mu.Unlock()
	}
}
