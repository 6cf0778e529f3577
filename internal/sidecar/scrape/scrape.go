// Package scrape serves an app's metrics and its proxy's as one page, since Prometheus' annotations
// name only one port for a pod. The app's are streamed, so their size costs the proxy no memory.
package scrape

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"

	"github.com/clewmesh/clew/internal/bootstrap"
)

const (
	timeoutHeader = "X-Prometheus-Scrape-Timeout-Seconds"
	// defaultTimeout is Prometheus' own.
	defaultTimeout = 10 * time.Second
	// MaxTimeout is the longest that a scraper can have the app waited for.
	MaxTimeout = 2 * time.Minute

	textFormat        expfmt.Format = "text/plain; version=0.0.4; charset=utf-8"
	openMetricsFormat expfmt.Format = expfmt.OpenMetricsType + "; version=1.0.0; charset=utf-8"
)

// Dial connects to the app at the pod's own address, past the sidecar.
type Dial func(ctx context.Context, address netip.AddrPort) (net.Conn, error)

type handler struct {
	own      prometheus.Gatherer
	failures prometheus.Counter
	log      *slog.Logger
	// url is empty if the app has no metrics.
	url string
	// transport follows no redirect, which could put any other of the app's pages on an open port.
	transport *http.Transport
}

// New returns a handler for the proxy's own metrics and those of the app at ip. app may be nil.
func New(own prometheus.Gatherer, app *bootstrap.Scrape, ip netip.Addr, dial Dial, log *slog.Logger) (http.Handler, error) {
	if app == nil {
		return &handler{own: own, log: log}, nil
	}
	if app.Port == bootstrap.StatusPort {
		return nil, errors.New("its port is the proxy's own, so it would ask for itself without end")
	}
	target, err := url.Parse(fmt.Sprintf("http://localhost:%d/%s", app.Port, strings.TrimPrefix(cmp.Or(app.Path, "/metrics"), "/")))
	if err != nil {
		return nil, err
	}
	failures := prometheus.NewCounter(prometheus.CounterOpts{
		Name: "istio_agent_scrape_failures_total", Help: "Scrapes of the app that have failed.", ConstLabels: prometheus.Labels{"type": "application"},
	})
	registry := prometheus.NewRegistry()
	registry.MustRegister(failures)
	return &handler{
		own: prometheus.Gatherers{own, registry}, failures: failures, log: log, url: target.String(),
		transport: &http.Transport{
			DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
				return dialAnywhere(ctx, netip.AddrPortFrom(ip, app.Port), dial)
			},
			// An open connection would hold up an app that waits for its clients when it stops.
			DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: 64 << 10,
		},
	}, nil
}

// dialAnywhere finds an app that listens on loopback only, or on the pod's address only.
func dialAnywhere(ctx context.Context, app netip.AddrPort, dial Dial) (net.Conn, error) {
	for _, ip := range []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()} {
		if conn, err := new(net.Dialer).DialContext(ctx, "tcp", netip.AddrPortFrom(ip, app.Port()).String()); err == nil {
			return conn, nil
		}
	}
	return dial(ctx, app)
}

// ServeHTTP writes the app's metrics first, so that a failure is counted on the page that it spoils.
func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", string(textFormat))
	if h.url != "" {
		if err := h.relayApp(w, r); err != nil {
			h.failures.Inc()
			h.log.Warn("cannot get the app's metrics", "url", h.url, "error", err)
		}
	}
	if err := h.writeOwn(w, expfmt.Format(w.Header().Get("Content-Type"))); err != nil {
		h.log.Warn("cannot serve the proxy's metrics", "error", err)
	}
}

// relayApp also sets the format of the page, which is the one that the app has chosen.
func (h *handler) relayApp(w http.ResponseWriter, r *http.Request) error {
	timeout := appTimeout(r.Header.Get(timeoutHeader))
	ctx, cancel := context.WithTimeout(r.Context(), timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, h.url, nil)
	if err != nil {
		return err
	}
	request.Header.Set("Accept", accept(r.Header.Get("Accept")))
	request.Header.Set("User-Agent", r.UserAgent())
	request.Header.Set(timeoutHeader, strconv.FormatFloat(timeout.Seconds(), 'f', -1, 64))
	response, err := h.transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the app answered %s", response.Status)
	}
	if strings.HasPrefix(response.Header.Get("Content-Type"), expfmt.OpenMetricsType) {
		w.Header().Set("Content-Type", string(openMetricsFormat))
	}
	return copyMetrics(w, response.Body)
}

func (h *handler) writeOwn(w io.Writer, format expfmt.Format) error {
	families, err := h.own.Gather()
	if err != nil {
		return err
	}
	encoder := expfmt.NewEncoder(w, format)
	for _, family := range families {
		if err := encoder.Encode(family); err != nil {
			return err
		}
	}
	if format == openMetricsFormat {
		_, err = expfmt.FinalizeOpenMetrics(w)
	}
	return err
}

// appTimeout leaves a tenth of the scraper's time, so that the proxy's metrics reach it even if the app hangs.
func appTimeout(header string) time.Duration {
	timeout := defaultTimeout
	if seconds, err := strconv.ParseFloat(header, 64); err == nil && seconds > 0 {
		timeout = time.Duration(min(seconds, MaxTimeout.Seconds()) * float64(time.Second))
	}
	return timeout - timeout/10
}

// accept returns what the app is asked for: text, or OpenMetrics if the scraper takes that. Protobuf
// cannot be merged line by line.
func accept(scrapers string) string {
	const text = "text/plain;version=0.0.4"
	if strings.Contains(scrapers, expfmt.OpenMetricsType) {
		return expfmt.OpenMetricsType + ";version=1.0.0," + text + ";q=0.5"
	}
	return text
}
