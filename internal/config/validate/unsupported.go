package validate

import (
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/clewmesh/clew/internal/config"
)

// support says how far Clew acts on some of Istio's messages. Any field that is set and that no part
// lists is reported, so that a field which Istio adds is never silently ignored.
type support struct {
	// fields has, for each message, those that Clew acts on.
	fields map[protoreflect.Name]string
	// consequences says what Clew does instead, for a "Message.field" or a "Message.field=VALUE" that
	// is not just left out.
	consequences map[string]string
	// values finds small languages inside strings, which descriptors cannot show. It may be nil.
	values func(proto.Message, config.Path) []config.Flaw
}

var (
	parts = []support{
		meshSupport, routeSupport, destinationSupport, carriageSupport, gatewaySupport, securitySupport, targetSupport,
		telemetrySupport, metricsSupport, logSupport, tracingSupport,
	}

	actedOn, consequences = gather(parts)
	actedOnNames          = splitNames(actedOn)
)

func gather(parts []support) (fields map[protoreflect.Name]string, consequences map[string]string) {
	fields, consequences = map[protoreflect.Name]string{}, map[string]string{}
	for _, part := range parts {
		for message, names := range part.fields {
			fields[message] += " " + names
		}
		maps.Copy(consequences, part.consequences)
	}
	return fields, consequences
}

func splitNames(fields map[protoreflect.Name]string) map[protoreflect.Name][]string {
	split := map[protoreflect.Name][]string{}
	for message, names := range fields {
		split[message] = strings.Fields(names)
	}
	return split
}

// ActedOn returns the names of those of a message's fields that Clew acts on.
func ActedOn(message proto.Message) []string {
	return slices.Clone(actedOnNames[message.ProtoReflect().Descriptor().Name()])
}

// Unsupported returns the parts of a valid object that Clew does not act on.
func Unsupported(object config.Object) []config.Flaw {
	if _, ok := object.(*config.Extension); ok {
		return []config.Flaw{{Message: "Clew does not act on this kind"}}
	}
	message := object.Message()
	if message == nil {
		return unsupportedApplied(object)
	}
	root := config.Spec
	if object.Metadata().Kind == config.KindMeshConfig {
		root = ""
	}
	return slices.Concat(unsupportedFields(message.ProtoReflect(), root), object.Metadata().Unknown, unusableRateLimit(object.Metadata()))
}

func unsupportedFields(message protoreflect.Message, path config.Path) (flaws []config.Flaw) {
	descriptor := message.Descriptor()
	if descriptor.FullName().Parent() == "google.protobuf" {
		return nil
	}
	for _, part := range parts {
		if part.values != nil {
			flaws = append(flaws, part.values(message.Interface(), path)...)
		}
	}
	supported := actedOnNames[descriptor.Name()]
	for field, value := range message.Range {
		isSupported := slices.Contains(supported, field.JSONName())
		if isSupported && field.Message() == nil && field.Enum() == nil {
			continue // most fields, which then need no path
		}
		at, name := path.Field(field.JSONName()), string(descriptor.Name())+"."+field.JSONName()
		switch {
		case !isSupported:
			flaws = append(flaws, unsupported(at, "this field", consequences[name]))
		case field.IsMap():
			if field.MapValue().Message() != nil {
				for key, entry := range value.Map().Range {
					flaws = append(flaws, unsupportedFields(entry.Message(), at.Field(key.String()))...)
				}
			}
		case field.IsList():
			for i := 0; field.Message() != nil && i < value.List().Len(); i++ {
				flaws = append(flaws, unsupportedFields(value.List().Get(i).Message(), at.Index(i))...)
			}
		case field.Message() != nil:
			flaws = append(flaws, unsupportedFields(value.Message(), at)...)
		case field.Enum() != nil:
			if choice := field.Enum().Values().ByNumber(value.Enum()); choice != nil && consequences[name+"="+string(choice.Name())] != "" {
				flaws = append(flaws, unsupported(at, string(choice.Name()), consequences[name+"="+string(choice.Name())]))
			}
		}
	}
	return flaws
}

func unsupported(path config.Path, what, consequence string) config.Flaw {
	message := "Clew does not act on " + what
	if consequence != "" {
		message += ": " + consequence
	}
	return config.Flaw{Field: path, Message: message}
}
