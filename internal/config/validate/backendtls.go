package validate

import (
	"strings"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/clewmesh/clew/internal/config"
)

var (
	wellKnownForm = form{limit: maxNameLength, fits: isWellKnownBundle, want: "System, or a name such as example.com/bundle"}
	altNameForm   = oneOf("Hostname", "URI")
	uriForm       = form{limit: maxNameLength, fits: matches(`^[^:/?#]+://`), want: "a URI with a scheme, such as spiffe://cluster.local/ns/shop/sa/web"}
)

func isWellKnownBundle(name string) bool {
	return name == "System" || strings.Contains(name, "/") && isQualifiedName(name)
}

func (s *server) backendTLSPolicy(spec *gatewayv1.BackendTLSPolicySpec) {
	if s.Version == "v1alpha2" {
		return // it is of v1.0, and all its fields have since been renamed: each is reported as unknown
	}
	s.backendTargets(spec.TargetRefs)
	s.options(spec.Options, "spec.options")
	if s.present("spec.validation") {
		s.backendValidation(spec.Validation, "spec.validation")
	}
}

func (s *server) backendTargets(refs []gatewayv1.LocalPolicyTargetReferenceWithSectionName) {
	const all config.Path = "spec.targetRefs"
	s.oneUpTo(16, len(refs), all)
	sections := map[gatewayv1.LocalPolicyTargetReference]distinct[gatewayv1.SectionName]{}
	for i, ref := range refs {
		s.reference(ref.Group, ref.Kind, ref.Name, all.Index(i))
		optional(s, ref.SectionName, sectionForm, all.Index(i).Field("sectionName"))
		earlier, section := sections[ref.LocalPolicyTargetReference], or(ref.SectionName, "")
		s.requireOfNew(earlier == nil || section != "" && !earlier[""] && !earlier[section], all.Index(i),
			"names the same target as an earlier entry, so each needs a sectionName of its own")
		earlier.add(section)
		sections[ref.LocalPolicyTargetReference] = earlier
	}
}

func (s *server) backendValidation(validation gatewayv1.BackendTLSPolicyValidation, path config.Path) {
	required(s, validation.Hostname, exactHostForm, path.Field("hostname"))
	refs, wellKnown := path.Field("caCertificateRefs"), path.Field("wellKnownCACertificates")
	s.atMost(8, len(validation.CACertificateRefs), refs)
	for i, ref := range validation.CACertificateRefs {
		s.reference(ref.Group, ref.Kind, ref.Name, refs.Index(i))
	}
	if validation.WellKnownCACertificates == nil {
		s.require(len(validation.CACertificateRefs) > 0, path, "needs caCertificateRefs or wellKnownCACertificates")
	} else if optional(s, validation.WellKnownCACertificates, wellKnownForm, wellKnown) {
		s.require(len(validation.CACertificateRefs) == 0, wellKnown, "cannot be set together with caCertificateRefs")
	}
	s.atMost(5, len(validation.SubjectAltNames), path.Field("subjectAltNames"))
	for i, name := range validation.SubjectAltNames {
		at := path.Field("subjectAltNames").Index(i)
		if !required(s, name.Type, altNameForm, at.Field("type")) {
			continue
		}
		if omissible(s, name.Hostname, hostForm, at.Field("hostname")) {
			s.belongsTo("type is Hostname", name.Type == gatewayv1.HostnameSubjectAltNameType, name.Hostname != "", at.Field("hostname"))
		}
		if omissible(s, name.URI, uriForm, at.Field("uri")) {
			s.belongsTo("type is URI", name.Type == gatewayv1.URISubjectAltNameType, name.URI != "", at.Field("uri"))
		}
	}
}
