package manifest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/install/operator"
	"github.com/clewmesh/clew/internal/install/tree"
	"github.com/clewmesh/clew/internal/suggest"
)

// overlay applies a component's overlays to its objects. aliases gives Clew's names for Istio's.
func (b *builder) overlay(objects []Object, component config.Path, overlays []operator.Overlay, aliases map[string]string) {
	for i, overlay := range overlays {
		path, name := component.Field("k8s").Field("overlays").Index(i), cmp.Or(aliases[overlay.Name], overlay.Name)
		target := slices.IndexFunc(objects, func(o Object) bool { return RefOf(o).Kind.Kind == overlay.Kind && o.GetName() == name })
		if target < 0 {
			var names []string
			for _, object := range objects {
				names = append(names, RefOf(object).Kind.Kind+" "+object.GetName())
			}
			b.ignore(path, fmt.Sprintf("this component has no %s %s%s", overlay.Kind, overlay.Name, suggest.Hint(overlay.Kind+" "+name, names)))
			continue
		}
		for j, patch := range overlay.Patches {
			objects[target].Typed = b.patch(objects[target].Typed, patch.Path, path.Field("patches").Index(j))
		}
	}
}

// patch returns the object as the patch at a path changes it, or unchanged if that is a bad one.
func (b *builder) patch(object Typed, target string, at config.Path) Typed {
	path, err := tree.ParsePath(target)
	if err != nil {
		b.check(at.Field("path"), err)
		return object
	}
	fields, err := toTree(object)
	if err == nil {
		err = fields.Patch(path, b.Source.Get(at.Field("value")))
	}
	if err != nil {
		b.failf(at.Field("path"), "in %s, %v", RefOf(object), err)
		return object
	}
	var notes tree.Notes
	tree.CheckType(fields, reflect.TypeOf(object), &notes)
	for _, note := range notes.Errors {
		b.failf(at, "in %s, %s: %s", RefOf(object), note.Field, note.Message)
	}
	if len(notes.Errors) > 0 {
		return object
	}
	patched := reflect.New(reflect.TypeOf(object).Elem()).Interface().(Typed)
	if err := json.Unmarshal(fields.JSON(), patched); err != nil {
		b.check(at, err)
		return object
	}
	if RefOf(patched) != RefOf(object) {
		b.failf(at, "an overlay cannot change the kind, the namespace or the name of %s", RefOf(object))
		return object
	}
	return patched
}

func toTree(object Typed) (*tree.Node, error) {
	text, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	return tree.Parse(text, nil)
}
