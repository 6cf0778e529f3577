package memo

import (
	"maps"
	"slices"
)

// inputRank is below that of every function.
const inputRank = -1

// Index is an input: a set of values under each key. A value may be added several times, and stays
// until it has been removed as often.
type Index[K, V comparable] struct {
	graph   *Graph
	order   func(a, b V) int
	buckets map[K]*bucket[V]
	cells   map[K]*cell // only for keys that are being read
}

type bucket[V comparable] struct {
	counts map[V]int
	sorted []V // nil until read
}

// NewIndex returns an empty index that lists each key's values in the given order.
func NewIndex[K, V comparable](g *Graph, order func(a, b V) int) *Index[K, V] {
	return &Index[K, V]{graph: g, order: order, buckets: map[K]*bucket[V]{}, cells: map[K]*cell{}}
}

// Count adds value under key if delta is 1, and removes it if delta is -1.
func (x *Index[K, V]) Count(key K, value V, delta int) {
	b := x.buckets[key]
	if b == nil {
		b = &bucket[V]{counts: map[V]int{}}
		x.buckets[key] = b
	}
	before := b.counts[value]
	after := before + delta
	b.counts[value] = after
	if before > 0 && after > 0 {
		return
	}
	if after == 0 {
		delete(b.counts, value)
	}
	if b.sorted = nil; len(b.counts) == 0 {
		delete(x.buckets, key)
	}
	if c := x.cells[key]; c != nil {
		c.changed()
	}
}

// Get returns the values under key. The caller must not modify them.
func (x *Index[K, V]) Get(r *Reader, key K) []V {
	c := x.cells[key]
	if c == nil {
		c = &cell{graph: x.graph, rank: inputRank, drop: func() { delete(x.cells, key) }}
		x.cells[key] = c
	}
	r.read(c)
	b := x.buckets[key]
	if b == nil {
		return nil
	}
	if b.sorted == nil {
		b.sorted = slices.Clip(slices.SortedFunc(maps.Keys(b.counts), x.order))
	}
	return b.sorted
}

// First returns the first value under key, or the zero value.
func (x *Index[K, V]) First(r *Reader, key K) (first V) {
	if values := x.Get(r, key); len(values) > 0 {
		return values[0]
	}
	return first
}
