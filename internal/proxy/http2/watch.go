package http2

import (
	"sync"
	"time"

	h2 "golang.org/x/net/http2"

	"github.com/clewmesh/clew/internal/message"
)

// slowAfter is when a reply counts as slow, and a client of HTTP/1.1 starts being watched.
const slowAfter = 250 * time.Millisecond

// watch cancels a call whose client has hung up. For HTTP/2 that costs nothing and starts at once. For
// HTTP/1.1 it takes a goroutine, so it is only for slow replies.
type watch struct {
	mu   sync.Mutex
	slow *time.Timer
	stop func()
	over bool
}

func (c *Call) startWatch(atOnce bool) {
	c.watch.mu.Lock()
	defer c.watch.mu.Unlock()
	if atOnce {
		c.watch.stop = c.from.Watch(c.cancel)
	} else {
		c.watch.slow = time.AfterFunc(slowAfter, c.onSlow)
	}
}

func (c *Call) onSlow() {
	c.conn.mu.Lock()
	uploading := c.uploading
	read := c.sent
	c.conn.mu.Unlock()

	c.watch.mu.Lock()
	defer c.watch.mu.Unlock()
	switch {
	case c.watch.over:
	case read && !uploading:
		c.watch.stop = c.from.Watch(c.cancel)
	case c.from.Reset(): // an upload that the server does not read would never notice
		c.cancel()
	default:
		c.watch.slow.Reset(slowAfter)
	}
}

func (c *Call) cancel() {
	c.conn.mu.Lock()
	defer c.conn.mu.Unlock()
	c.reset(h2.ErrCodeCancel, message.ErrClientGone)
}

func (c *Call) stopWatch() {
	c.watch.mu.Lock()
	defer c.watch.mu.Unlock()
	if c.watch.over = true; c.watch.slow != nil {
		c.watch.slow.Stop()
	}
	if c.watch.stop != nil {
		c.watch.stop()
	}
}
