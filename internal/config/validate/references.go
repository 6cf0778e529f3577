package validate

import (
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/clewmesh/clew/internal/config"
)

// reference takes one that must say the group and the kind of what it names.
func (s *server) reference(group gatewayv1.Group, kind gatewayv1.Kind, name gatewayv1.ObjectName, path config.Path) {
	s.groupAndKind(group, kind, path)
	required(s, name, nameForm, path.Field("name"))
}

func (s *server) groupAndKind(group gatewayv1.Group, kind gatewayv1.Kind, path config.Path) {
	if at := path.Field("group"); group != "" {
		s.text(string(group), groupForm, at)
	} else {
		s.require(s.Has(at), at, `is required; write "" for Kubernetes' own kinds`)
	}
	required(s, kind, kindForm, path.Field("kind"))
}

// shortReference takes one whose group and kind have defaults.
func (s *server) shortReference(group *gatewayv1.Group, kind *gatewayv1.Kind, namespace *gatewayv1.Namespace, name gatewayv1.ObjectName, path config.Path) {
	optional(s, group, groupForm, path.Field("group"))
	optional(s, kind, kindForm, path.Field("kind"))
	optional(s, namespace, namespaceForm, path.Field("namespace"))
	required(s, name, nameForm, path.Field("name"))
}

func (s *server) backend(ref gatewayv1.BackendObjectReference, path config.Path) {
	s.shortReference(ref.Group, ref.Kind, ref.Namespace, ref.Name, path)
	between(s, ref.Port, 1, maxPort, path.Field("port"))
	s.require(ref.Port != nil || or(ref.Group, "") != "" || or(ref.Kind, "Service") != "Service", path.Field("port"), "is required for a Service")
}

func (s *server) weightedBackend(ref gatewayv1.BackendRef, path config.Path) {
	s.backend(ref.BackendObjectReference, path)
	between(s, ref.Weight, 0, 1_000_000, path.Field("weight"))
}

func (s *server) parents(spec gatewayv1.CommonRouteSpec) {
	const all config.Path = "spec.parentRefs"
	s.atMost(32, len(spec.ParentRefs), all)
	for i, ref := range spec.ParentRefs {
		path := all.Index(i)
		s.shortReference(ref.Group, ref.Kind, ref.Namespace, ref.Name, path)
		optional(s, ref.SectionName, sectionForm, path.Field("sectionName"))
		between(s, ref.Port, 1, maxPort, path.Field("port"))
	}
	s.distinctParents(spec.ParentRefs, all)
	omissible(s, spec.UseDefaultGateways, scopeForm, "spec.useDefaultGateways")
	s.needsExperimental = s.needsExperimental || spec.UseDefaultGateways != ""
}

// distinctParents judges references to one parent. The standard channel tells them apart by sectionName.
// The experimental one also does so by port, but has them all say the same of the two.
func (s *server) distinctParents(refs []gatewayv1.ParentReference, all config.Path) {
	type parent struct {
		group     gatewayv1.Group
		kind      gatewayv1.Kind
		namespace gatewayv1.Namespace
		name      gatewayv1.ObjectName
	}
	type section struct {
		parent
		name gatewayv1.SectionName
	}
	type sectionPort struct {
		section
		port gatewayv1.PortNumber
	}
	var (
		first    = map[parent]int{}
		sections distinct[section]
		ports    distinct[sectionPort]
	)
	for i := 0; len(refs) > 1 && i < len(refs); i++ {
		ref := refs[i]
		whole := parent{or(ref.Group, config.GatewayAPIGroup), or(ref.Kind, "Gateway"), or(ref.Namespace, ""), ref.Name}
		part := section{whole, or(ref.SectionName, "")}
		if _, seen := first[whole]; !seen {
			first[whole] = i
		}
		earlier := refs[first[whole]]
		bothOrNoSection := (ref.SectionName == nil) == (earlier.SectionName == nil)
		if !sections.add(part) || !bothOrNoSection {
			s.needsExperimental = true
		}
		if s.experimental.require(ports.add(sectionPort{part, or(ref.Port, 0)}), all.Index(i), "repeats an earlier parent, with no other sectionName or port") {
			s.experimental.require(bothOrNoSection && (ref.Port == nil) == (earlier.Port == nil), all.Index(i),
				"names the same parent as parentRefs[%d], so both or neither must have a sectionName, and the same goes for port", first[whole])
		}
	}
}

func (s *server) referenceGrant(spec *gatewayv1.ReferenceGrantSpec) {
	const from, to config.Path = "spec.from", "spec.to"
	s.oneUpTo(16, len(spec.From), from)
	for i, referrer := range spec.From {
		s.groupAndKind(referrer.Group, referrer.Kind, from.Index(i))
		required(s, referrer.Namespace, namespaceForm, from.Index(i).Field("namespace"))
	}
	s.oneUpTo(16, len(spec.To), to)
	for i, referent := range spec.To {
		s.groupAndKind(referent.Group, referent.Kind, to.Index(i))
		optional(s, referent.Name, nameForm, to.Index(i).Field("name"))
	}
}
