package tree

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/suggest"
)

// Scalar is a string that may be written as a number or a boolean, as Helm's values may.
type Scalar string

// Choice is a string type that has only some values. The empty string is always one.
type Choice interface{ Choices() []string }

// Check holds a tree against a Go type, after which [json.Unmarshal] can fill that type from it. It
// settles the kinds that were guessed, and drops nulls outside of a [Patch].
//
// A struct lists the fields that are valid but have no effect in the tag of a blank field:
//
//	_ struct{} `ignored:"these names"`
func Check[T any](n *Node, notes *Notes) { CheckType(n, reflect.TypeFor[T](), notes) }

// CheckType is [Check] for a type that is known only at run time.
func CheckType(n *Node, t reflect.Type, notes *Notes) { checker{Notes: notes}.check(n, t, "") }

type checker struct {
	*Notes
	inPatch bool
}

func (c checker) check(n *Node, t reflect.Type, path config.Path) {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch target := reflect.New(t).Interface().(type) {
	case *Node:
		return
	case patch:
		checker{Notes: c.Notes, inPatch: true}.check(n, target.patched(), path)
		return
	case json.Unmarshaler:
		if target.UnmarshalJSON(n.JSON()) != nil {
			c.Failf(n.At, path, "must be %s, not %s", describeType(t), n.describe())
		}
		return
	case *Scalar:
		n.loose = n.loose || n.Kind == Bool || n.Kind == Number
	case Choice:
		if choices := target.Choices(); n.Kind == String && n.Text != "" && !slices.Contains(choices, n.Text) {
			c.Failf(n.At, path, "must be one of %s, not %q%s", strings.Join(choices, ", "), n.Text, suggest.Hint(n.Text, choices))
		}
	}
	switch kind := kindOf(t); {
	case !c.expect(n, kind, path, describeType(t)):
	case kind == Number:
		if _, err := strconv.ParseInt(n.Text, 10, t.Bits()); err != nil {
			c.Failf(n.At, path, "must be a whole number of %d bits, not %s", t.Bits(), n.Text)
		}
	case kind == List:
		for i, item := range n.Items {
			c.check(item, t.Elem(), path.Index(i))
		}
	case t.Kind() == reflect.Map:
		for _, key := range c.keys(n) {
			c.check(n.Entries[key], t.Elem(), path.Field(key))
		}
	case kind == Map:
		c.fields(n, t, path)
	}
}

// expect reports whether n has a kind, once a guess has been corrected.
func (c checker) expect(n *Node, kind Kind, path config.Path, want string) bool {
	if kind == String && n.loose {
		*n = Node{Kind: String, Text: n.Text, At: n.At}
	}
	if n.Kind == kind {
		return true
	}
	hint := ""
	if kind == String && (n.Kind == Number || n.Kind == Bool) {
		hint = "; put it in quotes"
	}
	c.Failf(n.At, path, "must be %s, not %s%s", want, n.describe(), hint)
	return false
}

// keys returns those of a map's keys that have a value.
func (c checker) keys(n *Node) []string {
	if !c.inPatch {
		maps.DeleteFunc(n.Entries, func(_ string, entry *Node) bool { return entry.Kind == Null })
	}
	return slices.DeleteFunc(n.Keys(), func(key string) bool { return n.Entries[key].Kind == Null })
}

func (c checker) fields(n *Node, t reflect.Type, path config.Path) {
	fields := Fields(t)
	for _, key := range c.keys(n) {
		switch entry, at := n.Entries[key], path.Field(key); {
		case fields[key] != nil:
			c.check(entry, fields[key], at)
		case !hasKey(fields, key):
			c.Failf(entry.At, at, "unknown field%s", hintAmong(key, slices.Sorted(maps.Keys(fields))))
		case !entry.IsEmpty():
			c.Ignore(entry.At, at, "")
		}
	}
}

func hasKey(fields map[string]reflect.Type, key string) bool {
	_, ok := fields[key]
	return ok
}

// hintAmong suggests a name that is a slip away or, failing that, has the same letters or starts alike:
// tag for tga, and replicaCount for replicas.
func hintAmong(typed string, names []string) string {
	if hint := suggest.Hint(typed, names); hint != "" {
		return hint
	}
	const enough = 6
	letters := func(name string) string { return string(slices.Sorted(slices.Values([]byte(name)))) }
	for _, name := range names {
		if letters(name) == letters(typed) || len(typed) >= enough && strings.HasPrefix(name, typed[:enough]) {
			return "; did you mean " + strconv.Quote(name) + "?"
		}
	}
	return ""
}

// Fields returns a struct's fields by their names in JSON. Those that are ignored have no type.
func Fields(t reflect.Type) map[string]reflect.Type {
	fields := map[string]reflect.Type{}
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case field.Name == "_":
			for ignored := range strings.FieldsSeq(field.Tag.Get("ignored")) {
				fields[ignored] = nil
			}
		case field.Anonymous && name == "":
			maps.Copy(fields, Fields(field.Type))
		case name != "" && name != "-":
			fields[name] = field.Type
		}
	}
	return fields
}

func kindOf(t reflect.Type) Kind {
	switch t.Kind() {
	case reflect.Bool:
		return Bool
	case reflect.String:
		return String
	case reflect.Slice:
		if t.Elem().Kind() == reflect.Uint8 {
			return String // in base64
		}
		return List
	case reflect.Map, reflect.Struct:
		return Map
	default:
		return Number
	}
}

func describeType(t reflect.Type) string {
	switch t {
	case reflect.TypeFor[resource.Quantity]():
		return "a quantity such as 100m or 64Mi"
	case reflect.TypeFor[intstr.IntOrString]():
		return "a whole number or a string"
	}
	return [...]string{Bool: "true or false", Number: "a whole number", String: "a string", List: "a list", Map: "a map"}[kindOf(t)]
}
