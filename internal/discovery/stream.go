package discovery

import (
	"context"
	"errors"
	"io"
	"strconv"
	"time"

	xds "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/clewmesh/clew/internal/plan"
)

// restPerStream has a stream let changes gather after it has passed some on, for longer the more streams there
// are. However fast the plan changes, a server then sends no more than 2,500 updates a second.
const restPerStream = 400 * time.Microsecond

// stream is what the server knows of one client.
type stream struct {
	workloads map[plan.WorkloadID]bool
	// layers are those that the client holds in full, as of version.
	layers  map[plan.Layer]bool
	version int
	// claimed is what the client held when it connected. It is nil once that has been answered.
	claimed map[plan.Shard]string
	// resubscribed is set while layers may be out of step with workloads.
	resubscribed bool

	// awaited is the nonce of a response that is not yet answered. Changes gather until it is.
	awaited string
	sent    int
	// unanswered is what that response holds, and heard the time of the earliest change in it, if it has any.
	unanswered plan.Change
	heard      time.Time
	// progress is the stream's own copy of what it reports.
	progress progress

	// withheld has the workloads that it has asked for and may not have. recheck is nil while there are none.
	withheld map[plan.WorkloadID]bool
	recheck  <-chan time.Time
	patience time.Duration
	// revoked has those that are gone, and wake is told of each. The server's lock guards it.
	revoked []plan.WorkloadID
	wake    chan struct{}
}

// DeltaAggregatedResources implements the xDS service.
func (s *Server) DeltaAggregatedResources(rpc xds.AggregatedDiscoveryService_DeltaAggregatedResourcesServer) error {
	ctx, end := context.WithCancel(rpc.Context())
	defer end()
	requests, failed := receive(ctx, rpc.Recv)
	st := &stream{
		workloads: map[plan.WorkloadID]bool{}, claimed: map[plan.Shard]string{}, progress: progress{answered: -1, acknowledged: -1},
		withheld: map[plan.WorkloadID]bool{}, wake: make(chan struct{}, 1),
	}
	defer s.forget(st)
	var rested <-chan time.Time // nil unless changes are being left to gather
	for {
		var more <-chan struct{}
		news := s.since(st.version)
		if err := s.revoke(st); err != nil {
			return err
		}
		if st.awaited == "" && (st.resubscribed || st.claimed == nil && rested == nil) {
			if news.lost && st.claimed == nil {
				s.observer.Overtaken()
				return status.Error(codes.Unavailable, "too far behind; reconnect")
			}
			if more = news.more; len(news.changes) > 0 && st.claimed == nil {
				more, rested = nil, time.After(time.Duration(news.streams)*restPerStream)
			}
			if err := s.respond(rpc, st, news); err != nil {
				return err
			}
		}
		select {
		case <-more:
		case <-rested:
			rested = nil
		case <-st.wake:
		case <-st.recheck:
			if err := s.readmit(ctx, st); err != nil {
				return err
			}
		case <-ctx.Done():
			return context.Cause(ctx)
		case request := <-requests:
			if err := s.handle(ctx, st, request); err != nil {
				return err
			}
		case err := <-failed:
			if errors.Is(err, io.EOF) {
				return nil
			}
			return err
		}
	}
}

// receive turns a stream's messages into a channel, until it fails or ctx ends.
func receive[M any](ctx context.Context, recv func() (M, error)) (<-chan M, <-chan error) {
	messages, failed := make(chan M), make(chan error, 1)
	go func() {
		for {
			message, err := recv()
			if err != nil {
				failed <- err
				return
			}
			select {
			case messages <- message:
			case <-ctx.Done():
				failed <- context.Cause(ctx)
				return
			}
		}
	}()
	return messages, failed
}

func (s *Server) handle(ctx context.Context, st *stream, request *xds.DeltaDiscoveryRequest) error {
	if request.TypeUrl != typeURL {
		return status.Errorf(codes.InvalidArgument, "the only type served is %s", typeURL)
	}
	if st.claimed != nil && len(request.ResourceNamesSubscribe) == 0 {
		return status.Error(codes.InvalidArgument, "the first request must subscribe to a workload")
	}
	for _, name := range request.ResourceNamesUnsubscribe {
		s.unsubscribe(st, plan.WorkloadID(name))
	}
	for _, name := range request.ResourceNamesSubscribe {
		if err := s.admit(ctx, st, plan.WorkloadID(name)); err != nil {
			return err
		}
	}
	if st.claimed != nil {
		for name, digest := range request.InitialResourceVersions {
			if shard, ok := parseShard(name); ok {
				st.claimed[shard] = digest
			}
		}
	}
	if request.Node != nil {
		st.progress.self = decodeSelf(request.Node)
	}
	// A client that has since got over a rejection answers the same response again.
	if st.sent > 0 && request.ResponseNonce == strconv.Itoa(st.sent) {
		if st.progress.rejections = decodeRejections(request.ErrorDetail); st.awaited != "" {
			var delay time.Duration
			if !st.heard.IsZero() {
				delay = time.Since(st.heard)
			}
			s.observer.Answered(st.unanswered, delay, len(st.progress.rejections) > 0)
		}
		st.awaited, st.unanswered = "", plan.Change{}
		st.progress.reach(st.version)
	}
	s.report(st)
	return nil
}

func (s *Server) respond(rpc xds.AggregatedDiscoveryService_DeltaAggregatedResourcesServer, st *stream, news news) error {
	first, start := st.claimed != nil, time.Now()
	update := st.advance(news)
	change := update.change(news.set)
	if change.Empty() && !first {
		st.progress.reach(st.version)
		s.report(st)
		return nil
	}
	st.sent++
	st.awaited, st.unanswered, st.progress.awaitedSince = strconv.Itoa(st.sent), change, time.Now()
	s.report(st)
	err := rpc.SendMsg(update.encode(news.set, st.awaited, strconv.Itoa(st.version)))
	s.observer.Pushed(change, time.Since(start), err)
	return err
}

// advance moves the cursor to the news, and returns the change that brings the client along.
func (st *stream) advance(news news) (change update) {
	changed := make(map[plan.Name]bool, len(news.changes))
	st.heard = time.Time{}
	for _, step := range news.changes {
		for _, name := range step.names {
			if st.layers[name.Layer] {
				if st.heard.IsZero() || step.heard.Before(st.heard) {
					st.heard = step.heard
				}
				changed[name] = true
				st.resubscribed = st.resubscribed || name.Key == plan.WorkloadKey
			}
		}
	}
	if st.resubscribed {
		change = st.changeLayers(news.set)
	}
	for name := range changed {
		if !st.layers[name.Layer] {
			continue
		}
		if entry := news.set.Get(name); entry != nil {
			change.Put = append(change.Put, entry)
		} else {
			change.Remove = append(change.Remove, name)
		}
	}
	st.version, st.claimed, st.resubscribed = news.version, nil, false
	return change
}

// changeLayers drops the layers that the workloads no longer need, and sends those that are new to them.
func (st *stream) changeLayers(set plan.Set) (change update) {
	needed := map[plan.Layer]bool{}
	for id := range st.workloads {
		for _, layer := range set.View(id) {
			needed[layer] = true
		}
	}
	for layer := range st.layers {
		if !needed[layer] {
			change.Drop = append(change.Drop, layer)
		}
	}
	unchanged := map[plan.Shard]bool{}
	for shard, digest := range st.claimed {
		if unchanged[shard] = needed[shard.Layer] && digest == versionText(set.Digest(shard)); !unchanged[shard] {
			change.Clear = append(change.Clear, shard)
		}
	}
	for layer := range needed {
		if st.layers[layer] {
			continue
		}
		for shard := range set.Shards(layer) {
			if !unchanged[shard] {
				change.whole = append(change.whole, shard)
			}
		}
	}
	st.layers = needed
	return change
}
