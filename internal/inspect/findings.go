package inspect

import (
	"slices"

	"github.com/clewmesh/clew/internal/compile"
	"github.com/clewmesh/clew/internal/config"
)

// Findings returns those of every object, and of the workloads that questions have touched.
func (m *Mesh) Findings() []config.Finding {
	return slices.Concat(m.cluster.Findings, m.compiler.Findings())
}

// FindingsBehind returns those that may bear on an answer, of the mesh's own and of those from reading it.
// An invalid object may be why no step cites it, so every error does. A warning does only where a step cites its object.
func (m *Mesh) FindingsBehind(answer *Answer, ofReading []config.Finding) []config.Finding {
	return slices.DeleteFunc(slices.Concat(ofReading, m.Findings(), m.listenerFindings(answer.Steps)), func(f config.Finding) bool {
		if f.Reason == config.SecretUnusable && m.cluster.IsObserved() {
			return true // a cluster's Secrets are not read; the Gateway's status tells of them
		}
		return f.Severity != config.Error && !slices.ContainsFunc(answer.Steps, func(s Step) bool { return s.Object == f.Object })
	})
}

// listenerFindings returns what is wrong with the Gateways of Gateway API's, the ListenerSets and the Ingresses
// that some steps cite. A cluster's Secrets are not read, and so are not called missing.
func (m *Mesh) listenerFindings(steps []Step) (found []config.Finding) {
	seen := map[config.Ref]bool{}
	m.compiler.Inquire(func(q *compile.Inquiry) {
		for _, step := range steps {
			if kind := step.Object.Kind; seen[step.Object] || kind != config.KindAPIGateway && kind != config.KindListenerSet && kind != config.KindIngress {
				continue
			}
			seen[step.Object] = true
			for _, reference := range q.References(step.Object) {
				if !m.cluster.IsObserved() || reference.Missing.Kind != config.KindSecret {
					found = append(found, reference.Finding)
				}
			}
		}
	})
	return found
}
