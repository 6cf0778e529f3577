package diff

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/clewmesh/clew/internal/inspect"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
	"github.com/clewmesh/clew/internal/meshtest/meshgen"
	"github.com/clewmesh/clew/internal/plan"
)

var seeds = flag.Uint64("seeds", 25, "how many generated meshes are changed")

// compared returns an answer as the contract has it compared. It shares nothing with Differences.
func compared(t *testing.T, mesh *inspect.Mesh, q inspect.Question) string {
	t.Helper()
	answer, err := mesh.Explain(q)
	if err != nil {
		t.Fatal(err)
	}
	answer.Route, answer.Steps = nil, nil
	for n, d := range answer.Destinations {
		answer.Destinations[n].Reason = "" // which is a step in other words
		for i := range d.Workloads {
			if !d.Workloads[i].Allowed {
				d.Workloads[i].Protocol = "" // what is refused anyway
			}
		}
	}
	slices.SortFunc(answer.Destinations, func(a, b inspect.Destination) int { return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
	text, _ := json.Marshal(answer)
	return string(text)
}

func questionOf(from plan.WorkloadID, method, url string, headers map[string]string) inspect.Question {
	q := inspect.Question{From: from, Method: method, URL: url}
	for name, value := range headers {
		q.Header.Add(name, value)
	}
	return q
}

// question goes by the fields that are printed, as a user would.
func (c *Change) question() inspect.Question {
	q := questionOf(c.From, c.Method, c.URL, c.Headers)
	q.Claims = c.Claims
	q.Client, _ = netip.ParseAddr(c.ClientIP)
	return q
}

// nudge changes one word of a mesh, which few requests notice.
func nudge(random *rand.Rand, text string) string {
	swaps := [][2]string{
		{"prefix: /a", "prefix: /ab"}, {"prefix: ", "exact: "}, {"exact: ann", "exact: bob"}, {"'/a.*b'", "'/a.+b'"}, {"ignoreUriCase: true", "ignoreUriCase: false"},
		{"withoutHeaders", "headers"}, {"[GET]", "[POST]"}, {"[/a*]", "[/a]"}, {"notValues", "values"}, {"uri: /r", "uri: /a"}, {"version: v1}, ", "version: v2}, "},
		{"sourceNamespace: a", "sourceNamespace: b"}, {"'*/sa/x'", "'*/sa/y'"}, {"['x*']", "['x']"}, {"exact: '1'", "exact: '2'"}, {"rewrite: c", "rewrite: a"},
		{"type: PathPrefix", "type: Exact"}, {"type: Exact", "type: PathPrefix"}, {"value: /a", "value: /ab"}, {"from: All", "from: Same"}, {"pathType: Prefix", "pathType: Exact"},
		{"['/a*']", "['/b*']"}, {"ports: ['80']", "ports: ['70']"}, {"namespaces: [a]", "namespaces: [b]"}, {"use-waypoint: waypoint", "use-waypoint: none"}, {"mode: ambient", "mode: none"},
	}
	for {
		swap := swaps[random.IntN(len(swaps))]
		if pieces := strings.Split(text, swap[0]); len(pieces) > 1 {
			at := 1 + random.IntN(len(pieces)-1)
			return strings.Join(pieces[:at], swap[0]) + swap[1] + strings.Join(pieces[at:], swap[0])
		}
	}
}

func TestNoChangeIsMissedAndNoneIsMadeUp(t *testing.T) {
	const rounds, samples = 4, 300
	noticed, quiet := 0, 0
	for seed := range *seeds {
		generated, random := meshgen.OfAnyKind(seed), rand.New(rand.NewPCG(seed, 1))
		for round := range rounds {
			texts := [2]string{generated.YAML(), nudge(random, generated.YAML())}
			if round%2 == 1 {
				generated.Change()
				texts[1] = generated.YAML()
			}
			before, after := inspect.New(configtest.Read(t, texts[0]).Objects), inspect.New(configtest.Read(t, texts[1]).Objects)
			report, err := Compare(before, after)
			if err != nil {
				t.Fatal(err)
			}
			for _, change := range report.Changes {
				if q := change.question(); compared(t, before, q) == compared(t, after, q) {
					t.Fatalf("seed %d, round %d: %+v is no change: %v", seed, round, q, change.Differences)
				}
			}
			if len(report.Changes) > 0 {
				noticed++
				continue
			}
			quiet++
			var callers []string
			for _, w := range before.Cluster().Pods() {
				if _, err := after.Cluster().Workload(plan.NewWorkloadID(w.Namespace, w.Name)); err == nil {
					callers = append(callers, w.Namespace+"/"+w.Name)
				}
			}
			for range samples {
				r := generated.Request(callers)
				q := questionOf(plan.WorkloadID(r.From), r.Method, r.URL, r.Headers)
				if was, is := compared(t, before, q), compared(t, after, q); was != is {
					t.Fatalf("seed %d, round %d: missed %+v\n%s\n%s\n%+v", seed, round, q, was, is, report.Silent)
				}
			}
		}
	}
	if noticed < quiet/8 || quiet < noticed/8 {
		t.Errorf("%d edits changed something and %d nothing, which tests only one side", noticed, quiet)
	}
}
