//go:build linux && (amd64 || arm64)

package wire

import (
	"errors"
	"io"
	"net"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"
)

// socket reads and writes without telling the scheduler. The calls never block, so the hand-over of
// the thread that net.Conn prepares for, and the wake-ups that come with it, are wasted.
type socket struct {
	net.Conn
	tending
	budget  *Budget
	raw     syscall.RawConn // nil for what is not a socket
	in, out transfer
	more    atomic.Bool
	// asking is set while a write is to wait for its answer, and asked once that wait has begun.
	asking, asked bool
	// posted is set while the write is in the outbox. sending is held by whoever takes it from there.
	posted  atomic.Bool
	sending sync.Mutex
	// These are sendQuestion and sendPosted, made only once.
	ask, sendNow func(fd uintptr) bool
}

// transfer holds the arguments of a call in one direction, so that its callback is made only once.
type transfer struct {
	bytes    []byte
	flags    uintptr
	done     int
	errno    syscall.Errno
	callback func(fd uintptr) (finished bool)
}

func newSocket(conn net.Conn) *socket {
	s := &socket{Conn: conn, raw: rawConn(conn)}
	s.in.callback, s.out.callback, s.sendNow = s.in.receive, s.out.send, s.sendPosted
	return s
}

func (t *transfer) call(trap, fd, flags uintptr) {
	for rest := t.bytes[t.done:]; ; {
		var n uintptr
		n, _, t.errno = syscall.RawSyscall6(trap, fd, uintptr(unsafe.Pointer(&rest[0])), uintptr(len(rest)), flags, 0, 0)
		if t.errno == 0 {
			t.done += int(n)
		}
		if t.errno != syscall.EINTR {
			return
		}
	}
}

func (t *transfer) receive(fd uintptr) bool {
	t.call(syscall.SYS_RECVFROM, fd, t.flags)
	return t.errno != syscall.EAGAIN
}

func (t *transfer) send(fd uintptr) bool {
	for t.errno = 0; t.errno == 0 && t.done < len(t.bytes); {
		t.call(syscall.SYS_SENDTO, fd, syscall.MSG_NOSIGNAL|t.flags)
	}
	return t.errno != syscall.EAGAIN
}

func (t *transfer) finish(call string, err error) (int, error) {
	if t.bytes = nil; err == nil && t.errno != 0 {
		err = os.NewSyscallError(call, t.errno)
	}
	return t.done, err
}

func (s *socket) Read(p []byte) (int, error) {
	if s.raw == nil || len(p) == 0 {
		return s.Conn.Read(p)
	}
	s.in.bytes, s.in.done = p, 0
	n, err := s.in.finish("read", s.raw.Read(s.in.callback))
	if n == 0 && err == nil {
		return 0, io.EOF
	}
	return n, err
}

// expectMore lets the kernel hold back what is written, until a write after it has been switched off.
func (s *socket) expectMore(more bool) { s.more.Store(more) }

func (s *socket) expectAnswer(asking bool) {
	if s.asking = asking; s.ask == nil {
		s.ask = s.sendQuestion
	}
}

// sendQuestion runs as a read's callback, so that no sign of the answer can come before it is listened for.
func (s *socket) sendQuestion(uintptr) (finished bool) {
	if s.asked {
		return true
	}
	if s.asked = true; sharedOutbox.post(s) {
		sharedOutbox.flush()
	}
	return false
}

func (s *socket) Write(p []byte) (int, error) {
	if s.raw == nil {
		return s.Conn.Write(p)
	}
	s.out.bytes, s.out.done, s.out.flags, s.out.errno = p, 0, 0, 0
	switch {
	case s.more.Load():
		s.out.flags = syscall.MSG_MORE
	case s.asking:
		s.asked = false
		_ = s.raw.Read(s.ask) // what has ended the wait, the next read reports
	case sharedOutbox.post(s):
		sharedOutbox.flush()
	default:
		runtime.Gosched() // to come after the first
	}
	s.collect()
	if s.out.done == len(p) || s.out.errno != 0 && s.out.errno != syscall.EAGAIN {
		return s.out.finish("write", nil)
	}
	return s.out.finish("write", s.raw.Write(s.out.callback))
}

// spell is how long the kernel moves bytes before they are counted.
const spell = time.Second

// copyTo has the kernel move the bytes to another bare socket. It does so in spells, between which it
// counts them, and an idle connection waits with neither a timer nor a pipe.
func (s *socket) copyTo(to counted) error {
	if s.raw == nil || to.conn.socket.raw == nil {
		_, err := io.Copy(to, s)
		return err
	}
	for next := make([]byte, 1); ; {
		s.in.flags = syscall.MSG_PEEK
		_, err := s.Read(next)
		if s.in.flags = 0; errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		_ = s.SetReadDeadline(time.Now().Add(spell)) // fails only once closed, which the copy reports
		n, err := io.Copy(to.conn.socket.Conn, s.Conn)
		if to.add(n); !IsDeadline(err) {
			return err
		}
		_ = s.SetReadDeadline(time.Time{})
	}
}
