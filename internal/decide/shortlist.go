package decide

import (
	"math"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode/utf8"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
)

// fewRules is how many are tried in turn sooner than they are looked up.
const fewRules = 8

// shortlist finds the first of many rules that holds, without trying those that cannot. S names a text
// that rules test, such as the path or a header. It is safe for concurrent use.
type shortlist[S comparable] struct {
	indexes []literalIndex[S]
	// others are the rules that demand no literal, in order.
	others []int
}

// literal is something that a text must be, begin with or end with.
type literal[S comparable] struct {
	literalKind[S]
	text string
}

type literalKind[S comparable] struct {
	subject S
	// place is EXACT, PREFIX or SUFFIX.
	place planv1.StringMatch_Kind
	// folded is set where text is in lower case, and stands for any.
	folded bool
}

// demand is literals of which a request must have one, if a rule is to hold.
type demand[S comparable] []literal[S]

type literalIndex[S comparable] struct {
	literalKind[S]
	rules map[string][]int
	// lengths are those of the keys of rules, in order.
	lengths []int
}

// literalOf returns what a match demands of a subject, if it demands anything.
func literalOf[S comparable](subject S, m *stringMatch) (_ literal[S], ok bool) {
	l := literal[S]{literalKind[S]{subject, m.kind, m.ignoreCase}, m.value}
	switch m.kind {
	case planv1.StringMatch_EXACT, planv1.StringMatch_PREFIX, planv1.StringMatch_SUFFIX:
	case planv1.StringMatch_SEGMENTS:
		l.place = planv1.StringMatch_PREFIX
	case planv1.StringMatch_REGEX:
		l.text, l.place, l.folded = beginningOf(m.value), planv1.StringMatch_PREFIX, false
	default:
		return l, false
	}
	if l.folded {
		l.text = strings.ToLower(l.text)
	}
	// Beyond ASCII, two texts may be equal but for case and still differ in lower case.
	return l, !l.folded || !strings.ContainsFunc(m.value, func(r rune) bool { return r >= utf8.RuneSelf })
}

// beginningOf returns what every text begins with that a pattern matches whole.
func beginningOf(pattern string) string {
	tree, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return ""
	}
	if tree.Op == syntax.OpConcat && tree.Sub[0].Op == syntax.OpBeginText {
		tree.Sub = tree.Sub[1:]
	}
	program, err := syntax.Compile(tree.Simplify())
	if err != nil {
		return ""
	}
	prefix, _ := program.Prefix()
	return prefix
}

// newShortlist takes each rule's demands, and files it under the one that the fewest others share.
func newShortlist[S comparable](demands [][]demand[S]) (s shortlist[S]) {
	shared := map[literal[S]]int{}
	for _, each := range slices.Concat(demands...) {
		for _, l := range each {
			shared[l]++
		}
	}
	crowd := func(d demand[S]) (most int) {
		for _, l := range d {
			most = max(most, shared[l])
		}
		return most
	}
	for rule, own := range demands {
		if len(own) == 0 || len(demands) <= fewRules {
			s.others = append(s.others, rule)
			continue
		}
		for _, l := range slices.MinFunc(own, func(a, b demand[S]) int { return crowd(a) - crowd(b) }) {
			s.file(l, rule)
		}
	}
	return s
}

func (s *shortlist[S]) file(l literal[S], rule int) {
	i := slices.IndexFunc(s.indexes, func(index literalIndex[S]) bool { return index.literalKind == l.literalKind })
	if i < 0 {
		i, s.indexes = len(s.indexes), append(s.indexes, literalIndex[S]{literalKind: l.literalKind, rules: map[string][]int{}})
	}
	index := &s.indexes[i]
	index.rules[l.text] = append(index.rules[l.text], rule)
	if at, known := slices.BinarySearch(index.lengths, len(l.text)); !known {
		index.lengths = slices.Insert(index.lengths, at, len(l.text))
	}
}

// first returns the first rule that holds, or -1. read gives the request's texts.
func (s *shortlist[S]) first(read func(S) string, holds func(rule int) bool) int {
	best := math.MaxInt
	try := func(rules []int) {
		for _, rule := range rules {
			if rule >= best {
				return
			} else if holds(rule) {
				best = rule
			}
		}
	}
	for i := range s.indexes {
		index := &s.indexes[i]
		text := read(index.subject)
		if index.folded {
			text = strings.ToLower(text)
		}
		if index.place == planv1.StringMatch_EXACT {
			try(index.rules[text])
			continue
		}
		for _, length := range index.lengths {
			if length > len(text) {
				break
			}
			if index.place == planv1.StringMatch_PREFIX {
				try(index.rules[text[:length]])
			} else {
				try(index.rules[text[len(text)-length:]])
			}
		}
	}
	if try(s.others); best == math.MaxInt {
		return -1
	}
	return best
}
