//go:build linux

package node

import (
	"context"
	"errors"
	"time"

	"github.com/fsnotify/fsnotify"
	corev1 "k8s.io/api/core/v1"
)

const (
	// recheckInterval catches what the watcher does not see, such as a program that was deleted.
	recheckInterval = 10 * time.Second
	// settleTime lets a file's owner finish writing it.
	settleTime = 50 * time.Millisecond
	// restTime follows a write or a failure, so that a program which undoes each write is not raced. It is
	// also how long a fault must last to be reported, and what a runtime gets to read its files again.
	restTime = time.Second
	// reminderInterval keeps the Event of a lasting fault from expiring, which takes an hour.
	reminderInterval = 15 * time.Minute
	// askTimeout bounds a request to the API server.
	askTimeout = 5 * time.Second
)

var errStarting = errors.New("the agent is starting")

// keepChained chains the plugin, and again whenever somebody has undone that, until ctx ends.
func (a *agent) keepChained(ctx context.Context) {
	changes := a.watchFolder(ctx)
	var reportedAt time.Time
	for ctx.Err() == nil {
		changed, err := a.link.Ensure()
		previous := *a.notChained.Swap(&err)
		pause, next := settleTime, recheckInterval
		if err != nil || changed != "" {
			pause = restTime
		}
		switch {
		case err != nil && (previous == nil || previous.Error() != err.Error()):
			reportedAt, next = time.Time{}, restTime
		case err != nil && time.Since(reportedAt) > reminderInterval:
			reportedAt = time.Now()
			a.Log.Error("the CNI plugin is not chained; new pods of the mesh are captured by repair", "error", err)
			a.announce(ctx, a.Self, corev1.EventTypeWarning, reasonNotChained, "The CNI plugin is not chained on "+a.Node+": "+err.Error())
		case err == nil && changed != "":
			a.metrics.chainings.Inc()
			a.Log.Info("chained the CNI plugin", "file", changed)
		}
		select {
		case <-changes:
			sleep(ctx, pause)
		case <-time.After(next):
		case <-ctx.Done():
		}
	}
}

// watchFolder returns a channel that tells of changes to the CNI configurations, until ctx ends.
func (a *agent) watchFolder(ctx context.Context) <-chan struct{} {
	watcher, err := fsnotify.NewWatcher()
	if err == nil {
		context.AfterFunc(ctx, func() { watcher.Close() })
		err = watcher.Add(a.Host.Conf)
	}
	if err != nil {
		// A busy node may have used up its inotify instances.
		a.Log.Warn("cannot watch the CNI folder, so a change to it is noticed late", "every", recheckInterval, "error", err)
		return nil
	}
	changes := make(chan struct{}, 1)
	go func() {
		for open := true; open; {
			select {
			case _, open = <-watcher.Events:
			case _, open = <-watcher.Errors: // changes were lost
			}
			select {
			case changes <- struct{}{}:
			default:
			}
		}
	}()
	return changes
}

func sleep(ctx context.Context, duration time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
}
