package pattern

import (
	"regexp"
	"regexp/syntax"
	"strconv"
	"strings"
	"unicode/utf8"
)

// A step is an instruction of a compiled expression, or what takes about as much memory or time.
const (
	// edgesPerStep is for the ranges of a class, which Go may copy for each instruction that has it.
	edgesPerStep = 32
	// stepsPerTable is for parsing one of Unicode's classes, such as \pL.
	stepsPerTable = 200
	// foldsPerStep is for a range under (?i), of which the parser visits every character up to lastFolded.
	foldsPerStep = 16
	lastFolded   = 0x1e943
)

// Steps returns about how many an expression compiles to. It does not write repeats out, which may take megabytes.
func Steps(parsed *syntax.Regexp) int {
	steps := 0
	for _, sub := range parsed.Sub {
		steps += Steps(sub)
	}
	switch parsed.Op {
	case syntax.OpLiteral:
		return len(parsed.Rune)
	case syntax.OpConcat:
		return steps
	case syntax.OpRepeat:
		optional := max(parsed.Max-parsed.Min, 1)
		return steps*max(parsed.Min, parsed.Max, 1) + optional
	default:
		return steps + 1 + len(parsed.Sub) + len(parsed.Rune)/edgesPerStep
	}
}

var (
	ignoresCase = regexp.MustCompile(`\(\?[msU]*i`)
	wideEnd     = regexp.MustCompile(`-(?:[^[:ascii:]]|\\x\{[[:xdigit:]]+)`)
)

// ParsingSteps returns what parsing an expression costs beyond its length. That can be most of a second,
// with nothing to show for it in the result, so this goes by the text.
func ParsingSteps(expression string) int {
	steps := stepsPerTable * (strings.Count(expression, `\p`) + strings.Count(expression, `\P`))
	if !ignoresCase.MatchString(expression) {
		return steps
	}
	for _, end := range wideEnd.FindAllString(expression, -1) {
		last, _ := utf8.DecodeRuneInString(end[len("-"):])
		if digits, escaped := strings.CutPrefix(end, `-\x{`); escaped {
			number, _ := strconv.ParseInt(digits, 16, 32) // too large a one gives the largest
			last = rune(number)
		}
		steps += int(min(last, lastFolded)) / foldsPerStep
	}
	return steps
}
