package proxyless

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/clewmesh/clew/internal/local"
	"github.com/clewmesh/clew/internal/meshtest"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
	"github.com/clewmesh/clew/internal/meshtest/grpcapp"
)

func TestStrictGivesMutualTLSAndDenyRefuses(t *testing.T) {
	r := startShop(t, routes(to("v1")), configtest.Pod("bare", `sidecar.istio.io/inject: "false"`))
	bare := func() grpcapp.Result { return r.throughSidecar("shop/bare") }
	r.settles(r.calls(), "shop/v1")
	r.settles(bare, "shop/v1", "shop/v2")
	r.explains("shop/client", false, true, "takes only plain text")

	r.apply(strict)
	r.settles(r.calls(), "shop/v1 for "+identity)
	r.settles(bare, "Unavailable")
	r.explains("shop/client", true, true)
	r.explains("shop/bare", false, false, "takes only mutual TLS")

	deny := func(account string) string {
		return object("AuthorizationPolicy", "deny", "action: DENY, rules: [{from: [{source: {principals: [cluster.local/ns/shop/sa/"+account+"]}}]}]")
	}
	r.apply(strict, deny("client"))
	r.settles(r.calls(), "PermissionDenied")
	r.explains("shop/client", true, false, "rules[0] of AuthorizationPolicy shop/deny refuses it")
	r.apply(strict, deny("other"), subsets("tls: {mode: ISTIO_MUTUAL}"))
	r.settles(r.calls(), "shop/v1 for "+identity)
}

func TestAClientVerifiesTheServersIdentity(t *testing.T) {
	r := startShop(t, routes(to("v1")), strict)
	r.settles(r.calls(), "shop/v1 for "+identity)
	r.apply(subsets("tls: {mode: ISTIO_MUTUAL, subjectAltNames: ['spiffe://cluster.local/ns/shop/sa/v2']}"))
	r.settles(func() grpcapp.Result {
		return r.send("shop/client", grpcapp.Call{Target: target, Method: method, Fresh: true})
	}, "Unavailable")
	r.explains("shop/client", true, false, "but the caller expects")
}

func TestAPolicyThatGRPCCannotJudgeFailsClosed(t *testing.T) {
	r := startShop(t, routes(to("v1")), configtest.MeshConfig("extensionProviders: [{name: authz, envoyExtAuthzGrpc: {service: api.shop.svc.cluster.local, port: 7070}}]"))
	for _, spec := range []string{
		"action: DENY, rules: [{from: [{source: {requestPrincipals: [evil/*]}}]}]",
		"action: ALLOW, rules: [{from: [{source: {notRequestPrincipals: [evil/*]}}]}]",
		"action: ALLOW, rules: [{when: [{key: 'request.headers[grpc-timeout]', notValues: [x]}]}]",
		"action: CUSTOM, provider: {name: authz}, rules: [{}]",
	} {
		r.apply()
		r.settles(r.calls(), "shop/v1")
		r.apply(object("AuthorizationPolicy", "guard", spec))
		r.settles(r.calls(), "PermissionDenied")
		r.explains("shop/client", false, false, "a proxyless gRPC server cannot")
	}
}

func TestASidecarCallsAProxylessServerByItsLabel(t *testing.T) {
	r := startShop(t, routes(to("v1")), configtest.Pod("web", "app: web"))
	web := func() grpcapp.Result { return r.throughSidecar("shop/web") }
	r.settles(web, "shop/v1")
	r.explains("shop/web", false, true)

	r.apply(strict)
	r.settles(web, "Unavailable")
	r.explains("shop/web", false, false)

	// With the label, PERMISSIVE is as STRICT.
	r.apply(proxyless("v1", "app: api, version: v1, security.istio.io/tlsMode: istio"))
	r.settles(web, "shop/v1 for spiffe://cluster.local/ns/shop/sa/web")
	r.settles(r.calls(), "shop/v1 for "+identity)
	r.explains("shop/web", true, true)
}

func TestAProxylessClientCallsASidecar(t *testing.T) {
	r := startShop(t, routes(to("v1")), configtest.Pod("v1", "app: api, version: v1"))
	r.settles(r.calls(), "shop/v1")
	r.explains("shop/client", false, true)

	r.apply(strict)
	r.settles(r.calls(), "shop/v1 for "+identity)
	r.explains("shop/client", true, true)

	r.apply(subsets("tls: {mode: ISTIO_MUTUAL}"))
	r.settles(func() grpcapp.Result {
		return r.send("shop/client", grpcapp.Call{Target: target, Method: method, Fresh: true})
	}, "Unavailable")
	r.explains("shop/client", true, false, "only on a captured port that is STRICT")
}

func TestCertificatesRotate(t *testing.T) {
	r := start(t, local.Options{CertificateLifetime: 6 * time.Second}, shop(routes(to("v1")), strict), "shop/client", "shop/v1")
	var first grpcapp.Result
	if !meshtest.Eventually(func() bool {
		next := r.send("shop/client", grpcapp.Call{Target: target, Method: method, Fresh: true})
		if first.Server == "" {
			first = next
		}
		return next.Code == codes.OK && next.CallerSerial != first.CallerSerial && next.ServerSerial != first.ServerSerial
	}) {
		t.Errorf("the certificates are still those of %+v", first)
	}
}

func TestTheKeyIsThisUsersAloneAndEndsWithItsCommand(t *testing.T) {
	r := start(t, local.Options{}, shop(), "shop/client")
	_, bootstrap := r.app("shop/client")
	folder := filepath.Dir(bootstrap)
	if info, err := os.Stat(folder); err != nil || runtime.GOOS != "windows" && info.Mode().Perm() != 0o700 {
		t.Errorf("the folder is %v, %v", info, err)
	}
	r.base = r.base[1:]
	r.apply()
	if !meshtest.Eventually(func() bool { _, err := os.Stat(folder); return os.IsNotExist(err) }) {
		t.Errorf("%s is still there", folder)
	}
}

func TestASidecarPlaysGRPCsPartForAStandIn(t *testing.T) {
	r := start(t, local.Options{}, shop(strict, routes("rewrite: {uri: /other}, "+to("v2")),
		object("AuthorizationPolicy", "deny", "action: DENY, rules: [{to: [{operation: {paths: ['/admin*']}}]}]")))
	if echo := r.Do("shop/client", "POST", "http://api:7070"+method, nil).Echo(); echo.Workload != "shop/v2" || echo.Path != method {
		t.Errorf("got %+v", echo)
	}
	if reply := r.Do("shop/client", "POST", "http://api:7070/admin.Admin/Stop", nil); reply.Status != 403 {
		t.Errorf("got %+v", reply)
	}
}
