package files

import (
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
	"sync"

	"github.com/clewmesh/clew/internal/config"
)

// structDecoder fills Go types by their JSON tags, as strictly as an API server reads them. Unlike
// encoding/json, it tells upper from lower case, and goes on past a bad field.
type structDecoder struct {
	complaints
	// passesUnknown is for an object that a cluster has stored, whose CRDs may be newer than Clew.
	passesUnknown bool
	// within has the structs around the one that is being read, outermost first.
	within []structFields
}

// structFields has a struct's fields by their names in JSON, with those of the structs that it embeds.
type structFields map[string]reflect.StructField

// knownFields caches the structFields of each reflect.Type.
var knownFields sync.Map

func fieldsOf(t reflect.Type) structFields {
	if known, ok := knownFields.Load(t); ok {
		return known.(structFields)
	}
	fields := structFields{}
	for _, field := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			fields[name] = field
		}
	}
	knownFields.Store(t, fields)
	return fields
}

func (d *structDecoder) value(n *node, into reflect.Value, path config.Path) {
	switch into.Kind() {
	case reflect.Pointer:
		into.Set(reflect.New(into.Type().Elem()))
		d.value(n, into.Elem(), path)
	case reflect.Struct:
		if d.expect(n, mapNode, path, "a map") {
			d.fields(n, into, path)
		}
	case reflect.Map:
		if d.expect(n, mapNode, path, "a map") {
			d.entries(n, into, path)
		}
	case reflect.Slice:
		if d.expect(n, listNode, path, "a list") {
			into.Set(reflect.MakeSlice(into.Type(), len(n.children), len(n.children)))
			for i, item := range n.children {
				d.value(item.node, into.Index(i), path.Index(i))
			}
		}
	case reflect.String:
		if d.expect(n, stringNode, path, describeString(into.Type())) {
			into.SetString(n.text)
		}
	case reflect.Bool:
		if d.expect(n, boolNode, path, "true or false") {
			into.SetBool(n.text == "true")
		}
	default:
		if d.expect(n, numberNode, path, "a number") {
			d.integer(n, into, path)
		}
	}
}

// describeString keeps `timeout: 5` from the advice to put it in quotes, which would not mend it.
func describeString(t reflect.Type) string {
	if t.Name() == "Duration" {
		return "a duration with a unit, such as 5s or 250ms"
	}
	return "a string"
}

func (d *structDecoder) integer(n *node, into reflect.Value, path config.Path) {
	number, err := strconv.ParseInt(n.text, 10, 64)
	switch {
	case err != nil || into.CanInt() && into.OverflowInt(number):
		d.fail(path, fmt.Sprintf("%.60q is not a whole number within the range of %s", n.text, into.Kind()))
	case into.CanInt():
		into.SetInt(number)
	default:
		// The one unsigned field, an external authorizer's maxSize, has no bounds in its CRD.
		into.SetUint(uint64(min(max(number, 0), math.MaxUint16)))
	}
}

func (d *structDecoder) fields(n *node, into reflect.Value, path config.Path) {
	fields := fieldsOf(into.Type())
	for _, entry := range n.children {
		switch field, known := fields[entry.key]; {
		case !known && d.passesUnknown:
			d.unknown = append(d.unknown, config.Flaw{Field: path.Field(entry.key), Message: "Clew does not know this field, and does not act on it"})
		case !known:
			d.fail(path.Field(entry.key), "unknown field"+d.hint(entry.key, fields))
		case entry.kind != nullNode:
			d.within = append(d.within, fields)
			d.value(entry.node, into.FieldByIndex(field.Index), path.Field(entry.key))
			d.within = d.within[:len(d.within)-1]
		}
	}
}

func (d *structDecoder) entries(n *node, into reflect.Value, path config.Path) {
	into.Set(reflect.MakeMapWithSize(into.Type(), len(n.children)))
	for _, entry := range n.children {
		if entry.kind != nullNode {
			value := reflect.New(into.Type().Elem()).Elem()
			d.value(entry.node, value, path.Field(entry.key))
			into.SetMapIndex(reflect.ValueOf(entry.key).Convert(into.Type().Key()), value)
		}
	}
}
