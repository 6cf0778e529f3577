package proxy

import (
	"time"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/proxy/wire"
)

// serveSealed passes a caller's own mutual TLS on to a sidecar, with none of the gateway's around it.
// It goes only to endpoints that will check it: the gateway cannot know who is calling.
func (s *session) serveSealed(engine *decide.Engine, conn *wire.Conn, d *decide.Decision) {
	record := s.begin(engine)
	defer s.end()
	defer s.admitStream(conn, d)()
	target := s.pick(d)
	if target == nil {
		return
	}
	choices := chooser{session: s, engine: engine, cluster: target.Cluster}
	defer choices.close()
	record.Flag = noEndpoint.Flag
	for range connectAttempts {
		c, none := choices.next()
		if none != nil {
			return
		}
		if c.security != planv1.ClientTLS_MESH {
			choices.finished(0, nil)
			continue
		}
		s.noteChoice(c)
		c.security = planv1.ClientTLS_PLAIN
		upstream, err := s.proxy.connect(engine, c.upstream, asBytes, time.Time{})
		if record.Err = err; err == nil {
			record.Flag = ""
			wire.Splice(conn, upstream)
			return
		}
		record.Flag = connectFailure.Flag
		choices.finished(0, err)
	}
}
