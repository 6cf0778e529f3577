package files

import (
	"strconv"

	"github.com/clewmesh/clew/internal/config"
)

// complaints are what a decoder has to say of one spec.
type complaints struct {
	flaws []config.Flaw
	// unknown lists the fields that are passed over, or not taken as they stand.
	unknown []config.Flaw
}

func (c *complaints) fail(path config.Path, message string) {
	c.flaws = append(c.flaws, config.Flaw{Field: path, Message: message})
}

// expect reports whether n is of the kind, which want describes, and records a flaw if not.
func (c *complaints) expect(n *node, kind nodeKind, path config.Path, want string) bool {
	if n.kind == kind {
		return true
	}
	message := "must be " + want + ", not " + n.describe()
	if kind == stringNode && (n.kind == numberNode || n.kind == boolNode) && want == "a string" {
		message += "; put it in quotes"
	} else if _, err := strconv.ParseFloat(n.text, 64); n.kind == stringNode && (kind == numberNode && err == nil || kind == boolNode && (n.text == "true" || n.text == "false")) {
		message += "; take the quotes away"
	}
	c.fail(path, message)
	return false
}
