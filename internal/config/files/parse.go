package files

import (
	"bytes"
	"errors"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/clewmesh/clew/internal/config"
)

// syntaxError is text that is neither YAML nor JSON. Its line counts from the start of its passage.
type syntaxError struct {
	line  int
	cause string
}

// parse calls each for every document in data that can be read.
func parse(file string, data []byte, each func(document) error) error {
	return new(parser).parseUnless(nil, file, data, 0, each)
}

// parseInner is parse for a string in another document. offset is the number of the file's lines before it.
func parseInner(file, text string, offset int, each func(document) error) error {
	inner := parser{full: yamlConverter{innerSize: len(text)}}
	return inner.parseUnless(nil, file, []byte(text), offset, each)
}

// parseUnless is parse, but passes over the passages that known, unless it is nil, has dealt with.
func (r *parser) parseUnless(known func(*passage) bool, file string, data []byte, offset int, each func(document) error) error {
	data, failure := toUTF8(data)
	if failure != nil {
		return &Error{config.Position{File: file}, failure.cause}
	}
	var errs []error
	isTemplate := false
	for p := range passages(data, offset) {
		if known != nil && known(p) {
			continue
		}
		roots, failure := r.parse(file, p)
		if len(roots) == 1 && failure == nil {
			p.sole = roots[0]
		}
		p.secret = slices.ContainsFunc(roots, holdsSecret) || failure != nil && mayBeSecret.Match(p.text)
		p.templated = bytes.Contains(p.text, []byte("{{"))
		var err error
		if failure != nil && !p.isToolSettings(file) {
			err = p.explain(file, failure)
		}
		found := []error{err}
		for _, root := range roots {
			found = append(found, each(document{file, root, p}))
		}
		// That a file is a template is said once.
		if err = errors.Join(found...); err != nil && (!isTemplate || !saysUnrendered(err)) {
			errs, isTemplate = append(errs, passageError{err, p}), isTemplate || saysUnrendered(err)
		}
	}
	return errors.Join(errs...)
}

// parser reads the passages of one file.
type parser struct {
	quick outline
	full  yamlConverter
}

func (r *parser) parse(file string, p *passage) ([]*node, *syntaxError) {
	if root := r.quick.parse(p); root != nil {
		return []*node{root}, nil
	}
	if failure := checkCharacters(p.text); failure != nil {
		return nil, failure
	}
	// YAML reads most JSON, but neither a stream of values nor every escape.
	start := bytes.TrimSpace(p.text)
	if len(start) == 0 || start[0] != '{' && start[0] != '[' {
		return r.full.parse(p)
	}
	values, jsonFailure := parseJSON(p.text, p.offset)
	if jsonFailure == nil {
		return values, nil
	}
	roots, failure := r.full.parse(p)
	if failure != nil && (len(values) > 0 || strings.EqualFold(filepath.Ext(file), ".json")) {
		return values, jsonFailure
	}
	return roots, failure
}

// mayBeSecret errs on the side of yes, for text that cannot be parsed.
var mayBeSecret = regexp.MustCompile(`\b(Secret|stringData|data)\b`)

func holdsSecret(n *node) bool {
	if items := n.get("items"); items != nil {
		n = items
	}
	return n.get("kind").str() == string(config.KindSecret) ||
		n.kind == listNode && slices.ContainsFunc(n.children, func(c child) bool { return holdsSecret(c.node) })
}

// explain names the usual slips, of which the parser's own message says little.
func (p *passage) explain(file string, failure *syntaxError) *Error {
	at, cause := config.Position{File: file, Line: p.offset + max(failure.line, 1)}, failure.cause
	if p.secret && strings.Contains(cause, "anchor") {
		cause = "an alias cannot be followed" // its name may be a password that starts with *
	}
	text := p.line(at.Line)
	indent := text[:len(text)-len(bytes.TrimLeft(text, " \t-"))]
	switch action := p.firstAction(at.Line); {
	case bytes.ContainsRune(indent, '\t'):
		cause += "; this line is indented with a tab, and YAML takes only spaces"
	case action != 0:
		at.Line, cause = action, unrendered
	case bytes.HasPrefix(text, []byte("```")), bytes.HasPrefix(p.text, []byte("```")):
		cause += "; take out the Markdown fence"
	case bytes.HasPrefix(bytes.TrimSpace(text), []byte("//")), bytes.HasPrefix(p.text, []byte("//")):
		cause += "; JSON takes no comments, and those of YAML start with #"
	case bytes.Contains(p.text, []byte(":\u00a0")), bytes.ContainsRune(text, '\u00a0'):
		cause += "; the file has no-break spaces (U+00A0), which YAML does not take for spaces"
	case bytes.Contains(text, []byte(" *")), bytes.Contains(text, []byte("[*")):
		cause += "; a value that starts with * needs quotes"
	}
	return &Error{at, cause}
}
