// Package probe runs an app's probes for the kubelet, which has no certificate and so cannot get past
// the sidecar. Anyone may ask for a probe, so the asker decides nothing of what is sent to the app, and
// learns nothing but a status.
package probe

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"regexp"
	"time"

	"github.com/clewmesh/clew/internal/bootstrap"
)

// Dial connects to the app, past the sidecar.
type Dial func(ctx context.Context, address netip.AddrPort) (net.Conn, error)

// check runs a probe once, and returns the status that the kubelet is to get.
type check func(ctx context.Context, userAgent string) (status int, err error)

type handler struct {
	check check
	// timeout is 0 for a lifecycle hook.
	timeout time.Duration
	log     *slog.Logger
}

// New returns a handler that runs a probe of the app at ip for each request.
func New(spec bootstrap.Probe, ip netip.Addr, dial Dial, log *slog.Logger) (http.Handler, error) {
	if spec.Port == bootstrap.StatusPort {
		return nil, errors.New("its port is the proxy's own, so it could ask for itself without end")
	}
	h, app := handler{timeout: time.Duration(spec.Timeout), log: log}, netip.AddrPortFrom(ip, spec.Port)
	switch spec.Kind {
	case bootstrap.HTTPProbe, bootstrap.HTTPSProbe:
		h.check = checkHTTP(spec, app, dial)
	case bootstrap.TCPProbe:
		h.check = checkTCP(app, dial)
	case bootstrap.GRPCProbe:
		h.check = checkGRPC(spec.Service, app, dial)
	default:
		return nil, fmt.Errorf("its kind is %q, not http, https, tcp or grpc", spec.Kind)
	}
	return h, nil
}

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// The probe's own timeout rules, however long it is.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Time{}) // fails only where there is none
	ctx := r.Context()
	if h.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, h.timeout)
		defer cancel()
	}
	status, err := h.check(ctx, userAgent(r))
	if err != nil {
		h.log.Warn("a probe of the app failed", "error", err)
		if status = http.StatusInternalServerError; h.timeout == 0 {
			// To the kubelet, a hook that gets any status has worked.
			panic(http.ErrAbortHandler)
		}
	}
	w.WriteHeader(status)
}

var kubeletAgent = regexp.MustCompile(`^kube-(probe|lifecycle)/[0-9]{1,4}\.[0-9]{1,4}\+?$`)

// userAgent returns the kubelet's, of which only the kubelet knows the version.
func userAgent(r *http.Request) string {
	if agent := r.UserAgent(); kubeletAgent.MatchString(agent) {
		return agent
	}
	return "kube-probe/"
}

func checkTCP(app netip.AddrPort, dial Dial) check {
	return func(ctx context.Context, _ string) (int, error) {
		conn, err := dial(ctx, app)
		if err != nil {
			return 0, err
		}
		conn.Close()
		return http.StatusOK, nil
	}
}
