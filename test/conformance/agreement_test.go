package conformance

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/inspect"
	"github.com/clewmesh/clew/internal/local"
	"github.com/clewmesh/clew/internal/meshtest"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
	"github.com/clewmesh/clew/internal/meshtest/meshgen"
	"github.com/clewmesh/clew/internal/plan"
)

func explain(t *testing.T, mesh *inspect.Mesh, r meshgen.Request) *inspect.Answer {
	t.Helper()
	question := inspect.Question{From: plan.WorkloadID(r.From), Method: r.Method, URL: r.URL}
	for name, value := range r.Headers {
		question.Header.Add(name, value)
	}
	answer, err := mesh.Explain(question)
	if err != nil {
		t.Fatal(err)
	}
	return answer
}

func send(mesh *meshtest.Mesh, r meshgen.Request) meshtest.Reply {
	return mesh.Do(plan.WorkloadID(r.From), r.Method, r.URL, r.Headers)
}

// disagreement says how a real reply departs from everything that the answer allows.
func disagreement(answer *inspect.Answer, r meshgen.Request, reply meshtest.Reply) string {
	echo := reply.Echo()
	_, provedMTLS := echo.Headers["x-forwarded-client-cert"]
	// A connection that is closed with no reply reaches the client as 503.
	const closed = http.StatusServiceUnavailable
	switch answer.Outcome {
	case "passthrough":
		if provedMTLS || !slices.Contains([]int{http.StatusOK, http.StatusForbidden, closed}, reply.Status) {
			return fmt.Sprintf("got %d %s, which is no plain connection to the address dialled", reply.Status, reply.Body)
		}
		return ""
	case "forward":
	default:
		if location := reply.Header.Get("Location"); reply.Status != cmp.Or(answer.Status, closed) || location != answer.Location {
			return fmt.Sprintf("got %d %q, want %d %q", reply.Status, location, answer.Status, answer.Location)
		}
		return ""
	}

	for _, d := range answer.Destinations {
		if (len(d.Workloads) == 0 || len(d.Addresses) > 0) && reply.Status == cmp.Or(d.Status, closed) {
			return ""
		}
		for _, w := range d.Workloads {
			reached := reply.Status == http.StatusOK && (r.Method == http.MethodHead || echo.Workload == string(w.Name))
			switch {
			case !w.Allowed && reply.Status == cmp.Or(w.Status, closed), w.Allowed && reached && r.Method == http.MethodHead:
				return ""
			case !w.Allowed || !reached || provedMTLS != (w.MTLS && w.Protocol == inspect.HTTP):
			case answer.Protocol == inspect.TCP || answer.Authority == echo.Authority && cmp.Or(w.Path, answer.Path) == echo.Path:
				return ""
			}
		}
	}
	return fmt.Sprintf("got %d %s, which no receiver accounts for", reply.Status, reply.Body)
}

func says(answer *inspect.Answer, words string) bool {
	return slices.ContainsFunc(answer.Steps, func(step inspect.Step) bool { return strings.Contains(step.Text, words) })
}

// needsDNS reports whether a reply follows from these tests having no DNS to put a name into a range.
func needsDNS(answer *inspect.Answer, reply meshtest.Reply) bool {
	return says(answer, "is taken to resolve within") && answer.Protocol == inspect.TCP && reply.Status == http.StatusServiceUnavailable
}

// isOfOpenConnection reports whether a disagreement comes from a connection that is older than a change. One that is
// open keeps its mutual TLS, and the pod's port that a Service's address led to. A mesh that has none open must agree.
func isOfOpenConnection(t *testing.T, yaml string, answer *inspect.Answer, r meshgen.Request) bool {
	if !says(answer, "disables mutual TLS, which the caller uses") && !says(answer, "keeps the address that the caller dialled") {
		return false
	}
	return disagreement(answer, r, send(meshtest.Start(t, configtest.Read(t, yaml), local.Options{}), r)) == ""
}

func replacedPods(before, after config.Set) (count int) {
	for _, w := range config.All[*config.Workload](before) {
		if !w.Equal(after[w.Ref]) {
			count++
		}
	}
	return count
}

// isLastOfOldPod reports whether a disagreement is as rare as the requests that replaced pods take. Those
// keep their plan while they drain, and answer once more on each connection that is open to them.
func isLastOfOldPod(running *meshtest.Mesh, answer *inspect.Answer, r meshgen.Request, replaced int) bool {
	const repeats, connectionsToEach = 200, 2
	left := connectionsToEach*replaced - 1
	for i := 0; i < repeats && left >= 0; i++ {
		if disagreement(answer, r, send(running, r)) != "" {
			left--
		}
	}
	return left >= 0
}

var seeds = flag.Uint64("seeds", 60, "how many generated meshes are run")

// The mesh is changed while it runs, so this also holds discovery's deltas against a fresh compile.
func TestExplainAgreesWithTrafficOnGeneratedMeshes(t *testing.T) {
	const rounds, changes, requests = 4, 6, 50
	seen, completed := map[string]int{}, uint64(0)
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			generated := meshgen.OfAnyKind(seed)
			running := meshtest.Start(t, configtest.Read(t, generated.YAML()), local.Options{})
			var before config.Set
			for round := range rounds {
				objects := configtest.Read(t, generated.YAML()).Objects
				explained, replaced := inspect.New(objects), replacedPods(before, objects)
				before = objects
				var callers []string
				for _, w := range running.Addresses().Workloads {
					callers = append(callers, string(w.Name))
				}
				for _, g := range running.Addresses().Gateways {
					callers = append(callers, string(g.Name), string(g.Name), string(g.Name))
				}
				for range requests {
					request := generated.Request(callers)
					answer, reply := explain(t, explained, request), send(running, request)
					if miss := disagreement(answer, request, reply); miss != "" && !needsDNS(answer, reply) &&
						(round == 0 || !isOfOpenConnection(t, generated.YAML(), answer, request) && !isLastOfOldPod(running, answer, request, replaced)) {
						story, _ := json.MarshalIndent(answer, "", " ")
						t.Fatalf("%+v: %s\n%s\n%s", request, miss, story, generated.YAML())
					}
					seen[fmt.Sprint(answer.Outcome, " ", answer.Protocol, " ", reply.Status)]++
					if answer.Route != nil {
						seen[answer.Route.Kind]++
					}
				}
				for range changes {
					generated.Change()
				}
				running.Update(configtest.Read(t, generated.YAML()))
			}
			completed++
		})
	}
	// Agreement would mean little if most kinds of answer never came up.
	for kind := range strings.SplitSeq("forward http 200,forward tcp 200,forward http 403,forward http 503,passthrough http 503,"+
		"redirect http 301,respond http 418,reject http 404,reject http 502,reject http 503,"+
		"HTTPRoute,GRPCRoute,TCPRoute,Ingress,redirect http 302,reject http 500,forward http 500", ",") {
		if seen[kind] < 5 && completed == *seeds {
			t.Errorf("only %d answers were %q: %v", seen[kind], kind, seen)
		}
	}
}
