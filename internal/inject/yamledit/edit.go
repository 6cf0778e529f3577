// Package yamledit gives YAML documents new values by changing as little of their text as it can, so
// that comments, order, indentation, quotes and blank lines stay as their author wrote them.
package yamledit

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/clewmesh/clew/internal/inject/tree"
)

// Change is the value that a document has, and the one that it is to have.
type Change struct {
	Have, Want *tree.Value
}

// ErrLayout is for text that is valid YAML, but in a form that cannot be edited.
var ErrLayout = errors.New("it is written in a form of YAML that cannot be edited in place")

// Apply returns the text with one change made to each of its documents. The text must end with a line
// break. Rare forms, such as explicit keys, can defeat it, so callers should read the result back.
func Apply(text string, changes []Change) (string, error) {
	e := &editor{source: newSource(text), changed: map[*yaml.Node]bool{}}
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for _, change := range changes {
		var doc yaml.Node
		if err := decoder.Decode(&doc); err != nil {
			return "", fmt.Errorf("%w: %w", ErrLayout, err)
		}
		if change.Have.Equal(change.Want) {
			continue
		}
		e.layout = layoutOf(e.source, doc.Content[0])
		if !e.within(doc.Content[0], change.Have, change.Want, false) {
			return "", ErrLayout
		}
	}
	return e.result()
}

// splice puts text in the place of the bytes between two offsets.
type splice struct {
	from, to int
	text     string
}

type editor struct {
	*source
	layout
	splices []splice
	// changed holds the anchors that no longer stand for what they did. Their aliases are written out.
	changed map[*yaml.Node]bool
}

func (e *editor) splice(from, to int, text string) {
	e.splices = append(e.splices, splice{from, to, text})
}

func (e *editor) result() (string, error) {
	// Insertions at one offset stay in the order in which they were made: the innermost first.
	slices.SortStableFunc(e.splices, func(a, b splice) int { return cmp.Or(cmp.Compare(a.from, b.from), cmp.Compare(a.to, b.to)) })
	var out strings.Builder
	done := 0
	for _, s := range e.splices {
		if s.from < done || s.to < s.from || s.to > len(e.text) {
			return "", ErrLayout
		}
		out.WriteString(e.text[done:s.from])
		out.WriteString(s.text)
		done = s.to
	}
	out.WriteString(e.text[done:])
	return out.String(), nil
}

func (e *editor) usesChanged(n *yaml.Node) bool {
	if len(e.changed) > 0 {
		for below := range descendants(n) {
			if e.changed[below.Alias] {
				return true
			}
		}
	}
	return false
}

// forget notes that the anchors in the nodes are gone.
func (e *editor) forget(nodes ...*yaml.Node) {
	for _, n := range nodes {
		for below := range descendants(n) {
			if below.Anchor != "" {
				e.changed[below] = true
			}
		}
	}
}

// within gives a node its value by editing its entries. If it reports false it has done nothing, and
// the node must be written anew.
func (e *editor) within(n *yaml.Node, have, want *tree.Value, inFlow bool) bool {
	same := have.Equal(want)
	if same && !e.usesChanged(n) {
		return true
	}
	var p plan
	switch {
	case len(n.Content) == 0 || len(want.Entries) == 0 || have.Kind != want.Kind:
		return false
	case n.Kind == yaml.MappingNode:
		p = e.planMap(n, have, want)
	default:
		p = e.planList(n, have, want)
	}
	inFlow = inFlow || isFlow(n)
	first := p.entries[0]
	if inFlow && !slices.ContainsFunc(p.entries, (*written).stays) ||
		!inFlow && !e.startsLine(first.start) && (!first.stays() || len(p.leaders) > 0) {
		return false
	}
	if n.Anchor != "" && !same {
		e.changed[n] = true
	}
	if inFlow {
		e.editFlow(p)
	} else {
		e.editBlock(p)
	}
	return true
}

// update edits an entry that stays. If it reports false, the whole entry must be written anew.
func (e *editor) update(w *written, inFlow bool) bool {
	if w.untouched {
		return true
	}
	old, want := w.value, w.becomes.Value
	if !e.within(old, w.has, want, inFlow) {
		hasRoom := e.start(old) < e.end(old) && !isBlockScalar(old) && (isFlow(old) || len(old.Content) == 0)
		if !hasRoom || !inFlow && len(want.Entries) > 0 && (!isFlow(old) || len(old.Content) == 0) {
			return false
		}
		e.forget(old)
		e.splice(e.start(old), e.end(old), inPlaceOf(old, want, inFlow))
	}
	if w.key != nil && cmp.Or(w.key.Alias, w.key).Value != w.becomes.Key {
		e.splice(w.start, e.end(w.key), inPlaceOf(w.key, &tree.Value{Kind: tree.String, Text: w.becomes.Key}, inFlow))
	}
	return true
}

// editBlock edits a collection whose entries have lines of their own.
func (e *editor) editBlock(p plan) {
	column := e.column(p.entries[0].start)
	insert := func(at int, near *written, entries []tree.Entry) {
		for _, entry := range entries {
			e.splice(at, at, e.joinLines(indented(e.block(p.kind, entry), column), near))
		}
	}
	insert(e.above(p.entries[0]), p.entries[0], p.leaders)
	for _, w := range p.entries {
		if !w.stays() || !e.update(w, false) {
			e.rewriteLines(p.kind, w)
		}
		if len(w.followers) > 0 {
			insert(e.below(w), w, w.followers)
		}
	}
}

// rewriteLines puts what an entry becomes, if anything, in the place of its lines. Its comments stay.
func (e *editor) rewriteLines(of tree.Kind, w *written) {
	e.forget(w.key, w.value)
	from, to := w.start, e.nextLine(e.end(w.value))
	lines := e.comments(from, to, w.key, w.value)
	if w.stays() {
		lines = append(lines, e.block(of, w.becomes)...)
	}
	text := e.joinLines(indented(lines, e.column(from)), w)
	if e.startsLine(from) {
		from = e.lineStart(from)
	} else {
		text = strings.TrimLeft(text, " ")
	}
	e.splice(from, to, text)
}

func (e *editor) joinLines(lines []string, near *written) string {
	return strings.Join(append(lines, ""), e.lineBreak(near.start))
}

// above returns where lines go that are to come before an entry, and before the comment that heads it.
func (e *editor) above(w *written) int {
	at := e.lineStart(w.start)
	for at > 0 && e.commentAt(e.lineStart(at-1)) == e.column(w.start) {
		at = e.lineStart(at - 1)
	}
	return at
}

// below returns where lines go that are to come after an entry, and after the comments within it.
func (e *editor) below(w *written) int {
	at := e.nextLine(e.end(w.value))
	for e.commentAt(at) > e.column(w.start) {
		at = e.nextLine(at)
	}
	return at
}

// editFlow edits a collection in brackets, of which at least one entry stays.
func (e *editor) editFlow(p plan) {
	first := p.entries[0]
	separator := ", "
	if e.startsLine(first.start) {
		separator = "," + e.lineBreak(first.start) + e.text[e.lineStart(first.start):first.start]
	}
	render := func(entry tree.Entry) string { return label(p.kind, entry.Key, true) + inline(entry.Value, true) }
	for _, entry := range p.leaders {
		e.splice(first.start, first.start, render(entry)+separator)
	}
	anyStays := false
	for i, w := range p.entries {
		end := e.end(w.value)
		switch {
		case w.stays():
			if anyStays = true; !e.update(w, true) {
				e.forget(w.key, w.value)
				e.splice(w.start, end, render(w.becomes))
			}
			for _, entry := range w.followers {
				e.splice(end, end, separator+render(entry))
			}
		case anyStays:
			e.cutFlow(e.end(p.entries[i-1].value), end, w)
		default:
			e.cutFlow(w.start, p.entries[i+1].start, w)
		}
	}
}

// cutFlow takes out an entry with one comma. Its comments stay.
func (e *editor) cutFlow(from, to int, w *written) {
	e.forget(w.key, w.value)
	var kept strings.Builder
	for _, comment := range e.comments(from, to, w.key, w.value) {
		kept.WriteString(" " + comment + e.lineBreak(w.start) + strings.Repeat(" ", e.column(w.start)))
	}
	e.splice(from, to, kept.String())
}
