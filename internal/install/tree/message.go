package tree

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/config/files"
)

// DecodeMessage is [Check] and the decoding for a protobuf message at a path. It reads as the control
// plane will, but refuses the unknown fields that the control plane passes over.
func DecodeMessage(n *Node, message proto.Message, path config.Path, notes *Notes) {
	var own Notes
	checker{Notes: &own}.message(n, message.ProtoReflect().Descriptor(), path)
	failed := map[config.Path]bool{}
	for _, note := range own.Errors {
		failed[note.Field] = true
	}
	for _, flaw := range files.DecodeSettings(n.JSON(), message) {
		if field := Below(path, flaw.Field); !failed[field] {
			own.Failf(n.Position(flaw.Field), field, "%s", flaw.Message)
		}
	}
	notes.Errors = append(notes.Errors, own.Errors...)
}

// Below joins two paths.
func Below(outer, inner config.Path) config.Path {
	if outer == "" || inner == "" || inner[0] == '[' {
		return outer + inner
	}
	return outer + "." + inner
}

func (c checker) message(n *Node, message protoreflect.MessageDescriptor, path config.Path) {
	fields := message.Fields()
	if message.FullName().Parent() == "google.protobuf" {
		if message.ParentFile().Path() == "google/protobuf/wrappers.proto" {
			c.value(n, fields.Get(0), path)
		}
		return
	}
	for _, key := range c.keys(n) {
		entry, at := n.Entries[key], path.Field(key)
		field := fields.ByJSONName(key)
		if field == nil {
			field = fields.ByTextName(key)
		}
		switch {
		case field == nil:
			names := make([]string, fields.Len())
			for i := range names {
				names[i] = fields.Get(i).JSONName()
			}
			c.Failf(entry.At, at, "unknown field%s", hintAmong(key, names))
		case field.IsMap():
			for _, name := range c.keys(entry) {
				c.value(entry.Entries[name], field.MapValue(), at.Field(name))
			}
		case field.IsList():
			for i, item := range entry.Items {
				c.value(item, field, at.Index(i))
			}
		default:
			c.value(entry, field, at)
		}
	}
}

func (c checker) value(n *Node, field protoreflect.FieldDescriptor, path config.Path) {
	switch field.Kind() {
	case protoreflect.MessageKind:
		c.message(n, field.Message(), path)
	case protoreflect.StringKind:
		c.expect(n, String, path, "a string")
	case protoreflect.BoolKind:
		if !n.is("true") && !n.is("false") { // in quotes or not
			c.expect(n, Bool, path, "true or false")
		}
	default:
	}
}
