package pattern

import (
	"encoding/binary"
	"errors"
	"slices"
)

// The ways in which a search ends without a string.
var (
	ErrNone    = errors.New("there is no such string")
	ErrTooHard = errors.New("the search was given up")
)

const (
	// maxVisits bounds one search. Telling two expressions apart can take time exponential in their length.
	maxVisits = 20_000
	// maxWork bounds the instructions that it visits, since a state of a large expression has thousands. It is
	// halved, down to minWork, by each search that uses it up: where there is one such, there are many.
	maxWork, minWork = 16 << 20, 128 << 10
	// maxKept bounds the states that a machine keeps from one search to the next.
	maxKept = 2000
	// alphabet is printable ASCII, the most readable first.
	alphabet = "abcdefghijklmnopqrstuvwxyz1234567890/-._ABCDEFGHIJKLMNOPQRSTUVWXYZ~:@+,;=!$&'()*%[]?#\"<>\\^`{|} "
)

// Finder searches, and remembers what it has learnt of each pattern. The zero value is ready to use. It
// is not safe for concurrent use.
type Finder struct {
	machines map[Pattern]*machine
	// work is that of the current search, and exhausted counts those that had too much.
	work, exhausted int
}

func (f *Finder) machine(p Pattern) *machine {
	m := f.machines[p]
	if m == nil || len(m.states) > maxKept {
		if m = newMachine(p, &f.work); f.machines == nil {
			f.machines = map[Pattern]*machine{}
		}
		f.machines[p] = m
	}
	return m
}

// Matches reports whether a pattern takes text.
func (f *Finder) Matches(p Pattern, text string) bool {
	m := f.machine(p)
	return m.walk(m.start, text).accepts
}

// visit is where one string leaves every machine.
type visit struct {
	states []*state
	from   *visit
	by     rune
}

func (v *visit) text() string {
	var text []rune
	for ; v.from != nil; v = v.from {
		text = append(text, v.by)
	}
	slices.Reverse(text)
	return string(text)
}

// Find returns a shortest printable string that all of want take, and none of avoid.
func (f *Finder) Find(want, avoid []Pattern) (string, error) {
	var machines []*machine
	var wide []rune
	first := new(visit)
	for _, p := range slices.Concat(want, avoid) {
		m := f.machine(p)
		machines, first.states, wide = append(machines, m), append(first.states, m.start), append(wide, m.wide...)
	}
	slices.Sort(wide)
	characters := append([]rune(alphabet), slices.Compact(wide)...)

	f.work = 0
	queue, seen := []*visit{first}, map[string]bool{}
	states, key := make([]*state, len(machines)), []byte(nil)
	for ; len(queue) > 0; queue = queue[1:] {
		at := queue[0]
		if !slices.ContainsFunc(at.states[:len(want)], func(s *state) bool { return !s.accepts }) &&
			!slices.ContainsFunc(at.states[len(want):], func(s *state) bool { return s.accepts }) {
			return at.text(), nil
		}
		if len(seen) > maxVisits {
			return "", ErrTooHard
		}
	nextCharacter:
		for _, c := range characters {
			if f.work > max(maxWork>>f.exhausted, minWork) {
				f.exhausted++
				return "", ErrTooHard
			}
			key = key[:0]
			for i, m := range machines {
				if states[i] = m.step(at.states[i], c); i < len(want) && states[i].dead() {
					continue nextCharacter
				}
				key = binary.AppendUvarint(key, uint64(states[i].id))
			}
			if !seen[string(key)] {
				seen[string(key)] = true
				queue = append(queue, &visit{slices.Clone(states), at, c})
			}
		}
	}
	return "", ErrNone
}
