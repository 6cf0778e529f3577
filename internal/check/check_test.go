package check

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/clewmesh/clew/internal/compile"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/config/files"
	"github.com/clewmesh/clew/internal/inspect"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
	"github.com/clewmesh/clew/internal/meshtest/meshgen"
	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/virtual"
)

// A case is a file of testdata/*.txtar, named "Reason: what it shows". Its lines are:
//
//	want TEXT            a part of the finding, as describe writes it; one for each finding of that reason
//	cluster              the objects are those of a cluster, not of files
//	App NAME             a pod and a Service with ports 80 (HTTP), 90 (TCP), 443 (TLS) and 70
//	Pod NAME: LABELS     a pod
//	Mesh: SETTINGS       the mesh's settings
//	Waypoint TRAFFIC     the namespace is ambient, and uses a waypoint for such traffic
//	Edge LISTENERS       Gateway API's Gateway "edge", of the class istio
//	KIND NAME: SPEC      one of Istio's kinds or Gateway API's, whose Gateway is written APIGateway; or an Ingress
//	{DOCUMENT}           any other object
//
// An indented line continues the last. «A|B» is A in the case and B in its twin, which must have no
// finding of that reason, and no warning of any.
type testCase struct {
	name   string
	reason config.Reason
	text   string
}

var choice = regexp.MustCompile(`«([^|»]*)\|([^»]*)»`)

func readCases(t *testing.T) (cases []testCase) {
	t.Helper()
	paths, _ := filepath.Glob("testdata/*.txtar")
	for _, path := range paths {
		archive, err := txtar.ParseFile(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, file := range archive.Files {
			reason, _, _ := strings.Cut(file.Name, ":")
			text := strings.ReplaceAll(string(file.Data), "\r", "")
			cases = append(cases, testCase{file.Name, config.Reason(reason), strings.ReplaceAll(text, "\n ", " ")})
		}
	}
	return cases
}

func runCase(t *testing.T, text string) (findings []config.Finding, want []string) {
	t.Helper()
	var documents []string
	observed := false
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		word, rest, _ := strings.Cut(line, " ")
		name, body, _ := strings.Cut(rest, ":")
		switch {
		case word == "":
		case word == "want":
			want = append(want, rest)
		case word == "cluster":
			observed = true
		case word == "App":
			documents = append(documents, configtest.App(name))
		case word == "Pod":
			documents = append(documents, configtest.Pod(name, body))
		case word == "Waypoint":
			documents = append(documents, configtest.Waypoint(rest))
		case word == "Edge":
			documents = append(documents, configtest.Object(string(config.KindAPIGateway), "edge", "gatewayClassName: istio, listeners: ["+rest+"]"))
		case word == "APIGateway":
			documents = append(documents, configtest.Object(string(config.KindAPIGateway), name, body))
		case word == "Mesh:":
			documents = append(documents, configtest.MeshConfig(rest))
		case strings.HasPrefix(word, "{"):
			documents = append(documents, "# not JSON\n"+line)
		default:
			documents = append(documents, configtest.Object(word, name, body))
		}
	}
	read := configtest.Read(t, documents...)
	mesh := inspect.New(read.Objects)
	if observed {
		mesh = inspect.Observed(asObserved(read.Objects))
	}
	findings, err := Run(mesh)
	if err != nil {
		t.Fatal(err)
	}
	return append(findings, read.Findings...), want
}

// asObserved gives objects their addresses and endpoints. A pod labelled as bare has missed injection.
func asObserved(given config.Set) config.Set {
	objects := virtual.New(given).Objects
	for _, w := range config.All[*config.Workload](objects) {
		objects.Add(config.Edit(w, func(spec *config.WorkloadSpec) {
			if spec.Template, spec.OptsOut = nil, spec.Proxy == config.NoProxy; spec.Labels["bare"] != "" {
				spec.Proxy = config.NoProxy
			}
		}))
		if given[w.Ref] == nil {
			delete(objects, w.Ref)
		}
	}
	return objects
}

func describe(f config.Finding) string {
	return fmt.Sprintf("%s; mend: %s; see: %s %s", f, f.Mend, f.Related.Object, f.Related.Field)
}

func TestEachCaseRaisesItsReasonAndItsTwinDoesNot(t *testing.T) {
	for _, c := range readCases(t) {
		t.Run(c.name, func(t *testing.T) {
			findings, want := runCase(t, choice.ReplaceAllString(c.text, "$1"))
			var got []string
			for _, f := range findings {
				if f.Reason == c.reason {
					got = append(got, describe(f))
				} else if f.Severity == config.Error {
					t.Errorf("the case is invalid: %s", f)
				}
			}
			if len(want) == 0 || !slices.EqualFunc(got, want, holdsParts) {
				t.Errorf("got:\n%s\nwant:\n%s\nof all:\n%v", strings.Join(got, "\n"), strings.Join(want, "\n"), findings)
			}
			findings, _ = runCase(t, choice.ReplaceAllString(c.text, "$2"))
			for _, f := range findings {
				if f.Reason == c.reason || f.Severity != config.Info {
					t.Errorf("the twin has %s", f)
				}
			}
		})
	}
}

func TestWhatIsOnlyInvalidIsNotCalledMissing(t *testing.T) {
	findings, _ := runCase(t, `App web
		Gateway public: selector: {istio: ingressgateway}, servers: [{port: {number: 80, protocol: HTTP}, hosts: ['*']}]
		DestinationRule web: host: web, subsets: [{name: v1}], trafficPolicy: {unknown: 1}
		VirtualService web: hosts: [a.example], gateways: [public], http: [{route: [{destination: {host: web, subset: v1, port: {number: 80}}}]}]`)
	var got []string
	for _, f := range findings {
		if f.Severity == config.Warning {
			got = append(got, describe(f))
		}
	}
	want := []string{"since it is invalid [GatewayNotFound]…see: Gateway shop/public", "since it is invalid [SubsetNotFound]…see: DestinationRule shop/web"}
	if !slices.EqualFunc(got, want, holdsParts) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// holdsParts reports whether text has, in order, the parts of want that … stands between.
func holdsParts(text, want string) (found bool) {
	for part := range strings.SplitSeq(want, "…") {
		if _, text, found = strings.Cut(text, part); !found {
			return false
		}
	}
	return true
}

func TestEachReasonHasACaseAndAnEntryInTheDocs(t *testing.T) {
	page, err := os.ReadFile("../../docs/reasons.md")
	if err != nil {
		t.Fatal(err)
	}
	var documented []config.Reason
	for _, heading := range regexp.MustCompile(`(?m)^### (\w+)\r?$`).FindAllSubmatch(page, -1) {
		documented = append(documented, config.Reason(heading[1]))
	}
	if !slices.Equal(documented, config.Reasons()) {
		t.Errorf("the docs have %v, want %v", documented, config.Reasons())
	}
	codes := map[config.Reason][]string{}
	for _, row := range regexp.MustCompile(`(?m)^\| (IST\d{4}) \|.*$`).FindAllStringSubmatch(string(page), -1) {
		for _, link := range regexp.MustCompile(`\[(\w+)\]\(#`).FindAllStringSubmatch(row[0], -1) {
			codes[config.Reason(link[1])] = append(codes[config.Reason(link[1])], row[1])
		}
	}
	cases := readCases(t)
	for _, reason := range config.Reasons() {
		if !slices.ContainsFunc(cases, func(c testCase) bool { return c.reason == reason }) {
			t.Errorf("%s has no case", reason)
		}
		if !slices.Equal(codes[reason], reason.IstioCodes()) {
			t.Errorf("the docs give %s the codes %v, want %v", reason, codes[reason], reason.IstioCodes())
		}
	}
	for _, c := range cases {
		if c.reason.Summary() == "" {
			t.Errorf("%q is for a reason that is not listed", c.name)
		}
	}
}

func TestNoGeneratedMeshOfGatewayAPIsHasARuleCalledDeadThatARequestReaches(t *testing.T) {
	dead := 0
	for seed := range uint64(12) {
		generated := meshgen.NewWithGatewayAPI(seed)
		mesh := inspect.New(configtest.Read(t, generated.YAML()).Objects)
		findings, err := Run(mesh)
		if err != nil {
			t.Fatal(err)
		}
		findings = slices.DeleteFunc(findings, func(f config.Finding) bool {
			return !f.Object.Kind.IsGatewayAPIOrIngress() || f.Reason != config.RuleShadowed && f.Reason != config.RuleNeverMatches
		})
		dead += len(findings)
		var callers []string
		for _, w := range mesh.Cluster().Pods() {
			callers = append(callers, string(compile.OwnerID(w)))
		}
		for range 300 {
			r := generated.Request(callers)
			question := inspect.Question{From: plan.WorkloadID(r.From), Method: r.Method, URL: r.URL}
			for name, value := range r.Headers {
				question.Header.Add(name, value)
			}
			answer, _, err := mesh.Probe(question)
			if err != nil {
				t.Fatal(err)
			}
			for _, f := range findings {
				if slices.ContainsFunc(answer.Rules, func(rule inspect.Rule) bool {
					return rule.Object == f.Object && (rule.Field == f.Field || f.Field == "spec.parentRefs")
				}) {
					t.Fatalf("seed %d: %+v belies %s", seed, r, f)
				}
			}
		}
	}
	if dead == 0 {
		t.Error("no rule was called dead, which tests nothing")
	}
}

func TestTheExampleHasNoFinding(t *testing.T) {
	read, err := files.NewLoader(files.Input{Paths: []string{"../../examples/shop"}}).Load()
	if err != nil || len(read.Objects) == 0 {
		t.Fatal(err)
	}
	if findings, err := Run(inspect.New(read.Objects)); err != nil || len(findings) > 0 {
		t.Errorf("got %v, %v", findings, err)
	}
}
