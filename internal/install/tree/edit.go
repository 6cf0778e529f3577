package tree

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/clewmesh/clew/internal/suggest"
)

// Assign does what --set does: it puts a value at a path, and creates all that leads there. Null
// takes an item out of a list, and stays in a map, where it may stand for removing a default.
func (n *Node) Assign(path Path, value *Node) error {
	parent, target, err := n.reach(path, value, true)
	if err != nil {
		return err
	}
	if *target = *value.Clone(); value.Kind == Null {
		parent.Items = slices.DeleteFunc(parent.Items, func(item *Node) bool { return item == target })
	}
	return nil
}

// Patch does what an overlay's patch does. No value, or null, removes what is at the path. A single
// value is appended to a list that is there, and replaces anything else. Unlike Assign, it fails on
// an item that it cannot find: the overlay was written for another object.
func (n *Node) Patch(path Path, value *Node) error {
	switch {
	case value == nil:
		value = &Node{}
	case value.Kind == String:
		value = guessStructure(value.Text, value.At) // Istio's docs write maps as block strings
	}
	if value.Kind == Null && !n.has(path) {
		_, _, err := n.Clone().reach(path, value, false)
		return err // and no empty maps are left on the way to what was never there
	}
	parent, target, err := n.reach(path, value, false)
	switch {
	case err != nil:
		return err
	case value.Kind == Null:
		delete(parent.Entries, path[len(path)-1].key)
		parent.Items = slices.DeleteFunc(parent.Items, func(item *Node) bool { return item == target })
	case target.Kind == List && value.Kind != List:
		target.Items = append(target.Items, value.Clone())
	default:
		*target = *value.Clone()
	}
	return nil
}

func (n *Node) has(path Path) bool {
	for _, s := range path {
		if n = n.child(s); n == nil {
			return false
		}
	}
	return true
}

// reach returns the node at a path, which is null if it is new, and the list or map that holds it.
func (n *Node) reach(path Path, value *Node, createItems bool) (parent, target *Node, err error) {
	target = n
	for _, s := range path {
		parent = target
		if target = parent.child(s); target == nil {
			if target, err = parent.grow(s, createItems); err != nil {
				return nil, nil, err
			}
			target.At = value.At
			for _, entry := range target.Entries {
				entry.At = value.At
			}
		}
		parent.loose = false // its text no longer spells it
	}
	return parent, target, nil
}

func (n *Node) child(s step) *Node {
	i := -1
	switch s.kind {
	case byKey:
		return n.Entries[s.key]
	case byIndex:
		i = s.index
	case byEntry:
		i = slices.IndexFunc(n.Items, func(item *Node) bool { return item.Entries[s.key].is(s.value) })
		if i < 0 {
			i = slices.IndexFunc(n.Items, func(item *Node) bool { return item.is(s.key + ":" + s.value) })
		}
	case byValue:
		i = slices.IndexFunc(n.Items, func(item *Node) bool { return item.is(s.value) })
		if pattern, err := regexp.Compile(s.value); i < 0 && err == nil {
			i = slices.IndexFunc(n.Items, func(item *Node) bool { return item.Kind < List && pattern.MatchString(item.Text) })
		}
	}
	if i < 0 || i >= len(n.Items) {
		return nil
	}
	return n.Items[i]
}

// is reports whether n is a scalar with this text. n may be nil.
func (n *Node) is(text string) bool { return n != nil && n.Kind < List && n.Text == text }

// grow adds the child that a step did not find.
func (n *Node) grow(s step, createItems bool) (*Node, error) {
	want, child := List, &Node{}
	if s.kind == byKey {
		want = Map
	}
	if n.Kind == Null {
		if n.Kind = want; want == Map {
			n.Entries = map[string]*Node{}
		}
	}
	switch {
	case n.Kind != want:
		return nil, fmt.Errorf("cannot look for %s in %s", s, n.describe())
	case s.kind == byKey:
		n.Entries[s.key] = child
		return child, nil
	case s.kind == byIndex && createItems && s.index > len(n.Items):
		return nil, fmt.Errorf("%s would leave a gap: the next item of this list is [%d]", s, len(n.Items))
	case s.kind == byEntry && createItems:
		child = NewMap()
		child.Entries[s.key] = Guess(s.value, n.At)
	case s.kind != byIndex:
		return nil, fmt.Errorf("the list has no item %s%s", s, suggest.Hint(s.value, n.selectable(s)))
	}
	n.Items = append(n.Items, child)
	return child, nil
}

// selectable returns the values with which a step would have found an item.
func (n *Node) selectable(s step) (values []string) {
	for _, item := range n.Items {
		if s.kind == byEntry {
			item = item.Entries[s.key]
		}
		if item != nil && item.Kind < List {
			values = append(values, item.Text)
		}
	}
	return values
}
