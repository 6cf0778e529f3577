package loopback

import (
	"net"
	"sync"

	"github.com/clewmesh/clew/internal/proxy"
)

// backlog is how many connections may wait to be accepted.
const backlog = 4096

// listener is a port of a pod. It implements [proxy.Listener].
type listener struct {
	mu      sync.Mutex
	changed sync.Cond
	waiting []proxy.Accepted
	closed  bool
}

func newListener() *listener {
	l := new(listener)
	l.changed.L = &l.mu
	return l
}

// offer reports whether the listener took the connection.
func (l *listener) offer(accepted proxy.Accepted) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed || len(l.waiting) == backlog {
		return false
	}
	l.waiting = append(l.waiting, accepted)
	l.changed.Signal()
	return true
}

func (l *listener) Accept() (proxy.Accepted, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.waiting) == 0 {
		if l.closed {
			return proxy.Accepted{}, net.ErrClosed
		}
		l.changed.Wait()
	}
	accepted := l.waiting[0]
	l.waiting[0], l.waiting = proxy.Accepted{}, l.waiting[1:]
	return accepted, nil
}

func (l *listener) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, accepted := range l.waiting {
		accepted.Conn.Close()
	}
	l.closed, l.waiting = true, nil
	l.changed.Broadcast()
	return nil
}

func (l *listener) isClosed() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.closed
}
