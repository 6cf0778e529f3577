package files

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"strconv"
	"strings"
	"unicode/utf8"
)

type jsonParser struct {
	*json.Decoder
	data         []byte
	counted      int // how much of data line and column cover
	line, column int
}

// parseJSON returns the values of a stream, as far as they can be read.
func parseJSON(data []byte, offset int) ([]*node, *syntaxError) {
	p := jsonParser{Decoder: json.NewDecoder(bytes.NewReader(data)), data: data, line: offset + 1, column: 1}
	p.UseNumber()
	var roots []*node
	for len(bytes.TrimSpace(data[p.InputOffset():])) > 0 {
		root, err := p.value(0)
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		if err != nil {
			rest := data[p.InputOffset():]
			p.countTo(len(data) - len(bytes.TrimLeft(rest, " \t\n")))
			return roots, &syntaxError{p.line - offset, err.Error()}
		}
		roots = append(roots, root)
	}
	return roots, nil
}

func (p *jsonParser) countTo(end int) {
	if end <= p.counted {
		return
	}
	passed := p.data[p.counted:end]
	if last := bytes.LastIndexByte(passed, '\n'); last >= 0 {
		p.line, p.column, passed = p.line+bytes.Count(passed, []byte("\n")), 1, passed[last+1:]
	}
	p.column, p.counted = p.column+utf8.RuneCount(passed), end
}

func (p *jsonParser) value(depth int) (*node, error) {
	token, err := p.Token()
	if err != nil {
		return nil, err
	}
	p.countTo(int(p.InputOffset()))
	n := &node{line: p.line}
	switch token := token.(type) {
	case string:
		n.kind, n.text = stringNode, token
	case json.Number:
		// kubectl sends 8080.0 as 8080.
		if n.kind, n.text = numberNode, token.String(); strings.ContainsAny(n.text, ".eE") {
			shortest, _ := asNumber(n.text)
			n.text = cmp.Or(shortest, n.text)
		}
	case bool:
		n.kind, n.text = boolNode, strconv.FormatBool(token)
	case json.Delim:
		if n.kind = listNode; token == '{' {
			n.kind = mapNode
		}
		return n, p.children(n, depth+1)
	}
	return n, nil
}

func (p *jsonParser) children(n *node, depth int) error {
	if depth > maxDepth {
		return errTooDeep
	}
	for p.More() {
		p.countTo(len(p.data) - len(bytes.TrimLeft(p.data[p.InputOffset():], ", \t\n")))
		column := p.column
		first, err := p.value(depth)
		if err != nil {
			return err
		}
		c := child{line: first.line, column: column, node: first}
		if n.kind == mapNode {
			c.key = first.text
			if c.node, err = p.value(depth); err != nil {
				return err
			}
		}
		n.children = append(n.children, c)
	}
	if n.kind == mapNode {
		n.dropRepeats()
	}
	_, err := p.Token()
	return err
}
