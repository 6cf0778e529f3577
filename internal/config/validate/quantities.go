package validate

import (
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/clewmesh/clew/internal/config"
)

const maxPort = 65535

func (c *checker) port(port uint32, path config.Path) {
	if port == 0 || port > maxPort {
		c.fail(path, "port %d is not between 1 and %d", port, maxPort)
	}
}

func (c *checker) optionalPort(port uint32, path config.Path) {
	if port != 0 {
		c.port(port, path)
	}
}

func (c *checker) percentage(value float64, path config.Path) {
	if value < 0 || value > 100 {
		c.fail(path, "%v is not between 0 and 100", value)
	}
}

func (c *checker) notNegative(count int32, path config.Path) {
	c.require(count >= 0, path, "must not be negative")
}

// duration takes one that is absent, or at least a millisecond.
func (c *checker) duration(d *durationpb.Duration, path config.Path) bool {
	return d != nil && c.require(d.AsDuration() >= time.Millisecond, path, "must be at least 1ms")
}

// milliseconds takes a duration that is absent, or a whole number of them.
func (c *checker) milliseconds(d *durationpb.Duration, path config.Path) {
	if c.duration(d, path) {
		c.require(d.AsDuration()%time.Millisecond == 0, path, "must be a whole number of milliseconds")
	}
}

func (c *checker) maxEntries(count, limit int, path config.Path) {
	if count > limit {
		c.fail(path, "has %d entries, more than the limit of %d", count, limit)
	}
}

func (c *checker) maxLength(text string, limit int, path config.Path) {
	if utf8.RuneCountInString(text) > limit {
		c.fail(path, "is longer than the limit of %d characters", limit)
	}
}

// distinct finds repeats in a list. The zero value has seen nothing.
type distinct[T comparable] map[T]bool

// add reports whether the value is new.
func (d *distinct[T]) add(value T) bool {
	if *d == nil {
		*d = distinct[T]{}
	}
	seen := (*d)[value]
	(*d)[value] = true
	return !seen
}

func (c *checker) noEmptyItems(items []string, path config.Path) {
	for i, item := range items {
		c.require(item != "", path.Index(i), "must not be empty")
	}
}
