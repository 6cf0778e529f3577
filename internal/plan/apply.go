package plan

import "slices"

// draft has the shards that a change touches, as they are to be.
type draft map[Layer]map[uint8][]*Entry

// Apply returns the set with the change made. The two share what the change leaves alone.
func (s Set) Apply(change Change) Set {
	if change.Empty() {
		return s
	}
	d := draft{}
	edit := func(shard Shard, change func([]*Entry) []*Entry) {
		if d[shard.Layer] == nil {
			d[shard.Layer] = map[uint8][]*Entry{}
		}
		entries, copied := d[shard.Layer][shard.Index]
		if !copied {
			entries = slices.Clone(s.shard(shard).entries)
		}
		d[shard.Layer][shard.Index] = change(entries)
	}
	emptied := slices.Clip(change.Clear)
	for _, layer := range change.Drop {
		emptied = slices.AppendSeq(emptied, s.Shards(layer))
	}
	for _, shard := range emptied {
		edit(shard, func([]*Entry) []*Entry { return nil })
	}
	for _, name := range change.Remove {
		edit(name.Shard(), func(entries []*Entry) []*Entry { return place(entries, name.Key, compareEntry) })
	}
	for _, entry := range change.Put {
		edit(entry.Name.Shard(), func(entries []*Entry) []*Entry { return place(entries, entry.Name.Key, compareEntry, entry) })
	}
	return s.with(d)
}

func (s Set) with(d draft) Set {
	next := Set{new([1 << 8][]layer)}
	if s.groups != nil {
		*next.groups = *s.groups
	}
	for name, edited := range d {
		shards := slices.Clone(s.shardsOf(name))
		for index, entries := range edited {
			shards = place(shards, index, compareShard, shardOf(index, entries)...)
		}
		var filled []layer
		if len(shards) > 0 {
			filled = []layer{{name, shards}}
		}
		group := &next.groups[spread(string(name))]
		*group = place(slices.Clone(*group), name, compareLayer, filled...)
	}
	return next
}

// shardOf returns one shard, or none for no entries.
func shardOf(index uint8, entries []*Entry) []*shard {
	if len(entries) == 0 {
		return nil
	}
	s := &shard{index: index, entries: entries}
	for _, entry := range entries {
		s.digest += entry.Version
	}
	return []*shard{s}
}

// place has an ordered list hold the given items, which are one or none, for a key.
func place[T, K any](list []T, key K, compare func(T, K) int, items ...T) []T {
	i, found := slices.BinarySearchFunc(list, key, compare)
	if found {
		return slices.Replace(list, i, i+1, items...)
	}
	return slices.Insert(list, i, items...)
}
