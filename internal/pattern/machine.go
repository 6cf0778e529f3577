package pattern

import (
	"encoding/binary"
	"regexp/syntax"
	"slices"
	"unicode"
	"unicode/utf8"
)

// machine is a pattern's deterministic automaton, built only as far as it is walked.
type machine struct {
	program *syntax.Prog
	start   *state
	states  map[string]*state
	// wide holds a character from each side of every edge that the pattern has beyond ASCII.
	wide []rune
	// work counts the instructions that have been visited, by other machines too.
	work *int
	// visitedIn has, for each instruction, the last of the rounds that came to it.
	visitedIn []int
	rounds    int
}

type state struct {
	id uint32
	// threads are places in the program. What follows from them depends on the next character too, as \b does.
	threads []uint32
	// before stands for the last character: -1 for none, a word character, a newline or a space.
	before  rune
	skip    int
	accepts bool
	next    map[rune]*state
}

func (s *state) dead() bool { return len(s.threads) == 0 }

func newMachine(p Pattern, work *int) *machine {
	m := &machine{states: map[string]*state{}, work: work}
	parsed, err := syntax.Parse(p.expression, syntax.Perl)
	if err == nil {
		m.program, err = syntax.Compile(parsed.Simplify())
	}
	if err != nil {
		m.start = m.state(nil, -1, 0)
		return m
	}
	m.wide, m.visitedIn = appendWide(nil, parsed), make([]int, len(m.program.Inst))
	led := m.walk(m.state([]uint32{uint32(m.program.Start)}, -1, 0), p.lead)
	m.start = m.state(led.threads, led.before, p.skip)
	return m
}

func appendWide(wide []rune, parsed *syntax.Regexp) []rune {
	for _, edge := range parsed.Rune {
		for c := max(edge-1, utf8.RuneSelf); c <= edge+1; c++ {
			if unicode.IsGraphic(c) {
				wide = append(wide, c)
			}
		}
	}
	for _, sub := range parsed.Sub {
		wide = appendWide(wide, sub)
	}
	return wide
}

func (m *machine) state(threads []uint32, before rune, skip int) *state {
	if len(threads) == 0 {
		before, skip = -1, 0
	}
	key := binary.AppendVarint(binary.AppendVarint(nil, int64(before)), int64(skip))
	for _, thread := range threads {
		key = binary.AppendUvarint(key, uint64(thread))
	}
	s := m.states[string(key)]
	if s == nil {
		s = &state{id: uint32(len(m.states)), threads: threads, before: before, skip: skip, next: map[rune]*state{}}
		s.accepts = skip == 0 && slices.ContainsFunc(m.waiting(s, -1), func(i *syntax.Inst) bool { return i.Op == syntax.InstMatch })
		m.states[string(key)] = s
	}
	return s
}

// waiting returns the instructions that a state reaches without a character, given the next one.
func (m *machine) waiting(s *state, next rune) (found []*syntax.Inst) {
	context := syntax.EmptyOpContext(s.before, next)
	m.rounds++
	for pending := slices.Clone(s.threads); len(pending) > 0; {
		place := pending[len(pending)-1]
		if pending = pending[:len(pending)-1]; m.visitedIn[place] == m.rounds {
			continue
		}
		m.visitedIn[place] = m.rounds
		*m.work++
		switch i := &m.program.Inst[place]; i.Op {
		case syntax.InstAlt, syntax.InstAltMatch:
			pending = append(pending, i.Out, i.Arg)
		case syntax.InstCapture, syntax.InstNop:
			pending = append(pending, i.Out)
		case syntax.InstEmptyWidth:
			if syntax.EmptyOp(i.Arg)&^context == 0 {
				pending = append(pending, i.Out)
			}
		default:
			found = append(found, i)
		}
	}
	return found
}

func (m *machine) step(s *state, c rune) *state {
	next := s.next[c]
	switch {
	case next != nil:
		return next
	case s.dead():
		return s
	case s.skip > 0:
		return m.state(s.threads, s.before, s.skip-1)
	}
	var threads []uint32
	for _, i := range m.waiting(s, c) {
		if i.Op != syntax.InstMatch && i.Op != syntax.InstFail && i.MatchRune(c) {
			threads = append(threads, i.Out)
		}
	}
	slices.Sort(threads)
	s.next[c] = m.state(slices.Compact(threads), representative(c), 0)
	return s.next[c]
}

// representative returns one character for all that empty-width tests cannot tell from c.
func representative(c rune) rune {
	switch {
	case syntax.IsWordChar(c):
		return 'a'
	case c == '\n':
		return c
	}
	return ' '
}

func (m *machine) walk(s *state, text string) *state {
	for _, c := range text {
		if s = m.step(s, c); s.dead() {
			break
		}
	}
	return s
}
