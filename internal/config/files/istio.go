package files

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spiffe/go-spiffe/v2/spiffeid"
	"google.golang.org/protobuf/proto"
	extensions "istio.io/api/extensions/v1alpha1"
	networking "istio.io/api/networking/v1alpha3"
	networkingbeta "istio.io/api/networking/v1beta1"
	security "istio.io/api/security/v1beta1"
	telemetry "istio.io/api/telemetry/v1alpha1"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/config/validate"
	"github.com/clewmesh/clew/internal/suggest"
)

type objectReader func(*manifest) config.Object

// specReaders has all of Istio's kinds.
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
	config.KindTelemetry:             readSpec[telemetry.Telemetry],

	"EnvoyFilter":      judgeSpec[networking.EnvoyFilter],
	"ProxyConfig":      judgeSpec[networkingbeta.ProxyConfig],
	"TrafficExtension": judgeSpec[extensions.TrafficExtension],
	"WasmPlugin":       judgeSpec[extensions.WasmPlugin],
	"WorkloadGroup":    judgeSpec[networking.WorkloadGroup],
}

func istioKind(name config.Kind) (kind config.CustomKind, known bool) {
	for _, kind := range config.IstioKinds() {
		if kind.Kind == name {
			return kind, true
		}
	}
	return kind, false
}

// istioReader returns the reader for a manifest of Istio's, or nil. A near miss of the kind or the
// apiVersion is read as flawed: passing it over could silently drop a security policy.
func istioReader(m *manifest) objectReader {
	ofIstio := strings.HasSuffix(m.group, ".istio.io")
	kind, known := istioKind(m.meta.Kind)
	if !known && ofIstio {
		if m.mendKind("Istio", slices.Sorted(maps.Keys(specReaders))) {
			kind, known = istioKind(m.meta.Kind)
		}
	}
	unheardOf := !known && slices.Contains([]string{config.NetworkingGroup, config.SecurityGroup, config.TelemetryGroup, config.ExtensionsGroup}, m.group)
	if unheardOf {
		m.fail("kind", fmt.Sprintf("Istio has no kind %q", m.meta.Kind))
		return readForeign
	}
	if _, near := suggest.Closest(m.group, []string{kind.Group}); !known || !ofIstio && !near && m.group != "" && m.group != config.GatewayAPIGroup {
		return nil
	}
	if versions := kind.Versions(); m.group != kind.Group || !slices.Contains(versions, m.version) {
		if slices.Contains(versions, "v1") {
			m.fail("apiVersion", fmt.Sprintf("must be %s/v1, or an older version that Istio serves", kind.Group))
		} else {
			m.fail("apiVersion", fmt.Sprintf("must be %s/%s", kind.Group, versions[0]))
		}
	}
	return specReaders[kind.Kind]
}

func readExtension(m *manifest) config.Object {
	return &config.Extension{Meta: m.meta, Spec: &config.ExtensionSpec{}}
}

// readForeign reads a kind that Clew knows only by its group.
func readForeign(m *manifest) config.Object {
	m.meta.Kind += config.Kind("." + m.group)
	return readExtension(m)
}

// messageOf is a pointer to S, which is a message.
type messageOf[S any] interface {
	*S
	proto.Message
}

// judgeSpec reads a kind of which Clew acts on nothing. It keeps what is wrong with the spec, and not the spec.
func judgeSpec[S any, P messageOf[S]](m *manifest) config.Object {
	if spec := readSpec[S, P](m).Message(); len(m.meta.Flaws) == 0 {
		m.meta.Flaws = validate.Spec(&m.meta, spec)
	}
	return readExtension(m)
}

func readSpec[S any, P messageOf[S]](m *manifest) config.Object {
	m.checkOuterFields()
	spec, decoder := P(new(S)), specDecoder{}
	if n := m.root.get("spec"); n != nil {
		decoder.message(n, spec.ProtoReflect(), config.Spec)
	}
	m.meta.Flaws, m.meta.Unknown = append(m.meta.Flaws, decoder.flaws...), decoder.unknown
	return &config.Resource[S]{Meta: m.meta, Spec: spec}
}

// checkOuterFields flaws the object for each unknown field outside its spec and its status.
func (m *manifest) checkOuterFields() {
	m.checkFields(m.root, "", "apiVersion kind metadata spec status")
	m.checkFields(m.root.get("metadata"), "metadata", "name namespace labels annotations generateName uid resourceVersion generation selfLink "+
		"creationTimestamp deletionTimestamp deletionGracePeriodSeconds ownerReferences finalizers managedFields")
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
	if roots := m.root.get("data").get(config.CABundleKey).str(); roots != "" {
		r.add(&config.CABundle{Meta: m.meta, Spec: &config.CABundleSpec{Roots: roots}})
	}
	mesh := m.root.get("data").get("mesh")
	if m.meta.Name != "istio" || m.meta.Namespace != config.SystemNamespace || mesh == nil {
		return nil
	}
	if mesh.kind != stringNode {
		return &Error{m.Position("data.mesh"), "data.mesh must be a string; write it as `mesh: |`"}
	}
	return parseInner(m.file, mesh.text, mesh.line-1, r.meshDocument)
}

// meshDocument reads mesh settings. They bear on everything, so a bad one is an error.
func (r *reader) meshDocument(doc document) error {
	if doc.root.kind == nullNode {
		return nil
	}
	if doc.root.get("kind") != nil {
		return &Error{doc.Position("kind"), "mesh settings must be a bare MeshConfig, with no kind; give a ConfigMap with -f"}
	}
	spec, decoder := config.DefaultMeshConfig(), specDecoder{lenient: true}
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
