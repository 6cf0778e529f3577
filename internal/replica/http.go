package replica

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/clewmesh/clew/internal/admission"
	"github.com/clewmesh/clew/internal/inject"
	"github.com/clewmesh/clew/internal/kube"
	"github.com/clewmesh/clew/internal/live"
	"github.com/clewmesh/clew/internal/status"
)

const (
	// requestTimeout is the longest that an API server waits for a webhook.
	requestTimeout = 30 * time.Second
	// idleTimeout is longer than the API server's own, so that it is never the server that closes first.
	idleTimeout    = 2 * time.Minute
	maxHeaderBytes = 64 << 10
)

// serveHTTP answers until ctx ends, and then finishes what is under way.
func (r *replica) serveHTTP(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &http.Server{
		Handler: handler, ReadTimeout: requestTimeout, WriteTimeout: requestTimeout, IdleTimeout: idleTimeout,
		MaxHeaderBytes: maxHeaderBytes, ErrorLog: slog.NewLogLogger(r.Log.Handler(), slog.LevelDebug),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTime)
	defer cancel()
	if server.Shutdown(ctx) != nil {
		return server.Close()
	}
	return nil
}

func (r *replica) secureListener(listener net.Listener) net.Listener {
	return tls.NewListener(listener, &tls.Config{GetCertificate: r.plane.GetCertificate, MinVersion: tls.VersionTLS12})
}

// monitoring serves what anybody may see.
func (r *replica) monitoring() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(r.metrics.registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET "+kube.LivePath, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET "+kube.ReadyPath, func(w http.ResponseWriter, _ *http.Request) {
		if !r.ready.Load() {
			http.Error(w, "starting or ending; see the log", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	return mux
}

// routes serves what comes by way of the API server. Its streams end with serving.
func (r *replica) routes(serving context.Context) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST "+kube.InjectPath, inject.Webhook(r.injector.current, r.metrics.injected))
	mux.Handle("POST "+kube.ValidatePath, admission.Webhook{Revision: r.Installation.Revision, Primary: r.peers.primary, Observe: r.metrics.validated})
	mux.HandleFunc("GET "+status.ListingPath, r.serveListing)
	mux.HandleFunc("GET "+status.CertificatesPath, r.serveCertificates)
	mux.HandleFunc("GET "+live.PathPrefix, r.serveLive(serving))
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if !r.ready.Load() {
			w.Header().Set("Connection", "close") // so that the API server moves to a replica that stays
		}
		mux.ServeHTTP(w, request)
	})
}

func (r *replica) serveListing(w http.ResponseWriter, request *http.Request) {
	if namespace := request.URL.Query().Get("namespace"); r.admitViewer(w, request, namespace) {
		writeJSON(w, r.peers.survey(request.Context()).Listing(namespace, time.Now()))
	}
}

func (r *replica) serveCertificates(w http.ResponseWriter, request *http.Request) {
	if r.admitViewer(w, request, "") {
		writeJSON(w, r.peers.survey(request.Context()).Certificates())
	}
}

func writeJSON[T any](w http.ResponseWriter, value T) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value) // only if the caller has gone
}

// admitViewer lets the viewer's account see every namespace, or "" for all, and any other account its own.
func (r *replica) admitViewer(w http.ResponseWriter, request *http.Request, namespace string) bool {
	return r.admit(w, request, func(c caller) error {
		if c.is(r.Installation.Namespace, r.Installation.Viewer()) || c.namespace == namespace {
			return nil
		}
		return errors.New("this token is good only for the namespace " + c.namespace)
	})
}

// admit reports whether a request has a token to which judge has no objection. It answers one that has not.
func (r *replica) admit(w http.ResponseWriter, request *http.Request, judge func(caller) error) bool {
	caller, err := r.reviewer.review(request.Context(), request.RemoteAddr, request.Header.Get(kube.TokenHeader), kube.TokenAudience)
	status := http.StatusServiceUnavailable
	if errors.Is(err, errBadToken) {
		status = http.StatusUnauthorized
	} else if err == nil {
		status, err = http.StatusForbidden, judge(caller)
	}
	if err != nil {
		http.Error(w, err.Error(), status)
	}
	return err == nil
}
