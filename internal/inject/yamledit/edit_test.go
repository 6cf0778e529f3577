package yamledit_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/clewmesh/clew/internal/config/files"
	"github.com/clewmesh/clew/internal/inject/tree"
	"github.com/clewmesh/clew/internal/inject/yamledit"
)

// valueOf returns nil unless the text is one document.
func valueOf(text string) *tree.Value {
	documents, err := files.Parse("", []byte(text))
	if err != nil || len(documents) != 1 {
		return nil
	}
	value, _ := tree.ParseJSON(documents[0].JSON)
	return value
}

// Each text is edited to have the value of the one that is wanted, and must become that very text.
var edits = map[string]struct{ text, want string }{
	"a scalar keeps its quotes and its comment": {"a: 'x' # one\nb: \"x\"\né: x\n", "a: 'it''s' # one\nb: \"it\"\né: \"on\"\n"},
	"a new key follows its neighbour":           {"a: 1\n\n# of c\nc: 3\n", "a: 1\nb: 2\n\n# of c\nc: 3\n"},
	"a first key comes above the comment":       {"m:\n  # of b\n  b: 2\n", "m:\n  a: 1\n  # of b\n  b: 2\n"},
	"new lines are indented like the rest":      {"m:\n    l:\n      - 1\n", "m:\n    l:\n      - 1\n    k:\n        l:\n          - a: 1\n            b: 2\n"},
	"nested additions end up in order":          {"a:\n  b:\n    c: 1\n", "a:\n  b:\n    c: 1\n    d: 2\n  e: 3\nf: 4\n"},
	"an empty value becomes a block":            {"a:\nb: {}\nc: ~\n", "a:\n  k: 1\nb:\n  k: 2\nc:\n- 3\n"},
	"a removed entry leaves its comments":       {"a: 1\nb: # one\n  c: '#' # two\n  d: |\n    # text\ne: 5\n", "a: 1\n# one\n# two\ne: 5\n"},
	"a list item can lose its first key":        {"l:\n- a: 1 # one\n  b: 2\n", "l:\n# one\n- b: 2\n"},
	"items are known by name":                   {"l:\n- name: b  # b\n- name: c\n", "l:\n- name: a\n- name: b  # b\n"},
	"the item that changes is the one to move":  {"l:\n- {name: a}\n- {name: b}\n", "l:\n- name: b\n  k: 1\n- {name: a}\n"},
	"a key is renamed around its value":         {"p:\n  tcp:\n    port: 1 # one\n", "p:\n  http:\n    path: /\n    port: 2 # one\n"},
	"brackets stay":                             {"m: { a: 1, b: [x], c: 3 }\n", "m: { z: 0, b: [x, \"u:v\"], d: {e: 5} }\n"},
	"brackets over lines":                       {"m: {\n  a: 1,\n  b: 2,\n}\n", "m: {\n  a: 1,\n  c: 3,\n}\n"},
	"long scalars are passed over":              {"a: one\n  two\nb: \"x\\\"\n  y\"\nc: |+\n  z\n\n", "a: one\n  two\nk: 1\nb: \"x\\\"\n  y\"\nl: 2\nc: |+\n  z\n\nm: 3\n"},
	"tags and anchors are passed over":          {"a: !!map &m\n  b: !!str 1\nc: *m\n", "a: !!map &m\n  b: !!str 1\nk: 1\nc: *m\n"},
	"an alias of what changes is written out":   {"a: &m\n  b: 1\nc: *m\n", "a: &m\n  b: 2\nc:\n  b: 1\n"},
	"a merged key is overridden":                {"a: &m {b: 1}\nc:\n  <<: *m\n  d: 1\n", "a: &m {b: 1}\nc:\n  <<: *m\n  d: 1\n  b: 2\n"},
	"a merge is written out to lose a key":      {"a: &m {b: 1, e: 2}\nc:\n  <<: *m\n", "a: &m {b: 1, e: 2}\nc:\n  e: 2\n"},
	"of a repeated key the last counts":         {"a: 1\nb: 2\na: 3\n", "a: 1\nb: 2\na: 4\n"},
	"what could be misread is quoted":           {"k: 0\n", "k: 0\na: \"1e3\"\nb: \"null\"\nc: \"\"\nd: '{\"a\": 1}'\ne: \"x\\ny\"\nf: 25m\n"},
}

func TestOnlyWhatChangesIsTouched(t *testing.T) {
	for name, edit := range edits {
		for _, lineBreak := range []string{"\n", "\r\n"} {
			text, want := strings.ReplaceAll(edit.text, "\n", lineBreak), strings.ReplaceAll(edit.want, "\n", lineBreak)
			got, err := yamledit.Apply(text, []yamledit.Change{{Have: valueOf(text), Want: valueOf(want)}})
			if diff := cmp.Diff(want, got); err != nil || diff != "" {
				t.Errorf("%s (%v):\n%s", name, err, diff)
			}
		}
	}
}

// The editor may fail on a rare form, which its callers find out. It must not crash, or touch what is to stay.
func FuzzApply(f *testing.F) {
	for _, edit := range edits {
		f.Add(edit.text, edit.want)
	}
	f.Fuzz(func(t *testing.T, text, wanted string) {
		text += "\n"
		have, want := valueOf(text), valueOf(wanted)
		if have == nil || want == nil {
			t.Skip()
		}
		got, err := yamledit.Apply(text, []yamledit.Change{{Have: have, Want: want}})
		if err == nil && have.Equal(want) && got != text {
			t.Errorf("with nothing to change, %q became %q", text, got)
		}
	})
}
