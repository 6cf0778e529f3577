package plan

import (
	"fmt"
	"hash/fnv"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

// Proxies of every release must find a name in the same shard.
func TestAShardIsChosenByFNV(t *testing.T) {
	for _, key := range []Key{"", WorkloadKey, "host/api.shop.svc.cluster.local", "pod/10.0.0.1"} {
		hash := fnv.New32a()
		if hash.Write([]byte(key)); uint32(Name{Key: key}.Shard().Index) != hash.Sum32()%ShardsPerLayer {
			t.Errorf("%q is in shard %d", key, Name{Key: key}.Shard().Index)
		}
	}
}

func contents(s Set) map[Name]*Entry {
	all := map[Name]*Entry{}
	for layer := range s.Layers() {
		for shard := range s.Shards(layer) {
			for entry := range s.Entries(shard) {
				all[entry.Name] = s.Get(entry.Name)
			}
		}
	}
	return all
}

func TestASetChangesAsAMapWouldAndLeavesTheLastAlone(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	name := func() Name {
		return Name{Layer(fmt.Sprint("layer", random.IntN(1+random.IntN(2)*400))), Key(fmt.Sprint("key", random.IntN(600)))}
	}
	set, want := Set{}, map[Name]*Entry{}
	for round := range 300 {
		change, before := Change{Clear: []Shard{name().Shard()}}, maps.Clone(want)
		if round%20 == 0 {
			change.Drop = []Layer{name().Layer}
		}
		maps.DeleteFunc(want, func(n Name, _ *Entry) bool {
			return slices.Contains(change.Drop, n.Layer) || n.Shard() == change.Clear[0]
		})
		for range 10 {
			change.Remove = append(change.Remove, name())
			delete(want, change.Remove[len(change.Remove)-1])
		}
		for range 20 {
			entry := NewEntry(name(), fmt.Append(nil, round))
			change.Put, want[entry.Name] = append(change.Put, entry), entry
		}
		last := set
		if set = set.Apply(change); !maps.Equal(contents(set), want) || !maps.Equal(contents(last), before) {
			t.Fatalf("round %d has gone wrong", round)
		}
		afresh := Set{}.Apply(Change{Put: slices.Collect(maps.Values(want))})
		if shard := change.Put[0].Name.Shard(); set.Digest(shard) != afresh.Digest(shard) || set.Digest(shard) == last.Digest(shard) {
			t.Fatalf("in round %d, a digest does not follow from what the shard holds", round)
		}
	}
}
