package suite

import (
	"fmt"
	"slices"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/config/files"
	"github.com/clewmesh/clew/internal/inspect"
)

// maxFailures is how many of a test's are kept. The rest are only counted.
const maxFailures = 10

// Report is how tests have fared.
type Report struct {
	Results  []Result
	Coverage Coverage
}

// Result is how one test has fared.
type Result struct {
	Name string
	At   config.Position
	// Requests is how many the test makes, and Failed how many of them got another answer.
	Requests, Failed int
	// Failures are the first of those.
	Failures []Failure
}

// Failure is a request whose answer is not the expected one.
type Failure struct {
	Question   inspect.Question
	Answer     *inspect.Answer
	Mismatches []Mismatch
}

// Failed returns how many tests have failed.
func (r *Report) Failed() (tests int) {
	for _, result := range r.Results {
		tests += min(result.Failed, 1)
	}
	return tests
}

// Requests returns how many all tests have made.
func (r *Report) Requests() (requests int) {
	for _, result := range r.Results {
		requests += result.Requests
	}
	return requests
}

// Run asks a mesh about the requests of tests. A request that cannot be made is an error, not a failure.
func Run(mesh *inspect.Mesh, tests []*Test) (*Report, error) {
	report, reached := new(Report), reachedRules{}
	var mistakes []*files.Error
	for _, test := range tests {
		if unknown := test.checkWorkloads(mesh); len(unknown) > 0 {
			mistakes = append(mistakes, unknown...)
		} else if result, mistake := test.run(mesh, reached); mistake != nil {
			mistakes = append(mistakes, mistake)
		} else {
			report.Results = append(report.Results, result)
		}
	}
	if len(mistakes) > 0 {
		return nil, joinMistakes(mistakes)
	}
	report.Coverage = reached.coverage(mesh)
	return report, nil
}

func (t *Test) checkWorkloads(mesh *inspect.Mesh) (mistakes []*files.Error) {
	for i, id := range t.requests.from {
		if caller, err := mesh.Cluster().Workload(id); err != nil {
			mistakes = append(mistakes, &files.Error{At: t.at(config.Path("request.from").Index(i)), Cause: err.Error()})
		} else if t.requests.clients[0].IsValid() && caller.Spec.Proxy != config.GatewayProxy {
			mistakes = append(mistakes, &files.Error{At: t.at("request.clientIp"), Cause: fmt.Sprintf("clientIp would have no effect, since %s is no gateway", id)})
		}
	}
	for _, d := range t.expect.destinations {
		for _, w := range d.workloads {
			if _, err := mesh.Cluster().Workload(w.name); err != nil {
				mistakes = append(mistakes, &files.Error{At: w.at, Cause: err.Error()})
			}
		}
	}
	return mistakes
}

func (t *Test) run(mesh *inspect.Mesh, reached reachedRules) (Result, *files.Error) {
	result := Result{Name: t.name, At: t.source.Position(t.path)}
	for question := range t.requests.all() {
		answer, err := mesh.Explain(question)
		if err != nil {
			return result, &files.Error{At: t.at(config.Path("request.url").Index(slices.Index(t.requests.urls, question.URL))), Cause: err.Error()}
		}
		result.Requests++
		for _, rule := range rulesOf(answer) {
			reached[rule] = true
		}
		namespace, _ := question.From.Split()
		mismatches := t.expect.compare(answer, namespace)
		if len(mismatches) == 0 {
			continue
		}
		if result.Failed++; result.Failed <= maxFailures {
			for i := range mismatches {
				mismatches[i].At = t.at(config.Path("expect").Field(mismatches[i].Key)).String()
			}
			result.Failures = append(result.Failures, Failure{question, answer, mismatches})
		}
	}
	return result, nil
}
