package files

import (
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/config/validate"
	"github.com/clewmesh/clew/internal/suggest"
)

// specDecoder fills Istio's protobuf messages. It goes on past a bad field, so that one reading
// reports them all, each with its path.
type specDecoder struct {
	complaints
	// lenient takes what Istio takes in its mesh settings: unknown fields, snake_case and quoted
	// scalars. Its CRDs take none of them.
	lenient bool
	// within has the messages around the one that is being read, outermost first.
	within []protoreflect.MessageDescriptor
}

func (d *specDecoder) expect(n *node, kind nodeKind, path config.Path, want string) bool {
	return d.lenient && n.kind == stringNode && kind < stringNode || d.complaints.expect(n, kind, path, want)
}

func (d *specDecoder) message(n *node, message protoreflect.Message, path config.Path) bool {
	descriptor := message.Descriptor()
	if descriptor.FullName().Parent() == "google.protobuf" {
		return d.wellKnown(n, message, path)
	}
	want := "a map"
	if descriptor.Name() == "StringMatch" {
		want = "a map with exact, prefix or regex"
	}
	if !d.expect(n, mapNode, path, want) {
		return false
	}
	before := len(d.flaws)
	for _, entry := range n.children {
		at := path.Field(entry.key)
		switch field := d.findField(descriptor, entry.key); {
		case field == nil && !d.lenient:
			d.fail(at, "unknown field"+d.hint(entry.key, descriptor))
		case field == nil:
			d.unknown = append(d.unknown, config.Flaw{Field: at, Message: "is passed over: Istio has no such field" + suggest.Hint(entry.key, fieldNames(descriptor))})
		case entry.kind == nullNode:
		case field.ContainingOneof() != nil && message.WhichOneof(field.ContainingOneof()) != nil:
			d.fail(at, "cannot be set together with "+message.WhichOneof(field.ContainingOneof()).JSONName())
		default:
			d.within = append(d.within, descriptor)
			d.field(entry.node, message, field, at)
			d.within = d.within[:len(d.within)-1]
		}
	}
	if !d.lenient && len(d.flaws) == before { // what could not be read would look empty
		d.flaws = append(d.flaws, validate.AsWritten(message.Interface(), n, path)...)
		d.escapeHeads(message.Interface(), path)
	}
	return true
}

// Has implements [validate.Fields].
func (n *node) Has(name string) bool { return n.get(name) != nil }

func (d *specDecoder) findField(message protoreflect.MessageDescriptor, name string) protoreflect.FieldDescriptor {
	// The CRDs keep two old spellings.
	if field := message.Fields().ByJSONName(name); field != nil || !d.lenient && name != "mirror_percent" && name != "jwks_uri" {
		return field
	}
	return message.Fields().ByName(protoreflect.Name(name))
}

func fieldNames(message protoreflect.MessageDescriptor) []string {
	names := make([]string, message.Fields().Len())
	for i := range names {
		names[i] = message.Fields().Get(i).JSONName()
	}
	return names
}

func (d *specDecoder) field(n *node, message protoreflect.Message, field protoreflect.FieldDescriptor, path config.Path) {
	switch {
	case field.IsMap():
		if d.expect(n, mapNode, path, "a map") {
			d.entries(n, message.Mutable(field).Map(), field, path)
		}
	case field.IsList():
		if !d.expect(n, listNode, path, "a list") {
			return
		}
		list := message.Mutable(field).List()
		for i, item := range n.children {
			// A bad item keeps its place, so that the paths of those after it stay true.
			value, _ := d.value(item.node, field, list.NewElement(), path.Index(i))
			list.Append(value)
		}
	default:
		if value, ok := d.value(n, field, message.NewField(field), path); ok {
			message.Set(field, value)
		}
	}
}

func (d *specDecoder) entries(n *node, entries protoreflect.Map, field protoreflect.FieldDescriptor, path config.Path) {
	for _, entry := range n.children {
		if entry.kind == nullNode {
			continue
		}
		key := &node{kind: numberNode, text: entry.key}
		if field.MapKey().Kind() == protoreflect.StringKind {
			key.kind = stringNode
		}
		k, keyOK := d.value(key, field.MapKey(), field.MapKey().Default(), path.Field(entry.key))
		if v, ok := d.value(entry.node, field.MapValue(), entries.NewValue(), path.Field(entry.key)); ok && keyOK {
			entries.Set(k.MapKey(), v)
		}
	}
}

// value reads one value of a field's type. On failure it returns empty.
func (d *specDecoder) value(n *node, field protoreflect.FieldDescriptor, empty protoreflect.Value, path config.Path) (protoreflect.Value, bool) {
	switch field.Kind() {
	case protoreflect.MessageKind:
		return empty, d.message(n, empty.Message(), path)
	case protoreflect.StringKind:
		if d.expect(n, stringNode, path, "a string") {
			return protoreflect.ValueOfString(n.text), true
		}
	case protoreflect.BytesKind:
		if decoded, err := base64.StdEncoding.DecodeString(n.text); err == nil && n.kind == stringNode {
			return protoreflect.ValueOfBytes(decoded), true
		}
		d.fail(path, "must be a string in base64")
	case protoreflect.BoolKind:
		if d.expect(n, boolNode, path, "true or false") {
			return protoreflect.ValueOfBool(n.text == "true"), true
		}
	case protoreflect.EnumKind:
		values := field.Enum().Values()
		if value := values.ByName(protoreflect.Name(n.text)); value != nil {
			return protoreflect.ValueOfEnum(value.Number()), true
		}
		names := make([]string, values.Len())
		for i := range names {
			names[i] = string(values.Get(i).Name())
		}
		d.fail(path, "must be one of "+strings.Join(names, ", ")+", not "+n.describe()+suggest.Hint(n.text, names))
	default:
		if !d.expect(n, numberNode, path, "a number") {
			break
		}
		if value, err := number(n.text, field.Kind()); err == nil {
			return value, true
		}
		d.fail(path, fmt.Sprintf("%.60q is not a whole number within the range of %s", n.text, field.Kind()))
	}
	return empty, false
}

func number(text string, kind protoreflect.Kind) (protoreflect.Value, error) {
	// An API server takes 50.0 and 5e1 for 50.
	if f, err := strconv.ParseFloat(text, 64); err == nil && strings.ContainsAny(text, ".eE") {
		text = strconv.FormatFloat(f, 'f', -1, 64)
	}
	switch kind {
	case protoreflect.DoubleKind:
		f, err := strconv.ParseFloat(text, 64)
		return protoreflect.ValueOfFloat64(f), err
	case protoreflect.FloatKind:
		f, err := strconv.ParseFloat(text, 32)
		return protoreflect.ValueOfFloat32(float32(f)), err
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		u, err := strconv.ParseUint(text, 10, 32)
		return protoreflect.ValueOfUint32(uint32(u)), err
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		u, err := strconv.ParseUint(text, 10, 64)
		return protoreflect.ValueOfUint64(u), err
	case protoreflect.Int32Kind, protoreflect.Sint32Kind, protoreflect.Sfixed32Kind:
		i, err := strconv.ParseInt(text, 10, 32)
		return protoreflect.ValueOfInt32(int32(i)), err
	default:
		i, err := strconv.ParseInt(text, 10, 64)
		return protoreflect.ValueOfInt64(i), err
	}
}

func (d *specDecoder) wellKnown(n *node, message protoreflect.Message, path config.Path) bool {
	descriptor := message.Descriptor()
	switch {
	case descriptor.Name() == "Duration":
		// Istio takes Go's durations, such as 1m30s, which protobuf's JSON does not.
		duration, err := time.ParseDuration(n.text)
		if err != nil || n.kind != stringNode {
			d.fail(path, "must be a duration with a unit, such as 5s or 250ms, not "+n.describe()+durationHint(n.text))
			return false
		}
		proto.Merge(message.Interface(), durationpb.New(duration))
	case descriptor.ParentFile().Path() == "google/protobuf/wrappers.proto":
		before := len(d.flaws)
		d.field(n, message, descriptor.Fields().Get(0), path)
		return len(d.flaws) == before
	default:
		if err := protojson.Unmarshal(n.appendJSON(nil), message.Interface()); err != nil {
			d.fail(path, "cannot be "+n.describe())
			return false
		}
	}
	return true
}
