//go:build browser

package browser

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/clewmesh/clew/internal/dashboard"
	"github.com/clewmesh/clew/internal/live"
	"github.com/clewmesh/clew/internal/local"
	"github.com/clewmesh/clew/internal/meshtest"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
)

func TestAServiceHasItsWorkloadsRoutesPoliciesFindingsAndTraffic(t *testing.T) {
	_, board := up(t, shop(t, shadowed), local.Options{Traffic: true})
	p := open(t, board, "/services")
	p.see("tbody tr", "reviews", "9080 http", "/s")
	p.click("thead a", "Refused")
	p.see("tbody tr:first-child", "payments", "1 finding")

	p.click("tbody a", "payments")
	p.isAt("/services/" + payments)
	p.see("[aria-label=Findings]", "RuleShadowed", "more.yaml:7")
	p.see("[aria-label=Policies]", "STRICT", "DENY", "principal is cluster.local/ns/shop/sa/reviews")
	p.click("[aria-label=Policies] .rules button", "policy.yaml:16")
	p.see("dialog mark", "principals: [cluster.local/ns/shop/sa/reviews]")
	p.click("dialog [aria-label=Close]", "")

	p.click("[aria-label='Called by'] a", "reviews")
	p.see("[aria-label=Workloads] tr", "reviews-v2", "spiffe://cluster.local/ns/shop/sa/reviews", "/s")
	p.seeOnly("ol.rules > li > div", "beta when header x-beta is yes reviews v2 100%", "canary for all the rest reviews v1 90% reviews v2 10% timeout 2s")
	evaluate[bool](p, "history.back(), true")
	p.seeOnly("h1", "payments")
}

func TestAnAmbientServiceHasThePoliciesOfItsWaypoint(t *testing.T) {
	read := configtest.Read(t, configtest.Waypoint("service"), configtest.App("api"), configtest.App("web"),
		object("AuthorizationPolicy", "front", configtest.AtAPI+", rules: [{from: [{source: {serviceAccounts: [web]}}]}]"))
	p := open(t, serve(t, read, dashboard.Config{}), "/services/api.shop.svc.cluster.local")
	p.see("[aria-label=Workloads] tr", "api", "ambient")
	p.see("[aria-label=Policies]", "ALLOW", "At the waypoint shop/waypoint, for calls from ambient pods.", "service account is shop/web",
		"Any caller that does not come by the waypoint is let in.")
	p.photograph("waypoint")
}

func TestAGatewayOfGatewayAPIsHasItsListenersAndRoutes(t *testing.T) {
	gateway := object("Gateway.gateway.networking.k8s.io", "shop", "gatewayClassName: istio, listeners: [{name: http, port: 80, protocol: HTTP, hostname: new.example}]")
	route := object("HTTPRoute", "new", "parentRefs: [{name: shop}], rules: [{backendRefs: [{name: web, port: 80}]},\n"+
		"  {matches: [{path: {value: /old}}], backendRefs: [{name: web, port: 80, weight: 3}, {name: gone, port: 80}]}]")
	p := open(t, serve(t, shop(t, gateway+"\n---\n"+route), dashboard.Config{}), "/services/shop-istio.shop.svc.cluster.local")
	p.see("[aria-label=Routes]", "Takes HTTP on port 80 for new.example", "HTTPRoute", "The closest match wins", "path is at or below /old", "refused: Service shop/gone is missing")
	p.photograph("gateway-api")
	// Istio's Gateway in the example has the same name.
	p.click("[aria-label=Routes] h3 button", "more.yaml:4")
	p.see("dialog", "gatewayClassName: istio")
}

func TestFindingsAreListedAndFollowTheFiles(t *testing.T) {
	board := serve(t, shop(t), dashboard.Config{})
	p := open(t, board, "/findings")
	p.see(".empty", "Nothing to mend")
	board.Show(shop(t, shadowed, object("DestinationRule", "bad", "subsets: 3")))
	p.see("nav", "Findings 2")
	p.see(".findings li:first-child", "error: InvalidSpec")
	p.click(".segments a", "Warnings")
	p.reload()
	p.seeOnly(".findings .chip", "warning: RuleShadowed")
	p.click(".findings button", "more.yaml:7")
	p.see("dialog mark", "name: never")
}

func TestExplainMarksTheDecidingLinesAndCanBeShared(t *testing.T) {
	board := serve(t, shop(t), dashboard.Config{})
	p := open(t, board, "/explain")
	p.click("label", "From")
	p.press("shop/web\t\thttp://reviews:9080/\r")
	p.see(".verdict", "Forwarded", "90%", "shop/reviews-v1", "mutual TLS")
	p.seeOnly("mark:nth-child(1 of mark)", "- name: canary")

	p.click("summary", "Headers")
	p.click("label", "Headers")
	p.press("x-beta: yes")
	p.click("button", "Explain")
	p.see(".deciding", `"beta" wins`)
	p.click("a.step", "PeerAuthentication")
	p.reload()
	p.seeOnly("mark", "mtls: {mode: STRICT}")
	p.await(`document.querySelector('[name=headers]').value === 'x-beta: yes'`)

	board.Show(shop(t, object("AuthorizationPolicy", "closed", "")))
	p.see(".verdict", "Refused by the receiver with 403")

	p.visit("/explain?from=shop/wbe&url=http://reviews:9080/")
	p.see(".notice.error", `did you mean "shop/web"?`)
}

func TestASecretIsNeverShown(t *testing.T) {
	read := shop(t, `{kind: List, items: [
  {apiVersion: v1, kind: Secret, metadata: {name: key}, stringData: {tls.key: hunter2}},
  {apiVersion: v1, kind: Secret, metadata: {name: key}, stringData: {tls.key: hunter22}},
  {apiVersion: networking.istio.io/v1, kind: VirtualService, metadata: {name: payments}, spec: {hosts: [payments], http: [{directResponse: {status: 410}}]}}]}`)
	p := open(t, serve(t, read, dashboard.Config{}), "/explain?from=shop/web&url=http://payments/")
	p.see("mark", "status: 410")
	p.await(`!document.body.textContent.includes('hunter2')`)
	p.visit("/findings?q=Secret")
	p.click(".findings button", "more.yaml")
	p.see("dialog", "the contents of Secret shop/key are never shown")
	p.await(`!document.body.textContent.includes('hunter2')`)
}

func TestTheTapShowsRealRequestsAndLeadsToTheirExplanation(t *testing.T) {
	mesh, board := up(t, shop(t), local.Options{})
	p := open(t, board, "/tap")
	p.see(".empty", "Waiting for requests")
	p.click("label", "Status")
	p.press("4xx\r")
	p.isAt("/tap?status=4xx")
	p.reload()
	p.see(".heading", "Listening to 5 proxies")
	mesh.Get("shop/web", "http://payments/allowed")
	mesh.Do("shop/reviews-v1", http.MethodPost, "http://payments/charge", map[string]string{"authorization": "Bearer hunter2", "x-tenant": "blue"})
	p.seeOnly("td.request", "POST payments/charge", "POST payments/charge")

	p.click("tbody tr", "AuthorizationPolicy shop/payments")
	p.see(".panel", "403", "x-tenant blue", "authorization")
	p.click(".panel a", "Explain this request")
	p.see(".verdict", "Refused by the receiver with 403")
	p.await(`location.search.includes('method=POST') && location.search.includes('x-tenant') && !/hunter2|authorization/.test(location.search)`)

	p.visit("/tap?status=teapot")
	p.see(".notice.error", "This filter cannot be used", "is not a code")
}

func TestTheTapKeepsTheNewestAndCostsNothingUnseen(t *testing.T) {
	source := new(script)
	awaitTaps := func(want int) {
		t.Helper()
		if !meshtest.Eventually(func() (is bool) { source.set(func() { is = source.taps == want }); return is }) {
			t.Fatalf("there are never %d taps", want)
		}
	}
	for i := range 1000 {
		source.events = append(source.events, live.Event{Method: "GET", Path: fmt.Sprint("/", i), Status: 200, Missed: 2})
	}
	p := open(t, serve(t, shop(t), dashboard.Config{Traffic: source}), "/tap")
	p.see("tbody tr:first-child", "GET /999 ")
	p.see("tbody tr:last-child", "GET /700 ")
	p.see(".notice", "2,000 requests came too fast")
	p.click("button", "Pause")
	awaitTaps(0)
	p.click("button", "Resume")
	awaitTaps(1)
	p.click("nav a", "Graph")
	awaitTaps(0)
}

// flaws is a script that lists text of too little contrast, controls with no name, and a page too wide.
const flaws = `(() => {
	const context = new OffscreenCanvas(1, 1).getContext('2d', { willReadFrequently: true });
	const luminance = (colours) => {
		for (const colour of colours) { context.fillStyle = colour; context.fillRect(0, 0, 1, 1); }
		const [r, g, b] = [...context.getImageData(0, 0, 1, 1).data].map((v) => (v / 255 <= 0.04045 ? v / 255 / 12.92 : ((v / 255 + 0.055) / 1.055) ** 2.4));
		return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
	};
	const backgrounds = (e) => (e ? [...backgrounds(e.parentElement), getComputedStyle(e).backgroundColor] : []);
	const found = [];
	for (const e of [...document.querySelectorAll('body *')].filter((e) => e.checkVisibility() && !e.closest('.unseen'))) {
		const [behind, text] = [luminance(backgrounds(e)), luminance([...backgrounds(e), getComputedStyle(e).color])];
		const hasText = [...e.childNodes].some((node) => node.nodeType === Node.TEXT_NODE && node.data.trim());
		if (hasText && Math.max(behind / text, text / behind) < 4.5) found.push('contrast: ' + e.outerHTML.slice(0, 80));
		if (e.matches('a, button, input, select, textarea') && !(e.ariaLabel || e.labels?.length || e.innerText.trim())) found.push('no name: ' + e.outerHTML.slice(0, 80));
	}
	const main = document.querySelector('main');
	if (main.scrollWidth > main.clientWidth || document.documentElement.scrollWidth > innerWidth) found.push('too wide');
	if (main.querySelectorAll('h1').length !== 1) found.push('not one heading');
	return [...new Set(found)];
})()`

func TestEveryPageIsClearInBothSchemesAndOnAPhone(t *testing.T) {
	_, board := up(t, shop(t, shadowed), local.Options{Traffic: true})
	p := open(t, board, "/")
	for _, page := range []struct{ name, path, selector, text string }{
		{"graph", "/", ".label", "refused"},
		{"panel", "/?node=" + reviews, ".panel", "refused"},
		{"table", "/?view=table", "td.warn", "100%"},
		{"services", "/services", "td.warn", "%"},
		{"service", "/services/" + payments, "td.warn", "100%"},
		{"tap", "/tap", "tbody", "403"},
		{"explain", "/explain?from=shop/reviews-v1&url=http://payments/", "mark", "principals"},
		{"findings", "/findings", ".findings", "RuleShadowed"},
	} {
		p.do(chromedp.EmulateViewport(1440, 860))
		p.visit(page.path)
		p.see(page.selector, page.text)
		for _, look := range []string{"dark", "light", "phone"} {
			if look == "phone" {
				p.do(chromedp.EmulateViewport(390, 844))
			} else {
				p.prefer(look)
			}
			if found := evaluate[[]string](p, flaws); len(found) > 0 {
				t.Errorf("%s, %s: %q", page.name, look, found)
			}
			p.photograph(page.name + "-" + look)
		}
	}
}

func TestTheChosenSchemeOutlastsAReload(t *testing.T) {
	const isDark = `Number(getComputedStyle(document.body).backgroundColor.match(/\d+/)[0]) < 64`
	p := open(t, serve(t, shop(t), dashboard.Config{}), "/")
	p.await("!(" + isDark + ")")
	p.click("[aria-label='Switch to dark']", "")
	p.reload()
	p.await(isDark)
}
