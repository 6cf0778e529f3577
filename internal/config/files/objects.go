package files

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"
	"unique"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/suggest"
)

// reader turns documents into objects.
type reader struct {
	namespace string
	memory    *Memory // may be nil
	result    Result
	// stored is set where the objects come from an API server.
	stored bool
}

// manifest is one object on its way to being typed.
type manifest struct {
	document
	group, version string
	meta           config.Meta
	stored         bool
}

// eachObject calls visit for a document's object or, if it is a list, for each of its items. at is the
// path of doc in the document that it was found in.
func eachObject(doc document, at config.Path, visit func(*manifest, config.Path) error) error {
	root, kind := doc.root, doc.root.get("kind").str()
	if strings.HasSuffix(kind, "List") && root.get("items") != nil {
		root, at = root.get("items"), at.Field("items")
	}
	if root.kind == listNode {
		var errs []error
		for i, item := range root.children {
			errs = append(errs, eachObject(document{doc.file, item.node, doc.passage}, at.Index(i), visit))
		}
		return errors.Join(errs...)
	}
	m := &manifest{document: doc, meta: config.Meta{Ref: config.Ref{Kind: config.Kind(kind)}, Source: doc}}
	apiVersion := root.get("apiVersion").str()
	if slash := strings.LastIndexByte(apiVersion, '/'); slash >= 0 {
		m.group, m.version = apiVersion[:slash], apiVersion[slash+1:]
	} else {
		m.version = apiVersion
	}
	return visit(m, at)
}

func (r *reader) document(doc document) error {
	return eachObject(doc, "", func(m *manifest, _ config.Path) error { return r.object(m) })
}

func (r *reader) object(m *manifest) error {
	if m.isToolSettings() {
		return nil
	}
	if err := m.checkIdentifiable(); err != nil {
		return err
	}
	if m.meta.Kind == "ConfigMap" && m.group == "" {
		return r.configMap(m)
	}
	m.stored = r.stored
	var read objectReader
	for _, find := range []func(*manifest) objectReader{gatewayAPIReader, istioReader, kubernetesReader, ingressReader} {
		if read = find(m); read != nil {
			break
		}
	}
	if err := m.checkRendered(read != nil); err != nil {
		return err
	}
	if read != nil {
		r.metadata(m)
		object := read(m)
		r.add(object)
		r.remember(m, object)
	}
	return nil
}

// checkIdentifiable refuses a document of which it cannot be told what it is or where it belongs. Left
// out or misplaced, a security policy would not even fail closed.
func (m *manifest) checkIdentifiable() error {
	for _, entry := range m.root.children {
		if entry.overwrites != 0 && m.meta.Kind != "" && (entry.key == "kind" || entry.key == "metadata") {
			return &Error{m.Position(config.Path(entry.key)), fmt.Sprintf("%s is already set on line %d; is a --- missing between two objects?", entry.key, entry.overwrites)}
		}
	}
	if m.meta.Kind == "" && m.group == config.GatewayAPIGroup {
		return &Error{m.Position("kind"), "this object of Gateway API's has no kind"}
	}
	if !strings.HasSuffix(m.group, ".istio.io") {
		return nil
	}
	if m.meta.Kind == "" {
		return &Error{m.Position("kind"), "this object of Istio's has no kind"}
	}
	if namespace := m.root.get("metadata").get("namespace"); namespace != nil && namespace.kind >= listNode {
		return &Error{m.Position("metadata.namespace"), "metadata.namespace must be a string, not " + namespace.describe()}
	}
	return nil
}

func (r *reader) add(object config.Object) {
	ref := object.Metadata().Ref
	if earlier := r.result.Objects[ref]; earlier != nil && !earlier.Equal(object) {
		r.result.Findings = append(r.result.Findings, config.Finding{
			Severity: config.Warning, Reason: config.Duplicate, Object: ref,
			Message: fmt.Sprintf("replaces the definition at %s, as kubectl apply would", r.result.Objects.Position(ref, "")),
		})
	}
	r.result.Objects.Add(object)
}

func (r *reader) metadata(m *manifest) {
	const path config.Path = "metadata"
	metadata := m.root.get(string(path))
	// Names are taken whatever their type, so that a flawed object is still known by its own.
	m.meta.Name = cmp.Or(metadata.get("name").str(), strings.TrimSuffix(metadata.get("generateName").str(), "-"))
	if m.meta.Name == "" {
		m.meta.Name = "at " + m.Position("").String()
		m.fail(path.Field("name"), "is required")
	}
	if !m.meta.Kind.IsClusterWide() {
		m.meta.Namespace = cmp.Or(metadata.get("namespace").str(), r.namespace)
	}
	m.meta.Ref = config.Ref{Kind: intern(m.meta.Kind), Namespace: intern(m.meta.Namespace), Name: intern(m.meta.Name)}
	m.meta.Labels = decode[map[string]string](m, path.Field("labels"))
	m.meta.Annotations = decode[map[string]string](m, path.Field("annotations"))
	if created := metadata.get("creationTimestamp"); created != nil {
		var err error
		if m.meta.Created, err = time.Parse(time.RFC3339, created.text); err != nil {
			m.fail(path.Field("creationTimestamp"), "must be a time such as 2025-01-31T09:00:00Z, not "+created.describe())
		}
	}
	m.meta.Flaws = append(m.meta.Flaws, m.root.repeatedKeys("")...)
}

// intern has equal names share their bytes. They are hashed and compared far more often than anything
// else, which is slow if they lie scattered over the text.
func intern[S ~string](name S) S { return S(unique.Make(string(name)).Value()) }

func (m *manifest) fail(path config.Path, message string) {
	m.meta.Flaws = append(m.meta.Flaws, config.Flaw{Field: path, Message: message})
}

// mendKind flaws a manifest whose kind is a slip for one of the owner's, and gives it that kind. It
// reports whether there was one.
func (m *manifest) mendKind(owner string, kinds []config.Kind) bool {
	names := make([]string, len(kinds))
	for i, kind := range kinds {
		names[i] = string(kind)
	}
	meant, near := suggest.Closest(string(m.meta.Kind), names)
	if near {
		m.fail("kind", fmt.Sprintf("%s has no kind %q; did you mean %q?", owner, m.meta.Kind, meant))
		m.meta.Kind = config.Kind(meant)
	}
	return near
}

// decode reads the field at path into one of Kubernetes' types. Unknown fields are passed over,
// since the cluster may be newer than Clew.
func decode[T any](m *manifest, path config.Path) (value T) {
	n := m.root.at(path)
	if n == nil {
		return value
	}
	err := json.Unmarshal(n.appendJSON(make([]byte, 0, 128*len(n.children))), &value)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		at, culprit := locate(n, path, mismatch)
		// A type that reads itself, as a port's name or number does, counts its offset from its own start.
		if key := mismatch.Field[strings.LastIndexByte(mismatch.Field, '.')+1:]; !strings.Contains(string(at), key) {
			if elsewhere, n := findMisfit(n, path, key, mismatch.Type); n != nil {
				at, culprit = elsewhere, n
			}
		}
		found := culprit.describe()
		if m.meta.Kind == config.KindSecret {
			found = culprit.describeKind()
		}
		m.fail(at, "must be "+describeType(mismatch.Type)+", not "+found)
	} else if err != nil {
		m.fail(path, err.Error())
	}
	return value
}

// locate finds the value that mismatch is about. Its own path lacks list indexes and map keys, so
// this follows the offset through the JSON that was decoded.
func locate(n *node, path config.Path, mismatch *json.UnmarshalTypeError) (config.Path, *node) {
	offset := int(mismatch.Offset)
descend:
	for offset > 1 && n.kind >= listNode {
		offset-- // the bracket
		for i, c := range n.children {
			at := path.Index(i)
			if n.kind == mapNode {
				at = path.Field(c.key)
				offset -= len(appendJSONString(nil, c.key)) + len(":")
			}
			size := len(c.appendJSON(nil))
			if offset <= size {
				n, path = c.node, at
				continue descend
			}
			offset -= size + len(",")
		}
		break
	}
	return path, n
}

// findMisfit returns the first entry below n that has the key, and is neither a string nor of the type.
func findMisfit(n *node, path config.Path, key string, t reflect.Type) (config.Path, *node) {
	for i, c := range n.children {
		at := path.Index(i)
		if n.kind == mapNode {
			at = path.Field(c.key)
		}
		if c.key == key && c.kind != stringNode && json.Unmarshal(c.appendJSON(nil), reflect.New(t).Interface()) != nil {
			return at, c.node
		}
		if at, found := findMisfit(c.node, at, key, t); found != nil {
			return at, found
		}
	}
	return "", nil
}

func describeType(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "a string, in quotes"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice:
		return "a list"
	case reflect.Map, reflect.Struct:
		return "a map"
	default:
		return "a whole number"
	}
}
