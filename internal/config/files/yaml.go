package files

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
)

const (
	// maxAliasBytes bounds how much a file's aliases may add to it.
	maxAliasBytes = 32 << 20
	// maxInnerGrowth bounds it for text that is a string in another document, as a multiple of its size.
	// A file may have any number of those.
	maxInnerGrowth = 32
	// nodeBytes is what any value counts for, beside its text. Even {} takes more once it is typed.
	nodeBytes = 64
)

type yamlConverter struct {
	// innerSize is that of the whole text, if it is a string in another document.
	innerSize int

	offset   int
	size     int // of all that has been converted, with aliases expanded
	repeated int // the part of size that aliases added
	deepest  int
	anchors  map[*yaml.Node]anchor
}

type anchor struct {
	node         *node // nil while it is being converted
	size, height int
}

// parse reads a passage. Those of one file go through one converter, and so share its limits.
func (c *yamlConverter) parse(p *passage) ([]*node, *syntaxError) {
	decoder := yaml.NewDecoder(bytes.NewReader(p.text))
	c.offset, c.deepest = p.offset, 0
	var roots []*node
	for {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, yamlError(err, p.offset)
		}
		c.anchors = map[*yaml.Node]anchor{}
		for _, content := range doc.Content {
			root, failure := c.convert(content, 0)
			if failure != nil {
				return nil, failure
			}
			roots = append(roots, root)
		}
	}
}

func yamlError(err error, offset int) *syntaxError {
	load, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return &syntaxError{cause: err.Error()}
	}
	if strings.Contains(load.Message, "max depth") { // the library has a limit of its own, which is far higher
		return &syntaxError{load.Mark.Line, errTooDeep.Error()}
	}
	failure := &syntaxError{load.Mark.Line, load.Message}
	if start := load.ContextMark.Line; start != 0 && start != failure.line {
		if strings.Contains(load.ContextMsg, "block") {
			failure.cause += fmt.Sprintf("; check its indentation against line %d", start+offset)
		} else if !strings.Contains(load.Message, "tab character") {
			// A quote or a bracket that is left open is noticed only further on.
			failure.line, failure.cause = start, failure.cause+" "+load.ContextMsg+" that starts here"
		}
	}
	return failure
}

func (c *yamlConverter) convert(y *yaml.Node, depth int) (*node, *syntaxError) {
	target := y
	if y.Kind == yaml.AliasNode {
		target = y.Alias
	}
	known, repeat := c.anchors[target]
	if c.deepest = max(c.deepest, depth+known.height); c.deepest > maxDepth {
		return nil, &syntaxError{y.Line, errTooDeep.Error()}
	}
	switch {
	case repeat && known.node == nil:
		return nil, &syntaxError{y.Line, fmt.Sprintf("the anchor %q holds itself", target.Anchor)}
	case repeat:
		c.size += known.size
		if c.repeated += known.size; c.repeated > maxAliasBytes {
			return nil, &syntaxError{y.Line, fmt.Sprintf("aliases add more than the limit of %d MiB", maxAliasBytes>>20)}
		}
		if c.innerSize > 0 && c.repeated/maxInnerGrowth > c.innerSize {
			return nil, &syntaxError{y.Line, fmt.Sprintf("aliases add more than the limit of %d times the text's own size", maxInnerGrowth)}
		}
		return known.node, nil
	case target.Anchor == "":
		return c.value(target, depth)
	}
	c.anchors[target] = anchor{}
	size, deepest := c.size, c.deepest
	c.deepest = depth
	n, failure := c.value(target, depth)
	c.anchors[target] = anchor{n, c.size - size, c.deepest - depth}
	c.deepest = max(c.deepest, deepest)
	return n, failure
}

func (c *yamlConverter) value(y *yaml.Node, depth int) (*node, *syntaxError) {
	c.size += nodeBytes + len(y.Value)
	n := &node{line: y.Line + c.offset}
	switch y.Kind {
	case yaml.MappingNode:
		if !endsInColons(y) {
			return n, c.entries(n, y, depth+1)
		}
		n.kind, n.text = stringNode, y.Content[0].Value+":"
	case yaml.SequenceNode:
		n.kind = listNode
		for _, item := range y.Content {
			value, failure := c.convert(item, depth+1)
			if failure != nil {
				return nil, failure
			}
			n.children = append(n.children, child{line: item.Line + c.offset, column: item.Column, node: value})
		}
	default:
		if n.kind, n.text = scalar(y); y.Style&yaml.LiteralStyle != 0 {
			n.line++ // the text starts below the |
		}
	}
	return n, nil
}

// endsInColons reports whether a map is an item such as that of [2001:db8::], which kubectl reads as text.
func endsInColons(y *yaml.Node) bool {
	if y.Style != yaml.FlowStyle || len(y.Content) != 2 {
		return false
	}
	key, value := y.Content[0], y.Content[1]
	return key.Column == y.Column && key.Line == y.Line && key.Style == 0 && strings.HasSuffix(key.Value, ":") && value.ShortTag() == "!!null" && value.Value == ""
}

func (c *yamlConverter) entries(n *node, y *yaml.Node, depth int) *syntaxError {
	n.kind, n.children = mapNode, make([]child, 0, len(y.Content)/2)
	var merged []child
	for i := 0; i+1 < len(y.Content); i += 2 {
		at := y.Content[i]
		key, failure := c.convert(at, depth)
		if failure != nil {
			return failure
		}
		value, failure := c.convert(y.Content[i+1], depth)
		switch {
		case failure != nil:
			return failure
		case key.kind >= listNode:
			return &syntaxError{at.Line, "a key must be a plain value, not " + key.describe()}
		case at.ShortTag() != "!!merge":
			n.children = append(n.children, child{key: key.text, line: at.Line + c.offset, column: at.Column, node: value})
		case value.kind == listNode:
			merged = append(merged, value.children...)
		default:
			merged = append(merged, child{node: value})
		}
	}
	n.dropRepeats()
	if len(merged) > 0 && !merge(n, merged) {
		return &syntaxError{y.Line, "<< takes a map or a list of maps"}
	}
	return nil
}

// merge adds the entries of sources that n lacks. It reports false if a source is not a map.
func merge(n *node, sources []child) bool {
	has := map[string]bool{}
	for _, entry := range n.children {
		has[entry.key] = true
	}
	for _, source := range sources {
		if source.kind != mapNode {
			return false
		}
		for _, entry := range source.children {
			if !has[entry.key] {
				has[entry.key] = true
				n.children = append(n.children, entry)
			}
		}
	}
	return true
}

// scalar types a value as kubectl does.
func scalar(y *yaml.Node) (nodeKind, string) {
	tag := y.ShortTag()
	if text, ok := asBoolean(y.Value); ok && (y.Style == 0 || tag == "!!bool") {
		return boolNode, text
	}
	switch tag {
	case "!!null":
		return nullNode, ""
	case "!!int", "!!float":
		if text, ok := asNumber(y.Value); ok {
			return numberNode, text
		}
	}
	return stringNode, y.Value
}

// asBoolean goes by YAML 1.1, in which "on" and "no" are booleans too.
func asBoolean(text string) (json string, ok bool) {
	switch text {
	case "y", "Y", "yes", "Yes", "YES", "on", "On", "ON", "true", "True", "TRUE":
		return "true", true
	case "n", "N", "no", "No", "NO", "off", "Off", "OFF", "false", "False", "FALSE":
		return "false", true
	}
	return "", false
}

func asNumber(text string) (json string, ok bool) {
	digits := strings.ReplaceAll(text, "_", "")
	if i, err := strconv.ParseInt(digits, 0, 64); err == nil {
		return strconv.FormatInt(i, 10), true
	}
	if f, err := strconv.ParseFloat(digits, 64); err == nil && !math.IsInf(f, 0) && !math.IsNaN(f) {
		return strconv.FormatFloat(f, 'f', -1, 64), true
	}
	return "", false
}
