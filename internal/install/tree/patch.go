package tree

import (
	"bytes"
	"encoding/json"
	"reflect"

	"k8s.io/apimachinery/pkg/util/strategicpatch"
)

// Patch is a change to one of Kubernetes' types, written as a value of that type. Unlike a T, it knows
// what was left out and what was set to null. The zero value changes nothing.
type Patch[T any] struct{ json []byte }

// patch is any Patch.
type patch interface{ patched() reflect.Type }

func (*Patch[T]) patched() reflect.Type { return reflect.TypeFor[T]() }

// UnmarshalJSON implements [json.Unmarshaler].
func (p *Patch[T]) UnmarshalJSON(text []byte) error {
	p.json = bytes.Clone(text)
	return json.Unmarshal(text, new(T))
}

// IsSet reports whether the patch was written at all.
func (p *Patch[T]) IsSet() bool { return p.json != nil }

// Value returns what the patch sets.
func (p *Patch[T]) Value() (value T) {
	_ = json.Unmarshal(p.json, &value) // UnmarshalJSON has tried it
	return value
}

// Apply merges the patch into a value as kubectl patch would: maps by key, lists as their type says,
// and null removes.
func (p *Patch[T]) Apply(to *T) error {
	if !p.IsSet() {
		return nil
	}
	// Only a struct can be patched, and T may be a map.
	type holder struct {
		Value T `json:"value"`
	}
	before, err := json.Marshal(holder{*to})
	if err != nil {
		return err
	}
	after, err := strategicpatch.StrategicMergePatch(before, bytes.Join([][]byte{[]byte(`{"value":`), p.json, []byte(`}`)}, nil), holder{})
	if err != nil {
		return err
	}
	var result holder
	err = json.Unmarshal(after, &result)
	*to = result.Value
	return err
}
