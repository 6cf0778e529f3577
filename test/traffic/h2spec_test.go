package traffic

import (
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/summerwind/h2spec/config"
	"github.com/summerwind/h2spec/generic"
	"github.com/summerwind/h2spec/hpack"
	"github.com/summerwind/h2spec/http2"
	"github.com/summerwind/h2spec/spec"

	"github.com/clewmesh/clew/internal/meshtest"
)

// It runs over TLS, since a plain port would take a wrong preface for HTTP/1.1.
func TestAGatewayPassesH2spec(t *testing.T) {
	app := httpServer(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body) // many of its requests break off
		fmt.Fprint(w, "a body of more than five bytes")
	})
	door, _ := start(t, app, edgeGateway(edgeServer("*", "mode: SIMPLE, credentialName: a")), edgeSecret("a", newEdgeCA(t).issue(t, "a.example"))).Door(ingress, 443)
	settings := &config.Config{Host: door.Addr().String(), Port: int(door.Port()), TLS: true, Insecure: true, Path: "/", Timeout: meshtest.Patience, MaxHeaderLen: 4000, Strict: true}
	passed := 0
	for _, group := range []*spec.TestGroup{generic.Spec(), http2.Spec(), hpack.Spec()} {
		if group.Test(settings); group.FailedCount+group.SkippedCount > 0 {
			t.Errorf("%s: %d have failed, and %d were skipped", group.Name, group.FailedCount, group.SkippedCount)
		}
		passed += group.PassedCount
	}
	t.Log(passed, "have passed")
}
