// Package conflist adds a plugin to the text of a CNI configuration, and takes it out again. The file
// is somebody else's, so no other byte of it changes.
package conflist

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	cniversion "github.com/containernetworking/cni/pkg/version"
)

// MaxSize is the limit for a file. Real ones have a few kilobytes.
const MaxSize = 1 << 20

// List is a network configuration list. Its methods return changed copies.
type List struct {
	// Versions are those of the CNI specification, of which a runtime may choose any.
	Versions []string
	text     []byte
	plugins  []plugin
}

// plugin is an item of a list, and where in the text it is.
type plugin struct {
	kind       string
	start, end int
}

func faultAt(text []byte, offset int64, cause error) error {
	return fmt.Errorf("line %d: %w", 1+bytes.Count(text[:min(int(offset), len(text))], []byte("\n")), cause)
}

// header is what a list and a single plugin's file have in common.
type header struct {
	Version string   `json:"cniVersion,omitempty"`
	Others  []string `json:"cniVersions,omitempty"`
	Name    string   `json:"name"`
}

// firstWithOthers is the version of CNI that brought cniVersions.
const firstWithOthers = "1.1.0"

// versions returns those that some runtime would choose. An old one takes cniVersion. Any other takes the
// highest that it knows, and knows all up to firstWithOthers.
func (h header) versions() []string {
	isAbove := func(a, b string) bool {
		above, _ := cniversion.GreaterThan(a, b) // what is no version stays, and is refused
		return above
	}
	all := append([]string{h.Version}, h.Others...)
	chosen := slices.DeleteFunc(slices.Clone(h.Others), func(version string) bool {
		return slices.ContainsFunc(all, func(other string) bool { return isAbove(other, version) && !isAbove(other, firstWithOthers) })
	})
	if h.Version == "" && len(chosen) > 0 {
		return chosen
	}
	return append(chosen, cmp.Or(h.Version, "0.1.0"))
}

func decode[T any](text []byte) (value T, err error) {
	if len(text) > MaxSize {
		return value, fmt.Errorf("larger than the limit of %d MiB", MaxSize>>20)
	}
	err = json.Unmarshal(text, &value)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return value, faultAt(text, syntax.Offset-min(syntax.Offset, 1), syntax)
	} else if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return value, faultAt(text, mismatch.Offset, fmt.Errorf("%s cannot be a JSON %s", cmp.Or(mismatch.Field, "the file"), mismatch.Value))
	}
	return value, err
}

// Parse reads a .conflist file.
func Parse(text []byte) (List, error) {
	head, err := decode[header](text)
	if err != nil {
		return List{}, err
	}
	list := List{Versions: head.versions(), text: text}
	// The text is valid JSON, so reading it again cannot fail.
	decoder := json.NewDecoder(bytes.NewReader(text))
	for _, _ = decoder.Token(); decoder.More(); {
		var value json.RawMessage
		key, _ := decoder.Token()
		_ = decoder.Decode(&value)
		// As for the runtime, the last of two such keys counts.
		if end := int(decoder.InputOffset()); key == "plugins" {
			if list.plugins, err = locatePlugins(text, end-len(value), end); err != nil {
				return List{}, err
			}
		}
	}
	if len(list.plugins) == 0 {
		return List{}, errors.New("it lists no plugins")
	}
	return list, nil
}

func locatePlugins(text []byte, start, end int) (plugins []plugin, err error) {
	decoder := json.NewDecoder(bytes.NewReader(text[start:end]))
	if opening, _ := decoder.Token(); opening != json.Delim('[') {
		return nil, faultAt(text, int64(start), errors.New("plugins must be a list"))
	}
	for decoder.More() {
		var item json.RawMessage
		_ = decoder.Decode(&item) // see Parse
		p := plugin{end: start + int(decoder.InputOffset())}
		p.start = p.end - len(item)
		if p.kind = kindOf(item); p.kind == "" {
			return nil, faultAt(text, int64(p.start), errors.New("a plugin must be an object with a type"))
		}
		plugins = append(plugins, p)
	}
	return plugins, nil
}

func kindOf(item []byte) string {
	var fields struct{ Type string }
	if json.Unmarshal(item, &fields) != nil {
		return ""
	}
	return fields.Type
}

// Wrap returns the list that means the same as a .conf file, which holds a single plugin.
func Wrap(text []byte) (List, error) {
	head, err := decode[header](text)
	if err != nil {
		return List{}, err
	}
	if kindOf(text) == "" {
		return List{}, errors.New("it names no type of plugin")
	}
	head.Others = nil // a runtime reads them only in a list
	wrapped, err := json.MarshalIndent(struct {
		header
		Plugins []json.RawMessage `json:"plugins"`
	}{head, []json.RawMessage{text}}, "", "  ")
	if err != nil {
		return List{}, err
	}
	return Parse(append(wrapped, '\n'))
}

// Text returns the file's contents.
func (l List) Text() []byte { return l.text }

// First returns the type of the plugin that makes the network.
func (l List) First() string { return l.plugins[0].kind }

// Chained returns the configurations of the plugins after the first.
func (l List) Chained() (items []json.RawMessage) {
	for _, p := range l.plugins[1:] {
		items = append(items, l.text[p.start:p.end])
	}
	return items
}

// With returns the list with a plugin chained, in place of any other of its type. One that is there
// already stays where it is, so that two plugins never fight for the last place.
func (l List) With(item json.RawMessage) List {
	kind := kindOf(item)
	if slices.ContainsFunc(l.Chained(), func(other json.RawMessage) bool { return sameJSON(other, item) }) {
		return l
	}
	l = l.Without(kind)
	last := l.plugins[len(l.plugins)-1]
	before := string(l.text[:last.start])
	separator := "," + before[len(strings.TrimRight(before, " \t\r\n")):]
	added := plugin{kind: kind, start: last.end + len(separator), end: last.end + len(separator) + len(item)}
	l.text = slices.Concat(l.text[:last.end], []byte(separator), item, l.text[last.end:])
	l.plugins = append(slices.Clone(l.plugins), added)
	return l
}

// Without returns the list with no chained plugin of a type.
func (l List) Without(kind string) List {
	kept := List{Versions: l.Versions, text: slices.Clone(l.text[:l.plugins[0].end]), plugins: []plugin{l.plugins[0]}}
	for i, p := range l.plugins[1:] {
		if p.kind != kind {
			kept.text = append(kept.text, l.text[l.plugins[i].end:p.end]...)
			kept.plugins = append(kept.plugins, plugin{kind: p.kind, start: len(kept.text) - (p.end - p.start), end: len(kept.text)})
		}
	}
	kept.text = append(kept.text, l.text[l.plugins[len(l.plugins)-1].end:]...)
	return kept
}

// sameJSON compares two flat objects, which others' tools may have sorted or indented anew.
func sameJSON(a, b []byte) bool {
	normal := func(text []byte) []byte {
		var fields map[string]json.RawMessage
		_ = json.Unmarshal(text, &fields) // both are objects
		sorted, _ := json.Marshal(fields)
		return sorted
	}
	return bytes.Equal(normal(a), normal(b))
}
