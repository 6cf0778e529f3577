package files

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/clewmesh/clew/internal/suggest"
)

// hint says what may have been meant by a name that a message lacks: another spelling, or other indentation.
func (d *specDecoder) hint(name string, message protoreflect.MessageDescriptor) string {
	fields := message.Fields()
	if field := fields.ByName(protoreflect.Name(name)); field != nil {
		return fmt.Sprintf("; did you mean %q?", field.JSONName())
	}
	if hint := suggest.Hint(name, fieldNames(message)); hint != "" {
		return hint
	}
	var holders []string
	for i := range fields.Len() {
		if field := fields.Get(i); !field.IsMap() && field.Message() != nil && field.Message().Fields().ByJSONName(name) != nil && field.Message().FullName().Parent() != "google.protobuf" {
			holders = append(holders, field.JSONName())
		}
	}
	// Of the two slips, a field that is indented too far is the more common.
	for i, outer := range slices.Backward(d.within) {
		if levels := len(d.within) - i; levels <= 2 && outer.Fields().ByJSONName(name) != nil {
			return belongsOutside(levels)
		}
	}
	return belongsUnder(holders)
}

// hint is the same for a name that a struct lacks.
func (d *structDecoder) hint(name string, fields structFields) string {
	names := slices.Sorted(maps.Keys(fields))
	if hint := suggest.Hint(name, names); hint != "" {
		return hint
	}
	for i, outer := range slices.Backward(d.within) {
		if _, found := outer[name]; found && len(d.within)-i <= 2 {
			return belongsOutside(len(d.within) - i)
		}
	}
	return belongsUnder(slices.DeleteFunc(names, func(holder string) bool { return !holds(fields[holder].Type, name) }))
}

// holds reports whether t is a struct with the field, or leads to one.
func holds(t reflect.Type, name string) bool {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	return t.Kind() == reflect.Struct && fieldsOf(t)[name].Type != nil
}

func belongsOutside(levels int) string {
	return "; it belongs " + [...]string{1: "one level", 2: "two levels"}[levels] + " further out"
}

func belongsUnder(holders []string) string {
	if len(holders) == 0 {
		return ""
	}
	return "; it belongs under " + strings.Join(holders, " or ")
}

// durationHint says how to write a duration that is in days.
func durationHint(text string) string {
	if count, inDays := strings.CutSuffix(text, "d"); inDays {
		if days, err := strconv.ParseUint(count, 10, 16); err == nil {
			return fmt.Sprintf("; the largest unit is h, so write %dh", 24*days)
		}
	}
	return ""
}
