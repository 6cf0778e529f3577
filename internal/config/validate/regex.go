package validate

import "errors"

// Regexes judges the regular expressions of one object, which share a limit on their size. The zero
// value has seen none.
type Regexes struct{ steps int }

// Check returns why one cannot be used, or nil.
func (r *Regexes) Check(pattern string) error {
	c := checker{regexSteps: min(r.steps, maxRegexSteps)}
	if c.regex(pattern, ""); len(c.flaws) > 0 {
		return errors.New(c.flaws[0].Message)
	}
	r.steps = c.regexSteps
	return nil
}
