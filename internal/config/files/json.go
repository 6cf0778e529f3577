package files

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
)

type jsonParser struct {
	*json.Decoder
	data    []byte
	counted int // how much of data the line number covers
	line    int
}

func parseJSON(data []byte, offset int) ([]*node, *syntaxError) {
	p := jsonParser{Decoder: json.NewDecoder(bytes.NewReader(data)), data: data, line: offset + 1}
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
			return nil, &syntaxError{p.line - offset, err.Error()}
		}
		roots = append(roots, root)
	}
	return roots, nil
}

func (p *jsonParser) countTo(end int) {
	p.line += bytes.Count(p.data[p.counted:end], []byte("\n"))
	p.counted = end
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
		n.kind, n.text = numberNode, token.String()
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
		return fmt.Errorf("nested deeper than the limit of %d levels", maxDepth)
	}
	for p.More() {
		first, err := p.value(depth)
		if err != nil {
			return err
		}
		c := child{line: first.line, node: first}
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
