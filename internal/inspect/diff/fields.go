package diff

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/clewmesh/clew/internal/config"
)

// fieldsBetween returns the innermost fields in which two versions of an object differ. It reports false
// for a kind of which only a digest is kept, such as a Deployment.
func fieldsBetween(before, after config.Object) ([]config.Path, bool) {
	switch kind := after.Metadata().Kind; {
	case kind == config.KindMeshConfig:
		return differingFields(before.Message().ProtoReflect(), after.Message().ProtoReflect(), ""), true
	case after.Message() != nil:
		return differingFields(before.Message().ProtoReflect(), after.Message().ProtoReflect(), config.Spec), true
	case kind.IsGatewayAPIOrIngress():
		return differingValues(treeOf(before), treeOf(after), config.Spec), true
	}
	return nil, false
}

func treeOf(object config.Object) *structpb.Value {
	tree := new(structpb.Value)
	text, _ := object.SpecJSON() // it was read from JSON
	_ = tree.UnmarshalJSON(text)
	return tree
}

// differingValues does not look into what one side lacks, which is nil.
func differingValues(a, b *structpb.Value, path config.Path) (found []config.Path) {
	switch {
	case a.GetStructValue() != nil && b.GetStructValue() != nil:
		x, y := a.GetStructValue().Fields, b.GetStructValue().Fields
		for _, name := range slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(x)), maps.Keys(y))))) {
			found = append(found, differingValues(x[name], y[name], path.Field(name))...)
		}
	case a.GetListValue() != nil && b.GetListValue() != nil:
		x, y := a.GetListValue().Values, b.GetListValue().Values
		for i := range max(len(x), len(y)) {
			if i >= min(len(x), len(y)) {
				found = append(found, path.Index(i))
			} else {
				found = append(found, differingValues(x[i], y[i], path.Index(i))...)
			}
		}
	case !proto.Equal(a, b):
		return []config.Path{path}
	}
	return found
}

// differingFields is for messages. It does not look into maps, nor into items that one side lacks.
func differingFields(a, b protoreflect.Message, path config.Path) (found []config.Path) {
	for i, fields := 0, a.Descriptor().Fields(); i < fields.Len(); i++ {
		field := fields.Get(i)
		within := func(x, y protoreflect.Value, at config.Path) []config.Path {
			if !field.IsMap() && field.Message() != nil && field.Message().FullName().Parent() != "google.protobuf" {
				if inner := differingFields(x.Message(), y.Message(), at); len(inner) > 0 {
					return inner
				}
			}
			return []config.Path{at}
		}
		switch at, x, y := path.Field(field.JSONName()), a.Get(field), b.Get(field); {
		case a.Has(field) == b.Has(field) && x.Equal(y):
		case field.IsList():
			for n := range max(x.List().Len(), y.List().Len()) {
				if n >= min(x.List().Len(), y.List().Len()) {
					found = append(found, at.Index(n))
				} else if !x.List().Get(n).Equal(y.List().Get(n)) {
					found = append(found, within(x.List().Get(n), y.List().Get(n), at.Index(n))...)
				}
			}
		default:
			found = append(found, within(x, y, at)...)
		}
	}
	return found
}
