package yamledit

import (
	"cmp"
	"slices"

	"go.yaml.in/yaml/v4"

	"github.com/clewmesh/clew/internal/inject/tree"
)

// written is an entry of a map, or an item of a list, in the text.
type written struct {
	// key is nil for an item.
	key, value *yaml.Node
	// start is at the key, or at an item's dash.
	start int
	// has is its value now, and becomes is the entry that it is to be. One with no Value is to go.
	has     *tree.Value
	becomes tree.Entry
	// untouched marks one that does not bear on the value, such as the first of two with one key.
	untouched bool
	// followers are the new entries that come after it.
	followers []tree.Entry
}

func (w *written) stays() bool { return w.untouched || w.becomes.Value != nil }

// plan is what becomes of a map or a list.
type plan struct {
	kind tree.Kind
	// leaders are the new entries that come first.
	leaders []tree.Entry
	entries []*written
}

// place has each wanted entry follow the one before it. kept says which are in the text, and needs which
// of the rest must be added.
func (p *plan) place(want *tree.Value, kept map[int]*written, needs func(tree.Entry) bool) {
	after := &p.leaders
	for i, entry := range want.Entries {
		if w := kept[i]; w != nil {
			w.becomes, after = entry, &w.followers
		} else if needs(entry) {
			*after = append(*after, entry)
		}
	}
}

func (e *editor) planMap(n *yaml.Node, have, want *tree.Value) plan {
	p := plan{kind: tree.Map}
	has, wanted := have.ByKey(), want.ByKey()
	own := map[string]*written{}
	var merges []*written
	for i := 0; i < len(n.Content); i += 2 {
		w := &written{key: n.Content[i], value: n.Content[i+1], start: e.start(n.Content[i])}
		p.entries = append(p.entries, w)
		key := cmp.Or(w.key.Alias, w.key).Value
		if w.key.ShortTag() == "!!merge" {
			merges = append(merges, w)
			continue
		}
		if earlier := own[key]; earlier != nil {
			earlier.untouched = wanted[key] != nil
		}
		// A key such as "on" is read as another, and so is never one that changes.
		own[key], w.has, w.untouched = w, has[key], has[key] == nil
	}

	// What << brings in can be overridden, but not taken away.
	inherits := !slices.ContainsFunc(merges, func(w *written) bool { return e.usesChanged(w.value) }) &&
		(len(merges) == 0 || !slices.ContainsFunc(have.Entries, func(entry tree.Entry) bool { return wanted[entry.Key] == nil }))
	for _, w := range merges {
		w.untouched = inherits
	}

	kept := map[int]*written{}
	for i, entry := range want.Entries {
		kept[i] = own[entry.Key]
		// A map whose key alone is new, such as a probe's handler, keeps its comments and its style.
		if i < len(have.Entries) && has[entry.Key] == nil && wanted[have.Entries[i].Key] == nil {
			if old := own[have.Entries[i].Key]; old != nil && sharesAKey(old.has, entry.Value) {
				kept[i] = old
			}
		}
	}
	p.place(want, kept, func(entry tree.Entry) bool { return !inherits || !entry.Value.Equal(has[entry.Key]) })
	return p
}

func sharesAKey(a, b *tree.Value) bool {
	return b.Is(tree.Map) && slices.ContainsFunc(b.Entries, func(entry tree.Entry) bool { return a.Get(entry.Key) != nil })
}

// pair is an item that is in the text and is wanted.
type pair struct {
	from, to int
	likeness float64
}

func (e *editor) planList(n *yaml.Node, have, want *tree.Value) plan {
	p := plan{kind: tree.List}
	previousEnd := e.properties(n)
	for i, item := range n.Content {
		w := &written{value: item, start: e.start(item), has: have.Entries[i].Value}
		if !isFlow(n) {
			w.start, previousEnd = e.skipBlank(previousEnd), e.end(item)
		}
		p.entries = append(p.entries, w)
	}

	places := map[string]int{}
	for i, name := range have.ItemNames() {
		places[name] = i
	}
	var pairs []pair
	for to, name := range want.ItemNames() {
		if from, ok := places[name]; ok {
			pairs = append(pairs, pair{from, to, likeness(have.Entries[from].Value, want.Entries[to].Value)})
		}
	}
	// Text cannot move. Of items that change places, the one that changes most is written anew.
	for !slices.IsSortedFunc(pairs, func(a, b pair) int { return cmp.Compare(a.from, b.from) }) {
		moved := slices.Index(pairs, slices.MinFunc(pairs, func(a, b pair) int { return cmp.Compare(a.likeness, b.likeness) }))
		pairs = slices.Delete(pairs, moved, moved+1)
	}
	kept := map[int]*written{}
	for _, pair := range pairs {
		kept[pair.to] = p.entries[pair.from]
	}
	p.place(want, kept, func(tree.Entry) bool { return true })
	return p
}

// likeness is the share of two maps' entries that are the same in both.
func likeness(a, b *tree.Value) float64 {
	same, others := 0, b.ByKey()
	for _, entry := range a.Entries {
		if entry.Value.Equal(others[entry.Key]) {
			same++
		}
	}
	return float64(same) / float64(max(len(a.Entries), len(b.Entries), 1))
}
