package replica

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/cache"

	"github.com/clewmesh/clew/internal/kube"
	"github.com/clewmesh/clew/internal/printable"
)

const (
	// repeatAfter is less than the hour for which Kubernetes keeps an Event.
	repeatAfter = 30 * time.Minute
	maxRecent   = 8192
)

// announcer makes Events of what is found again at each attempt. It is safe for concurrent use.
type announcer struct {
	Config
	recent *cache.LRUExpireCache
}

func newAnnouncer(cfg Config) *announcer { return &announcer{cfg, cache.NewLRUExpireCache(maxRecent)} }

// announce passes over an Event that it has lately made for the same occasion. The message may be anybody's words.
func (a *announcer) announce(ctx context.Context, event kube.Event, occasion string) {
	event.Controller, event.Instance, event.Message = kube.ControlController, a.Name, printable.Line(event.Message)
	key := struct {
		kube.Event
		occasion string
	}{event, occasion}
	if _, said := a.recent.Get(key); said {
		return
	}
	if err := kube.Announce(ctx, a.Cluster, event); err == nil {
		a.recent.Add(key, nil, repeatAfter)
	} else if ctx.Err() == nil {
		a.Log.Warn("cannot create an Event", "reason", event.Reason, "message", event.Message, "error", err)
	}
}
