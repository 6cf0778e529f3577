package check

import (
	"flag"
	"strings"
	"testing"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/inspect"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
	"github.com/clewmesh/clew/internal/meshtest/meshgen"
	"github.com/clewmesh/clew/internal/plan"
)

var seeds = flag.Uint64("seeds", 25, "how many generated meshes are checked")

// deadRules returns the findings that say of a whole rule that it takes nothing.
func deadRules(objects config.Set, findings []config.Finding) map[inspect.Rule]config.Finding {
	dead := map[inspect.Rule]config.Finding{}
	for _, f := range findings {
		vs, ok := objects[f.Object].(*config.VirtualService)
		if !ok || f.Reason != config.RuleShadowed && f.Reason != config.RuleNeverMatches {
			continue
		}
		rule := f.Field
		for i, written := range vs.Spec.Http {
			if len(written.Match) == 1 && strings.HasPrefix(string(f.Field), string(httpRules.Index(i))) {
				rule = httpRules.Index(i)
			}
		}
		dead[inspect.Rule{Object: f.Object, Field: rule}] = f
	}
	return dead
}

func TestNoRequestTakesARuleThatIsCalledDead(t *testing.T) {
	const samples = 200
	called, taken := 0, 0
	for seed := range *seeds {
		generated := meshgen.OfAnyKind(seed)
		objects := configtest.Read(t, generated.YAML()).Objects
		mesh := inspect.New(objects)
		findings, err := Run(mesh)
		if err != nil {
			t.Fatal(err)
		}
		dead := deadRules(objects, findings)
		called += len(dead)
		var callers []string
		for _, w := range mesh.Cluster().Pods() {
			callers = append(callers, w.Namespace+"/"+w.Name)
		}
		for range samples {
			r := generated.Request(callers)
			q := inspect.Question{From: plan.WorkloadID(r.From), Method: r.Method, URL: r.URL}
			for name, value := range r.Headers {
				q.Header.Add(name, value)
			}
			answer, err := mesh.Explain(q)
			if err != nil {
				t.Fatal(err)
			}
			for _, rule := range answer.Rules {
				if f, isDead := dead[rule]; isDead {
					t.Errorf("seed %d: %+v takes the rule of %s", seed, r, f)
					delete(dead, rule)
				}
				taken++
			}
		}
	}
	if called == 0 || taken == 0 {
		t.Errorf("%d rules were called dead and %d taken, which tests nothing", called, taken)
	}
}
