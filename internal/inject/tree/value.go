// Package tree holds JSON values with their keys in order, and carries a change that was made to a Go
// value over to the text that it was read from, which may say more than the Go type can hold.
package tree

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
)

// maxDepth bounds the nesting of lists and maps.
const maxDepth = 200

// Kind is the type of a value.
type Kind uint8

// The kinds.
const (
	Null Kind = iota
	Bool
	Number
	String
	List
	Map
)

// Value is a JSON value. It is not changed once it is built, so trees may share parts. A nil one
// stands for a value that is absent, and can be asked anything.
type Value struct {
	Kind Kind
	// Text is a string's value, or the JSON of a number or a boolean.
	Text string
	// Entries are a map's, or a list's items with no keys.
	Entries []Entry
}

// Entry is one of a map, or an item of a list.
type Entry struct {
	Key   string
	Value *Value
}

// Is reports whether v is present and of this kind.
func (v *Value) Is(kind Kind) bool { return v != nil && v.Kind == kind }

// Get returns the value that the steps lead to, or nil. A step is a map's key or a list's index.
func (v *Value) Get(steps ...string) *Value {
	for _, step := range steps {
		i := v.find(step)
		if i < 0 {
			return nil
		}
		v = v.Entries[i].Value
	}
	return v
}

func (v *Value) find(key string) int {
	if v.Is(List) {
		if i, err := strconv.Atoi(key); err == nil && i < len(v.Entries) {
			return i
		}
	}
	if !v.Is(Map) {
		return -1
	}
	return slices.IndexFunc(v.Entries, func(e Entry) bool { return e.Key == key })
}

// ByKey returns a map's entries for look-up, and nothing for any other value.
func (v *Value) ByKey() map[string]*Value {
	if !v.Is(Map) {
		return nil
	}
	entries := make(map[string]*Value, len(v.Entries))
	for _, entry := range v.Entries {
		entries[entry.Key] = entry.Value
	}
	return entries
}

// Str returns a string's value, and "" for any other.
func (v *Value) Str() string {
	if !v.Is(String) {
		return ""
	}
	return v.Text
}

// With returns a copy of v that has another value where the steps lead, which must exist.
func (v *Value) With(steps []string, value *Value) *Value {
	if len(steps) == 0 {
		return value
	}
	i := v.find(steps[0])
	changed := &Value{Kind: v.Kind, Entries: slices.Clone(v.Entries)}
	changed.Entries[i].Value = v.Entries[i].Value.With(steps[1:], value)
	return changed
}

// Equal reports whether two values mean the same. The order of keys means nothing.
func (v *Value) Equal(other *Value) bool {
	if v == other {
		return true
	}
	if v == nil || other == nil || v.Kind != other.Kind || v.Text != other.Text || len(v.Entries) != len(other.Entries) {
		return false
	}
	var others map[string]*Value
	for i, entry := range v.Entries {
		twin := other.Entries[i].Value
		if entry.Key != other.Entries[i].Key {
			if others == nil {
				others = other.ByKey()
			}
			twin = others[entry.Key]
		}
		if !entry.Value.Equal(twin) {
			return false
		}
	}
	return true
}

// MarshalJSON implements [json.Marshaler].
func (v *Value) MarshalJSON() ([]byte, error) { return v.AppendJSON(nil), nil }

// AppendJSON appends the value with no spaces.
func (v *Value) AppendJSON(out []byte) []byte {
	brackets := "[]"
	switch v.Kind {
	case Null:
		return append(out, "null"...)
	case Bool, Number:
		return append(out, v.Text...)
	case String:
		return append(out, Quote(v.Text)...)
	case Map:
		brackets = "{}"
	case List:
	}
	out = append(out, brackets[0])
	for i, entry := range v.Entries {
		if i > 0 {
			out = append(out, ',')
		}
		if v.Kind == Map {
			out = append(append(out, Quote(entry.Key)...), ':')
		}
		out = entry.Value.AppendJSON(out)
	}
	return append(out, brackets[1])
}

// Quote returns text as a JSON string.
func Quote(text string) string {
	var quoted bytes.Buffer
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // a string always encodes
	return string(bytes.TrimSuffix(quoted.Bytes(), []byte("\n")))
}

// ParseJSON reads one value.
func ParseJSON(data []byte) (*Value, error) {
	if !json.Valid(data) {
		return nil, errors.New("not valid JSON")
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return parse(decoder, 0)
}

func parse(decoder *json.Decoder, depth int) (*Value, error) {
	token, err := decoder.Token()
	switch token := token.(type) {
	case string:
		return &Value{Kind: String, Text: token}, nil
	case json.Number:
		return &Value{Kind: Number, Text: token.String()}, nil
	case bool:
		return &Value{Kind: Bool, Text: strconv.FormatBool(token)}, nil
	case json.Delim:
		if token == '{' {
			return parseEntries(decoder, Map, depth+1)
		}
		return parseEntries(decoder, List, depth+1)
	}
	return &Value{}, err
}

func parseEntries(decoder *json.Decoder, kind Kind, depth int) (*Value, error) {
	if depth > maxDepth {
		return nil, fmt.Errorf("nested deeper than the limit of %d levels", maxDepth)
	}
	v := &Value{Kind: kind}
	for decoder.More() {
		var entry Entry
		if kind == Map {
			key, err := parse(decoder, depth)
			if err != nil {
				return nil, err
			}
			entry.Key = key.Text
		}
		var err error
		if entry.Value, err = parse(decoder, depth); err != nil {
			return nil, err
		}
		v.Entries = append(v.Entries, entry)
	}
	_, err := decoder.Token()
	return v, err
}
