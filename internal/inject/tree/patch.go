package tree

import "strings"

// Operation is a step of a JSON patch, as in RFC 6902.
type Operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value *Value `json:"value,omitempty"`
}

// Patch returns the steps that turn one value into another. A list that differs is replaced whole.
func Patch(from, to *Value) []Operation { return appendPatch(nil, "", from, to) }

var pointerEscaper = strings.NewReplacer("~", "~0", "/", "~1")

func appendPatch(patch []Operation, pointer string, from, to *Value) []Operation {
	switch {
	case from.Equal(to):
		return patch
	case to == nil:
		return append(patch, Operation{Op: "remove", Path: pointer})
	case !from.Is(Map) || !to.Is(Map):
		// Adding a key that exists replaces its value, even a null.
		return append(patch, Operation{Op: "add", Path: pointer, Value: to})
	}
	was, is := from.ByKey(), to.ByKey()
	for _, entry := range from.Entries {
		patch = appendPatch(patch, pointer+"/"+pointerEscaper.Replace(entry.Key), entry.Value, is[entry.Key])
	}
	for _, entry := range to.Entries {
		if was[entry.Key] == nil {
			patch = appendPatch(patch, pointer+"/"+pointerEscaper.Replace(entry.Key), nil, entry.Value)
		}
	}
	return patch
}
