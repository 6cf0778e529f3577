// Package http2 speaks HTTP/2 for the proxy, frame by frame. A connection has one goroutine that reads
// and one that writes. Streams queue their frames, and all that is queued leaves in one write.
package http2

import "time"

// What a peer may ask of one connection. docs/http2.md states each.
const (
	// MaxStreams is how many streams a client may have open.
	MaxStreams = 1024
	// maxHandlers also counts the streams that are closed, but whose handlers have yet to return.
	maxHandlers = 2 * MaxStreams

	// The windows bound what has been received and not passed on.
	streamWindow = 256 << 10
	connWindow   = 32 << 20
	// maxQueued is how much may wait to be written before streams are held up.
	maxQueued = 64 << 10
	// maxFrame is the size that every peer must take. No larger frame is sent or accepted.
	maxFrame = 16 << 10

	// MaxHead is the default limit on the names and values of a header list.
	MaxHead   = 60 << 10
	maxFields = 1000
	// maxBlock bounds a header block as it is sent. It is far above MaxHead, so that a head which is merely
	// too large gets 431, and does not end the streams of others with the connection.
	maxBlock = 512 << 10
	// maxFragments bounds the frames of one header block.
	maxFragments = 128
	// maxInterim bounds the 1xx responses before a final one.
	maxInterim  = 32
	maxSettings = 32

	// maxControl bounds the frames that wait to be written without being subject to maxQueued.
	maxControl = 4096
	// maxChatter bounds the frames in a row that bring no request or response any further.
	maxChatter = 2048
	// maxResets is by how many the streams that end unanswered may outnumber the others.
	maxResets = 1024
)

// What the protocol itself lays down.
const (
	frameHeaderSize  = 9
	initialWindow    = 1<<16 - 1
	initialTableSize = 4096
	maxWindow        = 1<<31 - 1
	maxStreamID      = 1<<31 - 1
)

const (
	// idleTimeout is how long a client may send nothing before it is told to go away.
	idleTimeout = time.Hour
	// restAfter is when a quiet connection gives back its memory.
	restAfter = time.Second
	// goAwayGrace is how long a client has to confirm that it opens no more streams.
	goAwayGrace = time.Second
	// lastWriteTimeout is for what is still queued when a connection ends.
	lastWriteTimeout = 30 * time.Second
	// linger is how long the peer has to close its half. Closing with bytes unread would reset the
	// connection, and could destroy the last frames.
	linger = 2 * time.Second
)
