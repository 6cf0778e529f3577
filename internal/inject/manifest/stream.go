package manifest

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"github.com/clewmesh/clew/internal/config/files"
	"github.com/clewmesh/clew/internal/inject/tree"
	"github.com/clewmesh/clew/internal/inject/yamledit"
)

// stream joins files into one text that kubectl reads as it would have read them.
type stream struct {
	// parts are whole files of YAML and single values of JSON. Each ends with a line break.
	parts []part
}

type part struct {
	text   string
	isJSON bool
}

func (s *stream) add(file files.File, changes []yamledit.Change) error {
	text := string(file.Text)
	if text == "" {
		return nil
	}
	if !strings.Contains(text, "\n") {
		text = strings.ReplaceAll(text, "\r", "\n") // kubectl finds no --- between lines that end with CR alone
	}
	if !strings.HasSuffix(text, "\n") {
		text += lineBreakOf(text)
	}
	if values := splitJSON(text); len(values) > 0 && len(values) == len(changes) {
		for i, value := range values {
			s.parts = append(s.parts, part{editJSON(value, changes[i]), true})
		}
		return nil
	}
	edited, err := editYAML(file, text, changes)
	s.parts = append(s.parts, part{text: edited})
	return err
}

func (s *stream) String() string {
	allJSON := !slices.ContainsFunc(s.parts, func(p part) bool { return !p.isJSON })
	var out strings.Builder
	for i, p := range s.parts {
		switch start := firstLine(p.text); {
		case allJSON, i == 0 && !p.isJSON, start == "---", strings.HasPrefix(start, "--- "):
		case strings.HasPrefix(start, "%"):
			out.WriteString("..." + lineBreakOf(p.text)) // directives come before their document's ---
		default:
			// Also before JSON that comes first, or kubectl would take all the rest for JSON.
			out.WriteString("---" + lineBreakOf(p.text))
		}
		out.WriteString(p.text)
	}
	return out.String()
}

// firstLine returns the first that is neither blank nor a comment.
func firstLine(text string) string {
	for line := range strings.Lines(text) {
		if trimmed := strings.TrimSpace(line); trimmed != "" && trimmed[0] != '#' {
			return strings.TrimRight(line, " \t\r\n")
		}
	}
	return ""
}

func lineBreakOf(text string) string {
	if line, _, _ := strings.Cut(text, "\n"); strings.HasSuffix(line, "\r") {
		return "\r\n"
	}
	return "\n"
}

// editYAML reads its result back, so that no slip of the editor's can change what a file means.
func editYAML(file files.File, text string, changes []yamledit.Change) (string, error) {
	first := slices.IndexFunc(changes, func(c yamledit.Change) bool { return !c.Have.Equal(c.Want) })
	if first < 0 {
		return text, nil
	}
	failure := func(document int) error {
		return &files.Error{At: file.Documents[document].Position(""), Cause: yamledit.ErrLayout.Error() + "; write it with plain keys, or as JSON"}
	}
	edited, err := yamledit.Apply(text, changes)
	if err != nil {
		return "", failure(first)
	}
	documents, err := files.Parse(file.Name, []byte(edited))
	if err != nil || len(documents) != len(changes) {
		return "", failure(first)
	}
	for i, doc := range documents {
		if got, err := tree.ParseJSON(doc.JSON); err != nil || !got.Equal(changes[i].Want) {
			return "", failure(i)
		}
	}
	return edited, nil
}

// splitJSON returns the values of a text that is all JSON, each with the blank space after it.
func splitJSON(text string) (values []string) {
	for strings.TrimSpace(text) != "" {
		var value json.RawMessage
		decoder := json.NewDecoder(strings.NewReader(text))
		if decoder.Decode(&value) != nil || value[0] != '{' && value[0] != '[' {
			return nil
		}
		end := int(decoder.InputOffset())
		blank := len(text[end:]) - len(strings.TrimLeft(text[end:], " \t\r\n"))
		if lastBreak := strings.LastIndexByte(text[end:end+blank], '\n'); lastBreak >= 0 {
			end += lastBreak + 1
			values = append(values, text[:end])
		} else {
			values = append(values, text[:end]+"\n")
		}
		text = text[end:]
	}
	return values
}

// editJSON writes a changed value anew, with its keys in order and the indentation that it had.
func editJSON(text string, change yamledit.Change) string {
	if change.Have.Equal(change.Want) {
		return text
	}
	value, edited := strings.TrimSpace(text), change.Want.AppendJSON(nil)
	if _, second, hasLines := strings.Cut(value, "\n"); hasLines {
		var indented bytes.Buffer
		_ = json.Indent(&indented, edited, "", second[:len(second)-len(strings.TrimLeft(second, " \t"))]) // it is valid
		edited = bytes.ReplaceAll(indented.Bytes(), []byte("\n"), []byte(lineBreakOf(value)))
	}
	return strings.Replace(text, value, string(edited), 1)
}
