package discovery

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	xds "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/plan"
)

const (
	minBackoff = 50 * time.Millisecond
	maxBackoff = 5 * time.Second
	// retryInterval is the time between attempts to apply a plan that was rejected.
	retryInterval = time.Second
)

// Client holds the part of the plan that some workloads need. What it holds stays as it is while the
// control plane cannot be reached. It is safe for concurrent use.
type Client struct {
	service xds.AggregatedDiscoveryServiceClient
	set     plan.Set // only Run touches it
	relayed atomic.Int64
	again   chan struct{}

	mu      sync.Mutex
	wanted  map[plan.WorkloadID]bool
	self    self
	changed signal
}

// NewClient returns a client with no subscriptions. It tells the server that it is of the given release.
func NewClient(conn grpc.ClientConnInterface, release string) *Client {
	return &Client{
		service: xds.NewAggregatedDiscoveryServiceClient(conn),
		wanted:  map[plan.WorkloadID]bool{},
		self:    newSelf(release),
		again:   make(chan struct{}, 1),
	}
}

// Subscribe asks for a workload's view of the plan.
func (c *Client) Subscribe(id plan.WorkloadID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.wanted[id] = true
	c.changed.fire()
}

// Unsubscribe undoes Subscribe.
func (c *Client) Unsubscribe(id plan.WorkloadID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.wanted, id)
	delete(c.self.certificates, id)
	delete(c.self.captures, id)
	c.changed.fire()
}

// Reapply has Run hand the plan that it holds over once more.
func (c *Client) Reapply() {
	select {
	case c.again <- struct{}{}:
	default:
	}
}

// SetCertificate tells the server of a workload's certificate. No replica would otherwise know of one
// that another has signed.
func (c *Client) SetCertificate(id plan.WorkloadID, certificate Certificate) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.wanted[id] {
		c.self.certificates[id] = certificate
		c.changed.fire()
	}
}

// SetCapture tells the server how an ambient pod's traffic stands.
func (c *Client) SetCapture(id plan.WorkloadID, capture Capture) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if delete(c.self.captures, id); c.wanted[id] && capture != (Capture{}) {
		c.self.captures[id] = capture
	}
	c.changed.fire()
}

func (c *Client) state() (map[plan.WorkloadID]bool, self, <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.wanted), self{c.self.release, maps.Clone(c.self.certificates), maps.Clone(c.self.captures)}, c.changed.next()
}

// Apply acts on a version of the plan, and returns what it could not act on.
type Apply func(plan.Set) []*planv1.Rejection

// Run keeps a stream open until ctx ends. It hands each new version of the plan to apply, and again
// for as long as that rejects any of it. It hands each failure of the stream to report.
func (c *Client) Run(ctx context.Context, apply Apply, report func(error)) {
	for backoff := minBackoff; ; backoff = min(2*backoff, maxBackoff) {
		err := c.stream(ctx, func(set plan.Set) []*planv1.Rejection {
			backoff = minBackoff
			return apply(set)
		})
		if ctx.Err() != nil {
			return
		}
		report(fmt.Errorf("discovery: %w", err))
		select {
		case <-ctx.Done():
		case <-time.After(backoff/2 + rand.N(backoff/2)):
		}
	}
}

func (c *Client) stream(ctx context.Context, apply Apply) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	rpc, err := c.service.DeltaAggregatedResources(ctx, grpc.MaxCallRecvMsgSize(maxMessage))
	if err != nil {
		return err
	}
	responses, failed := receive(ctx, rpc.Recv)
	var (
		subscribed map[plan.WorkloadID]bool // nil until the first request
		told       self
		nonce      string
		retry      <-chan time.Time
		again      <-chan struct{} // nil until there is a response to answer
	)
	for request := new(xds.DeltaDiscoveryRequest); ; {
		wanted, current, changed := c.state()
		request.ResourceNamesSubscribe, request.ResourceNamesUnsubscribe = missing(wanted, subscribed), missing(subscribed, wanted)
		if len(wanted) > 0 && (subscribed == nil || !current.equal(told)) {
			request.Node, told = encodeSelf(current), current
		}
		if len(request.ResourceNamesSubscribe)+len(request.ResourceNamesUnsubscribe) > 0 || request.ResponseNonce != "" || request.Node != nil {
			if request.TypeUrl = typeURL; subscribed == nil {
				request.InitialResourceVersions = digests(c.set)
			}
			_ = rpc.Send(request) // a stream that is broken says why to Recv
			subscribed = wanted
		}
		request = new(xds.DeltaDiscoveryRequest)
		select {
		case <-changed:
			continue
		case err := <-failed:
			return err
		case <-retry:
		case <-again:
		case response := <-responses:
			change, err := decodeChange(response)
			if err != nil {
				return err // what follows would build on it
			}
			c.set, nonce, again = c.set.Apply(change), response.Nonce, c.again
		}
		request.ResponseNonce, request.ErrorDetail, retry = nonce, encodeRejections(apply(c.set)), nil
		if request.ErrorDetail != nil {
			retry = time.After(retryInterval)
		}
	}
}

// missing returns the names that are in one set and not in the other.
func missing(in, notIn map[plan.WorkloadID]bool) (names []string) {
	for id := range in {
		if !notIn[id] {
			names = append(names, string(id))
		}
	}
	return names
}
