package discovery

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	xds "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/anypb"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/printable"
)

// Type is one of the standard types of xDS, which a proxyless workload's gRPC asks for.
type Type string

// The types.
const (
	Listeners Type = "type.googleapis.com/envoy.config.listener.v3.Listener"
	Routes    Type = "type.googleapis.com/envoy.config.route.v3.RouteConfiguration"
	Clusters  Type = "type.googleapis.com/envoy.config.cluster.v3.Cluster"
	Endpoints Type = "type.googleapis.com/envoy.config.endpoint.v3.ClusterLoadAssignment"
)

const (
	// workloadHeader names whom a standard stream is for. The node that its client describes is not believed.
	workloadHeader = "clew-workload"
	// maxSubjects bounds the names of one type on one stream.
	maxSubjects = 1024
)

// Subject names one standard resource.
type Subject struct {
	Type Type
	Name string
}

// Translation is some of the plan in the standard types.
type Translation struct {
	// Resources has those that exist, encoded. Equal resources must have equal bytes.
	Resources map[Subject][]byte
	// Read has the keys of the plan that were looked up for them, found or not.
	Read map[plan.Key]bool
}

// Translate is called for a workload that the plan has. It is passed in so that proxies, which share this
// package, link none of those types.
type Translate func(plan.Set, plan.WorkloadID, []Subject) (Translation, error)

// ServeStandard has the server answer state-of-the-world streams too. It must be called before the first.
func (s *Server) ServeStandard(translate Translate) { s.translate = translate }

// standardStream is what the server knows of one gRPC library.
type standardStream struct {
	id plan.WorkloadID
	// topics are in the order of sending: what is referred to comes before what refers to it.
	topics  []*topic
	version int
	// view and read say which changes to the plan can bear on the topics. Both are nil where any may.
	view     []plan.Layer
	read     map[plan.Key]bool
	sent     int
	progress progress
	end      context.CancelCauseFunc
}

// topic is a stream's subscription to one type.
type topic struct {
	Type
	names []string
	// current is what the client should hold, and due says that it has not been sent that.
	current map[string][]byte
	due     bool
	// nonce and version are those of the last response, which is unanswered unless awaitedSince is zero.
	nonce        string
	version      int
	awaitedSince time.Time
	rejection    *planv1.Rejection
}

// StreamAggregatedResources implements the xDS service.
func (s *Server) StreamAggregatedResources(rpc xds.AggregatedDiscoveryService_StreamAggregatedResourcesServer) error {
	ctx, end := context.WithCancelCause(rpc.Context())
	defer end(nil)
	st := &standardStream{
		id:       plan.WorkloadID(strings.Join(metadata.ValueFromIncomingContext(ctx, workloadHeader), ",")),
		topics:   []*topic{{Type: Clusters}, {Type: Endpoints}, {Type: Listeners}, {Type: Routes}},
		progress: progress{answered: -1, acknowledged: -1}, end: end,
	}
	if err := s.authorize(ctx, st.id); err != nil {
		return err
	}
	if s.translate == nil {
		return status.Error(codes.Unimplemented, "only delta xDS is served")
	}
	defer s.forgetStandard(st)
	requests, failed := receive(ctx, rpc.Recv)
	for {
		news := s.since(st.version)
		if err := st.advance(news, s.translate); err != nil {
			return status.Error(codes.FailedPrecondition, err.Error())
		}
		responses := st.responses()
		s.reportStandard(st)
		for _, response := range responses {
			if err := rpc.Send(response); err != nil {
				return err
			}
		}
		select {
		case <-news.more:
		case <-ctx.Done():
			return context.Cause(ctx)
		case request := <-requests:
			if err := st.handle(request); err != nil {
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

func (st *standardStream) handle(request *xds.DiscoveryRequest) error {
	i := slices.IndexFunc(st.topics, func(t *topic) bool { return string(t.Type) == request.TypeUrl })
	if i < 0 {
		return nil // as xDS has it, a type that is not served is never answered
	}
	t, names := st.topics[i], slices.Compact(slices.Sorted(slices.Values(request.ResourceNames)))
	if len(names) > maxSubjects || slices.ContainsFunc(names, func(name string) bool { return len(name) > maxText }) {
		return status.Errorf(codes.ResourceExhausted, "the limit is %d names of one type, each of %d bytes", maxSubjects, maxText)
	}
	// Later requests repeat the nonce, and say nothing of a rejection that still stands.
	if request.ResponseNonce == t.nonce && !t.awaitedSince.IsZero() {
		if t.awaitedSince, t.rejection = (time.Time{}), nil; request.ErrorDetail != nil {
			t.rejection = &planv1.Rejection{Workload: string(st.id), Message: describeRejection(request)}
			// A client asks for one type after another, so it may have seemed to take this version already.
			st.progress.acknowledged = min(st.progress.acknowledged, t.version-1)
		}
	}
	if !slices.Equal(names, t.names) {
		t.names, t.due, st.read = names, true, nil
	}
	if len(names) == 0 {
		t.due, t.rejection = false, nil // no name does not mean all, since nobody is sent the whole mesh
	}
	return nil
}

func describeRejection(request *xds.DiscoveryRequest) string {
	kind := request.TypeUrl[strings.LastIndexByte(request.TypeUrl, '.')+1:]
	return printable.Cut(fmt.Sprintf("the app's gRPC rejects a %s: %s", kind, request.ErrorDetail.GetMessage()), maxText)
}

// advance moves the cursor to the news, and translates again if they touch anything that was read.
func (st *standardStream) advance(news news, translate Translate) error {
	touches := func(name plan.Name) bool { return st.read[name.Key] && slices.Contains(st.view, name.Layer) }
	touched := st.read == nil || news.lost || slices.ContainsFunc(news.changes, func(s step) bool { return slices.ContainsFunc(s.names, touches) })
	if st.version = news.version; !touched {
		return nil
	}
	// One whose workload has left the plan goes on by the last that had it.
	if st.view, st.read = nil, nil; news.set.Get(plan.Name{Layer: st.id.Layer(), Key: plan.WorkloadKey}) == nil {
		return nil
	}
	var subjects []Subject
	for _, t := range st.topics {
		for _, name := range t.names {
			subjects = append(subjects, Subject{t.Type, name})
		}
	}
	translation, err := translate(news.set, st.id, subjects)
	if err != nil {
		return err
	}
	st.view, st.read = news.set.View(st.id), translation.Read
	for _, t := range st.topics {
		t.update(translation)
	}
	return nil
}

func (t *topic) update(translation Translation) {
	next := map[string][]byte{}
	for _, name := range t.names {
		if encoded, found := translation.Resources[Subject{t.Type, name}]; found {
			next[name] = encoded
		} else if last, held := t.current[name]; held && t.Type != Listeners {
			// Nothing refers to it any more, but the client uses it until it has all that takes its place.
			next[name] = last
		}
	}
	t.due = len(t.names) > 0 && (t.due || !maps.EqualFunc(next, t.current, bytes.Equal))
	t.current = next
}

// responses returns those that can be sent now. Changes gather while a type's last one is unanswered.
func (st *standardStream) responses() (responses []*xds.DiscoveryResponse) {
	for _, t := range st.topics {
		if !t.due {
			continue
		}
		if !t.awaitedSince.IsZero() || st.read == nil {
			break
		}
		st.sent++
		t.due, t.nonce, t.version, t.awaitedSince = false, strconv.Itoa(st.sent), st.version, time.Now()
		response := &xds.DiscoveryResponse{TypeUrl: string(t.Type), Nonce: t.nonce, VersionInfo: strconv.Itoa(st.version)}
		for _, name := range slices.Sorted(maps.Keys(t.current)) {
			response.Resources = append(response.Resources, &anypb.Any{TypeUrl: string(t.Type), Value: t.current[name]})
		}
		responses = append(responses, response)
	}
	return responses
}

func (s *Server) reportStandard(st *standardStream) {
	p := &st.progress
	p.rejections, p.awaitedSince = nil, time.Time{}
	for _, t := range st.topics {
		if p.awaitedSince = earlier(p.awaitedSince, t.awaitedSince); t.rejection != nil {
			p.rejections = append(p.rejections, t.rejection)
		}
	}
	if p.awaitedSince.IsZero() {
		p.reach(st.version)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.standard[st.id] == nil {
		s.standard[st.id] = map[*standardStream]progress{}
	}
	s.standard[st.id][st] = *p
}

func (s *Server) forgetStandard(st *standardStream) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if delete(s.standard[st.id], st); len(s.standard[st.id]) == 0 {
		delete(s.standard, st.id)
	}
}

// include has a proxyless workload count as no further on than one of its app's streams.
func (f *Follower) include(p progress) {
	f.Acknowledged, f.AwaitedSince = min(f.Acknowledged, p.acknowledged), earlier(f.AwaitedSince, p.awaitedSince)
	f.Rejections = append(f.Rejections, p.rejections[:min(len(p.rejections), max(0, maxRejections-len(f.Rejections)))]...)
}

// earlier passes over the zero time.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
