package files

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/config/validate"
)

const clean = `apiVersion: networking.istio.io/v1
kind: VirtualService
metadata:
  name: café-free
spec:
  hosts: [a, b]
  http:
  - match:
    - headers:
        x.y: {exact: "é"}
    timeout: 1m30s
    route:
    - destination: {host: a}
`

var cleanRef = config.Ref{Kind: config.KindVirtualService, Namespace: "default", Name: "café-free"}

func load(text string) (Result, error) {
	return Load(Input{Paths: []string{StandardInput}, Stdin: strings.NewReader(text)})
}

func mustLoad(t *testing.T, text string) config.Set {
	t.Helper()
	read, err := load(text)
	if err != nil {
		t.Fatal(err)
	}
	return read.Objects
}

func utf16(order unicode.Endianness, mark unicode.BOMPolicy) string {
	encoded, _ := unicode.UTF16(order, mark).NewEncoder().String(strings.ReplaceAll(clean, "\n", "\r\n"))
	return encoded
}

func TestFilesAsPeopleSaveThemReadLikeACleanOne(t *testing.T) {
	want := mustLoad(t, clean)[cleanRef]
	if got := want.(*config.VirtualService).Spec.Http[0].Timeout.AsDuration(); got != 90*time.Second {
		t.Fatalf("the timeout is %s", got)
	}
	const asJSON = "{\n\t\"apiVersion\": \"networking.istio.io\\/v1\", \"kind\": \"VirtualService\", \"metadata\": {\"name\": \"caf\\u00e9-free\"},\n\t\"spec\": {\"hosts\": [\"a\", \"b\"], " +
		`"http": [{"match": [{"headers": {"x.y": {"exact": "é"}}}], "timeout": "90s", "route": [{"destination": {"host": "a"}}]}]}}`
	for name, text := range map[string]string{
		"CRLF":                  strings.ReplaceAll(clean, "\n", "\r\n"),
		"a byte-order mark":     "\ufeff" + clean,
		"joined marks":          "\ufeffkind: Other\n---\n\ufeff" + clean,
		"UTF-16 LE":             utf16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16 BE":             utf16(unicode.BigEndian, unicode.UseBOM),
		"UTF-16 with no mark":   utf16(unicode.LittleEndian, unicode.IgnoreBOM),
		"empty documents":       "---\n---\n# nothing\n---\n" + clean + "---\n...\n",
		"v1beta1":               strings.Replace(clean, "/v1", "/v1beta1", 1),
		"v1alpha3":              strings.Replace(clean, "/v1", "/v1alpha3", 1),
		"anchors":               strings.NewReplacer("[a, b]", "[&h a, b]", "{host: a}", "{<<: [{host: *h}, {host: other}]}").Replace(clean),
		"a List":                "apiVersion: v1\nkind: List\nitems:\n- " + strings.ReplaceAll(clean, "\n", "\n  "),
		"kubectl's extras":      strings.Replace(clean, "metadata:", "status: {any: thing}\nmetadata:\n  creationTimestamp: null\n  uid: x", 1) + "  gateways:\n",
		"JSON":                  asJSON,
		"a stream of JSON":      `{"kind": "Other"}` + asJSON,
		"other kinds around it": "kind: Policy\napiVersion: policy.linkerd.io/v1\n---\njust text\n---\n[1]\n---\nkind: AuthorizationPolicy\napiVersion: policy.linkerd.io/v1\n---\n" + clean,
	} {
		t.Run(name, func(t *testing.T) {
			if got := mustLoad(t, text); len(got) != 1 || !want.Equal(got[cleanRef]) {
				t.Errorf("got %+v", got[cleanRef])
			}
		})
	}
}

func TestEveryFieldKeepsItsLine(t *testing.T) {
	match := config.Path("spec.http").Index(0).Field("match").Index(0)
	objects := mustLoad(t, "# one\r\n---\r\n"+clean+"---\nkind: ConfigMap\napiVersion: v1\nmetadata: {name: istio, namespace: istio-system}\ndata:\n  mesh: |\n    # two\n    trustDomain: x\n")
	for path, line := range map[config.Path]int{"": 3, "spec.hosts[1]": 8, "spec.http[0]": 10, match.Field("headers").Field("x.y"): 12, "spec.http[0].timeout": 13, "spec.http[0].absent": 10} {
		if got := objects.Position(cleanRef, path); got != (config.Position{File: "<stdin>", Line: line}) {
			t.Errorf("%q is at %s, want line %d", path, got, line)
		}
	}
	if got := objects.Position(config.MeshRef(), "trustDomain").Line; got != 23 {
		t.Errorf("the mesh setting is on line %d", got)
	}
	ref := config.Ref{Kind: config.KindService, Namespace: "default", Name: "s"}
	if got := mustLoad(t, "{\"kind\": \"Service\",\n\"metadata\": {\"name\": \"s\"},\n\"spec\": {\"ports\": [\n{},\n{}]}}").Position(ref, "spec.ports[1]").Line; got != 5 {
		t.Errorf("in JSON, the port is on line %d", got)
	}
}

func TestUnreadableTextNamesThePlaceAndTheCause(t *testing.T) {
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := range 12 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 9))
	}
	for text, want := range map[string]string{
		"a: 1\nb:\n  c: 1\n d: 2\n":               "<stdin>:4: did not find expected key; check its indentation against line 1",
		"a: 1\nb: \"open\nc: 2\n":                 "<stdin>:2: found unexpected end of stream while scanning a quoted scalar that starts here",
		"a:\n\tb: 1\n":                            "<stdin>:2: found character that cannot start any token; this line is indented with a tab",
		"a: 1\nb: {{ .Values.b }}\n":              "<stdin>:2: this looks like a Helm template",
		"a: 1\nhosts:\n- *.example.com\n":         "a value that starts with * needs quotes",
		"a: 1\n# caf\xe9\n":                       "<stdin>:2: byte 0xE9 is not UTF-8",
		"a: 1\nb: \x01\n":                         "<stdin>:2: control character U+0001",
		"a: 1\nb:\u00a02\nc: 3\n":                 "no-break spaces",
		clean + "kind: Other\n":                   "<stdin>:14: kind is already set on line 2; is a --- missing",
		strings.Replace(clean, "kind", "Kind", 1): "<stdin>:1: this object of Istio's has no kind",
		strings.Replace(clean, "spec:", "  namespace: [a]\nspec:", 1): "<stdin>:5: metadata.namespace must be a string, not a list",
		"a: &a [*a]\n": `<stdin>:1: the anchor "a" holds itself`,
		bomb:           "aliases add more than the limit of 32 MiB",
		strings.Repeat("[", 300) + strings.Repeat("]", 300): "nested deeper than the limit of 200 levels",
		strings.Repeat("[", 200_000):                        "nested deeper than the limit of 200 levels",
		"kind: ConfigMap\nmetadata: {name: istio, namespace: istio-system}\ndata:\n  mesh: |\n    outboundTrafficPolicy:\n      mode: REGISTRY_ONY\n": `<stdin>:6: mesh settings: outboundTrafficPolicy.mode must be one of`,
	} {
		if _, err := load(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
}

func TestABadFieldFlawsOnlyItsObject(t *testing.T) {
	edit := func(old, replacement string) string { return strings.Replace(clean, old, replacement, 1) }
	const pod = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: p\n  labels:\n    app: p\n    version: %s\nspec:\n  containers:\n  - name: a\n  - ports:\n    - containerPort: %s\n"
	for text, want := range map[string]string{
		edit("1m30s", "5"):                            "11 spec.http[0].timeout: must be a duration with a unit, such as 5s or 250ms, not the number 5",
		edit("timeout", "timeuot"):                    `11 spec.http[0].timeuot: unknown field; did you mean "timeout"?`,
		edit(`"é"`, "yes"):                            `10 spec.http[0].match[0].headers["x.y"].exact: must be a string, not the boolean true; put it in quotes`,
		edit(`"é"`, "a, prefix: b"):                   `10 spec.http[0].match[0].headers["x.y"].prefix: cannot be set together with exact`,
		edit("{host: a}", "{host: a, host: b}"):       "13 spec.http[0].route[0].destination.host: this key is already set on line 13",
		edit("[a, b]", "a"):                           `6 spec.hosts: must be a list, not the string "a"`,
		edit("  hosts", "hosts: 1\nstatus:\n  hosts"): "6 hosts: unknown field",
		edit("/v1", "/v2"):                            "1 apiVersion: must be networking.istio.io/v1, or an older version that Istio serves",
		edit("VirtualService", "VirtualServce"):       `2 kind: Istio has no kind "VirtualServce"; did you mean "VirtualService"?`,
		fmt.Sprintf(pod, "1", "80"):                   "7 metadata.labels.version: must be a string, in quotes, not the number 1",
		fmt.Sprintf(pod, "v1", "'80'"):                `12 spec.containers[1].ports[0].containerPort: must be a whole number, not the string "80"`,
	} {
		objects := mustLoad(t, text+"---\nkind: Namespace\nmetadata: {name: sound}")
		var got []string
		for ref, object := range objects {
			for _, flaw := range object.Metadata().Flaws {
				got = append(got, fmt.Sprintf("%d %s: %s", objects.Position(ref, flaw.Field).Line, flaw.Field, flaw.Message))
			}
		}
		if diff := cmp.Diff([]string{want}, got); diff != "" || len(objects) != 2 {
			t.Errorf("of %d objects:\n%s", len(objects), diff)
		}
	}
}

func TestAnAddressThatEndsInColonsIsText(t *testing.T) {
	documents, err := Parse("a.yaml", []byte("a: [2001:db8::, {b: }]"))
	if want := `{"a":["2001:db8::",{"b":null}]}`; err != nil || string(documents[0].JSON) != want {
		t.Errorf("got %s, %v", documents, err)
	}
}

func TestAFolderIsReadToAnyDepth(t *testing.T) {
	dir := t.TempDir()
	for name, object := range map[string]string{"a.yaml": "a", "B.YAML": "b", "deep/er/c.yml": "c", "d.json": "d", "notes.txt": "no", ".hidden.yaml": "no", ".git/e.yaml": "no"} {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, fmt.Appendf(nil, `{"kind": "Namespace", "metadata": {"name": %q}}`, object), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	read, err := Load(Input{Paths: []string{dir}})
	var names []string
	for _, namespace := range config.All[*config.Namespace](read.Objects) {
		names = append(names, namespace.Name)
	}
	if err != nil || !slices.Equal(names, []string{"a", "b", "c", "d"}) {
		t.Errorf("got %v (%v)", names, err)
	}

	_, err = Load(Input{Paths: []string{filepath.Join(dir, "a.yml"), t.TempDir()}})
	for _, want := range []string{"a.yml: no such file or folder; did you mean", "this folder holds no .yaml"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestTheLaterOfTwoDefinitionsWinsWithAWarning(t *testing.T) {
	read, err := load(clean + "---\n" + clean + "---\n" + strings.Replace(clean, "1m30s", "1s", 1))
	if err != nil || len(read.Findings) != 1 || !strings.Contains(read.Findings[0].Message, "<stdin>:15") || read.Objects.Position(cleanRef, "").Line != 29 {
		t.Errorf("got %+v (%v)", read.Findings, err)
	}
}

func TestStandardInputCanBeLoadedAgain(t *testing.T) {
	loader := NewLoader(Input{Paths: []string{StandardInput}, Stdin: strings.NewReader(clean)})
	for range 2 {
		if read, err := loader.Load(); err != nil || read.Objects[cleanRef] == nil {
			t.Errorf("got %v (%v)", read.Objects, err)
		}
	}
}

func TestWhichWorkloadsRunWhichProxy(t *testing.T) {
	const template = "template: {metadata: {%s}, spec: {%s}}"
	const deployment = "apiVersion: apps/v1\nkind: Deployment\nspec: {" + template + "}"
	for text, want := range map[string]config.Proxy{
		fmt.Sprintf("apiVersion: batch/v1\nkind: CronJob\nspec: {jobTemplate: {spec: {"+template+"}}}", "", ""):                                   config.SidecarProxy,
		fmt.Sprintf("apiVersion: argoproj.io/v1alpha1\nkind: Rollout\nspec: {"+template+"}", "", ""):                                              config.SidecarProxy,
		fmt.Sprintf("apiVersion: serving.knative.dev/v1\nkind: Service\nspec: {"+template+"}", "", "containerConcurrency: 1"):                     config.SidecarProxy,
		fmt.Sprintf(deployment, "", "hostNetwork: true"):                                                                                          config.NoProxy,
		fmt.Sprintf(deployment, "annotations: {sidecar.istio.io/inject: 'false'}", ""):                                                            config.NoProxy,
		fmt.Sprintf(deployment, "annotations: {sidecar.istio.io/inject: 'false'}, labels: {sidecar.istio.io/inject: 'true'}", ""):                 config.SidecarProxy,
		fmt.Sprintf(deployment, "annotations: {inject.istio.io/templates: gateway}", ""):                                                          config.GatewayProxy,
		fmt.Sprintf(deployment, "labels: {sidecar.istio.io/inject: 'false'}", "containers: [{name: istio-proxy, args: [proxy, router, --flag]}]"): config.GatewayProxy,
	} {
		if got := config.All[*config.Workload](mustLoad(t, text+"\nmetadata: {name: w}")); len(got) != 1 || got[0].Spec.Proxy != want || len(got[0].Flaws) > 0 {
			t.Errorf("%s: got %+v, want the proxy %d", text, got, want)
		}
	}
}

func FuzzLoad(f *testing.F) {
	for _, seed := range []string{clean, utf16(unicode.BigEndian, unicode.UseBOM), `{"kind":"Pod","spec":{"containers":[1]}}`, "kind: List\nitems: [&a {kind: Service, <<: {spec: 1}}, *a]"} {
		f.Add(seed)
	}
	for _, seed := range []string{
		cleanRoute, cleanIngress,
		typed(config.GatewayAPIGroup+"/v1", "Gateway", "gatewayClassName: a, addresses: [{value: '::1'}], infrastructure: {labels: {a: b}}, "+
			"listeners: [{name: a, port: 1, protocol: TLS, tls: {options: {a: b}}}], tls: {frontend: {default: {}}}"),
		typed(config.GatewayAPIGroup+"/v1", "GRPCRoute", "rules: [{matches: [{method: {service: a}}], filters: [{type: RequestHeaderModifier, requestHeaderModifier: {set: [{name: a, value: '%b%'}]}}]}]"),
		typed(config.GatewayAPIGroup+"/v1alpha2", "TLSRoute", "parentRefs: [{name: a}, {name: a, port: 1}], rules: [null, {backendRefs: [{name: a}]}]"),
		typed(config.GatewayAPIGroup+"/v1", "BackendTLSPolicy", "targetRefs: [{group: '', kind: A, name: a}], validation: {subjectAltNames: [{type: URI}]}"),
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		read, err := load(text)
		if err != nil && !strings.HasPrefix(err.Error(), "<stdin>") {
			t.Errorf("the error names no file: %v", err)
		}
		for ref, object := range read.Objects {
			flaws := validate.Flaws(object)
			if len(flaws) == 0 {
				flaws = validate.Unsupported(object)
			}
			for _, flaw := range flaws {
				if read.Objects.Position(ref, flaw.Field).Line < 1 {
					t.Errorf("%s has no line", flaw.Field)
				}
			}
		}
	})
}
