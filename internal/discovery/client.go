package discovery

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"sync"
	"time"

	xds "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/clewmesh/clew/internal/plan"
)

const (
	minBackoff = 50 * time.Millisecond
	maxBackoff = 5 * time.Second
)

// Client holds the part of the plan that some workloads need. What it holds stays as it is while the
// control plane cannot be reached. It is safe for concurrent use.
type Client struct {
	service xds.AggregatedDiscoveryServiceClient
	set     plan.Set // only Run touches it

	mu           sync.Mutex
	wanted       map[plan.WorkloadID]bool
	resubscribed signal
}

// NewClient returns a client with no subscriptions.
func NewClient(conn grpc.ClientConnInterface) *Client {
	return &Client{service: xds.NewAggregatedDiscoveryServiceClient(conn), wanted: map[plan.WorkloadID]bool{}}
}

// Subscribe asks for a workload's view of the plan.
func (c *Client) Subscribe(id plan.WorkloadID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.wanted[id] = true
	c.resubscribed.fire()
}

// Unsubscribe undoes Subscribe.
func (c *Client) Unsubscribe(id plan.WorkloadID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.wanted, id)
	c.resubscribed.fire()
}

func (c *Client) subscriptions() (map[plan.WorkloadID]bool, <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.wanted), c.resubscribed.next()
}

// Run keeps a stream open until ctx ends. It hands each new version of the plan to apply, whose error
// goes back to the server, and each failure of the stream to report.
func (c *Client) Run(ctx context.Context, apply func(plan.Set) error, report func(error)) {
	for backoff := minBackoff; ; backoff = min(2*backoff, maxBackoff) {
		err := c.stream(ctx, func(set plan.Set) error {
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

func (c *Client) stream(ctx context.Context, apply func(plan.Set) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	rpc, err := c.service.DeltaAggregatedResources(ctx, grpc.MaxCallRecvMsgSize(maxMessage))
	if err != nil {
		return err
	}
	responses, failed := receive(ctx, rpc.Recv)
	var subscribed map[plan.WorkloadID]bool // nil until the first request
	for request := new(xds.DeltaDiscoveryRequest); ; {
		wanted, resubscribed := c.subscriptions()
		request.ResourceNamesSubscribe, request.ResourceNamesUnsubscribe = missing(wanted, subscribed), missing(subscribed, wanted)
		if len(request.ResourceNamesSubscribe)+len(request.ResourceNamesUnsubscribe) > 0 || request.ResponseNonce != "" {
			if request.TypeUrl = typeURL; subscribed == nil {
				request.InitialResourceVersions = digests(c.set)
			}
			_ = rpc.Send(request) // a stream that is broken says why to Recv
			subscribed = wanted
		}
		request = new(xds.DeltaDiscoveryRequest)
		select {
		case <-resubscribed:
		case err := <-failed:
			return err
		case response := <-responses:
			change, err := decodeChange(response)
			if err != nil {
				return err // what follows would build on it
			}
			c.set, request.ResponseNonce = c.set.Apply(change), response.Nonce
			if err := apply(c.set); err != nil {
				request.ErrorDetail = status.New(codes.FailedPrecondition, err.Error()).Proto()
			}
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
