package proxy

import (
	"bytes"
	"cmp"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/plan"
)

// A mirror that is slow must not cost the real traffic anything, so copies past these bounds are dropped.
const (
	maxMirrors     = 256
	maxMirrorBytes = 16 << 20
	// mirrorTimeout is for a route that has none.
	mirrorTimeout = 30 * time.Second
	// lateBodyWait is how long a client that has had its response is given to send the rest of its body.
	lateBodyWait = time.Second
)

// mirrorLoad counts a proxy's copies that are under way. The zero value is ready to use.
type mirrorLoad struct{ copies, bytes atomic.Int64 }

// take reports whether there is room for a copy with a body of that size. If so, release must follow.
func (l *mirrorLoad) take(size int64) bool {
	if copies, bytes := l.copies.Add(1), l.bytes.Add(size); copies > maxMirrors || bytes > maxMirrorBytes {
		l.release(size)
		return false
	}
	return true
}

func (l *mirrorLoad) release(size int64) {
	l.copies.Add(-1)
	l.bytes.Add(-size)
}

// mirror sends copies of a request, each once its body is whole. Nobody waits for them.
func (x *exchange) mirror(r *message.Request) {
	var targets []*decide.Target
	for i := range x.decision.Mirrors {
		if target := &x.decision.Mirrors[i]; target.Cluster != nil && r.Upgrade == "" && rand.Uint32N(plan.Million) < target.Weight {
			targets = append(targets, target)
		}
	}
	if len(targets) == 0 {
		return
	}
	// The request is the connection's, and is soon another.
	head := *r
	head.Header, head.Body = slices.Clone(r.Header), nil
	head.Header.Delete("expect")
	shadow := shadow{x.proxy, x.engine, x.hop, x.decision.Host, head, cmp.Or(x.decision.Timeout, mirrorTimeout), targets}
	if x.replay == nil {
		shadow.send(r.Whole)
	} else {
		x.replay.whole = shadow.send
	}
}

// finishBody reads, for the mirrors, what the rule's own destination has left of a streamed body.
func (x *exchange) finishBody() {
	x.stream.Resume()
	stream, interrupted := x.stream, make(chan struct{})
	late := time.AfterFunc(lateBodyWait, func() {
		defer close(interrupted)
		stream.Interrupt()
	})
	for err := error(nil); err == nil && x.replay.awaited(); {
		_, err = x.replay.Next()
	}
	if !late.Stop() {
		<-interrupted // the stream is soon another request's
	}
}

// shadow is a request that is to be copied.
type shadow struct {
	proxy  *Proxy
	engine *decide.Engine
	hop    decide.Hop
	// host is the one that was called, whose waypoint the copies come by.
	host    string
	head    message.Request
	timeout time.Duration
	targets []*decide.Target
}

func (s shadow) send(body []byte) {
	s.head.Whole, s.head.Length = bytes.Clone(body), int64(len(body))
	for _, target := range s.targets {
		if s.proxy.mirrors.take(s.head.Length) {
			go func() {
				defer s.proxy.mirrors.release(s.head.Length)
				s.sendTo(target)
			}()
		}
	}
}

func (s shadow) sendTo(target *decide.Target) {
	stream := &unheard{s.head}
	stream.request.Header = slices.Clone(s.head.Header)
	x := (&session{proxy: s.proxy, hop: s.hop}).ownExchange(s.engine, stream, target, s.timeout)
	x.decision.Host = s.host
	if x.depart(&stream.request); x.decision.Outcome == decide.Forward {
		x.forward(&stream.request)
	}
}
