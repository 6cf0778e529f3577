package replica

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/clewmesh/clew/internal/kube"
	"github.com/clewmesh/clew/internal/live"
	"github.com/clewmesh/clew/internal/status"
)

func TestThePortThatNeedsNoTokenHasNoDebugPages(t *testing.T) {
	handler := newReplica().monitoring()
	for path, want := range map[string]int{
		"/metrics": 200, kube.LivePath: 200,
		status.ListingPath: 404, status.CertificatesPath: 404, live.PathPrefix: 404, "/debug/pprof/": 404, "/debug/configz": 404, "/": 404,
	} {
		request, reply := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
		request.RemoteAddr = "127.0.0.1:1234"
		if handler.ServeHTTP(reply, request); reply.Code != want {
			t.Errorf("%s: got %d, want %d", path, reply.Code, want)
		}
	}
}
