// Package tree holds settings between their reading and their typing, while files, --set flags and
// overlays are laid over each other. Every value remembers where it was written.
package tree

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/clewmesh/clew/internal/config"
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

// Search returns the entry of this name that is nearest below n, or nil.
func (n *Node) Search(name string) *Node {
	for queue := []*Node{n}; len(queue) > 0; queue = queue[1:] {
		next := queue[0]
		if found := next.Entries[name]; found != nil {
			return found
		}
		queue = append(queue, next.Items...)
		for _, key := range next.Keys() {
			queue = append(queue, next.Entries[key])
		}
	}
	return nil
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
