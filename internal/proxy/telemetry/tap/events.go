package tap

import (
	"strings"
	"sync"
	"sync/atomic"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	livev1 "github.com/clewmesh/clew/api/live/v1"
	"github.com/clewmesh/clew/internal/proxy/telemetry"
)

// What is longer is cut short.
const (
	maxPath        = 1024
	maxHeaders     = 48
	maxHeaderName  = 64
	maxHeaderValue = 256
	maxWhy         = 1024
)

// events is the collector of single requests. Past its quota it only counts them.
type events struct {
	interest *livev1.Interest
	quota    int

	// offered counts the records that were wanted since the last report.
	offered atomic.Int64
	mu      sync.Mutex
	taken   []*livev1.Event
}

func (e *events) Observe(r *telemetry.Record) {
	if !e.wants(r) || e.offered.Add(1) > int64(e.quota) {
		return
	}
	event := newEvent(r) // which no other request waits for
	e.mu.Lock()
	defer e.mu.Unlock()
	e.taken = append(e.taken, event)
}

func (e *events) wants(r *telemetry.Record) bool {
	in, status := e.interest, uint32(r.Status)
	switch {
	case in.Reporter != livev1.Reporter_EITHER && in.Reporter != reporterOf(r),
		in.MaxStatus != 0 && (status < in.MinStatus || status > in.MaxStatus),
		in.OnlyFailed && verdictOf(r) != failed,
		in.Service != "" && !namesService(in.Service, r.Service):
		return false
	}
	// A prefix that matched what is hidden would let a viewer guess it, a character at a time.
	return in.PathPrefix == "" || strings.HasPrefix(r.Path, in.PathPrefix) && strings.HasPrefix(shownPath(r), in.PathPrefix)
}

// namesService reports whether name is a host or, for one of Kubernetes, its first labels.
func namesService(name, host string) bool {
	rest, found := strings.CutPrefix(host, strings.ToLower(name))
	return found && (rest == "" || rest[0] == '.' && strings.Contains(host, ".svc."))
}

func (e *events) drain() *livev1.Report {
	e.mu.Lock()
	defer e.mu.Unlock()
	// An event that is still being made goes with the next report.
	report := &livev1.Report{Events: e.taken, Missed: uint64(max(e.offered.Swap(0)-int64(e.quota), 0))}
	if e.taken = nil; len(report.Events) == 0 && report.Missed == 0 {
		return nil
	}
	return report
}

func newEvent(r *telemetry.Record) *livev1.Event {
	secrets := secrets(r.Self.GetTokens())
	event := &livev1.Event{
		Link: linkOf(r).encode(), Start: timestamppb.New(r.Start), Duration: durationpb.New(r.Duration),
		Method: own(r.Method, maxHeaderName), Authority: own(hideUser(r.Authority), maxName),
		Path: own(shownPath(r), maxPath), Query: own(secrets.hideQuery(shorten(r.Query, "&")), maxPath),
		Status: uint32(r.Status), Flags: r.Flags.String(), Failed: verdictOf(r) == failed, Mtls: r.MTLS,
		Route: r.Rule, Policy: r.Policy, Why: own(why(r), maxWhy),
	}
	if r.Cluster != nil {
		event.Subset = r.Cluster.Subset.GetName()
	}
	if hasGRPCStatus(r) {
		event.GrpcStatus = r.GRPCCode().String()
	}
	if r.Request != nil {
		for _, field := range r.Request.Header[:min(len(r.Request.Header), maxHeaders)] {
			name := strings.ToLower(field.Name)
			event.Headers = append(event.Headers, &livev1.Header{Name: own(name, maxHeaderName), Value: own(secrets.hideHeader(name, field.Value), maxHeaderValue)})
		}
	}
	return event
}

func shownPath(r *telemetry.Record) string { return hidePath(shorten(r.Path, "/")) }

// shorten bounds the search for secrets. It cuts at a separator, since half a secret might not be known for one.
func shorten(text, separator string) string {
	if len(text) <= maxPath {
		return text
	}
	return text[:max(strings.LastIndex(text[:maxPath-len("...")], separator), 0)+1] + "..."
}
