package files

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spiffe/go-spiffe/v2/spiffeid"
	"google.golang.org/protobuf/proto"
	meshv1 "istio.io/api/mesh/v1alpha1"
	networking "istio.io/api/networking/v1alpha3"
	security "istio.io/api/security/v1beta1"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/suggest"
)

type objectReader func(*manifest) config.Object

// specReaders has those of Istio's kinds that Clew reads. The others are only reported.
var specReaders = map[config.Kind]objectReader{
	config.KindDestinationRule:       readSpec[networking.DestinationRule],
	config.KindGateway:               readSpec[networking.Gateway],
	config.KindServiceEntry:          readSpec[networking.ServiceEntry],
	config.KindSidecar:               readSpec[networking.Sidecar],
	config.KindVirtualService:        readSpec[networking.VirtualService],
	config.KindWorkloadEntry:         readSpec[networking.WorkloadEntry],
	config.KindAuthorizationPolicy:   readSpec[security.AuthorizationPolicy],
	config.KindPeerAuthentication:    readSpec[security.PeerAuthentication],
	config.KindRequestAuthentication: readSpec[security.RequestAuthentication],
}

// istioGroup returns the API group of one of Istio's kinds.
func istioGroup(kind config.Kind) (group string, known bool) {
	for _, k := range config.IstioKinds() {
		if k.Kind == kind {
			return k.Group, true
		}
	}
	return "", false
}

// istioReader returns the reader for a manifest of Istio's, or nil. A near miss of the kind or the
// apiVersion is read as flawed: passing it over could silently drop a security policy.
func istioReader(m *manifest) objectReader {
	ofIstio := strings.HasSuffix(m.group, ".istio.io")
	group, known := istioGroup(m.meta.Kind)
	if !known && ofIstio {
		var names []string
		for _, k := range config.IstioKinds() {
			names = append(names, string(k.Kind))
		}
		if meant, ok := suggest.Closest(string(m.meta.Kind), names); ok {
			m.fail("kind", fmt.Sprintf("Istio has no kind %q; did you mean %q?", m.meta.Kind, meant))
			m.meta.Kind = config.Kind(meant)
			group, known = istioGroup(m.meta.Kind)
		}
	}
	if m.group == "gateway.networking.k8s.io" || !known && (m.group == config.NetworkingGroup || m.group == config.SecurityGroup) {
		m.meta.Kind += config.Kind("." + m.group)
		return readExtension
	}
	if _, near := suggest.Closest(m.group, []string{group}); !known || !ofIstio && !near && m.group != "" {
		return nil
	}
	read := specReaders[m.meta.Kind]
	if read == nil {
		return readExtension
	}
	served := m.version == "v1" || m.version == "v1beta1" || m.version == "v1alpha3" && group == config.NetworkingGroup
	if m.group != group || !served {
		m.fail("apiVersion", fmt.Sprintf("must be %s/v1, or an older version that Istio serves", group))
	}
	return read
}

func readExtension(m *manifest) config.Object {
	return &config.Extension{Meta: m.meta, Spec: &config.ExtensionSpec{}}
}

func readSpec[S any, P interface {
	*S
	proto.Message
}](m *manifest) config.Object {
	m.checkFields(m.root, "", "apiVersion kind metadata spec status")
	m.checkFields(m.root.get("metadata"), "metadata", "name namespace labels annotations generateName uid resourceVersion generation selfLink "+
		"creationTimestamp deletionTimestamp deletionGracePeriodSeconds ownerReferences finalizers managedFields")
	spec, decoder := P(new(S)), specDecoder{}
	if n := m.root.get("spec"); n != nil {
		decoder.message(n, spec.ProtoReflect(), config.Spec)
	}
	m.meta.Flaws = append(m.meta.Flaws, decoder.flaws...)
	return &config.Resource[S]{Meta: m.meta, Spec: spec}
}

// checkFields flaws the object for each entry of n that is not among the known ones. One that is
// plainly a misspelt or misplaced namespace still says where the object was meant to be.
func (m *manifest) checkFields(n *node, path config.Path, known string) {
	if n == nil {
		return
	}
	names := strings.Fields(known)
	for _, entry := range n.children {
		if slices.Contains(names, entry.key) {
			continue
		}
		m.fail(path.Field(entry.key), "unknown field"+suggest.Hint(entry.key, names))
		if _, near := suggest.Closest(entry.key, []string{"namespace"}); near && m.root.get("metadata").get("namespace") == nil {
			m.meta.Namespace = cmp.Or(entry.str(), m.meta.Namespace)
		}
	}
}

// configMap reads the mesh settings from Istio's ConfigMap, and passes over every other.
func (r *reader) configMap(m *manifest) error {
	r.metadata(m)
	mesh := m.root.get("data").get("mesh")
	if m.meta.Name != "istio" || m.meta.Namespace != config.SystemNamespace || mesh == nil {
		return nil
	}
	if mesh.kind != stringNode {
		return &Error{m.Position("data.mesh"), "data.mesh must be a string; write it as `mesh: |`"}
	}
	return parse(m.file, []byte(mesh.text), mesh.line-1, r.meshDocument)
}

// meshDocument reads mesh settings. They bear on everything, so a bad one is an error.
func (r *reader) meshDocument(doc document) error {
	if doc.root.kind == nullNode {
		return nil
	}
	if doc.root.get("kind") != nil {
		return &Error{doc.Position("kind"), "mesh settings must be a bare MeshConfig, with no kind; give a ConfigMap with -f"}
	}
	spec, decoder := new(meshv1.MeshConfig), specDecoder{lenient: true}
	decoder.message(doc.root, spec.ProtoReflect(), "")
	// No certificate could be signed, so no pod would start and no proxy would take a change.
	if domain, err := spiffeid.TrustDomainFromString(config.TrustDomain(spec)); err != nil || domain.Name() != config.TrustDomain(spec) {
		decoder.fail("trustDomain", fmt.Sprintf("must be lower-case letters, digits, ., - and _, not %q", spec.TrustDomain))
	}
	var errs []error
	for _, flaw := range decoder.flaws {
		errs = append(errs, &Error{doc.Position(flaw.Field), strings.TrimSpace("mesh settings: "+string(flaw.Field)) + " " + flaw.Message})
	}
	r.add(&config.Mesh{Meta: config.Meta{Ref: config.MeshRef(), Source: doc, Unknown: decoder.unknown}, Spec: spec})
	return errors.Join(errs...)
}
