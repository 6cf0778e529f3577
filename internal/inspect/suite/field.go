package suite

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/config/files"
	"github.com/clewmesh/clew/internal/suggest"
)

// document is one that is being read. Reading goes on after a mistake, so that all are told of at once.
type document struct {
	config.Source
	namespace string
	mistakes  []*files.Error
}

// field is a value in a document.
type field struct {
	*document
	path config.Path
	json json.RawMessage
}

func (f field) failf(format string, args ...any) {
	cause := strings.TrimPrefix(string(f.path)+": ", ": ") + fmt.Sprintf(format, args...)
	f.mistakes = append(f.mistakes, &files.Error{At: f.Position(f.path), Cause: cause})
}

func (f field) isList() bool { return f.json[0] == '[' }

func (f field) isMap() bool { return f.json[0] == '{' }

// describe names the value for a message.
func (f field) describe() string {
	switch f.json[0] {
	case 'n':
		return "nothing"
	case 't', 'f':
		return "the boolean " + string(f.json)
	case '"':
		var text string
		_ = json.Unmarshal(f.json, &text) // it is a string
		return fmt.Sprintf("the string %.60q", text)
	case '[':
		return "a list"
	case '{':
		return "a map"
	}
	return fmt.Sprintf("the number %.60s", f.json)
}

func (f field) mustBe(want string) { f.failf("must be %s, not %s", want, f.describe()) }

// decode refuses null too: a key whose value was forgotten would otherwise expect nothing.
func decode[T any](f field, want string) (value T, ok bool) {
	if ok = string(f.json) != "null" && json.Unmarshal(f.json, &value) == nil; !ok {
		f.mustBe(want)
	}
	return value, ok
}

// text may be empty.
func (f field) text() (string, bool) {
	if strings.ContainsRune(`"[{n`, rune(f.json[0])) {
		return decode[string](f, "a string")
	}
	f.failf("must be a string, not %s; put it in quotes", f.describe())
	return "", false
}

// word is text that is not empty. It returns "" after a mistake.
func (f field) word() string {
	text, ok := f.text()
	if ok && text == "" {
		f.failf("must not be empty")
	}
	return text
}

func choice[T ~string](f field, among ...T) T {
	text, choices := f.word(), make([]string, len(among))
	for i, each := range among {
		choices[i] = string(each)
	}
	if text != "" && !slices.Contains(choices, text) {
		f.failf("must be one of %s, not %q%s", strings.Join(choices, ", "), text, suggest.Hint(text, choices))
	}
	return T(text)
}

func (f field) boolean() *bool {
	var text string
	if json.Unmarshal(f.json, &text) == nil {
		f.failf("must be true or false, not %s%s", f.describe(), suggest.Hint(text, []string{"true", "false"}))
		return new(false)
	}
	value, _ := decode[bool](f, "true or false")
	return &value
}

func (f field) integer(least, most int) int {
	want := fmt.Sprintf("a whole number from %d to %d", least, most)
	value, ok := decode[int](f, want)
	if ok && (value < least || value > most) {
		f.mustBe(want)
	}
	return value
}

// each reads the items of a list that is not empty. Any other value is a list of one.
func each[T any](f field, read func(field) T) (values []T) {
	if !f.isList() {
		return []T{read(f)}
	}
	items, _ := decode[[]json.RawMessage](f, "a list")
	if len(items) == 0 {
		f.failf("this list is empty, so it would test nothing")
	}
	for i, item := range items {
		values = append(values, read(field{f.document, f.path.Index(i), item}))
	}
	return values
}

// entries visits those of a map, sorted by key, and reports whether it is a map.
func (f field) entries(visit func(key string, value field)) bool {
	entries, ok := decode[map[string]json.RawMessage](f, "a map")
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		visit(key, field{f.document, f.path.Field(key), entries[key]})
	}
	return ok
}

// keys says how to read each key that a map may have.
type keys map[string]func(field)

// object reads a map that has no other keys than these, and all that are required.
func (f field) object(known keys, required ...string) {
	names, given, unknown := slices.Sorted(maps.Keys(known)), map[string]bool{}, false
	isMap := f.entries(func(key string, value field) {
		if given[key] = true; known[key] != nil {
			known[key](value)
			return
		}
		hint := suggest.Hint(key, names)
		if hint == "" {
			hint = "; the keys here are " + strings.Join(names, ", ")
		}
		unknown = true
		value.failf("unknown key%s", hint)
	})
	for _, key := range required {
		if isMap && !given[key] && !unknown { // an unknown key is most likely this one
			f.failf("lacks the key %s", key)
		}
	}
}
