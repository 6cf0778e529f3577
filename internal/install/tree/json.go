package tree

import (
	"bytes"
	"encoding/json"
	"strconv"

	"github.com/clewmesh/clew/internal/config"
)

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

// UnmarshalJSON implements [json.Unmarshaler]. The node has no position.
func (n *Node) UnmarshalJSON(text []byte) error {
	parsed, err := Parse(text, nil)
	if err == nil {
		*n = *parsed
	}
	return err
}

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
