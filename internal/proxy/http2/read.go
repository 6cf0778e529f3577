package http2

import (
	"cmp"
	"encoding/binary"
	"errors"

	h2 "golang.org/x/net/http2"
)

// readAll acts on frames until the connection is over. It never waits for anything but the peer.
func (c *conn) readAll() error {
	for {
		if len(c.wire.Buffered()) == 0 {
			if c.readErr = c.fill(); c.readErr != nil {
				return c.readErr
			}
		}
		if err := c.readPlain(); err != nil {
			return err
		}
		if len(c.wire.Buffered()) == 0 {
			continue
		}
		var frame h2.Frame
		header, err := c.framer.ReadFrameHeader()
		if err == nil {
			frame, err = c.framer.ReadFrameForHeader(header)
		}
		if c.readErr != nil {
			return c.readErr
		}
		c.mu.Lock()
		switch {
		case c.err != nil:
			err = c.err
		case !c.greeted && (header.Type != h2.FrameSettings || header.Flags.Has(h2.FlagSettingsAck)):
			err = &violation{h2.ErrCodeProtocol, "the first frame is not SETTINGS"}
		case err != nil:
			err = c.onMalformed(header, err)
		default:
			err = c.onFrame(frame)
		}
		err = cmp.Or(err, c.flooded())
		c.mu.Unlock()
		if err != nil {
			return err
		}
	}
}

// readPlain takes frames where they lie in the buffer, which spares them the Framer's copy. It stops at
// the first that is not whole, or is more than plain DATA or a plain HEADERS with all of its block.
func (c *conn) readPlain() (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for err == nil && c.err == nil && c.greeted && !c.midBlock {
		frame := c.wire.Buffered()
		if len(frame) < frameHeaderSize {
			return nil
		}
		size, kind, flags := int(binary.BigEndian.Uint32(frame)>>8), h2.FrameType(frame[3]), h2.Flags(frame[4])
		id, endsStream := binary.BigEndian.Uint32(frame[5:])&maxStreamID, flags.Has(h2.FlagDataEndStream)
		switch flags &^= h2.FlagDataEndStream; {
		case size > maxFrame || len(frame) < frameHeaderSize+size || id == 0:
			return nil
		case kind == h2.FrameData && flags == 0:
			err = c.onData(id, frame[frameHeaderSize:][:size], size, endsStream)
		case kind == h2.FrameHeaders && flags == h2.FlagHeadersEndHeaders:
			c.block.start(id, endsStream)
			err = c.onFragment(frame[frameHeaderSize:][:size], true)
		default:
			return nil
		}
		c.wire.Discard(frameHeaderSize + size)
		err = cmp.Or(err, c.flooded())
	}
	return err
}

func (c *conn) flooded() error {
	switch {
	case c.queue.control > maxControl:
		return &violation{h2.ErrCodeEnhanceYourCalm, "too many answers to control frames are unread"}
	case c.chatter > maxChatter:
		return &violation{h2.ErrCodeEnhanceYourCalm, "too many frames carry nothing"}
	}
	return nil
}

func (c *conn) onMalformed(header h2.FrameHeader, err error) error {
	cause := "a " + header.Type.String() + " frame is malformed"
	if broken, ok := errors.AsType[h2.StreamError](err); ok {
		if header.Type == h2.FrameHeaders { // its block is lost, and the compression's state with it
			return &violation{broken.Code, cause}
		}
		s, err := c.find(header.StreamID)
		if c.chatter++; s != nil {
			s.reject(broken.Code, cause)
		}
		return err
	}
	if code, ok := errors.AsType[h2.ConnectionError](err); ok {
		return &violation{h2.ErrCode(code), cause}
	}
	return &violation{h2.ErrCodeFrameSize, "a " + header.Type.String() + " frame has the wrong size"}
}

// find returns the stream that a frame is for, or nil if that has been closed.
func (c *conn) find(id uint32) (*stream, error) {
	if id > c.lastID || id%2 == 0 {
		return nil, &violation{h2.ErrCodeProtocol, "a frame is for a stream that was never opened"}
	}
	return c.streams.get(id), nil
}

func (c *conn) onFrame(frame h2.Frame) error {
	switch f := frame.(type) {
	case *h2.DataFrame:
		return c.onData(f.StreamID, f.Data(), int(f.Length), f.StreamEnded())
	case *h2.HeadersFrame:
		if c.block.start(f.StreamID, f.StreamEnded()); f.HasPriority() && f.Priority.StreamDep == f.StreamID {
			c.block.err = errors.New("the stream depends on itself")
		}
		return c.onFragment(f.HeaderBlockFragment(), f.HeadersEnded())
	case *h2.ContinuationFrame:
		return c.onFragment(f.HeaderBlockFragment(), f.HeadersEnded())
	case *h2.WindowUpdateFrame:
		return c.onWindowUpdate(f)
	case *h2.RSTStreamFrame:
		s, err := c.find(f.StreamID)
		if s != nil {
			s.fail(resetError(f.ErrCode))
		}
		return err
	case *h2.PingFrame:
		if f.IsAck() {
			c.role.onPong()
		} else {
			c.control(c.framer.WritePing(true, f.Data))
		}
		return nil
	case *h2.PushPromiseFrame:
		return &violation{h2.ErrCodeProtocol, "nothing may be pushed"}
	case *h2.PriorityFrame:
		if f.StreamDep == f.StreamID {
			return &violation{h2.ErrCodeProtocol, "a stream depends on itself"}
		}
	case *h2.SettingsFrame:
		c.chatter++
		return c.onSettings(f)
	case *h2.GoAwayFrame:
		c.role.onGoAway(f)
	}
	c.chatter++
	return nil
}

// onData takes a frame whose size includes any padding.
func (c *conn) onData(id uint32, data []byte, size int, endsStream bool) error {
	s, err := c.find(id)
	if err != nil {
		return err
	}
	c.charge(size)
	if c.held += size; c.held > connWindow {
		return &violation{h2.ErrCodeFlowControl, "DATA exceeds the connection's window"}
	}
	if len(data) == 0 && (s == nil || !endsStream) {
		c.chatter++
	} else if s != nil {
		c.chatter = 0
	}
	if s == nil {
		c.snub(id)
	}
	if s == nil || !s.receive(data, size) {
		c.credit(size)
	} else if endsStream {
		s.receiveEnd()
	}
	return nil
}

// snub answers DATA for a stream that has been closed, unless that is the one which this end last reset.
func (c *conn) snub(id uint32) {
	if id != c.lastReset && c.err == nil {
		c.lastReset = id
		c.control(c.framer.WriteRSTStream(id, h2.ErrCodeStreamClosed))
	}
}

// charge counts bytes against the budget, until the connection ends and gives all of them back.
func (c *conn) charge(n int) {
	if c.err == nil {
		c.wire.Budget().Add(n)
	}
}

// credit notes that bytes which were received are held no more.
func (c *conn) credit(n int) {
	c.charge(-n)
	if c.passed += n; c.passed >= connWindow/32 && c.err == nil {
		c.control(c.framer.WriteWindowUpdate(0, uint32(c.passed)))
		c.held, c.passed = c.held-c.passed, 0
	}
}

func (c *conn) onFragment(fragment []byte, last bool) error {
	b := &c.block
	c.midBlock = !last
	if err := b.decode(fragment, last); err != nil || !last {
		return err
	}
	s := c.streams.get(b.id)
	if s == nil || s.awaitsHead {
		return c.role.onHead(s, b)
	}
	switch trailer, err := b.trailer(); {
	case s.received:
		s.reject(h2.ErrCodeStreamClosed, "HEADERS follows the end of the stream")
	case err != nil:
		s.reject(h2.ErrCodeProtocol, err.Error())
	default:
		s.trailer = trailer
		s.receiveEnd()
	}
	return nil
}

func (c *conn) onWindowUpdate(f *h2.WindowUpdateFrame) error {
	if f.StreamID == 0 {
		if c.sendWindow += int64(f.Increment); c.sendWindow > maxWindow {
			return &violation{h2.ErrCodeFlowControl, "the connection's window overflows"}
		}
		c.unblock()
		return nil
	}
	s, err := c.find(f.StreamID)
	if s != nil {
		if s.sendWindow += int64(f.Increment); s.sendWindow > maxWindow {
			s.reject(h2.ErrCodeFlowControl, "the stream's window overflows")
		}
		s.changed.Broadcast()
	}
	return err
}

func (c *conn) onSettings(f *h2.SettingsFrame) error {
	if f.IsAck() {
		return nil
	}
	if f.NumSettings() > maxSettings {
		return &violation{h2.ErrCodeEnhanceYourCalm, "SETTINGS has too many entries"}
	}
	if err := f.ForeachSetting(c.apply); err != nil {
		return err
	}
	c.greeted = true
	c.control(c.framer.WriteSettingsAck())
	return nil
}

func (c *conn) apply(setting h2.Setting) error {
	if code, ok := errors.AsType[h2.ConnectionError](setting.Valid()); ok {
		return &violation{h2.ErrCode(code), setting.ID.String() + " is out of range"}
	}
	switch setting.ID {
	case h2.SettingHeaderTableSize:
		c.encoder.limitTable(setting.Val)
	case h2.SettingMaxConcurrentStreams:
		c.peerStreams = setting.Val
	case h2.SettingInitialWindowSize:
		growth := int64(setting.Val) - c.peerWindow
		c.peerWindow += growth
		for _, s := range c.streams.all() {
			if s.sendWindow += growth; s.sendWindow > maxWindow {
				return &violation{h2.ErrCodeFlowControl, "a stream's window overflows"}
			}
			s.changed.Broadcast()
		}
	default:
	}
	return nil
}
