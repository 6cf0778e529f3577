package proxy

import (
	"time"

	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/proxy/wire"
)

// serveStream carries a connection that is not handled as HTTP.
func (s *session) serveStream(engine *decide.Engine, conn *wire.Conn, d *decide.Decision) {
	record := s.begin(engine)
	defer s.end()
	defer s.admitStream(conn, d)()
	choices := chooser{session: s, engine: engine}
	if target := s.pick(d); target != nil {
		if choices.cluster = target.Cluster; target.Cluster == nil {
			record.Flag = target.Refusal().Flag
			return
		}
	} else if d.Outcome != decide.Passthrough {
		return
	}
	record.Flag = noEndpoint.Flag
	for range connectAttempts {
		c, none := choices.next()
		if none != nil {
			return
		}
		s.noteChoice(c)
		upstream, err := s.proxy.connect(engine, c.upstream, asBytes, time.Time{})
		if record.Err = err; err == nil {
			record.Flag = ""
			wire.Splice(conn, upstream)
			return
		}
		record.Flag = connectFailure.Flag
	}
}
