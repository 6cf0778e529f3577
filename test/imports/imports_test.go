// Package imports holds the few rules about who may import whom.
package imports

import (
	"os/exec"
	"path"
	"strings"
	"testing"
)

const (
	internal = "github.com/clewmesh/clew/internal/"
	envoy    = "github.com/envoyproxy/go-control-plane/envoy/"
)

func below(names ...string) (paths []string) {
	for _, name := range names {
		paths = append(paths, internal+name)
	}
	return paths
}

func TestImportsRunOneWay(t *testing.T) {
	doesIO := []string{"os", "os/exec", "net", "syscall", "log", "google.golang.org/grpc"}
	for _, rule := range []struct {
		packages   string
		transitive bool
		forbidden  []string
		reason     string
	}{
		{"decide", false, append(doesIO, "math/rand/v2", "net/http"), "an explanation must give the same decision as the proxy, and send nothing"},
		{"compile", false, doesIO, "compiling must be pure, to be done by key and again"},
		{"decide", true, []string{internal + "config", internal + "compile", internal + "proxy"}, "it knows only the plan"},
		{"config", true, below("compile", "plan", "kube", "virtual"), "configuration comes first, and knows nothing of what is made of it"},
		{"plan", true, below("config", "compile", "decide"), "both ends share it"},
		{"compile", true, append(below("decide", "virtual", "inspect", "check", "kube"), "k8s.io/client-go"), "it makes the plan, for files and clusters alike, and leaves acting on it to others"},
		{"inspect", true, append(below("check", "proxy", "local", "kube"), "k8s.io/client-go"), "it answers from the plan alone, wherever the objects came from"},
		{"agent", true, []string{"istio.io/api", "k8s.io/", internal + "config", internal + "compile"}, "a proxy stays small, and learns all from the plan"},
		{"../cmd/clew-proxy", true, []string{"istio.io/", "k8s.io/", "sigs.k8s.io/", "github.com/spf13/cobra", internal + "config", internal + "meshtest"}, "it runs in every pod, so all that it links is paid for in each"},
		{"../cmd/clew-proxy", true, []string{internal + "grpcxds", envoy + "config/route", envoy + "config/listener", envoy + "config/cluster", "google.golang.org/grpc/xds"}, "it passes standard xDS on unread"},
		{"proxyless", false, doesIO, "decide and compile both call it"},
		{"cli", true, []string{"sigs.k8s.io/controller-runtime", "sigs.k8s.io/gateway-api/conformance"}, "they are in go.mod only for Gateway API's conformance suite"},
		{"cli", true, []string{"istio.io/istio", internal + "meshtest"}, "neither Istio's code nor test helpers belong in the binary"},
	} {
		list := "Imports"
		if rule.transitive {
			list = "Deps"
		}
		out, err := exec.Command("go", "list", "-f", `{{join .`+list+` "\n"}}`, path.Join(internal, rule.packages)).CombinedOutput()
		if err != nil || len(out) == 0 {
			t.Fatalf("go list: %v: %s", err, out)
		}
		for imported := range strings.FieldsSeq(string(out)) {
			for _, forbidden := range rule.forbidden {
				if imported == forbidden || rule.transitive && strings.HasPrefix(imported, strings.TrimSuffix(forbidden, "/")+"/") {
					t.Errorf("%s must not import %s: %s", rule.packages, imported, rule.reason)
				}
			}
		}
	}
}
