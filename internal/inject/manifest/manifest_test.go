package manifest_test

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/clewmesh/clew/internal/config/files"
	"github.com/clewmesh/clew/internal/inject"
	"github.com/clewmesh/clew/internal/inject/manifest"
	"github.com/clewmesh/clew/internal/inject/tree"
	"github.com/clewmesh/clew/internal/kube"
)

var update = flag.Bool("update", false, "write the expected output anew")

func injector() inject.Injector {
	return inject.Injector{Settings: inject.DefaultSettings(kube.Installation{Namespace: "istio-system"}, "registry.example", "1.0"), NativeSidecars: true}
}

func input(text string) files.Input {
	return files.Input{Paths: []string{files.StandardInput}, Stdin: strings.NewReader(text)}
}

func injected(t *testing.T, text string) manifest.Output {
	t.Helper()
	output, err := manifest.Inject(input(text), injector())
	if err != nil {
		t.Fatal(err)
	}
	return output
}

func removed(t *testing.T, text string) string {
	t.Helper()
	output, err := manifest.Remove(input(text))
	if err != nil {
		t.Fatal(err)
	}
	return output.Text
}

func sample(t testing.TB, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func values(t *testing.T, text string) (all []*tree.Value) {
	t.Helper()
	documents, err := files.Parse("output", []byte(text))
	for _, doc := range documents {
		value, failure := tree.ParseJSON(doc.JSON)
		all, err = append(all, value), cmp.Or(err, failure)
	}
	if err != nil {
		t.Fatal(err)
	}
	return all
}

func same[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := gocmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestTheAuthorsTextIsKept(t *testing.T) {
	got := injected(t, sample(t, "commented.yaml")).Text
	if *update {
		if err := os.WriteFile("testdata/commented.injected.yaml", []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	same(t, "output", sample(t, "commented.injected.yaml"), got)
}

func TestInjectingTwiceChangesNothingAndRemovingGivesBackEveryByte(t *testing.T) {
	commented := sample(t, "commented.yaml")
	compact, _ := json.Marshal(values(t, commented)[1])
	indented, _ := json.MarshalIndent(values(t, commented)[1], "", "\t")
	for name, text := range map[string]string{
		"comments":           commented,
		"CRLF":               strings.ReplaceAll(commented, "\n", "\r\n"),
		"mixed line endings": strings.Replace(commented, "\n", "\r\n", 20),
		"kinds":              sample(t, "kinds.yaml"),
		"JSON":               string(indented) + "\n",
		"a stream of JSON":   `{"kind": "Widget", "text": "\u00e9\/"}` + "\n\n" + string(compact) + "\n",
		"a JSON list":        "[" + string(compact) + "]\n",
	} {
		t.Run(name, func(t *testing.T) {
			once := injected(t, text).Text
			if !strings.Contains(once, "istio-proxy") {
				t.Fatalf("nothing was injected:\n%s", once)
			}
			same(t, "injected twice", once, injected(t, once).Text)
			same(t, "removed", text, removed(t, once))
			same(t, "removed twice", text, removed(t, text))
			if name == "CRLF" {
				same(t, "lines that end with CRLF", strings.Count(once, "\n"), strings.Count(once, "\r\n"))
			}
		})
	}
}

func TestFilesAsPeopleSaveThemComeOutAsUTF8(t *testing.T) {
	text := strings.TrimSuffix(sample(t, "commented.yaml"), "...\n")
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	for name, saved := range map[string]string{
		"a byte-order mark": "\ufeff" + text, "UTF-16": utf16, "CR alone": strings.ReplaceAll(text, "\n", "\r"), "no last line break": strings.TrimSuffix(text, "\n"),
	} {
		same(t, name, injected(t, text).Text, injected(t, saved).Text)
	}
}

func TestAnAliasKeepsItsMeaningWhenItsAnchorIsInjected(t *testing.T) {
	text := sample(t, "anchors.yaml")
	once := injected(t, text).Text
	before, after := values(t, text)[0].Get("items"), values(t, once)[0].Get("items")
	same(t, "the selector", before.Get("0", "spec", "selector"), after.Get("0", "spec", "selector"))
	same(t, "the pod that opts out", before.Get("1"), after.Get("1"))
	same(t, "the probe that is merged", "/app-health/web/readyz", after.Get(strings.Fields("0 spec template spec containers 0 readinessProbe httpGet path")...).Str())
	for _, kept := range []string{"labels: *team", "<<: *team", "# also the selector", "# Sized for the sales.", "# the mesh's"} {
		if !strings.Contains(once, kept) {
			t.Errorf("%q is gone from:\n%s", kept, once)
		}
	}
	same(t, "injected twice", once, injected(t, once).Text)
	same(t, "removed", values(t, text), values(t, removed(t, once)))
}

func TestEachKindOfWorkloadIsInjectedOrNamed(t *testing.T) {
	output := injected(t, sample(t, "kinds.yaml"))
	var got []string
	for _, doc := range values(t, output.Text) {
		if strings.Contains(string(doc.AppendJSON(nil)), `"restartPolicy":"Always"`) {
			got = append(got, doc.Get("metadata", "name").Str())
		}
	}
	same(t, "injected", []string{"rollout", "knative", "nightly"}, got)
	got = nil
	for _, note := range output.Notes {
		got = append(got, note.String())
	}
	same(t, "notes", []string{
		"<stdin>:23: Service.serving.knative.dev default/knative: Knative may refuse the sidecar in a template; the webhook can inject its pods instead",
		"<stdin>:41: CloneSet default/unknown is not injected: Clew does not know this kind and version, so only the webhook can inject its pods",
		"<stdin>:46: Pod legacy/early is not injected: its Namespace is labelled istio-injection: disabled",
		"<stdin>:55: Pod kube-system/dns is not injected: the namespace kube-system belongs to Kubernetes",
	}, got)
}

func TestTheMarksThatIstioPutsOnACronJobsJobsGoWithItsSidecar(t *testing.T) {
	const cronJob = `apiVersion: batch/v1
kind: CronJob
metadata: {name: nightly}
spec:
  jobTemplate:
%s    spec:
      template:
        spec:
          containers:
          - name: app
%s`
	byIstio := fmt.Sprintf(cronJob, `    metadata:
      labels: {security.istio.io/tlsMode: istio, service.istio.io/canonical-name: nightly}
      annotations: {istio.io/rev: default, sidecar.istio.io/status: '{"containers":["istio-proxy"]}'}
`, `          - {name: istio-proxy, image: istio/proxyv2, env: [{name: ISTIO_META_POD_PORTS, value: "[]"}]}
`)
	same(t, "removed", fmt.Sprintf(cronJob, "", ""), removed(t, byIstio))
	same(t, "replaced", values(t, injected(t, fmt.Sprintf(cronJob, "", "")).Text), values(t, injected(t, byIstio).Text))
}

func TestFilesAreJoinedSoThatEachDocumentStaysItsOwn(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"1.json": `{"n": 1} {"n": 2}`, "2.yaml": "a: 3", "3.yaml": "", "4.yaml": "# four\n---\na: 4\n", "5.yaml": "%YAML 1.1\n---\na: 5\n",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	output, err := manifest.Inject(files.Input{Paths: []string{dir}}, injector())
	same(t, "error", nil, err)
	same(t, "output", "---\n{\"n\": 1}\n---\n {\"n\": 2}\n---\na: 3\n# four\n---\na: 4\n...\n%YAML 1.1\n---\na: 5\n", output.Text)
	same(t, "documents", 5, len(values(t, output.Text)))
}

func TestEveryFaultIsReportedWithItsLine(t *testing.T) {
	output, err := manifest.Inject(input(`kind: List
items:
- apiVersion: v1
  kind: Pod
  metadata:
    name: one
    annotations:
      sidecar.istio.io/proxyCPU: lots
  spec: {containers: [{name: app}]}
- apiVersion: v1
  kind: Pod
  metadata:
    name: two
    labels: {version: 2}
`), injector())
	same(t, "error", `<stdin>:8: Pod default/one: annotation sidecar.istio.io/proxyCPU cannot be "lots": it must be a quantity, such as 100m of CPU or 128Mi of memory
<stdin>:14: Pod default/two: metadata.labels.version must be a string, in quotes, not the number 2`, fmt.Sprint(err))
	same(t, "output", manifest.Output{}, output)
}

func TestYAMLThatCannotBeEditedIsRefusedAndNeverGarbled(t *testing.T) {
	_, err := manifest.Inject(input("kind: Widget\n---\napiVersion: v1\nkind: Pod\nmetadata:\n  ? name\n  : odd\nspec: {containers: [{name: app}]}\n"), injector())
	if err == nil || !strings.HasPrefix(err.Error(), "<stdin>:3: it is written in a form of YAML that cannot be edited") {
		t.Errorf("got %v", err)
	}
}

func FuzzInject(f *testing.F) {
	for _, name := range []string{"commented.yaml", "anchors.yaml", "kinds.yaml"} {
		f.Add(sample(f, name))
	}
	f.Add(`{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": {"containers": [{"name": "a"}]}}`)
	f.Fuzz(func(t *testing.T, text string) {
		once, err := manifest.Inject(input(text), injector())
		if err != nil {
			return
		}
		same(t, "the number of documents", len(values(t, text)), len(values(t, once.Text)))
		same(t, "injected twice", values(t, once.Text), values(t, injected(t, once.Text).Text))
	})
}
