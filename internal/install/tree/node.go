// Package tree holds settings between their reading and their typing, while files, --set flags and
// overlays are laid over each other. Every value remembers where it was written.
package tree

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/config/files"
)

// Kind is one of JSON's types.
type Kind uint8

// The kinds of node.
const (
	Null Kind = iota
	Bool
	Number
	String
	List
	Map
)

// Node is a JSON value.
type Node struct {
	Kind Kind
	// Text is a string's value, the JSON of another scalar, or what was typed for a loose node.
	Text    string
	Items   []*Node
	Entries map[string]*Node
	At      config.Position

	// loose says that Kind is a guess: the node becomes the string Text where a string belongs.
	loose bool
}

// NewMap returns an empty map.
func NewMap() *Node { return &Node{Kind: Map, Entries: map[string]*Node{}} }

// Parse reads JSON. source, which may be nil, says where its parts were written.
func Parse(text []byte, source config.Source) (*Node, error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var value any
	if err := decoder.Decode(&value); err != nil {
		return nil, err
	}
	return convert(value, "", source), nil
}

func convert(value any, path config.Path, source config.Source) *Node {
	n := &Node{}
	switch value := value.(type) {
	case bool:
		n.Kind, n.Text = Bool, strconv.FormatBool(value)
	case json.Number:
		n.Kind, n.Text = Number, value.String()
	case string:
		n.Kind, n.Text = String, value
	case []any:
		n.Kind = List
		for i, item := range value {
			n.Items = append(n.Items, convert(item, path.Index(i), source))
		}
	case map[string]any:
		n = NewMap()
		for key, entry := range value {
			n.Entries[key] = convert(entry, path.Field(key), source)
		}
	}
	if source != nil {
		n.At = source.Position(path)
	}
	return n
}

// Guess reads a value that was typed on a command line, where no quotes tell 1.20 the number from
// 1.20 the tag. [Check] settles it by the field that it lands in.
func Guess(text string, at config.Position) *Node {
	switch {
	case text == "null":
		return &Node{At: at}
	case text == "true" || text == "false":
		return &Node{Kind: Bool, Text: text, At: at, loose: true}
	case strings.Trim(text, "-.0123456789") == "" && json.Valid([]byte(text)):
		return &Node{Kind: Number, Text: text, At: at, loose: true}
	case strings.HasPrefix(text, "[") || strings.HasPrefix(text, "{"):
		return guessStructure(text, at)
	}
	return &Node{Kind: String, Text: text, At: at}
}

// guessStructure returns the list or map that text spells in YAML, or else the string.
func guessStructure(text string, at config.Position) *Node {
	if documents, err := files.ParsePlain("", []byte(text)); err == nil && len(documents) == 1 {
		if n, err := Parse(documents[0].JSON, everywhere(at)); err == nil && n.Kind >= List {
			n.Text, n.loose = text, true
			return n
		}
	}
	return &Node{Kind: String, Text: text, At: at}
}

// everywhere is the source of a value whose parts all have one position.
type everywhere config.Position

func (e everywhere) Position(config.Path) config.Position { return config.Position(e) }

// MarshalJSON implements [json.Marshaler]. Keys are sorted.
func (n *Node) MarshalJSON() ([]byte, error) { return n.JSON(), nil }

// JSON returns the value as JSON, with sorted keys.
func (n *Node) JSON() []byte { return n.appendJSON(nil) }

func (n *Node) appendJSON(out []byte) []byte {
	switch n.Kind {
	case Null:
		return append(out, "null"...)
	case String:
		return appendString(out, n.Text)
	case List:
		out = append(out, '[')
		for _, item := range n.Items {
			out = append(item.appendJSON(out), ',')
		}
		return append(bytes.TrimSuffix(out, []byte(",")), ']')
	case Map:
		out = append(out, '{')
		for _, key := range n.Keys() {
			out = append(n.Entries[key].appendJSON(append(appendString(out, key), ':')), ',')
		}
		return append(bytes.TrimSuffix(out, []byte(",")), '}')
	default:
		return append(out, n.Text...)
	}
}

func appendString(out []byte, text string) []byte {
	quoted, _ := json.Marshal(text) // a string always encodes
	return append(out, quoted...)
}

// Keys returns a map's keys, sorted.
func (n *Node) Keys() []string { return slices.Sorted(maps.Keys(n.Entries)) }

// Get returns the value at a path, or nil. n may be nil.
func (n *Node) Get(path config.Path) *Node {
	found, exact := n.nearest(path)
	if !exact {
		return nil
	}
	return found
}

// Position implements [config.Source].
func (n *Node) Position(path config.Path) config.Position {
	found, _ := n.nearest(path)
	return found.At
}

func (n *Node) nearest(path config.Path) (found *Node, exact bool) {
	if n == nil {
		return nil, false
	}
	for step := range path.Steps() {
		next := n.Entries[step]
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(n.Items) {
			next = n.Items[i]
		}
		if next == nil {
			return n, false
		}
		n = next
	}
	return n, true
}

// Clone returns a copy that shares nothing with n.
func (n *Node) Clone() *Node {
	clone := *n
	clone.Items, clone.Entries = slices.Clone(n.Items), maps.Clone(n.Entries)
	for i, item := range clone.Items {
		clone.Items[i] = item.Clone()
	}
	for key, entry := range clone.Entries {
		clone.Entries[key] = entry.Clone()
	}
	return &clone
}

// Merge lays a copy of another value over n. Maps merge by key; all else, lists too, is replaced.
func (n *Node) Merge(over *Node) {
	if n.Kind != Map || over.Kind != Map {
		*n = *over.Clone()
		return
	}
	n.At = over.At
	for key, entry := range over.Entries {
		if n.Entries[key] == nil {
			n.Entries[key] = &Node{}
		}
		n.Entries[key].Merge(entry)
	}
}

// IsEmpty reports whether the value says nothing: null, "", or a list or map of only such.
func (n *Node) IsEmpty() bool {
	says := func(n *Node) bool { return !n.IsEmpty() }
	if n.Kind >= List {
		return !slices.ContainsFunc(n.Items, says) && !slices.ContainsFunc(slices.Collect(maps.Values(n.Entries)), says)
	}
	return n.Text == ""
}

// describe names the value for a message.
func (n *Node) describe() string {
	switch n.Kind {
	case Null:
		return "nothing"
	case Bool:
		return "the boolean " + n.Text
	case Number:
		return "the number " + n.Text
	case String:
		return fmt.Sprintf("the string %.60q", n.Text)
	case List:
		return "a list"
	default:
		return "a map"
	}
}

// UnmarshalJSON implements [json.Unmarshaler]. The node has no position.
func (n *Node) UnmarshalJSON(text []byte) error {
	parsed, err := Parse(text, nil)
	if err == nil {
		*n = *parsed
	}
	return err
}
