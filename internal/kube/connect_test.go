package kube

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/rest"
)

func TestWhatIsNoClusterIsToldFromOne(t *testing.T) {
	serve := func(body string) *httptest.Server {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) }))
		t.Cleanup(server.Close)
		return server
	}
	if cluster, err := Connect(t.Context(), &rest.Config{Host: serve(`{"gitVersion": "v1.34.3"}`).URL}); err != nil || cluster.Version.GitVersion != "v1.34.3" {
		t.Errorf("got %v, %v", cluster, err)
	}
	page, closed := serve("<html>Sign in</html>"), serve("")
	closed.Close()
	for host, want := range map[string]string{page.URL: "does not answer as a Kubernetes API server", closed.URL: "refused"} {
		if _, err := Connect(t.Context(), &rest.Config{Host: host}); err == nil || !strings.Contains(err.Error(), "cannot reach the cluster at "+host) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestASilentClusterIsGivenUpInSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		_, err := Connect(t.Context(), &rest.Config{Host: "https://cluster.invalid", Dial: func(context.Context, string, string) (net.Conn, error) {
			<-t.Context().Done()
			return nil, t.Context().Err()
		}})
		if err == nil || !strings.HasSuffix(err.Error(), "no answer within 5s") || time.Since(start) != reachTimeout {
			t.Errorf("after %v: %v", time.Since(start), err)
		}
	})
}

// A node's agent makes an Event for each pod of a namespace that is labelled, and gives each a few seconds.
func TestABurstOfRequestsIsNotHeldToAFixedRate(t *testing.T) {
	if limiter := serveJSON(t, http.NotFound).EventsV1().RESTClient().GetRateLimiter(); limiter != nil {
		t.Errorf("Events are limited to %v a second", limiter.QPS())
	}
}
