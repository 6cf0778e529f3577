package tree

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
)

// Rebase returns written with the change that leads from before, which was decoded from it, to after.
// All else stays as it is written: the order of keys, the spelling of values, and the fields that T
// lacks. The items of a list are known by their names, if they have any.
func Rebase[T any](written *Value, before, after *T) (*Value, error) {
	from, err := of(before)
	if err != nil {
		return nil, err
	}
	to, err := of(after)
	if err != nil {
		return nil, err
	}
	return rebase(written, from, to), nil
}

func of[T any](value *T) (*Value, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	return ParseJSON(data)
}

// rebase returns nil for a value that is to be absent. Any of its arguments may be so.
func rebase(written, before, after *Value) *Value {
	switch {
	case before.Equal(after):
		return written
	case after == nil || after.Kind == Null:
		return nil
	case after.Kind == Map && before.Is(Map):
		return rebaseMap(written, before, after)
	case after.Kind == List:
		return rebaseList(itemsOf(written), itemsOf(before), after)
	}
	return tidy(after)
}

func rebaseMap(written, before, after *Value) *Value {
	was, is := before.ByKey(), after.ByKey()
	field := func(key string, own *Value) *Value {
		if other, movable := containerLists[key]; movable && is[key].Is(List) && !was[key].Equal(is[key]) {
			return rebaseList(itemsOf(written.Get(other), own), itemsOf(was[other], was[key]), is[key])
		}
		return rebase(own, was[key], is[key])
	}
	result, gap := &Value{Kind: Map}, -1
	if written.Is(Map) {
		for _, entry := range written.Entries {
			if value := field(entry.Key, entry.Value); value != nil {
				result.Entries = append(result.Entries, Entry{entry.Key, value})
			} else if gap < 0 {
				gap = len(result.Entries)
			}
		}
	}
	isWritten := written.ByKey()
	for _, entry := range after.Entries {
		if isWritten[entry.Key] != nil {
			continue
		}
		value := field(entry.Key, nil)
		if value == nil {
			continue
		}
		at := len(result.Entries)
		if next, ok := readsBefore[entry.Key]; ok && result.find(next) >= 0 {
			at = result.find(next)
		} else if gap >= 0 {
			at, gap = gap, -1 // as when one kind of probe becomes another
		}
		result.Entries = slices.Insert(result.Entries, at, Entry{entry.Key, value})
	}
	// Go writes an empty struct where the text had nothing.
	if len(result.Entries) == 0 {
		return nil
	}
	return result
}

// containerLists are the two of a pod, between which a container may move with its unknown fields.
var containerLists = map[string]string{"containers": "initContainers", "initContainers": "containers"}

// readsBefore holds the new keys that people expect above another. The rest come last, or where one has gone.
var readsBefore = map[string]string{"metadata": "spec", "initContainers": "containers"}

func rebaseList(written, before map[string]*Value, after *Value) *Value {
	result := &Value{Kind: List}
	for i, name := range after.ItemNames() {
		item := after.Entries[i].Value
		value := tidy(item)
		if written[name] != nil && before[name] != nil {
			value = cmp.Or(rebase(written[name], before[name], item), value)
		}
		result.Entries = append(result.Entries, Entry{Value: value})
	}
	if len(result.Entries) == 0 {
		return nil
	}
	return result
}

// ItemNames returns what tells a list's items apart: an item's name or else its place among those
// with none, and a count for one that is repeated.
func (v *Value) ItemNames() []string {
	names, seen := make([]string, len(v.Entries)), map[string]int{}
	for i, item := range v.Entries {
		name := item.Value.Get("name").Str()
		names[i] = strconv.Itoa(seen[name]) + " " + name
		seen[name]++
	}
	return names
}

// itemsOf returns the items of the lists by name. Those of a later list win.
func itemsOf(lists ...*Value) map[string]*Value {
	items := map[string]*Value{}
	for _, list := range lists {
		if list.Is(List) {
			for i, name := range list.ItemNames() {
				items[name] = list.Entries[i].Value
			}
		}
	}
	return items
}

// tidy leaves out of a new value what Go writes for fields that are not set.
func tidy(v *Value) *Value {
	if v.Kind < List {
		return v
	}
	result := &Value{Kind: v.Kind}
	for _, entry := range v.Entries {
		unset := entry.Value.Kind == Null || entry.Key == "resources" && len(entry.Value.Entries) == 0
		if v.Kind == List || !unset {
			result.Entries = append(result.Entries, Entry{entry.Key, tidy(entry.Value)})
		}
	}
	return result
}
