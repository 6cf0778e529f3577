package proxy

import (
	"errors"
	"io"

	"github.com/clewmesh/clew/internal/message"
)

// peekedBody is a body whose start has been read, and is given again.
type peekedBody struct {
	message.Body
	held  []byte
	ended bool
}

// peek reads until the body has ended, or more than limit bytes are held.
func (b *peekedBody) peek(limit int64) error {
	for int64(len(b.held)) <= limit && !b.ended {
		piece, err := b.Body.Next()
		if b.held, b.ended = append(b.held, piece...), errors.Is(err, io.EOF); err != nil && !b.ended {
			return err
		}
	}
	return nil
}

func (b *peekedBody) Next() (piece []byte, err error) {
	switch piece, b.held = b.held, nil; {
	case len(piece) > 0:
		return piece, nil
	case b.ended:
		return nil, io.EOF
	}
	return b.Body.Next()
}

func (b *peekedBody) Ready() bool { return len(b.held) > 0 || b.ended || b.Body.Ready() }
