package wire

import "sync/atomic"

// Budget counts the bytes that some connections hold between them. A nil one has no limit. It is safe for concurrent use.
type Budget struct {
	limit int64
	held  atomic.Int64
}

// NewBudget returns nil for a limit of 0.
func NewBudget(limit int64) *Budget {
	if limit == 0 {
		return nil
	}
	return &Budget{limit: limit}
}

// ChargeTo says whose budget what is read ahead of its use counts against.
func (c *Conn) ChargeTo(b *Budget) { c.socket.budget = b }

// Budget returns what ChargeTo has set, or nil.
func (c *Conn) Budget() *Budget { return c.socket.budget }

// Add counts bytes that are now held or, if n is negative, no longer.
func (b *Budget) Add(n int) {
	if b != nil {
		b.held.Add(int64(n))
	}
}

// Spent reports whether more is held than the limit.
func (b *Budget) Spent() bool { return b != nil && b.held.Load() > b.limit }
