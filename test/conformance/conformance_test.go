// Package conformance holds clew explain against Istio's answers, and real traffic against clew explain.
package conformance

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/clewmesh/clew/internal/cli"
	"github.com/clewmesh/clew/internal/config/files"
	"github.com/clewmesh/clew/internal/inspect"
	"github.com/clewmesh/clew/internal/local"
	"github.com/clewmesh/clew/internal/meshtest"
	"github.com/clewmesh/clew/internal/meshtest/meshgen"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type testCase struct {
	meshgen.Request
	Name   string
	Expect map[string]any
}

func eachSuite(t *testing.T, run func(t *testing.T, config string, cases []testCase)) {
	suites, _ := filepath.Glob("testdata/explain/*/cases.json")
	if len(suites) == 0 {
		t.Fatal("there are no suites")
	}
	for _, path := range suites {
		t.Run(filepath.Base(filepath.Dir(path)), func(t *testing.T) {
			var cases []testCase
			data, err := os.ReadFile(path)
			if err = cmp.Or(err, json.Unmarshal(data, &cases)); err != nil {
				t.Fatal(err)
			}
			run(t, filepath.Join(filepath.Dir(path), "config.yaml"), cases)
		})
	}
}

func TestExplainGivesIstiosAnswers(t *testing.T) {
	eachSuite(t, func(t *testing.T, config string, cases []testCase) {
		for _, c := range cases {
			t.Run(c.Name, func(t *testing.T) {
				args := []string{"explain", "-f", config, "--from", c.From, "-X", c.Method, "-o", "json", c.URL}
				for name, value := range c.Headers {
					args = append(args, "-H", name+": "+value)
				}
				var out, messages bytes.Buffer
				if status := cli.Run(t.Context(), args, cli.Streams{Out: &out, Err: &messages}); status != 0 {
					t.Fatalf("exit status %d: %s", status, &messages)
				}
				var got map[string]any
				if err := json.Unmarshal(out.Bytes(), &got); err != nil {
					t.Fatal(err)
				}
				if miss := mismatch(c.Expect, got, ""); miss != "" {
					t.Errorf("%s\n%s", miss, &out)
				}
			})
		}
	})
}

// mismatch says where got departs from want. Objects may have more fields than are wanted.
func mismatch(want, got any, at string) string {
	switch want := want.(type) {
	case map[string]any:
		if got, ok := got.(map[string]any); ok {
			for key := range want {
				if miss := mismatch(want[key], got[key], at+"."+key); miss != "" {
					return miss
				}
			}
			return ""
		}
	case []any:
		if got, ok := got.([]any); ok && len(got) == len(want) {
			for i := range want {
				if miss := mismatch(want[i], got[i], fmt.Sprintf("%s[%d]", at, i)); miss != "" {
					return miss
				}
			}
			return ""
		}
	case float64:
		if got, ok := got.(float64); ok && math.Abs(want-got) < 0.01 {
			return ""
		}
	}
	if reflect.DeepEqual(want, got) {
		return ""
	}
	return fmt.Sprintf("%s: want %v, got %v", at, want, got)
}

// staysLocal reports whether the mesh or a stand-in answers.
func staysLocal(answer *inspect.Answer) bool {
	if answer.Outcome != "forward" {
		return answer.Status != 0
	}
	return !slices.ContainsFunc(answer.Destinations, func(d inspect.Destination) bool { return !strings.HasSuffix(d.Host, ".svc.cluster.local") })
}

func TestTrafficGetsIstiosAnswers(t *testing.T) {
	eachSuite(t, func(t *testing.T, config string, cases []testCase) {
		read, err := files.Load(files.Input{Paths: []string{config}})
		if err != nil {
			t.Fatal(err)
		}
		running, explained := meshtest.Start(t, read, local.Options{}), inspect.New(read.Objects)
		for _, c := range cases {
			if answer := explain(t, explained, c.Request); strings.HasPrefix(c.URL, "http://") && staysLocal(answer) && !reachesMachine(read, answer) {
				t.Run(c.Name, func(t *testing.T) {
					if miss := disagreement(answer, c.Request, send(running, c.Request)); miss != "" {
						t.Error(miss)
					}
				})
			}
		}
	})
}

// reachesMachine reports whether a WorkloadEntry, which is another machine, may get the request.
func reachesMachine(read files.Result, answer *inspect.Answer) bool {
	for ref := range read.Objects {
		for _, d := range answer.Destinations {
			if ref.Kind == "WorkloadEntry" && slices.ContainsFunc(d.Workloads, func(r inspect.Receiver) bool { return string(r.Name) == ref.Namespace+"/"+ref.Name }) {
				return true
			}
		}
	}
	return false
}
