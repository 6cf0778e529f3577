package local

import (
	"maps"
	"slices"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/config/validate"
)

// keepLastGood puts the last valid version of an object in place of an invalid one, as a cluster does
// by refusing the change. A security policy is not kept, but fails closed: the edit may have been
// meant to shut someone out.
func (m *Mesh) keepLastGood(given config.Set) config.Set {
	objects := maps.Clone(given)
	for ref, object := range given {
		last := m.objects[ref]
		if last == nil || ref.Kind.Guards() || last.Equal(object) || len(validate.Flaws(last)) > 0 {
			continue
		}
		for _, flaw := range validate.Flaws(object) {
			objects[ref] = last
			finding := config.Finding{Severity: config.Error, Reason: config.InvalidSpec, Object: ref, Field: flaw.Field, Message: flaw.Message}
			m.log.line(given.Describe(finding) + "; its last good version stays")
		}
	}
	m.objects = objects
	return objects
}

// reportFindings prints those that are new.
func (m *Mesh) reportFindings(objects config.Set, findings []config.Finding) {
	known := map[config.Finding]bool{}
	for _, finding := range m.findings {
		known[finding] = true
	}
	for _, finding := range slices.DeleteFunc(slices.Clone(findings), func(f config.Finding) bool { return known[f] }) {
		text := objects.Describe(finding)
		if finding.Severity == config.Error && finding.Object.Kind.Guards() {
			text += "; it fails closed until this is mended"
		}
		m.log.line(text)
	}
	m.findings = findings
}
