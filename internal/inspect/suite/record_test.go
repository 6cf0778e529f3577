package suite

import (
	"bytes"
	"flag"
	"slices"
	"strings"
	"testing"

	"github.com/clewmesh/clew/internal/inspect"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
	"github.com/clewmesh/clew/internal/meshtest/meshgen"
	"github.com/clewmesh/clew/internal/plan"
)

var seeds = flag.Uint64("seeds", 10, "how many generated meshes are recorded")

func TestARecordingReachesEveryKindOfRule(t *testing.T) {
	recording, err := Record(shop(t))
	if err != nil {
		t.Fatal(err)
	}
	if unreached := recording.Report.Coverage.Unreached; len(unreached) > 0 {
		t.Errorf("it does not reach %v:\n%s", unreached, recording.Text)
	}
}

func TestARecordingPassesAndReachesWhatRandomRequestsDo(t *testing.T) {
	const samples = 300
	for seed := range *seeds {
		generated := meshgen.OfAnyKind(seed)
		fresh := func() *inspect.Mesh { return inspect.New(configtest.Read(t, generated.YAML()).Objects) }
		recording, err := Record(fresh())
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		if again, err := Record(fresh()); err != nil || !bytes.Equal(again.Text, recording.Text) {
			t.Fatalf("seed %d: a second recording differs (%v)", seed, err)
		}
		mesh := fresh()
		report, err := try(mesh, string(recording.Text))
		if err != nil || report.Failed() > 0 {
			t.Fatalf("seed %d: it does not pass (%v):\n%s", seed, err, recording.Text)
		}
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
			if (answer.Protocol == inspect.HTTP) != strings.HasPrefix(q.URL, "http") {
				continue // only what a port is declared for is recorded
			}
			for _, rule := range report.Coverage.Unreached {
				if slices.Contains(rulesOf(answer), rule.Rule) {
					t.Fatalf("seed %d: %+v reaches %v, and the recording does not", seed, q, rule)
				}
			}
		}
	}
}

func TestFoldingAddsNoRequest(t *testing.T) {
	var observations []observation
	for _, r := range [][2]string{{"a/a", "http://x/"}, {"a/b", "http://x/"}, {"a/a", "http://y/"}, {"a/b", "http://y/"}, {"a/a", "http://z/"}} {
		observations = append(observations, observation{inspect.Question{From: plan.WorkloadID(r[0]), URL: r[1]}, expectation{outcome: inspect.Reject}})
	}
	if drafts := fold(observations); len(drafts) != 2 || drafts[0].count() != 4 || drafts[1].count() != 1 {
		t.Errorf("got\n%s", write(observations))
	}
}

func FuzzWhatIsWrittenIsReadBack(f *testing.F) {
	for _, text := range []string{"yes", "N", "null", "~", "1e3", "a: b", "a #b", "a:", "a ", "*a", "[a]", "a,b", `"\`, "é\u0085\u2028\ufeff", "\x00\x1b", "http://a:80/?b", "/a:/"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if text = string([]rune(text)); text == "" {
			return
		}
		e := expectation{outcome: inspect.Forward, location: text, destinations: []destination{{host: "a", subset: &text}}}
		written := write([]observation{{inspect.Question{From: "a/a", URL: "http://a/"}, e}})
		tests, err := Parse("t", written, "")
		if err != nil || tests[0].expect.location != text || *tests[0].expect.destinations[0].subset != text {
			t.Errorf("%q is not read back (%v) from\n%s", text, err, written)
		}
	})
}
