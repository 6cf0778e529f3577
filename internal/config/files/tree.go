package files

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/clewmesh/clew/internal/config"
)

// maxDepth bounds the nesting of lists and maps.
const maxDepth = 200

var errTooDeep = fmt.Errorf("nested deeper than the limit of %d levels", maxDepth)

type nodeKind uint8

const (
	nullNode nodeKind = iota
	boolNode
	numberNode
	stringNode
	listNode
	mapNode
)

// node is a value as the API server would receive it: scalars typed, aliases and merges resolved.
type node struct {
	kind nodeKind
	line int
	// text is a string's value, or the JSON of another scalar.
	text     string
	children []child
}

// child is an entry of a map or an item of a list.
type child struct {
	key string
	// line and column are those of the key, or of the item.
	line, column int
	*node
	// overwrites is the line of an earlier entry with this key and another value.
	overwrites int
}

// get returns the value of a map's entry, or nil. n may be nil.
func (n *node) get(key string) *node {
	if i := n.find(key); i >= 0 && n.children[i].kind != nullNode {
		return n.children[i].node
	}
	return nil
}

func (n *node) find(key string) int {
	if n == nil || n.kind != mapNode {
		return -1
	}
	return slices.IndexFunc(n.children, func(c child) bool { return c.key == key })
}

// at returns the value at a path below n, or nil.
func (n *node) at(path config.Path) *node {
	for step := range path.Steps() {
		if n == nil || n.kind != listNode {
			n = n.get(step)
		} else if i, err := strconv.Atoi(step); err == nil && i < len(n.children) {
			n = n.children[i].node
		} else {
			return nil
		}
	}
	return n
}

// str returns a scalar's text, or "". n may be nil.
func (n *node) str() string {
	if n == nil {
		return ""
	}
	return n.text
}

// describe names the value for a message.
func (n *node) describe() string {
	switch n.kind {
	case boolNode:
		return "the boolean " + n.text
	case numberNode:
		return "the number " + n.text
	case stringNode:
		return fmt.Sprintf("the string %.60q", n.text)
	default:
		return n.describeKind()
	}
}

// describeKind is like describe, but does not give the value away.
func (n *node) describeKind() string {
	return [...]string{nullNode: "nothing", boolNode: "a boolean", numberNode: "a number", stringNode: "a string", listNode: "a list", mapNode: "a map"}[n.kind]
}

// dropRepeats keeps the last entry for each key of a map, and notes where that loses a value.
func (n *node) dropRepeats() {
	at := make(map[string]int, len(n.children))
	kept := n.children[:0]
	for _, c := range n.children {
		i, repeated := at[c.key]
		if !repeated {
			at[c.key] = len(kept)
			kept = append(kept, c)
			continue
		}
		c.overwrites = kept[i].overwrites
		if c.kind >= listNode || c.kind != kept[i].kind || c.text != kept[i].text {
			c.overwrites = kept[i].line
		}
		kept[i] = c
	}
	n.children = kept
}

// repeatedKeys reports the entries below n, which is at path, that overwrote others.
func (n *node) repeatedKeys(path config.Path) (flaws []config.Flaw) {
	for i, c := range n.children {
		if !c.hasRepeats() {
			continue
		}
		below := path.Field(c.key)
		if n.kind == listNode {
			below = path.Index(i)
		}
		if c.overwrites != 0 {
			flaws = append(flaws, config.Flaw{Field: below, Message: fmt.Sprintf("this key is already set on line %d", c.overwrites)})
		}
		flaws = append(flaws, c.repeatedKeys(below)...)
	}
	return flaws
}

func (c child) hasRepeats() bool {
	return c.overwrites != 0 || slices.ContainsFunc(c.children, child.hasRepeats)
}

func (n *node) appendJSON(out []byte) []byte {
	switch n.kind {
	case nullNode:
		return append(out, "null"...)
	case boolNode, numberNode:
		return append(out, n.text...)
	case stringNode:
		return appendJSONString(out, n.text)
	case listNode, mapNode:
	}
	brackets := "[]"
	if n.kind == mapNode {
		brackets = "{}"
	}
	out = append(out, brackets[0])
	for i, c := range n.children {
		if i > 0 {
			out = append(out, ',')
		}
		if n.kind == mapNode {
			out = append(appendJSONString(out, c.key), ':')
		}
		out = c.appendJSON(out)
	}
	return append(out, brackets[1])
}

func appendJSONString(out []byte, text string) []byte {
	if !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '\\' }) {
		return append(append(append(out, '"'), text...), '"')
	}
	quoted, _ := json.Marshal(text) // a string always encodes
	return append(out, quoted...)
}

// document is a tree and the text that it came from.
type document struct {
	file    string
	root    *node
	passage *passage
}

// Position implements [config.Source].
func (d document) Position(path config.Path) config.Position {
	found, _ := d.nearest(path)
	return config.Position{File: d.file, Line: found.line}
}

// Excerpt implements [config.Quotable].
func (d document) Excerpt(path config.Path) config.Excerpt {
	found, isEntry := d.nearest(path)
	return d.passage.excerpt(found.line, found.column, func(rest []byte) int { return found.extent(rest, isEntry) })
}

// nearest returns the field at path or, if it is absent, the nearest one that holds it.
func (d document) nearest(path config.Path) (found child, isEntry bool) {
	found = child{line: d.root.line, node: d.root}
	for step := range path.Steps() {
		i := found.find(step)
		if index, err := strconv.Atoi(step); found.kind == listNode && err == nil && index < len(found.children) {
			i = index
		}
		if i < 0 {
			break
		}
		found, isEntry = found.children[i], found.kind == mapNode
	}
	return found, isEntry
}
