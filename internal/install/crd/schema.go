package crd

import (
	"math"
	"slices"
	"strconv"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	meta "istio.io/api/meta/v1alpha1"
	apiextensions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

// schema gives structure only: fields, their types, and the names of enums. What values make sense
// together is for package validate to say.
type schema = apiextensions.JSONSchemaProps

// oldSpellings are the fields that Istio also takes by their names in the protobuf.
var oldSpellings = []protoreflect.Name{"mirror_percent", "jwks_uri"}

func resourceSchema(spec proto.Message) *schema {
	status := messageSchema((&meta.IstioStatus{}).ProtoReflect().Descriptor(), nil)
	status.XPreserveUnknownFields = new(true) // other controllers write here too
	return &schema{Type: "object", Properties: map[string]schema{
		"spec":   messageSchema(spec.ProtoReflect().Descriptor(), nil),
		"status": status,
	}}
}

// messageSchema describes a message that lies inside those of within.
func messageSchema(message protoreflect.MessageDescriptor, within []protoreflect.FullName) schema {
	if message.FullName().Parent() == "google.protobuf" {
		return wellKnownSchema(message)
	}
	if slices.Contains(within, message.FullName()) {
		return schema{Type: "object", XPreserveUnknownFields: new(true)} // a schema cannot refer to itself
	}
	within = append(within, message.FullName())
	object := schema{Type: "object", Properties: map[string]schema{}}
	for i := range message.Fields().Len() {
		field := message.Fields().Get(i)
		property := fieldSchema(field, within)
		object.Properties[field.JSONName()] = property
		if slices.Contains(oldSpellings, field.Name()) {
			object.Properties[string(field.Name())] = property
		}
	}
	return object
}

func fieldSchema(field protoreflect.FieldDescriptor, within []protoreflect.FullName) schema {
	switch {
	case field.IsMap():
		values := valueSchema(field.MapValue(), within)
		return schema{Type: "object", AdditionalProperties: &apiextensions.JSONSchemaPropsOrBool{Allows: true, Schema: &values}}
	case field.IsList():
		items := valueSchema(field, within)
		return schema{Type: "array", Items: &apiextensions.JSONSchemaPropsOrArray{Schema: &items}}
	case field.Name() == "observed_generation":
		return schema{XIntOrString: true} // protobuf's JSON, which Istio writes, quotes an int64
	}
	return valueSchema(field, within)
}

func valueSchema(field protoreflect.FieldDescriptor, within []protoreflect.FullName) schema {
	switch field.Kind() {
	case protoreflect.MessageKind:
		return messageSchema(field.Message(), within)
	case protoreflect.EnumKind:
		enum := schema{Type: "string"}
		for i := range field.Enum().Values().Len() {
			name := string(field.Enum().Values().Get(i).Name())
			enum.Enum = append(enum.Enum, apiextensions.JSON{Raw: []byte(strconv.Quote(name))})
		}
		return enum
	case protoreflect.StringKind:
		return schema{Type: "string"}
	case protoreflect.BytesKind:
		return schema{Type: "string", Format: "byte"}
	case protoreflect.BoolKind:
		return schema{Type: "boolean"}
	case protoreflect.DoubleKind, protoreflect.FloatKind:
		return schema{Type: "number", Format: "double"}
	case protoreflect.Int32Kind, protoreflect.Sint32Kind, protoreflect.Sfixed32Kind:
		return schema{Type: "integer", Format: "int32"}
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		return schema{Type: "integer", Minimum: new(0.0), Maximum: new(float64(math.MaxUint32))}
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		return schema{Type: "integer", Minimum: new(0.0)}
	default:
		return schema{Type: "integer", Format: "int64"}
	}
}

// durationPattern is what time.ParseDuration takes.
const durationPattern = `^[-+]?(0|(([0-9]+\.?[0-9]*|\.[0-9]+)(ns|us|µs|μs|ms|s|m|h))+)$`

func wellKnownSchema(message protoreflect.MessageDescriptor) schema {
	switch message.Name() {
	case "Duration":
		return schema{Type: "string", Pattern: durationPattern}
	case "Timestamp":
		return schema{Type: "string", Format: "date-time"}
	case "Value":
		return schema{XPreserveUnknownFields: new(true)}
	}
	if message.ParentFile().Path() == "google/protobuf/wrappers.proto" {
		wrapped := valueSchema(message.Fields().Get(0), nil)
		wrapped.Nullable = true
		return wrapped
	}
	return schema{Type: "object", XPreserveUnknownFields: new(true)}
}
