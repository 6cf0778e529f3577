package proxy

import (
	"sync"

	"github.com/clewmesh/clew/internal/message"
)

// maxReplay is how much of a streamed request body is kept, in case it must go to another endpoint.
const maxReplay = 64 << 10

// replayBody is a body that can be read again from its start, until too much of it has been read.
type replayBody struct {
	message.Body
	kept []byte
	// again is what has yet to be given a second time.
	again []byte
	// tooLong is set once the body is known not to fit, and lost once some of it has not been kept.
	tooLong, lost bool
}

var replayBodies = sync.Pool{New: func() any { return new(replayBody) }}

func newReplayBody(body message.Body, length int64) *replayBody {
	b, _ := replayBodies.Get().(*replayBody)
	b.Body, b.tooLong = body, length > maxReplay
	return b
}

func (b *replayBody) release() {
	*b = replayBody{kept: b.kept[:0]}
	replayBodies.Put(b)
}

func (b *replayBody) Next() (piece []byte, err error) {
	if len(b.again) > 0 {
		piece, b.again = b.again, nil
		return piece, nil
	}
	piece, err = b.Body.Next()
	if b.tooLong = b.tooLong || len(b.kept)+len(piece) > maxReplay; !b.tooLong {
		b.kept = append(b.kept, piece...)
	} else if len(piece) > 0 {
		b.lost = true
	}
	return piece, err
}

func (b *replayBody) Ready() bool { return len(b.again) > 0 || b.Body.Ready() }

// rewind goes back to the start, and reports whether that is still possible.
func (b *replayBody) rewind() bool {
	b.again = b.kept
	return !b.lost
}
