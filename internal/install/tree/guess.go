package tree

import (
	"encoding/json"
	"strings"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/config/files"
)

// Guess reads a value that was typed on a command line, where no quotes tell 1.20 the number from
// 1.20 the tag. [Check] settles it by the field that it lands in.
func Guess(text string, at config.Position) *Node {
	switch {
	case text == "null":
		return &Node{At: at}
	case text == "true" || text == "false":
		return &Node{Kind: Bool, Text: text, At: at, loose: true}
	case strings.Trim(text, "-.0123456789") == "" && json.Valid([]byte(text)):
		return &Node{Kind: Number, Text: text, At: at, loose: true}
	case strings.HasPrefix(text, "[") || strings.HasPrefix(text, "{"):
		return guessStructure(text, at)
	}
	return &Node{Kind: String, Text: text, At: at}
}

// guessStructure returns the list or map that text spells in YAML, or else the string.
func guessStructure(text string, at config.Position) *Node {
	if documents, err := files.ParsePlain("", []byte(text)); err == nil && len(documents) == 1 {
		if n, err := Parse(documents[0].JSON, everywhere(at)); err == nil && n.Kind >= List {
			n.Text, n.loose = text, true
			return n
		}
	}
	return &Node{Kind: String, Text: text, At: at}
}

// everywhere is the source of a value whose parts all have one position.
type everywhere config.Position

func (e everywhere) Position(config.Path) config.Position { return config.Position(e) }
