package local

import (
	"context"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/clewmesh/clew/internal/config/files"
)

const (
	// quietTime lets an editor finish a save, which often empties the file first.
	quietTime = 100 * time.Millisecond
	// maxDelay bounds the wait for quiet.
	maxDelay = 500 * time.Millisecond
	// maxWriteTime bounds the wait for a program that has a file open.
	maxWriteTime = 15 * time.Second
	// pollInterval catches what notifications miss: links, network drives, and a system that has run out of watches.
	pollInterval = 400 * time.Millisecond
)

// Files are a mesh's inputs, and how they stood when they were last read.
type Files struct {
	loader *files.Loader
	read   []stamp
}

type stamp struct {
	name     string
	size     int64
	modified time.Time
}

// beingWritten reports whether a program is still at one of the files that have changed, as in
// `helm template > mesh.yaml`. Read now, it would lack what comes later.
func (f *Files) beingWritten(stamps []stamp) bool {
	return slices.ContainsFunc(stamps, func(s stamp) bool {
		if slices.Contains(f.read, s) {
			return false
		}
		open, known := isOpenForWriting(s.name)
		return open || !known && s.size == 0
	})
}

// NewFiles returns inputs that have not been read yet.
func NewFiles(input files.Input) *Files { return &Files{loader: files.NewLoader(input)} }

// Load reads the files as they are now.
func (f *Files) Load() (files.Result, error) {
	f.read = f.stamps()
	return f.loader.Load()
}

func (f *Files) stamps() (stamps []stamp) {
	for _, name := range f.loader.Files() {
		if info, err := os.Stat(name); err == nil && info.Mode().IsRegular() {
			stamps = append(stamps, stamp{name, info.Size(), info.ModTime()})
		}
	}
	return stamps
}

// awaitChange waits until the files differ from the last reading, and have then been left alone for
// a moment. It reports false when ctx ends.
func (f *Files) awaitChange(ctx context.Context) bool {
	// Notifications only cut the wait short, so none of their failures matters.
	var events <-chan fsnotify.Event
	if watcher, err := fsnotify.NewWatcher(); err == nil {
		defer watcher.Close()
		events = watcher.Events
		for _, s := range f.read {
			_ = watcher.Add(filepath.Dir(s.name))
		}
	}
	seen := f.stamps()
	for ; slices.Equal(seen, f.read); seen = f.stamps() {
		select {
		case <-ctx.Done():
			return false
		case <-events:
			time.Sleep(quietTime / 10) // a busy file beside ours must not make this spin
		case <-time.After(pollInterval):
		}
	}
	for start := time.Now(); ctx.Err() == nil && time.Since(start) < maxWriteTime; {
		time.Sleep(quietTime)
		// In this order, a writer that finishes in between shows as a change.
		busy, now := f.beingWritten(seen), f.stamps()
		if !busy && (slices.Equal(now, seen) || time.Since(start) > maxDelay && !f.beingWritten(now)) {
			break
		}
		seen = now
	}
	return ctx.Err() == nil
}

// Saves yields the files after each save, until ctx ends.
func (f *Files) Saves(ctx context.Context) iter.Seq2[files.Result, error] {
	return func(yield func(files.Result, error) bool) {
		for f.awaitChange(ctx) {
			if !yield(f.Load()) {
				return
			}
		}
	}
}
