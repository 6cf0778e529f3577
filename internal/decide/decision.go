package decide

import (
	"time"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/message"
)

// Outcome is what a proxy does with a request or a connection.
type Outcome uint8

// The outcomes.
const (
	// Reject refuses it.
	Reject Outcome = iota
	// Forward sends it to one of the targets.
	Forward
	// Passthrough sends it on to the address that was dialled, which the mesh does not know.
	Passthrough
	// Redirect and Respond answer it in the proxy.
	Redirect
	Respond
)

func (o Outcome) String() string {
	return [...]string{"reject", "forward", "passthrough", "redirect", "respond"}[o]
}

// Refusal is how a client is told no, in the words that Istio's users know.
type Refusal struct {
	Status int
	Body   string
	Flags  Flags
}

var (
	badPath         = Refusal{Status: 400, Flags: BadRequest}
	unauthenticated = Refusal{Status: 401, Body: "Jwt verification fails"}
	denied          = Refusal{Status: 403, Body: "RBAC: access denied"}
	tunnelRefused   = Refusal{Status: 403}
	noRoute         = Refusal{Status: 404, Flags: NoRoute}
	blocked         = Refusal{Status: 502}
	noCluster       = Refusal{Status: 503, Flags: NoCluster}
)

// IsOfRegistry reports whether it is REGISTRY_ONLY's, of what the mesh does not know.
func (r Refusal) IsOfRegistry() bool { return r == blocked }

// Decision is the answer for one request or connection. The zero value refuses.
type Decision struct {
	Outcome Outcome
	// Route is the resource that decided, and Rule the part of it. Both are nil for a default route.
	Route, Rule *planv1.Origin

	// Host is the name in the plan that a request at a sidecar has called, and StatPrefix that of the match.
	Host, StatPrefix string

	// Policy is the rule that admitted or refused it, if one did.
	Policy *planv1.Origin

	Clearance

	// Refusal is for Reject. A connection is just closed.
	Refusal Refusal
	// Status, Location and Body are for Redirect and Respond.
	Status   int
	Location string
	Body     []byte
	// Header is for a response of the proxy's own, and ResponseHeader for whichever the client gets.
	Header, ResponseHeader message.Header

	// Targets are for Forward, and for a Reject because none of them exists.
	Targets []Target
	Timeout time.Duration
	// Mirrors each get copies of their weight in a million requests.
	Mirrors []Target

	// permission is what CORS adds to the response.
	permission message.Header

	rule *planv1.HTTPRule
	// path is what the rule's match asks of that, if anything, and port the one that the rule is for.
	path *planv1.StringMatch
	port uint32
	// rewritten replaces the request's target, if it is set.
	rewritten string
	// scene is nil unless the rule's edits have operators.
	scene *scene
}

// Target is one share of the traffic.
type Target struct {
	*planv1.Target
	// Host and Port are those that the rule finally leads to.
	Host string
	Port uint32
	// Cluster is nil if there is no such host, port or subset.
	Cluster *Cluster
}

// Refusal returns what a request gets that is sent to a target with no cluster.
func (t *Target) Refusal() Refusal {
	if unusable := t.GetUnusable(); unusable != nil {
		return Refusal{Status: int(unusable.Status), Flags: NoCluster}
	}
	return noCluster
}

// IsGRPC reports whether a route for gRPC has decided.
func (d *Decision) IsGRPC() bool { return d.rule.GetForward().GetGrpc() }

// TotalWeight returns the sum of the targets' weights.
func (d *Decision) TotalWeight() (total uint64) {
	for i := range d.Targets {
		total += uint64(d.Targets[i].Weight)
	}
	return total
}

// Pick returns the target that a uniformly random number falls to.
func (d *Decision) Pick(random uint64) *Target {
	point := random % d.TotalWeight()
	for i := range d.Targets {
		if point < uint64(d.Targets[i].Weight) {
			return &d.Targets[i]
		}
		point -= uint64(d.Targets[i].Weight)
	}
	return nil
}

// RateLimit returns the rule's, or nil.
func (d *Decision) RateLimit() *planv1.RateLimit { return d.rule.GetRateLimit() }

// Permission returns the headers that CORS adds to the response.
func (d *Decision) Permission() message.Header { return d.permission }

// HTTPRule returns the rule that has decided, or nil.
func (d *Decision) HTTPRule() *planv1.HTTPRule { return d.rule }
