package local

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/printable"
	"github.com/clewmesh/clew/internal/proxy/telemetry"
)

// Observe prints a request as its caller's proxy saw it. A receiver adds why it has refused or failed
// one, which the caller cannot know.
func (l *logger) Observe(r *telemetry.Record) {
	if l.skipsSamples && isSample(r) {
		return
	}
	defer l.remark(r)
	switch self := r.Self; {
	case r.Hop.Side != decide.Arriving:
		l.add(func(b []byte) []byte { return appendRecord(b, r) })
	case r.Outcome == decide.Reject:
		l.say("%s/%s refused %s: %s", self.Namespace, self.Name, callerOf(r), whyRefused(r))
	case r.Err != nil && !errors.Is(r.Err, message.ErrClientGone):
		l.say("the app of %s/%s failed: %v", self.Namespace, self.Name, r.Err)
	}
}

// remark prints what policies have to say beside their verdict.
func (l *logger) remark(r *telemetry.Record) {
	remarks := r.Clearance.Remarks()
	if reason := r.Clearance.Reason; reason != "" && (r.Hop.Side != decide.Arriving || r.Outcome != decide.Reject) {
		remarks = strings.TrimSuffix(reason+"; "+remarks, "; ")
	}
	if remarks == "" {
		return
	}
	what := "TCP " + r.Hop.Destination.String()
	if r.Method != "" {
		what = r.Method + " " + r.Authority + r.Path
	}
	l.line(fmt.Sprintf("clew: %s/%s got %s from %s: %s", r.Self.Namespace, r.Self.Name, what, callerOf(r), remarks))
}

func callerOf(r *telemetry.Record) string {
	return cmp.Or(r.Hop.Peer.ServiceAccount, "a caller without mutual TLS")
}

func whyRefused(r *telemetry.Record) string {
	switch {
	case r.Policy != nil && r.Clearance.Reason != "":
		return decide.Resource(r.Policy) + " " + decide.Field(r.Policy) + ": " + printable.Line(r.Clearance.Reason)
	case r.Policy != nil:
		return decide.Resource(r.Policy) + " " + decide.Field(r.Policy)
	case r.Err != nil:
		return r.Err.Error()
	case r.Flags != 0:
		return "the path is not allowed"
	}
	return "no policy admits it"
}

func appendRecord(b []byte, r *telemetry.Record) []byte {
	text := func(parts ...string) {
		for _, part := range parts {
			b = append(b, part...)
		}
	}
	text(r.Self.Namespace, "/", r.Self.Name, "  ")
	switch {
	case r.Method != "":
		text(r.Method, " ", r.Authority, printable.Line(r.Path))
	case r.Service != "":
		text("TCP ", r.Service, ":", strconv.Itoa(int(r.Hop.Destination.Port())))
	default:
		text("TCP ", r.Hop.Destination.String())
	}
	switch rule := r.Rule; {
	case rule != nil:
		text("  ", rule.Kind, " ", rule.Namespace, "/", rule.Name, " ", decide.Field(rule))
	case r.Outcome == decide.Forward:
		text("  default route")
	case r.Policy != nil:
		text("  ", printable.Line(decide.Resource(r.Policy)+" "+decide.Field(r.Policy)))
	default:
		text("  no route")
	}
	switch {
	case r.Receiver != "":
		text("  -> ", string(r.Receiver))
	case r.Outcome == decide.Forward:
		text("  -> ", r.Service)
	default:
		text("  ", r.Outcome.String())
	}
	if text("  "); r.Status != 0 {
		b = append(strconv.AppendInt(b, int64(r.Status), 10), ' ')
	}
	if r.Flags != 0 {
		b = append(r.Flags.Append(b), ' ')
	}
	tenths := r.Duration.Microseconds() / 100
	b = append(strconv.AppendInt(append(b, ' '), tenths/10, 10), '.', byte('0'+tenths%10), 'm', 's')
	if r.Err != nil {
		text("  (", printable.Line(r.Err.Error()), ")")
	}
	return b
}
