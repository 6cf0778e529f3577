package proxy

import (
	"math/rand/v2"
	"net"
	"net/netip"
	"time"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/proxy/telemetry"
	"github.com/clewmesh/clew/internal/proxy/telemetry/metrics"
	"github.com/clewmesh/clew/internal/proxy/telemetry/tracing"
	"github.com/clewmesh/clew/internal/proxy/wire"
)

// session is one accepted connection. It handles one request at a time: in HTTP/2, each of those that
// are under way at once has a sibling.
type session struct {
	proxy *Proxy
	hop   decide.Hop
	// caller is what a peer under mutual TLS says of itself.
	caller *planv1.Preamble
	// party is the caller, on the side where traffic arrives.
	party plan.PartyRef
	// proof is set if the caller is a proxy that can be told to take a request elsewhere.
	proof proof
	// service is the one that an inbound port serves.
	service string

	record         telemetry.Record
	received, sent meter
	// counted is set while the metrics follow a stream.
	counted metrics.Stream
	// span is nil unless this side of the proxy traces.
	span *tracing.Span
}

func (s *session) sibling() *session {
	return &session{proxy: s.proxy, hop: s.hop, caller: s.caller, party: s.party, proof: s.proof, service: s.service}
}

// identify takes a caller's proved identity, and its preamble if it is a proxy of the mesh.
func (s *session) identify(identity string, preamble *planv1.Preamble) {
	if s.hop.Peer, s.caller = decide.NewPeer(identity), preamble; s.hop.Side == decide.Arriving {
		s.party = telemetry.CallerParty(s.hop.Peer, preamble)
		service := decide.Service{Namespace: preamble.GetViaNamespace(), Host: preamble.GetViaService()}
		s.hop.Via = decide.Via{Service: service, Port: uint16(preamble.GetViaPort()), Address: preamble.GetViaAddress()}
	}
}

func (s *session) notePort(conn *wire.Conn) {
	if peer, ok := conn.RemoteAddr().(*net.TCPAddr); ok {
		s.hop.SourcePort = peer.AddrPort().Port()
	}
}

// begin starts the record of a request or a stream, which end reports.
func (s *session) begin(engine *decide.Engine) *telemetry.Record {
	s.proxy.busy.Add(1)
	r := &s.record
	r.Start, r.Self, r.Pod, r.Hop, r.Peer, r.Service = time.Now(), engine.Workload(), engine.ID(), &s.hop, s.party, s.service
	if s.caller != nil {
		r.Caller, r.MTLS = s.caller, s.hop.Side == decide.Arriving
		if r.MTLS && s.caller.Service != "" { // at a gateway, that is the gateway's own
			r.Service = s.caller.Service
		}
	}
	return r
}

func (s *session) end() {
	r := &s.record
	r.Duration, r.Received, r.Sent, r.ResponseTrailer = time.Since(r.Start), s.received.total(), s.sent.total(), s.sent.trailer
	if r.GRPC {
		s.countMessages()
	}
	s.proxy.config.Metrics.End(r, s.counted)
	if s.span != nil {
		s.span.End(r)
		s.span = nil
	}
	for _, observer := range s.proxy.config.Observers {
		observer.Observe(r)
	}
	// Their strings would keep a request's head alive.
	s.record, s.counted = telemetry.Record{ResponseHeader: emptied(r.ResponseHeader)}, metrics.Stream{}
	s.received.reset()
	s.sent.reset()
	s.proxy.busy.Add(-1)
}

// countMessages has the metrics follow a call of gRPC, once its receiver is settled.
func (s *session) countMessages() {
	if s.counted == (metrics.Stream{}) {
		s.counted = s.proxy.config.Metrics.Follow(&s.record, &s.received.messages, &s.sent.messages)
	}
}

// counts returns where a tunnel's or a connection's bytes are counted.
func (s *session) counts() wire.Counts {
	return wire.Counts{Received: &s.received.bytes, Sent: &s.sent.bytes}
}

// pick notes a decision, and returns the target that it sends to, or nil if it has none.
func (s *session) pick(d *decide.Decision) *decide.Target {
	r := &s.record
	r.Outcome, r.Rule, r.Policy, r.Refusal, r.Flags = d.Outcome, d.Rule, d.Policy, d.Refusal, d.Refusal.Flags
	r.RuleName, r.StatPrefix = d.HTTPRule().GetName(), d.StatPrefix
	if len(d.Targets) == 0 {
		if d.Host != "" {
			r.Service = d.Host
		}
		return nil
	}
	// What is refused on its way, as by a fault, still counts for the service that it was meant for.
	target := d.Pick(rand.Uint64())
	if r.Service = target.Host; d.Outcome != decide.Forward {
		return nil
	}
	r.Cluster = target.Cluster
	return target
}

func (s *session) noteChoice(c *choice) {
	r := &s.record
	r.Upstream, r.UpstreamConn = netip.AddrPortFrom(c.ip, c.port), nil
	if r.Attempts++; s.hop.Side != decide.Arriving {
		r.Peer, r.Receiver, r.ReceiverLabels, r.ReceiverIdentity = c.party, c.workload, c.labels, c.identities
		r.MTLS = c.security == planv1.ClientTLS_MESH
	}
}

// noteResponse takes the one that the client gets. It is another's by the time that the record is read.
func (s *session) noteResponse(response *message.Response) {
	s.record.ResponseHeader = append(s.record.ResponseHeader[:0], response.Header...)
	if s.sent.measureResponse(response, s.record.GRPC); s.record.GRPC {
		s.countMessages()
	}
}

// refused reports what never became a request or a stream.
func (s *session) refused(status int, policy *planv1.Origin, cause error) {
	own := s.sibling() // in HTTP/2, several may be refused at once
	record := own.begin(s.proxy.engine.Load())
	if record.Status, record.Policy, record.Err = status, policy, cause; status != 0 {
		record.Method, record.Flags = "-", decide.BadRequest
	}
	own.end()
}
