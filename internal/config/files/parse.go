package files

import (
	"bytes"
	"errors"
	"path/filepath"
	"strings"

	"github.com/clewmesh/clew/internal/config"
)

// syntaxError is text that is neither YAML nor JSON.
type syntaxError struct {
	line  int
	cause string
}

// parse calls each for every document in data. offset is the number of the file's lines that come
// before data.
func parse(file string, data []byte, offset int, each func(document) error) error {
	roots, failure := parseText(file, data, offset)
	if failure != nil {
		return &Error{config.Position{File: file, Line: failure.line + offset}, failure.cause}
	}
	var errs []error
	for _, root := range roots {
		errs = append(errs, each(document{file, root}))
	}
	return errors.Join(errs...)
}

func parseText(file string, data []byte, offset int) ([]*node, *syntaxError) {
	data, failure := toUTF8(data)
	if failure != nil {
		return nil, failure
	}
	// YAML reads most JSON, but neither a stream of values nor every escape.
	var jsonFailure *syntaxError
	if start := bytes.TrimSpace(data); len(start) > 0 && (start[0] == '{' || start[0] == '[') {
		var roots []*node
		if roots, jsonFailure = parseJSON(data, offset); jsonFailure == nil {
			return roots, nil
		}
	}
	roots, failure := parseYAML(data, offset)
	if failure == nil {
		return roots, nil
	}
	if jsonFailure != nil && strings.EqualFold(filepath.Ext(file), ".json") {
		return nil, jsonFailure
	}
	failure.cause += likelyCause(data, failure.line)
	return nil, failure
}

// likelyCause names the usual slips, of which the parser's own message says little.
func likelyCause(data []byte, line int) string {
	var text []byte
	for l := range bytes.Lines(data) {
		if line--; line == 0 {
			text = l
		}
	}
	indent := text[:len(text)-len(bytes.TrimLeft(text, " \t"))]
	switch {
	case bytes.ContainsRune(indent, '\t'):
		return "; this line is indented with a tab, and YAML takes only spaces"
	case bytes.HasPrefix(text, []byte("```")):
		return "; take out the Markdown fence"
	case bytes.Contains(data, []byte(":\u00a0")), bytes.ContainsRune(text, '\u00a0'):
		return "; the file has no-break spaces (U+00A0), which YAML does not take for spaces"
	case bytes.Contains(text, []byte("{{")):
		return "; this looks like a Helm template, which must be rendered first with `helm template`"
	case bytes.Contains(text, []byte(" *")), bytes.Contains(text, []byte("[*")):
		return "; a value that starts with * needs quotes"
	}
	return ""
}
