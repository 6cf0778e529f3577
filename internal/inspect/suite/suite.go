// Package suite reads, runs and records the files of clew test: requests, and what is expected of them.
//
// Users keep these files, so what a version of the format accepts keeps its meaning.
package suite

import (
	"iter"
	"net/netip"
	"time"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/inspect"
	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/plan"
)

// Version is the newest of the format.
const Version = 1

// Extension marks the test files in a folder. Neither kubectl nor Clew takes such a file for manifests.
const Extension = ".clewtest"

// Limits on the requests that lists multiply out to.
const (
	maxPerTest = 10_000
	maxPerFile = 1_000_000
)

// Test is some requests, of each of which the same is expected.
type Test struct {
	name     string
	requests requests
	expect   expectation
	source   config.Source
	path     config.Path
}

// at returns where a field of the test was written.
func (t *Test) at(field config.Path) config.Position { return t.source.Position(t.path + "." + field) }

// requests stands for every combination of one item from each list. No list is empty.
type requests struct {
	from    []plan.WorkloadID
	urls    []string
	methods []string
	headers []message.Header
	// claims are as [inspect.Question] takes them.
	claims  [][]string
	clients []netip.Addr
}

// count stops at one more than maxPerTest, and so cannot overflow.
func (r *requests) count() int {
	count := 1
	for _, n := range []int{len(r.from), len(r.urls), len(r.methods), len(r.headers), len(r.claims), len(r.clients)} {
		count = min(count*n, maxPerTest+1)
	}
	return count
}

func (r *requests) all() iter.Seq[inspect.Question] {
	return func(yield func(inspect.Question) bool) {
		for rest := range r.count() {
			var q inspect.Question
			q.Client, rest = pick(r.clients, rest)
			q.Claims, rest = pick(r.claims, rest)
			q.Header, rest = pick(r.headers, rest)
			q.Method, rest = pick(r.methods, rest)
			q.URL, rest = pick(r.urls, rest)
			if q.From = r.from[rest]; !yield(q) {
				return
			}
		}
	}
}

// pick takes the last digit off the number of a combination.
func pick[T any](list []T, number int) (item T, rest int) {
	return list[number%len(list)], number / len(list)
}

// expectation is held against an answer. What is nil or zero is not looked at.
type expectation struct {
	outcome  inspect.Outcome
	protocol inspect.Protocol
	status   int
	location string
	// route is "namespace/name", or none.
	route           string
	destinations    []destination
	authority, path string
	timeout         *time.Duration
	verdict
	treatment
}

// none is the word for no route, no timeout, no fault and the like.
const none = "none"

// verdict is what is expected at a receiver.
type verdict struct{ allowed, mtls *bool }

type destination struct {
	host    string
	port    uint32
	subset  *string
	percent float64
	// missing is always looked at: a share that fails must not pass for one that arrives.
	missing bool
	// workloads is empty, and not nil, where none is expected.
	workloads []workload
}

type workload struct {
	name plan.WorkloadID
	verdict
	at config.Position
}
