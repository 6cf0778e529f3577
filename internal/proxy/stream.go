package proxy

import (
	"errors"
	"time"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/proxy/balance"
	"github.com/clewmesh/clew/internal/proxy/wire"
)

// serveStream carries a connection that is not handled as HTTP.
func (s *session) serveStream(engine *decide.Engine, conn *wire.Conn, handling *decide.Handling) {
	s.notePort(conn)
	record, d := s.begin(engine), &handling.Stream
	defer s.end()
	defer s.admitStream(conn, d)()
	choices := chooser{session: s, engine: engine, relaysBytes: true}
	defer choices.close()
	var policy *planv1.PortPolicy
	target := s.pick(d)
	if target != nil {
		if choices.cluster = target.Cluster; target.Cluster == nil {
			record.Flags = target.Refusal().Flags
			return
		}
		policy = target.Cluster.Policy
	} else if d.Outcome != decide.Passthrough {
		return
	}
	via, release := s.departStream(engine, conn, d, target)
	defer release()
	if choices.via = via; d.Outcome == decide.Reject {
		return
	}
	record.Flags = decide.NoEndpoint
	for range connectAttempts {
		c, none := choices.next()
		if none != nil {
			if errors.Is(none, balance.ErrOverflow) {
				record.Flags = decide.Overflow
			}
			return
		}
		// A caller's own mutual TLS goes only to endpoints that will check it: a gateway cannot know who is calling.
		// Nor can it name a port within that to a sidecar which must be told.
		if handling.Sealed && (c.security != planv1.ClientTLS_MESH || c.sidecarPort != 0) {
			choices.finished(0, nil)
			continue
		}
		if s.noteChoice(&c); handling.Sealed {
			c.security = planv1.ClientTLS_PLAIN // none of the gateway's own goes around it
		}
		upstream, err := s.proxy.connect(engine, c.upstream, asBytes, time.Time{})
		if tunnel := policy.GetTunnel(); err == nil && tunnel != nil && !handling.Sealed {
			upstream, err = openTunnel(upstream, tunnel)
		}
		if record.Err = err; err == nil {
			record.Flags, record.UpstreamConn = 0, upstream
			choices.connected()
			s.counted = s.proxy.config.Metrics.Follow(record, &s.received.bytes, &s.sent.bytes)
			s.proxy.connections.Add(record)
			spliceWithin(conn, upstream, s.counts(), policy.GetSockets())
			s.proxy.connections.Remove(record)
			return
		}
		record.Flags = decide.ConnectFailure
		choices.finished(0, err)
	}
}

// spliceWithin is [wire.Splice] for as long as a destination's settings allow. They may be nil.
func spliceWithin(client, server *wire.Conn, counts wire.Counts, settings *planv1.Sockets) {
	abort := func() {
		client.Abort()
		server.Abort()
	}
	if lifetime := settings.GetLifetime().AsDuration(); lifetime > 0 {
		defer time.AfterFunc(lifetime, abort).Stop()
	}
	if timeout := settings.GetIdleTimeout().AsDuration(); timeout > 0 {
		watched := &idleWatch{Conn: server, timeout: timeout, timer: time.AfterFunc(timeout, abort)}
		defer watched.timer.Stop()
		wire.Splice(client, wire.New(watched), counts)
		return
	}
	wire.Splice(client, server, counts)
}

// idleWatch puts a timer off whenever bytes pass, in either direction.
type idleWatch struct {
	*wire.Conn
	timeout time.Duration
	timer   *time.Timer
}

func (w *idleWatch) Read(p []byte) (int, error)  { return w.passed(w.Conn.Read(p)) }
func (w *idleWatch) Write(p []byte) (int, error) { return w.passed(w.Conn.Write(p)) }

func (w *idleWatch) passed(n int, err error) (int, error) {
	if n > 0 {
		w.timer.Reset(w.timeout)
	}
	return n, err
}

// Close must not wait to say goodbye, since it is also how the wrapped connection is aborted.
func (w *idleWatch) Close() error {
	w.Abort()
	return w.Conn.Close()
}
