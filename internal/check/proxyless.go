package check

import (
	"slices"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/compile"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/proxyless"
)

// checkProxylessHop is checkHop for a receiver that takes one of plain text and mutual TLS.
func (c *checker) checkProxylessHop(d *planv1.Destination, settings *planv1.ClientTLS, speech decide.Speech, w *config.Workload, in *planv1.InboundPort) {
	takes, what := decide.HTTP, "plain text"
	if proxyless.Mode(in.Mode, w.Spec.Labels) == planv1.InboundPort_STRICT {
		takes, what = decide.MeshTLS, "mutual TLS"
	}
	switch server := placeOf(in.ModeOrigin); {
	case speech == takes || !proxyless.MayBeGRPC(in):
	case settings != nil:
		c.report(placeOf(settings.Origin), problemf(config.TLSMismatch, "port %d of the proxyless %s takes only %s, which callers do not use", in.Number, compile.OwnerID(w), what).
			mendf("use ISTIO_MUTUAL with a PeerAuthentication that is STRICT, or neither").see(place{object: w.Ref}.related("this is proxyless")))
	case slices.ContainsFunc(c.proxies, func(p *proxy) bool { return !p.Spec.IsProxyless() }) && in.ModeOrigin != nil:
		c.report(place{object: w.Ref}, problemf(config.TLSMismatch, "its port %d takes only %s, which sidecars and gateways that call %s do not use: they go by its label", in.Number, what, d.Host).
			mendf("label its pods %s: istio", proxyless.ReadyLabel).see(server.related("the server's mode is set here")))
	}
}

// checkProxylessCallers tells of mutual TLS that a sidecar takes from other sidecars, but not from gRPC.
func (c *checker) checkProxylessCallers(settings *planv1.ClientTLS, w *config.Workload, in *planv1.InboundPort) {
	if settings.GetMode() != planv1.ClientTLS_MESH || in.Mode != planv1.InboundPort_PERMISSIVE || in.Carriage.GetVersion() != planv1.Carriage_HTTP2 ||
		!slices.ContainsFunc(c.proxies, func(p *proxy) bool { return p.Spec.IsProxyless() }) {
		return
	}
	c.report(placeOf(settings.Origin), problemf(config.TLSMismatch, "proxyless callers use mutual TLS, which port %d of %s takes from them only if it is STRICT", in.Number, compile.OwnerID(w)).
		mendf("have a PeerAuthentication set STRICT for it, or remove tls").see(place{object: w.Ref}.related("this is PERMISSIVE")))
}
