package sidecar

import (
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/sidecar/probe"
	"github.com/clewmesh/clew/internal/sidecar/scrape"
)

const (
	readTimeout  = 10 * time.Second
	writeTimeout = scrape.MaxTimeout + 10*time.Second
	// idleTimeout is above the usual intervals between scrapes.
	idleTimeout = 5 * time.Minute
	maxHead     = 32 << 10
)

// serveStatus opens the ports of the kubelet and Prometheus, and the socket of the hooks.
func (p *pod) serveStatus() (closeAll func(), err error) {
	status, err := p.statusHandler()
	if err != nil {
		return nil, err
	}
	health := http.NewServeMux()
	health.HandleFunc("GET "+bootstrap.ReadyPath, p.serveReady)

	var servers []*http.Server
	serve := func(address net.Addr, handler http.Handler) error {
		server, err := ServeOwnPort(address, handler, p.log)
		if err == nil {
			servers = append(servers, server)
		}
		return err
	}
	closeAll = func() {
		for _, server := range servers {
			server.Close()
		}
	}
	if p.Job {
		// Only scripts call it, so a Job whose app has taken the port still runs.
		if err := serve(&net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: bootstrap.AdminPort}, p.adminHandler()); err != nil {
			p.log.Warn("cannot open the port for a Job's scripts", "error", err)
		}
	}
	port := func(number int) net.Addr { return &net.TCPAddr{Port: number} }
	for _, s := range []struct {
		address net.Addr
		handler http.Handler
	}{
		{port(bootstrap.StatusPort), status},
		{port(bootstrap.MetricsPort), p.metrics.Handler()},
		{port(bootstrap.HealthPort), health},
		{&net.UnixAddr{Net: "unix", Name: hookSocket}, p.hookHandler()},
	} {
		if err := serve(s.address, s.handler); err != nil {
			closeAll()
			return nil, fmt.Errorf("opening one of the proxy's own ports: %w", err)
		}
	}
	return closeAll, nil
}

func (p *pod) statusHandler() (http.Handler, error) {
	app := p.Addresses[0]
	probes := map[string]http.Handler{}
	for path, spec := range p.Probes {
		handler, err := probe.New(spec, app, p.network.DialApp, p.log.With("probe", path))
		if err != nil {
			return nil, fmt.Errorf("%s: the probe %s: %w", bootstrap.ProxyVariable, path, err)
		}
		probes[path] = handler
	}
	merged, err := scrape.New(p.metrics.Print, p.AppMetrics, app, p.network.DialApp, p.log)
	if err != nil {
		return nil, fmt.Errorf("%s: appMetrics: %w", bootstrap.ProxyVariable, err)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+bootstrap.ReadyPath, p.serveReady)
	mux.Handle("GET "+bootstrap.MetricsPath, merged)
	mux.Handle("GET /metrics", merged) // where Prometheus looks unless it is told otherwise
	if p.Role == Sidecar {
		mux.HandleFunc("POST "+quitPath, p.serveQuit)
	}
	// The probes' paths are looked up as they are. As patterns, they could mean more.
	mux.HandleFunc("GET /", func(w http.ResponseWriter, r *http.Request) {
		if handler := probes[r.URL.Path]; handler != nil {
			handler.ServeHTTP(w, r)
		} else {
			http.NotFound(w, r)
		}
	})
	return mux, nil
}

// serveReady gives no reason, since a gateway's health port is often open to the world. The log has it.
func (p *pod) serveReady(w http.ResponseWriter, _ *http.Request) {
	if p.ready() != nil {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
}

// ServeOwnPort serves one of the ports on which a proxy tells of itself, until the server is closed.
func ServeOwnPort(address net.Addr, handler http.Handler, log *slog.Logger) (*http.Server, error) {
	listener, err := net.Listen(address.Network(), address.String())
	if err != nil {
		return nil, err
	}
	server := &http.Server{
		Handler: handler, ReadTimeout: readTimeout, WriteTimeout: writeTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHead,
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelDebug),
	}
	go func() { _ = server.Serve(listener) }() // ends with Close
	return server, nil
}
