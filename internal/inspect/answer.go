package inspect

import (
	"math"
	"time"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/plan"
)

// Answer is what the mesh does with one request, and why. Its JSON is a contract with users' scripts.
type Answer struct {
	Outcome  Outcome  `json:"outcome"`
	Protocol Protocol `json:"protocol"`
	// Status is what the client sees of a redirect, a direct response or an HTTP refusal.
	Status   int    `json:"status,omitempty"`
	Location string `json:"location,omitempty"`
	// Body is that of a direct response.
	Body string `json:"body,omitempty"`
	// Route is nil for a service's default route.
	Route        *Route        `json:"route"`
	Destinations []Destination `json:"destinations"`
	// Authority and Path are as they leave the caller's proxy.
	Authority      string  `json:"authority,omitempty"`
	Path           string  `json:"path,omitempty"`
	TimeoutSeconds Seconds `json:"timeoutSeconds"`
	// Authorizer is the outside service that has a say at a gateway. The rest takes it to agree.
	Authorizer string `json:"authorizer,omitempty"`
	// ClientCertificate is "required" or "optional" where the gateway that is called asks for one.
	ClientCertificate string `json:"clientCertificate,omitempty"`
	Treatment
	Steps []Step `json:"steps"`
	// Rules are those of routes and policies that have decided, at the caller and at each receiver.
	Rules []Rule `json:"-"`
}

// Outcome is a [decide.Outcome] by its name.
type Outcome string

// The outcomes.
const (
	Forward     Outcome = "forward"
	Passthrough Outcome = "passthrough"
	Redirect    Outcome = "redirect"
	Respond     Outcome = "respond"
	Reject      Outcome = "reject"
)

// Seconds is a duration as JSON has it.
type Seconds float64

// SecondsOf reverses [Seconds.Duration].
func SecondsOf(d time.Duration) Seconds { return Seconds(d.Seconds()) }

// Duration returns it to the nearest nanosecond.
func (s Seconds) Duration() time.Duration {
	return time.Duration(math.Round(float64(s) * float64(time.Second)))
}

// Rule is one of a resource's, such as spec.http[0] or spec.rules[1].
type Rule struct {
	Object config.Ref
	Field  config.Path
}

// Protocol is how a proxy treats a connection.
type Protocol string

// The protocols.
const (
	HTTP Protocol = "http"
	TCP  Protocol = "tcp"
)

// Route is the resource that decided.
type Route struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// Receiver is a workload that can get the request.
type Receiver struct {
	Name    plan.WorkloadID `json:"name"`
	MTLS    bool            `json:"mtls"`
	Allowed bool            `json:"allowed"`
	// Status is that of a refusal. It is 0 where the connection is just closed.
	Status int `json:"status,omitempty"`
	// Protocol is how its proxy treats the connection. It is empty if none gets that far.
	Protocol Protocol `json:"protocol,omitempty"`
	// Path is set where its proxy normalises the path to another.
	Path string `json:"path,omitempty"`
	// Authorizer is the outside service that has a say here. Allowed takes it to agree.
	Authorizer string `json:"authorizer,omitempty"`
}

// Step is one piece of the reasoning.
type Step struct {
	Text string `json:"text"`
	// At is the file and line that it rests on.
	At string `json:"at,omitempty"`
	// Receiver is the workload at which the step is taken. It is empty at the caller.
	Receiver plan.WorkloadID `json:"receiver,omitempty"`
	// Object and Field are what At is the place of.
	Object config.Ref  `json:"-"`
	Field  config.Path `json:"-"`
}
