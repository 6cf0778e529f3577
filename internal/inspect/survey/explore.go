package survey

import (
	"cmp"
	"errors"
	"fmt"
	"hash/maphash"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/compile"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/inspect"
	"github.com/clewmesh/clew/internal/pattern"
	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/predicate"
)

var (
	path       = predicate.Subject{Part: predicate.Path}
	authority  = predicate.Subject{Part: predicate.Authority}
	connection = predicate.Subject{Part: predicate.Header, Name: "connection"}
)

// exploration finds a request for each way from one caller to one target.
type exploration struct {
	*survey
	to      target
	scheme  scheme
	from    *caller
	callers []plan.WorkloadID
	odd     bool

	usual predicate.Request
	// names are those that the caller has for the target's host, the shortest last.
	names []string
	// levels has each side's normalisation of paths.
	levels []planv1.Settings_PathNormalization

	// held is true of all requests that are being looked for. decided has the tests that it settles.
	held    []predicate.Predicate
	decided map[uint64]bool
	seed    maphash.Seed
	tried   int
	// asksHost is set once a rule has tested the authority.
	asksHost bool
}

func newExploration(s *survey, to target, scheme scheme, class []*caller, odd bool) *exploration {
	e := &exploration{survey: s, to: to, scheme: scheme, from: class[0], odd: odd, names: []string{to.name}}
	for _, member := range class {
		e.callers = append(e.callers, member.id)
	}
	e.callers = slices.Compact(e.callers)
	if short, isService := strings.CutSuffix(to.name, config.ServiceSuffix); isService && to.namespace != "" {
		if e.names = append(e.names, short+".svc", short); e.from.namespace == to.namespace {
			e.names = append(e.names, strings.TrimSuffix(short, "."+to.namespace))
		}
	}
	e.usual = predicate.Request{authority: e.withPort(to.name)}
	return e
}

// withPort returns an authority as a client would send it.
func (e *exploration) withPort(name string) string {
	if e.scheme == plainHTTP && e.to.port == httpPort || e.scheme == secureHTTP && e.to.port == 443 {
		return name
	}
	return name + ":" + strconv.Itoa(int(e.to.port))
}

func (e *exploration) run() {
	if e.scheme == ownTLS || e.scheme == plainTCP {
		e.try(e.usual, false)
		return
	}
	var names []string
	for _, name := range e.names {
		names = append(names, regexp.QuoteMeta(name))
	}
	if e.to.namespace != "" {
		names = append(names, regexp.QuoteMeta(e.to.name+"."))
	}
	if e.to.wildcard != "" {
		names = append(names, `\w[-.\w]*`+regexp.QuoteMeta(string(e.to.wildcard[len("*"):])))
	}
	for _, self := range e.from.selves {
		if self != nil && self.proxy != nil {
			e.levels = append(e.levels, self.proxy.Settings.GetPathNormalization())
		}
	}
	if len(e.levels) == 0 {
		e.levels = append(e.levels, planv1.Settings_BASE)
	}
	e.decided, e.seed = map[uint64]bool{}, maphash.MakeSeed()
	ownName := predicate.Has(authority, pattern.Regex(`(?i:`+strings.Join(names, "|")+`)(:[0-9]+)?`))
	noTunnel := predicate.Not(predicate.Has(predicate.Subject{Part: predicate.Method}, pattern.Exact("CONNECT")))
	e.held = []predicate.Predicate{decide.NormalPaths(slices.Max(e.levels)), ownName, noTunnel}
	e.branch()
	// Where the address settles the service, any Host gets there. At a gateway, each is a target of its own.
	if e.asksHost && len(e.sides) > 1 && !slices.ContainsFunc(e.from.selves, (*self).isGateway) {
		e.held = []predicate.Predicate{decide.NormalPaths(slices.Max(e.levels)), predicate.Not(ownName), noTunnel}
		e.branch()
	}
}

// branch tries a request of which all that is held is true, if there is one. It then goes on to those
// that first fare differently in each test which that was put to.
func (e *exploration) branch() {
	r, err := e.solver.Solve(e.usual, e.held...)
	if e.tried >= maxPerPair || errors.Is(err, pattern.ErrTooHard) {
		e.gaps[Gap{Message: fmt.Sprintf("the rules for %s:%d are too many or too intricate to try every way through them", e.to.name, e.to.port)}] = true
		return
	} else if err != nil {
		return
	}
	e.tried++
	tests := e.try(r, false)

	depth, fresh := len(e.held), []uint64(nil)
	var others []int
	for _, test := range tests {
		if hash := test.Hash(e.seed); !e.decided[hash] {
			if !e.solver.Holds(test, r) {
				test = predicate.Not(test)
			}
			e.decided[hash], fresh, others, e.held = true, append(fresh, hash), append(others, len(e.held)), append(e.held, test)
		}
	}
	e.vary(r)
	// Going backwards leaves in place all that each of them is to keep.
	for i, place := range slices.Backward(others) {
		e.held = append(e.held[:place], predicate.Not(e.held[place]))
		e.branch()
		delete(e.decided, fresh[i])
	}
	e.held = e.held[:depth]
}

// vary tries more requests that take the same way. Two rewrites or redirects may agree on the first.
func (e *exploration) vary(r predicate.Request) {
	if len(e.sides) == 1 {
		return
	}
	longer := maps.Clone(r)
	longer[path], longer[authority] = r[path]+"more/a.b", e.withPort(e.names[len(e.names)-1])
	longer[predicate.Subject{Part: predicate.Query, Name: "more"}] = "1"
	other, err := e.solver.Solve(longer, append(slices.Clip(e.held), predicate.Not(predicate.Has(path, pattern.Exact(r[path]))))...)
	if err != nil {
		other, err = e.solver.Solve(longer, e.held...)
	}
	if err == nil {
		e.try(other, true)
	}
	if slices.Min(e.levels) != slices.Max(e.levels) {
		for _, lead := range []string{"/", "/.", "/%2f"} {
			abnormal := maps.Clone(r)
			abnormal[path] = lead + r[path]
			e.try(abnormal, false)
		}
	}
}

// try visits a request, and returns the tests that any side puts it to.
func (e *exploration) try(r predicate.Request, again bool) (tests []predicate.Predicate) {
	sample := Sample{Question: e.question(r), Answers: make([]*inspect.Answer, len(e.sides)), Callers: e.callers, Odd: e.odd, Again: again}
	probes := make([]*decide.Probe, len(e.sides))
	for i, side := range e.sides {
		if e.from.selves[i] == nil {
			continue
		}
		question := sample.Question
		if question.From = compile.OwnerID(e.from.selves[i].pod); question.From != e.from.id {
			sample.OldFrom = question.From
		}
		answer, probe, err := side.Probe(question)
		if err != nil {
			e.gaps[Gap{Message: fmt.Sprintf("a request that the rules for %s:%d ask for cannot be made: %v", e.to.name, e.to.port, err)}] = true
			return nil
		}
		sample.Answers[i], probes[i], tests = answer, probe, append(tests, probe.Tests...)
		if e.asksHost = e.asksHost || probe.AsksHost; probe.Obscured != nil {
			e.noteGap(probe.Obscured, "only some of the paths that its rewrite can give were held against the receivers' rules")
		}
	}
	if again && !slices.Contains(probes, nil) && sample.Answers[0].Path == sample.Answers[1].Path {
		oldRule, was := probes[0].RegexRewrite()
		if newRule, is := probes[1].RegexRewrite(); was != is {
			e.noteGap(cmp.Or(newRule, oldRule), "its rewrite by a regular expression has changed, and was compared on only some paths")
		}
	}
	e.samples++
	e.visit(sample)
	return tests
}
