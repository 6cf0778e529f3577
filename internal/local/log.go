package local

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/clewmesh/clew/internal/printable"
	"github.com/clewmesh/clew/internal/spool"
)

// maxBacklog is how much may wait for a slow reader before lines are dropped.
const maxBacklog = 4 << 20

// logger writes lines in the background, so that a slow terminal never stalls traffic. It is safe
// for concurrent use.
type logger struct {
	spool   *spool.Spool
	dropped atomic.Int64
	// diverted has the paths of the access logs of which it has said that they come here.
	diverted sync.Map
	// skipsSamples keeps made-up requests from burying the user's own.
	skipsSamples bool

	mu      sync.Mutex
	current []byte
}

func newLogger(out io.Writer) *logger {
	if out == nil {
		out = io.Discard
	}
	l := new(logger)
	l.spool = spool.New(confessing{out, &l.dropped}, maxBacklog)
	return l
}

// confessing tells of dropped lines, once its reader has caught up.
type confessing struct {
	out     io.Writer
	dropped *atomic.Int64
}

func (c confessing) Write(lines []byte) (int, error) {
	n, err := c.out.Write(lines)
	if dropped := c.dropped.Swap(0); dropped > 0 {
		fmt.Fprintf(c.out, "clew: %d lines were dropped, because they were not read fast enough\n", dropped)
	}
	return n, err
}

// add has write append one line, and reports whether there was room for that.
func (l *logger) add(write func([]byte) []byte) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.current = append(write(l.current[:0]), '\n')
	_, err := l.spool.Write(l.current)
	if err != nil {
		l.dropped.Add(1)
	}
	return err == nil
}

// sync waits, within limits, until all lines so far have been written.
func (l *logger) sync() { l.spool.Sync() }

func (l *logger) line(text string) {
	l.add(func(b []byte) []byte { return append(b, printable.Line(text)...) })
}

// say prints a message of Clew's own.
func (l *logger) say(format string, args ...any) {
	for line := range strings.Lines(fmt.Sprintf(format, args...)) {
		l.line("clew: " + strings.TrimSuffix(line, "\n"))
	}
}

// output prints a line of a user's own command, colours and all.
func (l *logger) output(name, text string) {
	l.add(func(b []byte) []byte { return append(b, name+" | "+text...) })
}
