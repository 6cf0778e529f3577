package tree

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/clewmesh/clew/internal/config"
)

// Note is something to say about one setting.
type Note struct {
	At      config.Position
	Field   config.Path
	Message string
}

// Error returns "file:line: field: message", as much of it as is known.
func (n Note) Error() string {
	text := n.Message
	for _, lead := range []string{string(n.Field), n.At.String()} {
		if lead != "" {
			text = lead + ": " + text
		}
	}
	return text
}

// Notes gathers all that is wrong with some settings, so that one reading reports it all.
type Notes struct {
	Errors, Warnings []Note
}

// Failf notes a setting that cannot be used.
func (n *Notes) Failf(at config.Position, field config.Path, format string, args ...any) {
	n.Errors = append(n.Errors, Note{at, field, fmt.Sprintf(format, args...)})
}

// Ignore notes a valid setting that has no effect. why may be empty.
func (n *Notes) Ignore(at config.Position, field config.Path, why string) {
	message := "Clew does not act on this setting"
	if why != "" {
		message += ": " + why
	}
	n.Warnings = append(n.Warnings, Note{at, field, message})
}

// Err returns the errors as one, in the order of their lines, or nil.
func (n *Notes) Err() error {
	var errs []error
	for _, note := range Sorted(n.Errors) {
		errs = append(errs, note)
	}
	return errors.Join(errs...)
}

// Sorted returns notes in the order of their lines, each once.
func Sorted(notes []Note) []Note {
	return slices.Compact(slices.SortedFunc(slices.Values(notes), func(a, b Note) int {
		return cmp.Or(cmp.Compare(a.At.File, b.At.File), cmp.Compare(a.At.Line, b.At.Line), cmp.Compare(a.Field, b.Field), cmp.Compare(a.Message, b.Message))
	}))
}
