package yamledit

import (
	"iter"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
)

// source is YAML text that ends with a line break. The parser says only on which line and column a node
// starts; source finds its bytes.
type source struct {
	text string
	// lines are the offsets at which the parser's lines start.
	lines []int
	// last is the latest position that was asked for. On a long line, counting goes on from there.
	last struct{ line, column, offset int }
}

func newSource(text string) *source {
	s := &source{text: text, lines: []int{0}}
	for i, r := range text {
		if r == '\n' || r == '\r' && s.at(i+1) != '\n' || r == '\u0085' || r == '\u2028' || r == '\u2029' {
			s.lines = append(s.lines, i+utf8.RuneLen(r))
		}
	}
	return s
}

// at returns the byte at i, or 0 outside the text.
func (s *source) at(i int) byte {
	if i < 0 || i >= len(s.text) {
		return 0
	}
	return s.text[i]
}

func (s *source) rest(i int) string { return s.text[min(i, len(s.text)):] }

// start returns where a node begins, with its anchor and its tag.
func (s *source) start(n *yaml.Node) int {
	if s.last.line != n.Line || s.last.column > n.Column {
		s.last.line, s.last.column, s.last.offset = n.Line, 1, s.lines[min(max(n.Line, 1), len(s.lines))-1]
	}
	for ; s.last.column < n.Column; s.last.column++ {
		_, size := utf8.DecodeRuneInString(s.rest(s.last.offset))
		s.last.offset += size
	}
	return s.last.offset
}

// properties returns where a node's anchor and tag end.
func (s *source) properties(n *yaml.Node) int {
	end := s.start(n)
	for _, has := range []bool{n.Anchor != "", n.Style&yaml.TaggedStyle != 0} {
		if has {
			end = s.skipBlank(end)
			end += strings.IndexAny(s.rest(end)+" ", " \t\r\n,]}")
		}
	}
	return end
}

// content returns where a node begins after its anchor and its tag.
func (s *source) content(n *yaml.Node) int { return s.skipBlank(s.properties(n)) }

// end returns the offset after a node's last character.
func (s *source) end(n *yaml.Node) int {
	switch {
	case n.Kind == yaml.AliasNode:
		return s.start(n) + len("*") + len(n.Value)
	case n.Kind == yaml.ScalarNode:
		return s.scalarEnd(n)
	case len(n.Content) == 0:
		return s.skipBlank(s.content(n)+1) + 1
	}
	end := s.end(n.Content[len(n.Content)-1])
	if isFlow(n) {
		if end = s.skipBlank(end); s.at(end) == ',' {
			end = s.skipBlank(end + 1)
		}
		end++
	}
	return min(end, len(s.text))
}

func (s *source) scalarEnd(n *yaml.Node) int {
	i := s.content(n)
	switch {
	case n.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0:
		return s.quotedEnd(i)
	case isBlockScalar(n):
		end := s.words(s.nextLine(i), n.Value)
		if strings.TrimSpace(n.Value) == "" {
			return s.lineEnd(i)
		}
		// Its trailing spaces are part of it, and so are blank lines after a |+.
		for range strings.Count(n.Value[len(strings.TrimRight(n.Value, " \t\n")):], "\n") - 1 {
			end = s.nextLine(end)
		}
		return s.lineEnd(end)
	case n.Value == "":
		return s.properties(n)
	}
	return s.words(i, n.Value)
}

// words returns the offset after a value that has no escapes, however its lines are folded.
func (s *source) words(i int, value string) int {
	for word := range strings.FieldsSeq(value) {
		i += max(strings.Index(s.rest(i), word), 0) + len(word)
	}
	return min(i, len(s.text))
}

func (s *source) quotedEnd(open int) int {
	quote := s.at(open)
	for i := open + 1; i < len(s.text); i++ {
		switch c := s.text[i]; {
		case quote == '"' && c == '\\', quote == '\'' && c == '\'' && s.at(i+1) == '\'':
			i++
		case c == quote:
			return i + 1
		}
	}
	return len(s.text)
}

// skipBlank passes over spaces, line breaks and comments.
func (s *source) skipBlank(i int) int {
	for {
		switch s.at(i) {
		case ' ', '\t', '\r', '\n':
			i++
		case '#':
			i = s.nextLine(i)
		default:
			return i
		}
	}
}

func (s *source) lineStart(i int) int { return strings.LastIndexByte(s.text[:i], '\n') + 1 }

func (s *source) nextLine(i int) int {
	return min(i+strings.IndexByte(s.rest(i), '\n')+1, len(s.text))
}

// lineEnd returns the offset of the break that ends the line.
func (s *source) lineEnd(i int) int { return max(i, s.nextLine(i)-len(s.lineBreak(i))) }

// lineBreak returns the one that ends the line, so that new lines can end like their neighbours.
func (s *source) lineBreak(i int) string {
	if s.at(s.nextLine(i)-2) == '\r' {
		return "\r\n"
	}
	return "\n"
}

func (s *source) column(i int) int { return i - s.lineStart(i) }

// startsLine reports whether only indentation comes before i on its line.
func (s *source) startsLine(i int) bool {
	for s.at(i-1) == ' ' || s.at(i-1) == '\t' {
		i--
	}
	return i == 0 || s.at(i-1) == '\n'
}

// commentAt returns the column of the comment that is alone on the line that starts at i, or -1.
func (s *source) commentAt(i int) int {
	if rest := strings.TrimLeft(s.rest(i), " "); strings.HasPrefix(rest, "#") {
		return len(s.rest(i)) - len(rest)
	}
	return -1
}

// comments returns those between two offsets. nodes are all that lie there, in which # is only text.
func (s *source) comments(from, to int, nodes ...*yaml.Node) (found []string) {
	scan := func(until int) {
		for line := range strings.Lines(s.text[from:max(from, min(until, to))]) {
			if i := strings.IndexByte(line, '#'); i >= 0 {
				found = append(found, strings.TrimRight(line[i:], "\r\n"))
			}
		}
	}
	for _, root := range nodes {
		for n := range descendants(root) {
			if n.Kind == yaml.ScalarNode {
				if scan(s.start(n)); isBlockScalar(n) {
					from = s.content(n)
					scan(s.lineEnd(from))
				}
				from = max(from, s.end(n))
			}
		}
	}
	scan(to)
	return found
}

func isFlow(n *yaml.Node) bool        { return n.Style&yaml.FlowStyle != 0 }
func isBlockScalar(n *yaml.Node) bool { return n.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 }

// descendants yields n, which may be nil, and all below it, in the order of the text.
func descendants(n *yaml.Node) iter.Seq[*yaml.Node] {
	return func(yield func(*yaml.Node) bool) { walk(n, yield) }
}

func walk(n *yaml.Node, yield func(*yaml.Node) bool) bool {
	if n == nil {
		return true
	}
	return yield(n) && !slices.ContainsFunc(n.Content, func(child *yaml.Node) bool { return !walk(child, yield) })
}
