package plan

import (
	"hash/fnv"
	"iter"
	"maps"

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
func (n Name) Shard() Shard {
	hash := fnv.New32a()
	hash.Write([]byte(n.Key))
	return Shard{n.Layer, uint8(hash.Sum32() % ShardsPerLayer)}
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
type Set struct {
	layers map[Layer]shards
}

type shards map[uint8]map[Key]*Entry

// Get returns the entry with the given name, or nil.
func (s Set) Get(name Name) *Entry {
	return s.layers[name.Layer][name.Shard().Index][name.Key]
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
	view := []Layer{id.Layer()}
	for _, layer := range s.Workload(id).GetLayers() {
		view = append(view, Layer(layer))
	}
	return view
}

// Layers yields the layers that hold anything, in no order.
func (s Set) Layers() iter.Seq[Layer] { return maps.Keys(s.layers) }

// Shards yields the shards of a layer that hold anything, in no order.
func (s Set) Shards(layer Layer) iter.Seq[Shard] {
	return func(yield func(Shard) bool) {
		for index := range s.layers[layer] {
			if !yield(Shard{layer, index}) {
				return
			}
		}
	}
}

// Entries yields what a shard holds, in no order.
func (s Set) Entries(shard Shard) iter.Seq[*Entry] {
	return maps.Values(s.layers[shard.Layer][shard.Index])
}

// Digest sums up what a shard holds. It is 0 for an empty one.
func (s Set) Digest(shard Shard) (digest Version) {
	for entry := range s.Entries(shard) {
		digest += entry.Version
	}
	return digest
}

// Apply returns the set with the change made. The two share what the change leaves alone.
func (s Set) Apply(change Change) Set {
	next := Set{layers: make(map[Layer]shards, len(s.layers))}
	maps.Copy(next.layers, s.layers)
	for _, layer := range change.Drop {
		delete(next.layers, layer)
	}
	copiedLayers, copiedShards := map[Layer]bool{}, map[Shard]bool{}
	writable := func(shard Shard) map[Key]*Entry {
		if !copiedLayers[shard.Layer] {
			copiedLayers[shard.Layer] = true
			next.layers[shard.Layer] = maps.Collect(maps.All(next.layers[shard.Layer]))
		}
		layer := next.layers[shard.Layer]
		if !copiedShards[shard] {
			copiedShards[shard] = true
			layer[shard.Index] = maps.Collect(maps.All(layer[shard.Index]))
		}
		return layer[shard.Index]
	}
	for _, shard := range change.Clear {
		clear(writable(shard))
	}
	for _, name := range change.Remove {
		delete(writable(name.Shard()), name.Key)
	}
	for _, entry := range change.Put {
		writable(entry.Name.Shard())[entry.Name.Key] = entry
	}
	for shard := range copiedShards {
		layer := next.layers[shard.Layer]
		if len(layer[shard.Index]) == 0 {
			delete(layer, shard.Index)
		}
		if len(layer) == 0 {
			delete(next.layers, shard.Layer)
		}
	}
	return next
}
