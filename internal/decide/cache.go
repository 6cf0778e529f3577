package decide

import (
	"cmp"
	"sync"
)

// maxCached bounds each cache, since callers choose some of the keys.
const maxCached = 1024

// cache remembers what an engine has worked out. The zero value is ready to use.
type cache[K comparable, V any] struct {
	mu     sync.RWMutex
	values map[K]V
	limit  int // maxCached if it is 0
}

func (c *cache[K, V]) get(key K) (V, bool) {
	c.mu.RLock()
	value, ok := c.values[key]
	c.mu.RUnlock()
	return value, ok
}

func (c *cache[K, V]) put(key K, value V) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.values == nil || len(c.values) == cmp.Or(c.limit, maxCached) {
		c.values = map[K]V{}
	}
	c.values[key] = value
}
