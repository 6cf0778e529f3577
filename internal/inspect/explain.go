package inspect

import (
	"cmp"
	"errors"
	"net/netip"
	"slices"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/compile"
	"github.com/clewmesh/clew/internal/compile/planpart"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/virtual"
)

var (
	// outsideServer stands for whatever a name outside the cluster resolves to. No network has it.
	outsideServer = netip.MustParseAddr("240.0.0.0")
	// outsideClient is the caller of a gateway, as it is under clew up.
	outsideClient = netip.MustParseAddr("127.0.0.1")
)

// inquiry is the work on one question.
type inquiry struct {
	*Mesh
	call
	id     plan.WorkloadID
	caller *config.Workload
	// dialled lists what the client may connect to. There are several behind a headless Service.
	dialled []netip.AddrPort

	answer Answer
	trace  decide.Trace
	err    error
}

// Explain says what the mesh does with a request.
func (m *Mesh) Explain(question Question) (*Answer, error) { return m.answer(question, nil) }

// Probe is Explain with no steps. It tells in their place what the mesh has asked of the request.
func (m *Mesh) Probe(question Question) (*Answer, *decide.Probe, error) {
	probe := new(decide.Probe)
	answer, err := m.answer(question, probe)
	return answer, probe, err
}

func (m *Mesh) answer(question Question, probe *decide.Probe) (*Answer, error) {
	parsed, err := parseQuestion(question)
	if err != nil {
		return nil, err
	}
	caller, err := m.cluster.Workload(question.From)
	if err != nil {
		return nil, err
	}
	q := &inquiry{Mesh: m, call: parsed, id: compile.PodID(caller), caller: caller}
	q.answer = Answer{Outcome: Reject, Protocol: TCP, Destinations: []Destination{}}
	if q.trace.Probe = probe; probe != nil {
		probe.Sent = parsed.copy().request
	}
	switch engine := q.engineOf(caller); {
	case engine == nil:
		q.withoutSidecar()
	case engine.IsGateway():
		q.throughGateway(engine)
	case engine.IsProxyless():
		q.throughGRPC(engine)
	default:
		q.throughSidecar(engine)
	}
	q.flush("")
	return &q.answer, q.err
}

func (q *inquiry) engineOf(w *config.Workload) *decide.Engine {
	engine, err := q.engine(compile.PodID(w))
	q.err = errors.Join(q.err, err)
	return engine
}

// flush moves the steps so far into the answer, as taken at a receiver or, with none, at the caller.
func (q *inquiry) flush(receiver plan.WorkloadID) {
	for _, s := range q.trace.Steps {
		ref, field := compile.Source(s.Origin)
		step := Step{Text: s.Text, At: q.cluster.Objects.Position(ref, field).String(), Receiver: receiver, Object: ref, Field: field}
		if !slices.Contains(q.answer.Steps, step) {
			q.answer.Steps = append(q.answer.Steps, step)
		}
	}
	q.trace.Steps = nil
}

// note adds what the compiler has to tell of a host, unless nobody is to read it.
func (q *inquiry) note(notes func(plan.WorkloadID, hostname.Name) []compile.Note, host hostname.Name) {
	if q.trace.Probe != nil {
		return
	}
	for _, note := range notes(q.id, host) {
		q.trace.Add(note.Origin, "%s", note.Text)
	}
}

// reached notes the rules that have decided something. Any may be nil.
func (q *inquiry) reached(rules ...*planv1.Origin) {
	for _, origin := range rules {
		if ref, field := compile.Source(origin); origin != nil && !slices.Contains(q.answer.Rules, Rule{ref, field}) {
			q.answer.Rules = append(q.answer.Rules, Rule{ref, field})
		}
	}
}

// resolve plays the client's DNS look-up.
func (q *inquiry) resolve() virtual.Resolution {
	found := q.cluster.Resolve(q.caller.Namespace, q.host)
	addresses := found.Addresses
	switch service := q.cluster.Service(found.Name); {
	case service != nil && len(addresses) > 0:
		q.trace.Add(planpart.Origin(service.Ref, ""), "%s resolves to %s", q.host, service.Ref)
	case len(addresses) > 0:
	case found.Within.IsValid():
		q.trace.Add(nil, "%s is taken to resolve within %s, as its ServiceEntry says", q.host, found.Within)
		addresses = []netip.Addr{found.Within.Addr()}
	default:
		if q.trace.Probe == nil { // the hint goes through every name
			q.trace.Add(nil, "%s is no name in the cluster, and is taken to resolve outside it%s", found.Name, q.cluster.NameHint(q.caller.Namespace, q.host))
		}
		addresses = []netip.Addr{outsideServer}
	}
	for _, ip := range addresses {
		q.dialled = append(q.dialled, netip.AddrPortFrom(ip, q.port))
	}
	return found
}

func (q *inquiry) throughSidecar(engine *decide.Engine) {
	host := q.resolveAtSidecar(engine)
	// The first address stands for all, and one in the mesh says more than one outside it.
	if i := slices.IndexFunc(q.dialled, func(a netip.AddrPort) bool { return engine.PodAt(a).Workload != "" }); i > 0 {
		q.dialled[0], q.dialled[i] = q.dialled[i], q.dialled[0]
	}
	handling := engine.Outbound(q.dialled[0], &q.trace).Handle(q.opening, &q.trace)
	decision := handling.Stream
	if handling.HTTP {
		from := decide.Connection{Source: q.caller.Spec.IP(), Destination: q.dialled[0]}
		hop := decide.Hop{Connection: from, Side: decide.Leaving, Routing: handling.Routing}
		name, _ := hostname.SplitAuthority(q.request.Authority)
		host = cmp.Or(engine.Host(handling.Routing, name), q.cluster.Resolve(q.caller.Namespace, name).Name)
		q.note(q.compiler.HostNotes, host)
		decision = engine.Request(&hop, q.request, &q.trace)
	} else {
		q.note(q.compiler.HostNotes, cmp.Or(handling.Host, host))
	}
	q.conclude(engine, handling.HTTP, &decision)
}

// conclude writes the caller's decision into the answer, and follows it to each receiver.
func (q *inquiry) conclude(engine *decide.Engine, isHTTP bool, d *decide.Decision) {
	a, departures := &q.answer, q.depart(engine, isHTTP, d)
	a.Outcome, a.Location, a.TimeoutSeconds, a.Authorizer = Outcome(d.Outcome.String()), d.Location, SecondsOf(d.Timeout), d.Provider
	if q.reached(d.Rule, d.Policy); d.Outcome == decide.Respond {
		a.Body = string(d.Body)
	}
	if d.Route != nil {
		a.Route = &Route{d.Route.Kind, d.Route.Namespace, d.Route.Name}
	}
	if isHTTP {
		a.Protocol, a.Status = HTTP, d.Status
		if d.Outcome == decide.Reject {
			a.Status = d.Refusal.Status
		}
		if d.Outcome == decide.Passthrough {
			a.Authority, a.Path = q.request.Authority, q.request.Target
		}
	}
	if isHTTP {
		q.treat(engine, d)
	}
	for _, target := range d.Targets {
		if target.GetUnusable() != nil {
			continue
		}
		q.note(q.compiler.DestinationNotes, hostname.Name(target.Host))
		if q.noteCluster(target.Cluster); isHTTP && !engine.IsProxyless() {
			q.noteCarriage(engine, d, target.Cluster)
		}
	}
	q.flush("")
	if d.Outcome != decide.Forward {
		return
	}
	for i := range d.Targets {
		target := &d.Targets[i]
		sent := delivery{traffic: q.copy(), from: engine.Workload().Identity, proxiedAsHTTP: isHTTP && !engine.IsProxyless(), byGRPC: engine.IsProxyless()}
		sent.departure = departures[i]
		destination := q.describe(d, target)
		if target.Cluster.IsPod() {
			destination.Host, sent.toPods = q.host, engine
		}
		if isHTTP && !destination.Missing {
			if d.EditRequest(sent.request, target); a.Path == "" {
				a.Authority, a.Path = sent.request.Authority, sent.request.Target
			} else if sent.request.Authority != a.Authority {
				destination.Authority = sent.request.Authority
			}
		}
		q.deliver(&destination, q.endpoints(engine, target.Cluster), sent)
		a.Destinations = append(a.Destinations, destination)
	}
}

// withoutSidecar follows a caller that only DNS and kube-proxy guide.
func (q *inquiry) withoutSidecar() {
	q.trace.Add(planpart.Origin(q.caller.Ref, ""), "%s has no sidecar, so no route applies and it sends plain text", q.caller.Ref)
	found := q.resolve()
	service := cmp.Or(q.cluster.Service(found.Name), q.cluster.Service(found.Name.Parent()), q.cluster.ServiceAt(q.dialled[0].Addr()))
	if q.opening.Speech == decide.HTTP {
		q.answer.Protocol, q.answer.Authority, q.answer.Path = HTTP, q.request.Authority, q.request.Target
	}
	destination := Destination{Host: string(found.Name), Port: uint32(q.port), Percent: 100}
	switch {
	case service == nil && q.cluster.WorkloadAt(q.dialled[0].Addr()) == nil || len(found.Addresses) == 0:
		q.answer.Outcome = Passthrough
		return
	case service == nil:
	case !service.Spec.Headless && !slices.ContainsFunc(service.Spec.Ports, func(p config.ServicePort) bool { return p.Number == destination.Port }):
		q.trace.Add(planpart.Origin(service.Ref, ""), "%s has no port %d, so the connection fails", service.Ref, q.port)
		return
	default:
		destination.Host = string(config.ServiceHost(service.Name, service.Namespace))
	}
	q.flush("")
	var endpoints []decide.Endpoint
	for _, address := range q.dialled {
		endpoints = append(endpoints, decide.Endpoint{IP: address.Addr(), Port: address.Port(), Security: planv1.ClientTLS_PLAIN})
	}
	q.deliver(&destination, endpoints, delivery{traffic: q.traffic})
	if slices.ContainsFunc(destination.Workloads, func(r Receiver) bool { return r.Protocol == TCP }) {
		q.answer.Protocol = TCP
	}
	q.answer.Outcome, q.answer.Destinations = Forward, []Destination{destination}
}
