package proxy

import (
	"context"
	"errors"
	"time"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/proxy/telemetry/export"
)

const (
	// maxCollectorReply is how much of a collector's response is read.
	maxCollectorReply = 16 << 10
	// lastExportWait is how long a proxy that is stopping waits for its collectors.
	lastExportWait = 2 * time.Second
)

var errStopped = errors.New("the proxy has stopped")

// sendToCollector is an [export.Sender].
func (p *Proxy) sendToCollector(c *planv1.Collector, request message.Request) (export.Reply, error) {
	engine, stream := p.engine.Load(), &keptStream{unheard: unheard{request}, limit: maxCollectorReply}
	target := engine.Reach(decide.Callee{Host: c.Host, Port: c.Port, Layer: c.Layer, HTTP2: request.HTTP2})
	switch {
	case p.ctx.Err() != nil:
		return export.Reply{}, errStopped
	case target.Cluster == nil:
		return export.Reply{}, errNoEndpoint
	}
	x := (&session{proxy: p, hop: decide.Hop{Side: decide.Leaving}}).ownExchange(engine, stream, target, c.Timeout.AsDuration())
	// Only another endpoint is tried at once. What a collector has answered is for the exporter to judge.
	x.policy.Retry = &planv1.Retry{Attempts: 2, On: []planv1.Retry_Condition{planv1.Retry_CONNECT_FAILURE, planv1.Retry_REFUSED_STREAM}}
	x.forward(&stream.request)
	return export.Reply{Status: stream.status, Header: stream.header, Trailer: stream.trailer, Body: stream.body}, x.record.Err
}

// flushExports gives collectors a short while to take what is left.
func (p *Proxy) flushExports(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, lastExportWait)
	defer cancel()
	p.exporters.Close(ctx)
}
