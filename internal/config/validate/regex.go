package validate

import (
	"errors"
	"fmt"
	"regexp/syntax"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/pattern"
)

const (
	maxRegexLength = 1024
	// maxRegexSteps is for all of an object's expressions. A repeat such as {1000} is written out, so a
	// short one can take megabytes in the control plane and in a gateway that others share.
	maxRegexSteps = 500_000
)

var errTooManySteps = fmt.Errorf("takes this object's regular expressions over the limit of %d steps; "+
	`shorten repeats such as {1000}, or use fewer large classes such as \pL`, maxRegexSteps)

// Regexes judges the regular expressions of one object, which share a limit on their size. The zero
// value has seen none.
type Regexes struct{ steps int }

// Check returns why one cannot be used, or nil. One that cannot counts only for the work of parsing it.
func (r *Regexes) Check(expression string) error {
	switch {
	case expression == "":
		return errors.New("must not be empty")
	case len(expression) > maxRegexLength:
		return fmt.Errorf("is longer than the limit of %d characters", maxRegexLength)
	case expression[0] == '*':
		return fmt.Errorf("%q is not a regular expression: write .* for any text", expression)
	}
	parsing := pattern.ParsingSteps(expression)
	if r.steps+parsing > maxRegexSteps {
		return errTooManySteps
	}
	r.steps += parsing
	parsed, err := syntax.Parse(expression, syntax.Perl)
	if err != nil {
		return err
	}
	steps := pattern.Steps(parsed)
	if r.steps+steps > maxRegexSteps {
		return errTooManySteps
	}
	r.steps += steps
	return nil
}

// regex tells only once that the object is over the limit.
func (c *checker) regex(expression string, path config.Path) {
	err := c.regexes.Check(expression)
	if errors.Is(err, errTooManySteps) {
		if c.hasTooManySteps {
			return
		}
		c.hasTooManySteps = true
	}
	c.require(err == nil, path, "%v", err)
}
