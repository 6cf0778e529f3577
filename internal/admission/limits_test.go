package admission_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/clewmesh/clew/internal/admission"
	"github.com/clewmesh/clew/internal/inject"
	"github.com/clewmesh/clew/internal/kube"
)

func TestBothWebhooksRefuseWhatIsPastALimitAndNameIt(t *testing.T) {
	mux := http.NewServeMux()
	mux.Handle("/VirtualService", admission.Webhook{Primary: func() bool { return true }, Observe: func(admission.Outcome) {}})
	mux.Handle("/Pod", inject.Webhook(func() inject.Injector {
		return inject.Injector{Settings: inject.DefaultSettings(kube.Installation{Namespace: "istio-system"}, "registry.example", "1")}
	}, func(inject.Outcome) {}))
	server := httptest.NewTLSServer(mux)
	defer server.Close()

	list := func(n int, item string) string { return "[" + strings.Repeat(item+",", n-1) + item + "]" }
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	annotated := func(text string) string {
		return fmt.Sprintf(`{"containers": [{"name": "a"}]}, "metadata": {"annotations": {"proxy.istio.io/config": %q}}`, text)
	}
	aliases := "a0: &a0 x\n"
	for i := range 20 {
		aliases += fmt.Sprintf("a%d: &a%[1]d %s\n", i+1, list(9, fmt.Sprint("*a", i)))
	}
	for _, c := range []struct{ name, kind, spec, says string }{
		{"too large", "VirtualService", `"` + strings.Repeat("x", 7<<20) + `"`, "limit of 7 MiB"},
		{"too large", "Pod", `"` + strings.Repeat("x", 4<<20) + `"`, "limit of 4 MiB"},
		{"too deep for JSON", "VirtualService", nested(200_000), "max depth"},
		{"too deep for JSON", "Pod", nested(200_000), "max depth"},
		{"too deep", "VirtualService", nested(5000), "limit of 200 levels"},
		{"too deep", "Pod", nested(5000), "limit of 200 levels"},
		{"too many values", "VirtualService", `{"http": ` + list(2_000_000, "{}") + "}", "limit of 250000 values"},
		{"too many values", "Pod", `{"containers": ` + list(1_000_000, "{}") + "}", "limit of 50000 values"},
		{"nearly too many values", "VirtualService", `{"http": ` + list(249_000, "{}") + "}", "more, which clew check lists"},
		{"nearly too many values", "Pod", `{"containers": ` + list(49_000, "{}") + "}", `"allowed":true`},
		{"commas in a string", "Pod", `{"containers": [{"name": "a", "args": ["\"` + strings.Repeat(",", 100_000) + `"]}]}`, `"allowed":true`},
		{"huge expressions", "VirtualService", `{"hosts": ["a"], "http": [{"directResponse": {"status": 200}, "match": ` + list(40_000, `{"uri": {"regex": "\\pL{1000}"}}`) + "}]}", "limit of 500000 steps"},
		{"a deep annotation", "Pod", annotated(nested(200_000)), "limit of 200 levels"},
		{"aliases in an annotation", "Pod", annotated(aliases), "aliases add more than the limit"},
	} {
		group, version := "networking.istio.io", "networking.istio.io/v1"
		if c.kind == "Pod" {
			group, version = "", "v1"
		}
		body := fmt.Sprintf(`{"apiVersion": "admission.k8s.io/v1", "request": {"operation": "CREATE", "namespace": "shop", "kind": {"group": %q, "kind": %q},
			"object": {"apiVersion": %q, "kind": %[2]q, "metadata": {"name": "a"}, "spec": %[4]s}}}`, group, c.kind, version, c.spec)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		began := time.Now()
		response, err := server.Client().Post(server.URL+"/"+c.kind, "application/json", strings.NewReader(body))
		if err != nil {
			t.Fatal(err)
		}
		answer, _ := io.ReadAll(response.Body)
		response.Body.Close()
		runtime.ReadMemStats(&after)
		allocated := (after.TotalAlloc - before.TotalAlloc) >> 20
		t.Logf("%.2f s, %d MiB allocated: %s, %s", time.Since(began).Seconds(), allocated, c.kind, c.name)
		if !strings.Contains(string(answer), c.says) || allocated > 1024 {
			t.Errorf("%s, %s: after %d MiB, got %d %.400s", c.kind, c.name, allocated, response.StatusCode, answer)
		}
	}
}
