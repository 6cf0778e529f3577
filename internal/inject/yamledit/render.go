package yamledit

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/clewmesh/clew/internal/inject/tree"
)

// layout is how an author indents: a map below its key, and a list's dashes below theirs.
type layout struct {
	mapIndent, listIndent int
}

// layoutOf follows the first map and the first list that a document nests, or else kubectl.
func layoutOf(s *source, root *yaml.Node) layout {
	indents := map[yaml.Kind]int{}
	for n := range descendants(root) {
		if n.Kind != yaml.MappingNode || isFlow(n) {
			continue
		}
		for i := 0; i < len(n.Content); i += 2 {
			key, value := n.Content[i], n.Content[i+1]
			if _, known := indents[value.Kind]; !known && len(value.Content) > 0 && !isFlow(value) {
				indents[value.Kind] = max(s.column(s.content(value))-s.column(s.start(key)), 0)
			}
		}
	}
	return layout{mapIndent: cmp.Or(indents[yaml.MappingNode], 2), listIndent: indents[yaml.SequenceNode]}
}

// block returns the lines of one entry of a map, or of one item of a list.
func (l layout) block(of tree.Kind, entry tree.Entry) []string {
	v := entry.Value
	if len(v.Entries) == 0 {
		return []string{label(of, entry.Key, false) + inline(v, false)}
	}
	var lines []string
	for _, child := range v.Entries {
		lines = append(lines, l.block(v.Kind, child)...)
	}
	switch {
	case of == tree.List:
		return append([]string{"- " + lines[0]}, indented(lines[1:], len("- "))...)
	case v.Kind == tree.List:
		lines = indented(lines, l.listIndent)
	default:
		lines = indented(lines, l.mapIndent)
	}
	return append([]string{scalar(entry.Key, false) + ":"}, lines...)
}

func indented(lines []string, by int) []string {
	shifted := make([]string, len(lines))
	for i, line := range lines {
		shifted[i] = strings.Repeat(" ", by) + line
	}
	return shifted
}

// label returns what comes before an entry's value on its line.
func label(of tree.Kind, key string, inFlow bool) string {
	switch {
	case of == tree.Map:
		return scalar(key, inFlow) + ": "
	case inFlow:
		return ""
	}
	return "- "
}

// inline returns a value on one line.
func inline(v *tree.Value, inFlow bool) string {
	switch v.Kind {
	case tree.String:
		return scalar(v.Text, inFlow)
	case tree.List, tree.Map:
		entries := make([]string, len(v.Entries))
		for i, entry := range v.Entries {
			entries[i] = label(v.Kind, entry.Key, true) + inline(entry.Value, true)
		}
		if v.Kind == tree.List {
			return "[" + strings.Join(entries, ", ") + "]"
		}
		return "{" + strings.Join(entries, ", ") + "}"
	default:
		return string(v.AppendJSON(nil))
	}
}

var (
	// plainText is what every reader of YAML, 1.1 or 1.2, takes for a string without quotes, bar the keywords.
	plainText = regexp.MustCompile(`^([A-Za-z/]([\w./:@?=&%+-]*[\w/=])?|\d+(m|[KMGT]i))$`)
	keyword   = regexp.MustCompile(`^(?i:y|yes|n|no|true|false|on|off|null)$`)
)

func scalar(text string, inFlow bool) string {
	switch {
	case plainText.MatchString(text) && !keyword.MatchString(text) && (!inFlow || !strings.ContainsAny(text, ":?")):
		return text
	case strings.Contains(text, `"`):
		return singleQuoted(text)
	}
	return strconv.Quote(text) // Go's escapes are among YAML's
}

// singleQuoted falls back on double quotes for a text that needs escapes.
func singleQuoted(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return "'" + strings.ReplaceAll(text, "'", "''") + "'"
}

// inPlaceOf returns a value on one line, with the quotes of the one that it replaces.
func inPlaceOf(old *yaml.Node, v *tree.Value, inFlow bool) string {
	switch {
	case v.Kind == tree.String && old.Style&yaml.SingleQuotedStyle != 0:
		return singleQuoted(v.Text)
	case v.Kind == tree.String && old.Style&yaml.DoubleQuotedStyle != 0:
		return strconv.Quote(v.Text)
	}
	return inline(v, inFlow)
}
