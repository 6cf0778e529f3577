//go:build linux && (amd64 || arm64)

package wire

import (
	"runtime"
	"sync"
	"syscall"
)

// outbox gathers the writes of the goroutines that are ready to run, and makes them back to back. The kernel's
// code is then still in the CPU's cache from one to the next, and a peer is woken once for all of them. That
// saves a fifth of a busy proxy's time, and an idle one's write goes at once.
//
// It lets others run by yielding, which wakes any thread that is idle. A process that keeps no more
// threads than it needs has none.
type outbox struct {
	mu sync.Mutex
	// spare is the memory of a list that has been sent.
	waiting, spare []*socket
}

// sharedOutbox is the process's, as is the queue of goroutines that it waits for.
var sharedOutbox outbox

// post adds a socket's write, which the caller must go on to collect. Unless it is the first, it may wait
// for something else before that, since the first's goroutine will make the write.
func (o *outbox) post(s *socket) (first bool) {
	s.posted.Store(true)
	o.mu.Lock()
	defer o.mu.Unlock()
	o.waiting = append(o.waiting, s)
	return len(o.waiting) == 1
}

// flush lets the other goroutines that are ready add their writes, and then makes all.
func (o *outbox) flush() {
	runtime.Gosched()
	o.mu.Lock()
	taken := o.waiting
	o.waiting, o.spare = o.spare, nil
	o.mu.Unlock()
	for _, s := range taken {
		s.collect()
	}
	clear(taken)
	o.mu.Lock()
	o.spare = taken[:0]
	o.mu.Unlock()
}

// collect returns once as much of a write that was posted has been made as could be without waiting. Any
// goroutine may call it.
func (s *socket) collect() {
	s.sending.Lock()
	if s.posted.Load() {
		s.posted.Store(false)
		_ = s.raw.Write(s.sendNow) // the socket's own goroutine finds out what is wrong
	}
	s.sending.Unlock()
}

func (s *socket) sendPosted(fd uintptr) bool {
	if s.out.send(fd); s.asking && s.out.errno != 0 && s.out.errno != syscall.EAGAIN {
		_ = syscall.Shutdown(int(fd), syscall.SHUT_RD) // it wakes whoever waits for the answer, even when it fails
	}
	return true
}
