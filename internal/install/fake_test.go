package install

import (
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/clewmesh/clew/internal/install/manifest"
	"github.com/clewmesh/clew/internal/version"
)

type object = unstructured.Unstructured

// cluster is an API server in memory, with just enough of its controllers for things to become ready.
// Applying replaces an object: how fields merge is for the tests on a real cluster.
type cluster struct {
	*Installer
	t *testing.T
	// objects are by "resource/namespace/name".
	objects map[string]*object
	// writes has "apply KEY", "patch KEY" and "delete KEY", in order.
	writes []string
	output []string
	// stuck are the keys of Deployments and DaemonSets whose pods neither become ready nor stop.
	stuck []string
	// intercept may answer a write in the cluster's place.
	intercept func(key string, dryRun bool) *apierrors.StatusError
	// beforeRead may change an object that is asked for by name.
	beforeRead func(key string, live *object)
}

func newCluster(t *testing.T, existing ...string) *cluster {
	c := &cluster{t: t, objects: map[string]*object{}}
	say := func(line string) { c.output = append(c.output, line) }
	var err error
	if c.Installer, err = New(&rest.Config{Host: "http://127.0.0.1", Transport: c, QPS: -1}, Options{Timeout: 5 * time.Minute, Progress: say, Warn: say}); err != nil {
		t.Fatal(err)
	}
	c.add("{apiVersion: v1, kind: Namespace, metadata: {name: default}}")
	c.add(existing...)
	return c
}

func (c *cluster) add(manifests ...string) {
	for _, text := range manifests {
		var o object
		if err := yaml.Unmarshal([]byte(text), &o); err != nil {
			c.t.Fatal(err)
		}
		c.objects[manifest.Resource(o.GroupVersionKind()).Resource+"/"+o.GetNamespace()+"/"+o.GetName()] = &o
	}
}

func request(assignments ...string) Request {
	return Request{Assignments: assignments, Release: version.Info{Version: "v1"}}
}

func (c *cluster) apply(m *manifest.Manifest, takeGateways bool) error {
	plan, err := c.Plan(c.t.Context(), m, takeGateways)
	if err != nil {
		return err
	}
	return c.Apply(c.t.Context(), plan)
}

func (c *cluster) install(assignments ...string) error {
	c.t.Helper()
	m, err := request(assignments...).Manifest()
	c.must(err)
	c.writes, c.output = nil, nil
	return c.apply(m, false)
}

func (c *cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

// refuses holds that something failed for a reason, and wrote nothing.
func (c *cluster) refuses(err error, reason string) {
	c.t.Helper()
	if err == nil || !strings.Contains(err.Error(), reason) || len(c.writes) > 0 {
		c.t.Errorf("want a refusal with %q and no write, got %v and %q", reason, err, c.writes)
	}
}

// wrote holds that these writes were made, in this order.
func (c *cluster) wrote(writes ...string) {
	c.t.Helper()
	last := -1
	for _, write := range writes {
		i := slices.Index(c.writes, write)
		if i <= last {
			c.t.Fatalf("%q is missing or too early in:\n%s", write, strings.Join(c.writes, "\n"))
		}
		last = i
	}
}

func (c *cluster) keys() []string { return slices.Sorted(maps.Keys(c.objects)) }

var route = regexp.MustCompile(`^/(?:api|apis/[^/]+)/[^/]+(?:/namespaces/([^/]+))?/([^/]+)(?:/([^/]+))?$`)

func (c *cluster) RoundTrip(r *http.Request) (*http.Response, error) {
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	w := httptest.NewRecorder()
	w.Header().Set("Content-Type", "application/json")
	answer, failure := c.serve(r)
	if failure != nil {
		status := failure.Status()
		status.APIVersion, status.Kind = "v1", "Status"
		w.WriteHeader(int(status.Code))
		err := json.NewEncoder(w).Encode(status)
		return w.Result(), err
	}
	err := json.NewEncoder(w).Encode(answer)
	return w.Result(), err
}

func (c *cluster) serve(r *http.Request) (json.Marshaler, *apierrors.StatusError) {
	parts := route.FindStringSubmatch(r.URL.Path)
	namespace, resource, name := parts[1], parts[2], parts[3]
	key, dryRun := resource+"/"+namespace+"/"+name, r.URL.Query().Has("dryRun")
	live := c.objects[key]
	if r.Method != http.MethodGet && c.intercept != nil {
		if failure := c.intercept(key, dryRun); failure != nil {
			return nil, failure
		}
	}
	switch {
	case name == "":
		return c.list(r, resource, namespace), nil
	case r.Header.Get("Content-Type") == string(types.MergePatchType) && live != nil:
		c.writes = append(c.writes, "patch "+key)
		c.removeAnnotations(live, r.Body)
	case r.Method == http.MethodPatch && (namespace == "" || c.objects["namespaces//"+namespace] != nil):
		var applied object
		c.must(json.NewDecoder(r.Body).Decode(&applied))
		if version := applied.GetResourceVersion(); version != "" && version != live.GetResourceVersion() {
			return nil, apierrors.NewConflict(schema.GroupResource{Resource: resource}, name, nil)
		}
		if !dryRun {
			c.writes, c.objects[key] = append(c.writes, "apply "+key), &applied
			applied.SetResourceVersion(strconv.Itoa(len(c.writes)))
			c.reconcile(key, &applied)
		}
		return &applied, nil
	case live == nil:
		return nil, apierrors.NewNotFound(schema.GroupResource{Resource: resource}, name)
	case r.Method == http.MethodDelete:
		c.writes = append(c.writes, "delete "+key)
		if !slices.Contains(c.stuck, key) {
			delete(c.objects, key)
		}
	case c.beforeRead != nil:
		c.beforeRead(key, live)
	}
	return live, nil
}

// removeAnnotations carries out the only merge patch that the installer sends.
func (c *cluster) removeAnnotations(o *object, body io.Reader) {
	var patch struct {
		Metadata struct{ Annotations map[string]*string }
	}
	c.must(json.NewDecoder(body).Decode(&patch))
	left := o.GetAnnotations()
	maps.DeleteFunc(left, func(name, _ string) bool {
		value, named := patch.Metadata.Annotations[name]
		return named && value == nil
	})
	o.SetAnnotations(left)
}

// list answers one object a page, so that every caller must follow the pages.
func (c *cluster) list(r *http.Request, resource, namespace string) *unstructured.UnstructuredList {
	query, page := r.URL.Query(), &unstructured.UnstructuredList{}
	page.SetGroupVersionKind(metav1.Unversioned.WithKind("List"))
	selector, err := labels.Parse(query.Get("labelSelector"))
	c.must(err)
	name, named := fields.ParseSelectorOrDie(query.Get("fieldSelector")).RequiresExactMatch("metadata.name")
	for _, key := range c.keys() {
		o := c.objects[key]
		if key > query.Get("continue") && strings.HasPrefix(key, resource+"/") && (namespace == "" || namespace == o.GetNamespace()) &&
			selector.Matches(labels.Set(o.GetLabels())) && (!named || name == o.GetName()) {
			page.Items = []object{*o}
			page.SetContinue(key)
			break
		}
	}
	return page
}

func (c *cluster) reconcile(key string, o *object) {
	switch o.GetKind() {
	case definitionKind.Kind:
		o.Object["status"] = map[string]any{"conditions": []any{map[string]any{"type": "Established", "status": "True"}}}
	case deploymentKind.Kind:
		if replicas := max(replicasOf(o), 1); !slices.Contains(c.stuck, key) {
			o.Object["status"] = map[string]any{"replicas": replicas, "updatedReplicas": replicas, "availableReplicas": replicas}
		}
	case daemonSetKind.Kind:
		if slices.Contains(c.stuck, key) {
			o.Object["status"] = map[string]any{"desiredNumberScheduled": int64(2), "updatedNumberScheduled": int64(2), "numberAvailable": int64(1)}
		}
	case webhookKind.Kind, validatorKind.Kind:
		for _, hook := range o.Object["webhooks"].([]any) {
			c.must(unstructured.SetNestedField(hook.(map[string]any), "cm9vdA==", "clientConfig", "caBundle"))
		}
	}
}

func replicasOf(deployment *object) int64 {
	replicas, _, _ := unstructured.NestedInt64(deployment.Object, "spec", "replicas")
	return replicas
}
