package chart

import (
	"errors"
	"reflect"
	"slices"
	"strconv"

	"github.com/clewmesh/clew/internal/install/operator"
	"github.com/clewmesh/clew/internal/install/tree"
)

// addSchema lets Helm refuse the names and types that clew install would, and the templates find what has no effect.
func (c contents) addSchema() error {
	values := reflect.TypeFor[operator.Values]()
	schema := tree.SchemaOf(values)
	schema.Types, schema.Properties["meshConfig"].Types = []string{"object"}, []string{"object", "null"}
	// A chart that includes this one hands down its own globals.
	schema.Properties["global"].Open = nil
	schema.Properties["profile"] = tree.SchemaOf(reflect.TypeFor[profile]())
	// Istio's chart istiod has the control plane's values at the top.
	for name, field := range schema.Properties["pilot"].Properties {
		if schema.Properties[name] == nil {
			schema.Properties[name] = field
		}
	}
	return errors.Join(addJSON(c, "values.schema.json", schema), addJSON(c, "effective.json", effective(values)))
}

type profile string

// Choices implements [tree.Choice].
func (profile) Choices() []string { return operator.Profiles() }

// isGroup tells a group of values from a value that is one of Kubernetes' types.
func isGroup(t reflect.Type) bool {
	return t != nil && t.Kind() == reflect.Struct && slices.Contains([]string{"", reflect.TypeFor[operator.Values]().PkgPath()}, t.PkgPath())
}

// effective returns the values that Clew acts on: a map for each group, and true for each value.
func effective(group reflect.Type) *tree.Node {
	all := tree.NewMap()
	for name, field := range tree.Fields(group) {
		if isGroup(field) {
			all.Entries[name] = effective(field)
		} else if field != nil {
			all.Entries[name] = boolean(true)
		}
	}
	return all
}

func boolean(value bool) *tree.Node {
	return &tree.Node{Kind: tree.Bool, Text: strconv.FormatBool(value)}
}

// addProfiles writes each profile as the values that it amounts to.
func (c contents) addProfiles() error {
	for _, name := range operator.Profiles() {
		choices, err := operator.Choices{}.WithAssignments([]string{"profile=" + name})
		if err != nil {
			return err
		}
		settings, err := choices.Settle("")
		if err != nil {
			return err
		}
		values, gateways := tree.NewMap(), tree.NewMap()
		for _, direction := range []operator.Direction{operator.Ingress, operator.Egress} {
			on := slices.ContainsFunc(settings.Gateways, func(g operator.EnabledGateway) bool { return g.Direction == direction })
			gateways.Entries[direction.DefaultName()] = &tree.Node{Kind: tree.Map, Entries: map[string]*tree.Node{"enabled": boolean(on)}}
		}
		values.Entries["gateways"], values.Entries["meshConfig"] = gateways, settings.MeshTree
		if own := settings.Source.Get("values"); own != nil {
			values.Merge(own)
		}
		if err := addJSON(c, "profiles/"+name+".json", values); err != nil {
			return err
		}
	}
	return nil
}
