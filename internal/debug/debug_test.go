package debug

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/clewmesh/clew/internal/kube"
)

const (
	sidecar = `initContainers: [{name: istio-proxy, image: "hub.example/mesh/clew-proxy:1.0@sha256:ab",
		env: [{name: CLEW_PROXY, value: '{"controlPlane": "clew-control-canary.mesh.svc:15012"}'}]}]`
	app     = "containers: [{name: app}]"
	running = "phase: Running, initContainerStatuses: [{name: istio-proxy, state: {running: {}}}]"
)

// apiServer has one pod, shop/web-1. Its fields are entries of YAML maps.
type apiServer struct {
	metadata, spec, status string
	// settings are those of the installation, which otherwise may not be read.
	settings string
	// denied is a subresource of pods.
	denied string
	// fate is the state of a container that is added.
	fate  string
	added atomic.Value
}

func (s *apiServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	if r.Method == http.MethodPatch {
		s.added.Store(regexp.MustCompile(`clew-debug-\w+`).FindString(string(body)))
	}
	pod := fmt.Sprintf(`{kind: Pod, apiVersion: v1, status: {ephemeralContainerStatuses: [{name: "%s", state: {%s}}], %s}, spec: {%s},
		metadata: {namespace: shop, name: web-1, generateName: web-, ownerReferences: [{kind: StatefulSet, name: web, controller: true}], %s}}`,
		fmt.Sprint(s.added.Load()), s.fate, s.status, s.spec, s.metadata)
	var document string
	switch last := path.Base(r.URL.Path); {
	case last == "version":
		document = "gitVersion: v1.34.0"
	case last == "web-1" || last == "ephemeralcontainers":
		document = pod
	case last == "pods":
		document = "{kind: PodList, apiVersion: v1, items: [" + pod + "]}"
	case last == "selfsubjectaccessreviews":
		document = fmt.Sprintf("status: {allowed: %v}", s.denied == "" || !strings.Contains(string(body), s.denied))
	case r.URL.Path == "/api/v1/namespaces/mesh/configmaps/clew-canary" && s.settings != "":
		document = fmt.Sprintf("data: {injection: '%s'}", s.settings)
	case last == "clew-canary":
		http.Error(w, "forbidden", http.StatusForbidden)
		return
	default:
		http.NotFound(w, r)
		return
	}
	text, err := yaml.YAMLToJSON([]byte(strings.ReplaceAll(document, "\t", " ")))
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.Write(text) //nolint:errcheck // the client reports it
}

func (s *apiServer) prepare(t *testing.T, name string, request Request) (*Container, error) {
	t.Helper()
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	cluster, err := kube.Connect(t.Context(), &rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	request.Pod = types.NamespacedName{Namespace: "shop", Name: name}
	return Prepare(t.Context(), cluster, request)
}

func TestWhatStandsInTheWayIsFoundBeforeThePodIsChanged(t *testing.T) {
	const meshed = sidecar + ", " + app
	crashing := "initContainerStatuses: [{name: istio-proxy, state: {waiting: {reason: CrashLoopBackOff}}}]"
	for want, c := range map[string]struct {
		server      *apiServer
		pod, target string
	}{
		`has no pod "web"; did you mean "web-1"?`:   {&apiServer{spec: meshed, status: running}, "web", ""},
		`has no pod "wbe-1"; did you mean "web-1"?`: {&apiServer{spec: meshed, status: running}, "wbe-1", ""},
		`has no container "other"; it has app`:      {&apiServer{spec: meshed, status: running}, "web-1", "other"},
		"shop/web-1 has no sidecar":                 {&apiServer{spec: app, status: running}, "web-1", ""},
		"no sidecar of Clew's":                      {&apiServer{spec: "containers: [{name: istio-proxy}]", status: running}, "web-1", ""},
		"not running: its phase is Pending":         {&apiServer{spec: meshed, status: "phase: Pending"}, "web-1", ""},
		"not running: its phase is Succeeded":       {&apiServer{spec: meshed, status: "phase: Succeeded, " + crashing}, "web-1", ""},
		"with the reason CrashLoopBackOff":          {&apiServer{spec: meshed, status: "phase: Running, " + crashing}, "web-1", ""},
		"it is being deleted":                       {&apiServer{spec: meshed, status: running, metadata: "deletionTimestamp: '2030-01-01T00:00:00Z'"}, "web-1", ""},
		"that lets you create pods/exec":            {&apiServer{spec: meshed, status: running, denied: "exec"}, "web-1", ""},
		"name it with --image":                      {&apiServer{spec: strings.Replace(meshed, "clew-proxy", "own", 1), status: running}, "web-1", ""},
	} {
		if _, err := c.server.prepare(t, c.pod, Request{Target: c.target}); err == nil || !strings.Contains(err.Error(), want) || c.server.added.Load() != nil {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestTheContainerTakesAfterTheAppButIsNeverTheProxyOrRoot(t *testing.T) {
	const two = `containers: [{name: app, securityContext: {runAsUser: 1000}, env: [{name: SECRET, value: s}, {name: http_proxy, value: p}, {name: NO_PROXY, value: q}]},
		{name: other, securityContext: {runAsUser: 0, runAsGroup: 7}}]`
	for _, c := range []struct{ spec, target, want string }{
		{app, "", "65532:65532"},
		{app + ", securityContext: {runAsUser: 1337, runAsGroup: 1337}", "", "65532:65532"},
		{two + ", securityContext: {runAsUser: 5, runAsGroup: 6}", "", "1000:6 http_proxy=p NO_PROXY=q"},
		{two, "other", "65532:7"},
		{two, "istio-proxy", "1000:65532 http_proxy=p NO_PROXY=q"},
	} {
		container, err := (&apiServer{spec: sidecar + ", " + c.spec, status: running}).prepare(t, "web-1", Request{Target: c.target})
		if err != nil {
			t.Fatal(err)
		}
		got := fmt.Sprint(*container.Spec.SecurityContext.RunAsUser, ":", *container.Spec.SecurityContext.RunAsGroup)
		for _, v := range container.Spec.Env {
			got += " " + v.Name + "=" + v.Value
		}
		if got != c.want {
			t.Errorf("%s, with the target %q: got %s, want %s", c.spec, c.target, got, c.want)
		}
	}
}

func TestTheImageIsTheUsersOrTheInstallationsOrLiesBesideTheProxys(t *testing.T) {
	const stored = `{"debugImage": "stored:2"}`
	for _, c := range []struct{ asked, settings, want string }{
		{"own:3", stored, "own:3"},
		{"", stored, "stored:2"},
		{"", "{}", "hub.example/mesh/clew-debug:1.0"},
		{"", "", "hub.example/mesh/clew-debug:1.0"},
	} {
		container, err := (&apiServer{spec: sidecar + ", " + app, status: running, settings: c.settings}).prepare(t, "web-1", Request{Image: c.asked})
		if err != nil || container.Spec.Image != c.want {
			t.Errorf("%+v: got %+v, %v", c, container, err)
		}
	}
}

func TestAnAmbientPodGetsTheImageOfItsRevision(t *testing.T) {
	server := &apiServer{spec: app, status: "phase: Running", metadata: "annotations: {clew/ambient: canary}"}
	if _, err := server.prepare(t, "web-1", Request{ControlNamespace: "mesh"}); err == nil || !strings.Contains(err.Error(), "with --image") {
		t.Errorf("with settings that cannot be read: %v", err)
	}
	server.settings = `{"debugImage": "stored:2"}`
	if container, err := server.prepare(t, "web-1", Request{ControlNamespace: "mesh"}); err != nil || container.Spec.Image != "stored:2" {
		t.Errorf("got %+v, %v", container, err)
	}
}

func TestStartingSaysWhyAContainerDoesNot(t *testing.T) {
	for fate, want := range map[string]string{
		"running: {}": "<nil>",
		"waiting: {reason: ErrImagePull, message: denied}":    "cannot pull the image hub.example/mesh/clew-debug:1.0",
		"waiting: {reason: CreateContainerError, message: x}": "with the reason CreateContainerError: x",
		"terminated: {exitCode: 128, message: no sh}":         "ended with status 128: no sh",
		"waiting: {reason: ContainerCreating}":                "has not started within",
	} {
		container, err := (&apiServer{spec: sidecar + ", " + app, status: running, fate: fate}).prepare(t, "web-1", Request{})
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(container.Start(t.Context(), time.Nanosecond)); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", fate, got, want)
		}
	}
}
