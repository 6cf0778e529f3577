package http2

import (
	"errors"
	"io"
	"sync"
	"time"

	h2 "golang.org/x/net/http2"

	"github.com/clewmesh/clew/internal/proxy/wire"
)

var errClosed = errors.New("the connection has been closed")

// violation is a peer's breach of the protocol, or of a limit, that ends its connection.
type violation struct {
	code  h2.ErrCode
	cause string
}

func (v *violation) Error() string { return "HTTP/2 " + v.code.String() + ": " + v.cause }

// role is what a server and a client do differently. Its methods are called with the lock held.
type role interface {
	// onHead takes a header block that is not an open stream's trailer. s is nil unless it is open.
	onHead(s *stream, b *block) error
	onGoAway(*h2.GoAwayFrame)
	onPong()
	// onClosed is told of each stream that is no longer open.
	onClosed(*stream)
	// onLull is called when all that has arrived has been read, and onQuiet when nothing has followed
	// for restAfter, and again for each idleTimeout.
	onLull()
	onQuiet(long bool)
}

// conn is what both ends of a connection have in common.
type conn struct {
	wire   *wire.Conn
	role   role
	framer *h2.Framer

	// These belong to the goroutine that reads.
	block   block
	readErr error
	greeted bool // by the peer's first SETTINGS
	chatter int
	// midBlock is set while only CONTINUATION may come.
	midBlock bool

	// mu guards the rest, and all streams.
	mu      sync.Mutex
	streams streamSet
	// lastID is the highest that has been opened.
	lastID uint32
	// lastReset is the stream for which this end has last sent RST_STREAM.
	lastReset uint32
	// err is why the connection is over.
	err error

	queue    queue
	writable sync.Cond
	// blocked are the streams that wait for room in the queue, or in the connection's window.
	blocked []*stream
	encoder encoder

	sendWindow int64
	// held is how much of the connection's window is used up, and passed how much of that is free again.
	held, passed int
	// These are the peer's settings.
	peerWindow  int64
	peerStreams uint32
}

func (c *conn) init(socket *wire.Conn, r role, maxHead int, settings ...h2.Setting) {
	c.wire, c.role, c.writable.L = socket, r, &c.mu
	c.sendWindow, c.peerWindow, c.peerStreams = initialWindow, initialWindow, maxStreamID
	c.encoder.init()
	c.block.init(maxHead)
	c.framer = h2.NewFramer(&c.queue, source{c})
	c.framer.SetMaxReadFrameSize(maxFrame)
	c.framer.SetReuseFrames()
	c.control(c.framer.WriteSettings(append(settings, h2.Setting{ID: h2.SettingInitialWindowSize, Val: streamWindow})...))
	c.control(c.framer.WriteWindowUpdate(0, connWindow-initialWindow))
}

// run carries the connection until it ends, and closes it. It returns why it ended. farewell, which
// is called with the lock held, returns the last stream that may have been acted on.
func (c *conn) run(farewell func() uint32) error {
	read, written := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(written)
		if c.writeAll() == nil && c.wire.CloseWrite() == nil {
			select {
			case <-read:
			case <-time.After(linger):
			}
		}
		c.wire.Abort()
	}()
	err := c.readAll()

	c.mu.Lock()
	if v, ok := errors.AsType[*violation](err); ok && c.err == nil {
		c.control(c.framer.WriteGoAway(farewell(), v.code, []byte(v.cause)))
		c.close(err, linger)
	} else if c.readErr != nil {
		c.queue.drop()
		c.close(err, 0)
		c.wire.Abort()
	}
	err = c.err
	c.mu.Unlock()

	c.wire.ReadBy(time.Time{})
	_, _ = io.Copy(io.Discard, c.wire) // until the peer closes, or the writer gives up on that
	close(read)
	<-written
	c.wire.Close()
	return err
}

// close fails every open stream, and leaves the writer some time for what is queued.
func (c *conn) close(why error, patience time.Duration) {
	if c.err != nil {
		return
	}
	c.charge(c.passed - c.held)
	c.err = why
	for _, s := range c.streams.all() {
		s.fail(why)
	}
	c.unblock()
	c.wire.WriteBy(time.Now().Add(patience))
	c.writable.Signal()
}

// source is the connection as the Framer reads it.
type source struct{ *conn }

func (s source) Read(p []byte) (int, error) {
	if len(s.wire.Buffered()) == 0 {
		if s.readErr = s.fill(); s.readErr != nil {
			return 0, s.readErr
		}
	}
	n := copy(p, s.wire.Buffered())
	s.wire.Discard(n)
	return n, nil
}

func (c *conn) fill() error {
	c.mu.Lock()
	c.role.onLull()
	c.mu.Unlock()
	c.wire.WakeSoon(restAfter)
	err := c.wire.Fill()
	for long := false; wire.IsDeadline(err); long = true {
		c.mu.Lock()
		c.role.onQuiet(long)
		c.mu.Unlock()
		c.wire.Release()
		c.block.decoder.recent = nil
		c.wire.ReadBy(time.Now().Add(idleTimeout))
		err = c.wire.Await()
	}
	return err
}
