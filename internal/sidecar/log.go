package sidecar

import (
	"context"
	"io"
	"log/slog"
	"sync"
	"time"
)

// repeatAfter is how often one warning may be logged.
const repeatAfter = time.Minute

// NewLog returns a log that does not flood. What goes wrong in a proxy is retried, often many times a
// second, so a warning that comes again within a minute is only counted.
func NewLog(w io.Writer, level slog.Level) *slog.Logger {
	return slog.New(quiet{slog.NewTextHandler(w, &slog.HandlerOptions{Level: level}), &repeats{byMessage: map[string]repeat{}}})
}

type quiet struct {
	slog.Handler
	*repeats
}

// repeats goes by a warning's message, which is a constant, and not by its attributes.
type repeats struct {
	mu        sync.Mutex
	byMessage map[string]repeat
}

type repeat struct {
	logged  time.Time
	skipped int
}

func (q quiet) Handle(ctx context.Context, record slog.Record) error {
	// Whoever asks for debugging gets everything.
	if record.Level == slog.LevelWarn && !q.Enabled(ctx, slog.LevelDebug) {
		skipped, due := q.count(record)
		if !due {
			return nil
		}
		if skipped > 0 {
			record = record.Clone()
			record.AddAttrs(slog.Int("skipped", skipped))
		}
	}
	return q.Handler.Handle(ctx, record)
}

func (q quiet) WithAttrs(attrs []slog.Attr) slog.Handler {
	return quiet{q.Handler.WithAttrs(attrs), q.repeats}
}

func (q quiet) WithGroup(name string) slog.Handler {
	return quiet{q.Handler.WithGroup(name), q.repeats}
}

func (r *repeats) count(record slog.Record) (skipped int, due bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	last := r.byMessage[record.Message]
	if record.Time.Sub(last.logged) < repeatAfter {
		r.byMessage[record.Message] = repeat{last.logged, last.skipped + 1}
		return 0, false
	}
	r.byMessage[record.Message] = repeat{logged: record.Time}
	return last.skipped, true
}
