package tree

import (
	"encoding/json"
	"reflect"
)

// Schema is the part of JSON Schema that can say what [Check] does. The zero value takes anything.
type Schema struct {
	Types      []string           `json:"type,omitempty"`
	Enum       []*string          `json:"enum,omitempty"`
	Items      *Schema            `json:"items,omitempty"`
	Properties map[string]*Schema `json:"properties,omitempty"`
	// Entries judges a map's values by a pattern for their keys.
	Entries map[string]*Schema `json:"patternProperties,omitempty"`
	// Open, if it is false, refuses what is not among Properties.
	Open *bool `json:"additionalProperties,omitempty"`
}

// SchemaOf returns the schema of the trees that fit a type. Any value in them may be null.
func SchemaOf(t reflect.Type) *Schema {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch target := reflect.New(t).Interface().(type) {
	case *Node:
		return &Schema{}
	case patch:
		return SchemaOf(target.patched())
	case json.Unmarshaler: // a quantity, or a number that may be a percentage
		return orNull("string", "number")
	case *Scalar:
		return orNull("string", "number", "boolean")
	case Choice:
		schema := &Schema{Enum: []*string{nil, new("")}}
		for _, choice := range target.Choices() {
			schema.Enum = append(schema.Enum, &choice)
		}
		return schema
	}
	schema := orNull([...]string{Bool: "boolean", Number: "integer", String: "string", List: "array", Map: "object"}[kindOf(t)])
	switch {
	case kindOf(t) == List:
		schema.Items = SchemaOf(t.Elem())
	case t.Kind() == reflect.Map:
		schema.Entries = map[string]*Schema{".*": SchemaOf(t.Elem())}
	case t.Kind() == reflect.Struct:
		schema.Properties, schema.Open = map[string]*Schema{}, new(false)
		for name, field := range Fields(t) {
			if schema.Properties[name] = new(Schema); field != nil {
				schema.Properties[name] = SchemaOf(field)
			}
		}
	}
	return schema
}

func orNull(types ...string) *Schema { return &Schema{Types: append(types, "null")} }
