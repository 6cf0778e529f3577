package plan

import (
	"cmp"
	"iter"
	"slices"
	"sync/atomic"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
)

// ShardsPerLayer is part of the protocol: both ends must split a layer alike.
const ShardsPerLayer = 256

// Shard is a slice of a layer. A change copies only the shards that it touches, and a proxy that
// reconnects tells the control plane what it holds by one digest a shard.
type Shard struct {
	Layer Layer
	Index uint8
}

// Shard returns the shard that holds the name.
func (n Name) Shard() Shard { return Shard{n.Layer, spread(string(n.Key))} }

// spread returns the last byte of a text's FNV-1a hash of 32 bits.
func spread(text string) uint8 {
	hash := uint32(2166136261)
	for i := range len(text) {
		hash = (hash ^ uint32(text[i])) * 16777619
	}
	return uint8(hash)
}

// Change turns one set into the next. Its fields apply in order.
type Change struct {
	Drop   []Layer
	Clear  []Shard
	Remove []Name
	Put    []*Entry
}

// Empty reports whether the change does nothing.
func (c Change) Empty() bool { return len(c.Drop)+len(c.Clear)+len(c.Remove)+len(c.Put) == 0 }

// Set is an immutable collection of entries. The zero value is empty.
//
// It is a tree whose every level is short, so that a change copies little however many layers and entries there are.
type Set struct {
	// groups has the layers by the spread of their names, and then in order.
	groups *[1 << 8][]layer
}

type layer struct {
	name   Layer
	shards []*shard // in order
}

type shard struct {
	index   uint8
	entries []*Entry // in the order of their keys
	digest  Version
	encoded atomic.Pointer[[]byte]
}

func compareLayer(l layer, name Layer) int   { return cmp.Compare(l.name, name) }
func compareShard(s *shard, index uint8) int { return cmp.Compare(s.index, index) }
func compareEntry(e *Entry, key Key) int     { return cmp.Compare(e.Name.Key, key) }

func (s Set) shardsOf(name Layer) []*shard {
	if s.groups != nil {
		group := s.groups[spread(string(name))]
		if i, found := slices.BinarySearchFunc(group, name, compareLayer); found {
			return group[i].shards
		}
	}
	return nil
}

var emptyShard shard

func (s Set) shard(of Shard) *shard {
	shards := s.shardsOf(of.Layer)
	if i, found := slices.BinarySearchFunc(shards, of.Index, compareShard); found {
		return shards[i]
	}
	return &emptyShard
}

// Get returns the entry with the given name, or nil.
func (s Set) Get(name Name) *Entry {
	entries := s.shard(name.Shard()).entries
	if i, found := slices.BinarySearchFunc(entries, name.Key, compareEntry); found {
		return entries[i]
	}
	return nil
}

// Workload returns what a workload's own proxy is told, or nil if the set has no such workload.
func (s Set) Workload(id WorkloadID) *planv1.Workload {
	entry := s.Get(Name{id.Layer(), WorkloadKey})
	if entry == nil {
		return nil
	}
	resource, _ := entry.Decode() // what cannot be read is not there
	return resource.GetWorkload()
}

// View returns every layer that a workload's proxy needs.
func (s Set) View(id WorkloadID) []Layer {
	entry := s.Get(Name{id.Layer(), WorkloadKey})
	if entry == nil {
		return []Layer{id.Layer()}
	}
	if entry.view.Load() == nil {
		view := []Layer{entry.Name.Layer}
		for _, layer := range s.Workload(id).GetLayers() {
			view = append(view, Layer(layer))
		}
		entry.view.Store(&view)
	}
	return slices.Clone(*entry.view.Load())
}

// Layers yields the layers that hold anything, in no order.
func (s Set) Layers() iter.Seq[Layer] {
	return func(yield func(Layer) bool) {
		for i := 0; s.groups != nil && i < len(s.groups); i++ {
			for _, l := range s.groups[i] {
				if !yield(l.name) {
					return
				}
			}
		}
	}
}

// Shards yields the shards of a layer that hold anything.
func (s Set) Shards(layer Layer) iter.Seq[Shard] {
	return func(yield func(Shard) bool) {
		for _, each := range s.shardsOf(layer) {
			if !yield(Shard{layer, each.index}) {
				return
			}
		}
	}
}

// Entries yields what a shard holds.
func (s Set) Entries(shard Shard) iter.Seq[*Entry] { return slices.Values(s.shard(shard).entries) }

// Digest sums up what a shard holds. It is 0 for an empty one.
func (s Set) Digest(shard Shard) Version { return s.shard(shard).digest }

// Encoded returns a shard's entries as encode has them, and calls that only for the first to ask. A shard
// has one such form, which all the sets that hold it share.
func (s Set) Encoded(of Shard, encode func([]*Entry) []byte) []byte {
	shard := s.shard(of)
	if shard.encoded.Load() == nil {
		shard.encoded.CompareAndSwap(nil, new(encode(shard.entries)))
	}
	return *shard.encoded.Load()
}
