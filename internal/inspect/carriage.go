package inspect

import (
	"cmp"
	"strings"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/decide"
)

// noteCarriage says in which version of HTTP requests go to a cluster, and how its connections are
// kept, where either is not the default. cluster may be nil.
func (q *inquiry) noteCarriage(engine *decide.Engine, d *decide.Decision, cluster *decide.Cluster) {
	if cluster == nil {
		return
	}
	switch version := cluster.Carriage.GetVersion(); {
	case version == planv1.Carriage_HTTP1:
	case q.request.Upgrade != "":
		q.trace.Add(nil, "a request to switch protocols goes on in HTTP/1.1")
	case version == planv1.Carriage_HTTP2:
		q.trace.Add(cluster.Service, "port %d is declared as HTTP/2 or gRPC, so the request goes on in HTTP/2", cluster.Port)
	case version == planv1.Carriage_UPGRADED:
		q.trace.Add(nil, "h2UpgradePolicy is UPGRADE, so the request goes on in HTTP/2")
	case version == planv1.Carriage_CLIENT:
		q.trace.Add(nil, "useClientProtocol is set, so the request goes on in the client's version of HTTP")
	case engine.IsGateway() && !d.IsGRPC():
		q.trace.Add(cluster.Service, "port %d declares no protocol, so a gateway speaks HTTP/1.1 to it, also for a client of gRPC", cluster.Port)
	default:
		q.trace.Add(cluster.Service, "port %d declares no protocol, so the request goes on in the client's version of HTTP", cluster.Port)
	}
	if terms := describeTerms(cmp.Or(cluster.Carriage, new(planv1.Carriage))); terms != "" {
		q.trace.Add(nil, "a connection to this destination %s", terms)
	}
}

func describeTerms(c *planv1.Carriage) string {
	var terms whereSet
	terms.count(c.MaxRequests, "is closed after request number %d")
	terms.duration(c.IdleTimeout.AsDuration(), "is closed once idle for %s")
	terms.duration(c.MaxAge.AsDuration(), "takes no request once %s old")
	terms.count(c.MaxStreams, "carries at most %d at once in HTTP/2")
	terms.duration(c.PingInterval.AsDuration(), "is pinged every %s in HTTP/2")
	return strings.Join(terms, ", and ")
}
