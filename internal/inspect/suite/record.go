package suite

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/clewmesh/clew/internal/inspect"
	"github.com/clewmesh/clew/internal/inspect/survey"
	"github.com/clewmesh/clew/internal/plan"
)

// What keeps a recording small enough to be read.
const (
	// maxAlike is how many requests are kept that one caller sends to one host, and that the same rules treat alike.
	maxAlike = 12
	// maxCallers is how many are kept of those that no rule tells apart. A mesh that is so large that
	// they would make more than usualRequests has fewer.
	maxCallers    = 16
	usualRequests = 20_000
)

// Recording is a test file of what a mesh does now.
type Recording struct {
	Text []byte
	// Report is that of running it.
	Report *Report
	Gaps   []survey.Gap
}

// observation is a request, and what is to be expected of it.
type observation struct {
	question inspect.Question
	expect   expectation
}

// Record writes tests that a mesh passes, with a request for each way through it.
func Record(mesh *inspect.Mesh) (*Recording, error) {
	var samples []survey.Sample
	gaps, err := survey.Whole(mesh, func(s survey.Sample) {
		if a := s.Answers[0]; a.Outcome != inspect.Passthrough || len(a.Rules) > 0 { // else the mesh has no say
			samples = append(samples, survey.Sample{Question: s.Question, Callers: s.Callers})
		}
	})
	if err != nil {
		return nil, err
	}
	if samples, err = thinOut(mesh, samples); err != nil {
		return nil, err
	}
	if len(samples) == 0 {
		return nil, errors.New("there is nothing to record, since no workload can call anything; add the files with the Deployments and Services")
	}
	var observations []observation
	for _, s := range samples {
		for _, caller := range spread(s.Callers, min(max(usualRequests/len(samples), 1), maxCallers)) {
			s.Question.From = caller
			answer, _, err := mesh.Probe(s.Question)
			if err != nil {
				return nil, err
			}
			observations = append(observations, observation{s.Question, expectationOf(s.Question, answer)})
		}
	}
	return replay(mesh, &Recording{Text: write(observations), Gaps: gaps})
}

// replay runs a recording as its user will.
func replay(mesh *inspect.Mesh, r *Recording) (*Recording, error) {
	tests, err := Parse("the recording", r.Text, "")
	if err == nil {
		r.Report, err = Run(mesh, tests)
	}
	if err != nil {
		return nil, fmt.Errorf("this mesh cannot be recorded: %w", err)
	}
	for _, result := range r.Report.Results {
		if result.Failed > 0 {
			return nil, fmt.Errorf("this mesh cannot be recorded: the test %q would fail at once, in %s", result.Name, result.Failures[0].Mismatches[0].Key)
		}
	}
	return r, nil
}

// thinOut keeps the plainest of the requests that fare alike, and calls Services by their short names
// where that makes no difference.
func thinOut(mesh *inspect.Mesh, samples []survey.Sample) (kept []survey.Sample, err error) {
	way := func(q inspect.Question) string {
		answer, failure := mesh.Explain(q)
		if failure != nil {
			err = cmp.Or(err, failure)
			return ""
		}
		return fmt.Sprint(rulesOf(answer), writeExpectation(expectationOf(q, answer)))
	}
	type likeness struct {
		from        plan.WorkloadID
		target, way string
	}
	slices.SortStableFunc(samples, func(a, b survey.Sample) int { return cmp.Compare(intricacy(a.Question), intricacy(b.Question)) })
	alike := map[likeness]int{}
	for _, s := range samples {
		scheme, authority, path := inspect.SplitURL(s.Question.URL)
		like := likeness{s.Question.From, scheme + authority, way(s.Question)}
		if alike[like]++; alike[like] > maxAlike || meantMethod(s.Question.Method) != s.Question.Method {
			continue
		}
		host, port, hasPort := strings.Cut(authority, ":")
		short := s.Question
		if short.URL = scheme + "://" + shortHost(host) + path; hasPort {
			short.URL = scheme + "://" + shortHost(host) + ":" + port + path
		}
		if short.URL != s.Question.URL && way(short) == like.way {
			s.Question = short
		}
		kept = append(kept, s)
	}
	return kept, err
}

// intricacy is how much a reader has to take in.
func intricacy(q inspect.Question) int {
	_, _, path := inspect.SplitURL(q.URL)
	parts := len(q.Header) + len(q.Claims) + strings.Count(path, "=")
	if len(path) > len("/") {
		parts++
	}
	if q.Method != "" && q.Method != defaultMethod {
		parts++
	}
	return parts
}

// spread returns at most n of a list, from all over it, and the first among them.
func spread[T any](list []T, n int) (some []T) {
	n = min(n, len(list))
	for i := range n {
		some = append(some, list[i*len(list)/n])
	}
	return some
}

// expectationOf leaves out what goes without saying, and the names of routes, which may change freely.
func expectationOf(q inspect.Question, a *inspect.Answer) expectation {
	var e expectation
	e.status, _ = strconv.Atoi(statusOf(a)) // it stays 0 where there is no one status
	switch e.allowed = parseVerdict(allowedOf(a)); {
	case e.allowed == nil:
		e.outcome, e.location = a.Outcome, a.Location
	case !*e.allowed:
		return e // the way on which it does not arrive matters little
	}
	if a.Outcome != inspect.Forward {
		return e
	}
	e.mtls = parseVerdict(mtlsOf(a))
	_, authority, path := inspect.SplitURL(q.URL)
	if host, ok := q.Header.Get("host"); ok {
		authority = host
	}
	if a.Path != path {
		e.path = a.Path
	}
	if a.Authority != authority && len(authoritiesOf(a)) == 1 {
		e.authority = a.Authority
	}
	if a.TimeoutSeconds > 0 {
		e.timeout = new(a.TimeoutSeconds.Duration())
	}
	e.expectDestinations(a)
	return e
}

func (e *expectation) expectDestinations(a *inspect.Answer) {
	shares := sharesOf(a)
	// With no host in it, one expectation does for all the Services that nobody routes.
	if a.Route == nil && len(shares) == 1 && (e.allowed != nil && e.mtls != nil || len(shares[0].Workloads) == 0) && !shares[0].Missing {
		e.route = none
		return
	}
	for _, share := range shares {
		d := exactDestination(share)
		if len(shares) == 1 {
			d.percent = 0
		}
		// Which workloads make a subset is the mesh's doing, and which make a Service is not.
		if len(share.Workloads) > 0 && (share.Subset != "" || e.allowed == nil || e.mtls == nil) {
			d.workloads = workloadsOf(share, e.allowed == nil, e.mtls == nil)
		}
		e.destinations = append(e.destinations, d)
	}
}

// parseVerdict returns nil where the receivers do not agree, or there are none.
func parseVerdict(text string) *bool {
	if value, err := strconv.ParseBool(text); err == nil {
		return &value
	}
	return nil
}
