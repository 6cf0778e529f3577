package validate_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/config/validate"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
)

func only(t *testing.T, kind, spec string) config.Object {
	t.Helper()
	return slices.Collect(maps.Values(configtest.Read(t, configtest.Object(kind, "it", spec)).Objects))[0]
}

func fields(flaws []config.Flaw) string {
	var paths []string
	for _, flaw := range flaws {
		paths = append(paths, flaw.Field.InSpec())
	}
	slices.Sort(paths)
	return strings.Join(paths, " ")
}

func TestEachFlawHasASoundTwin(t *testing.T) {
	const to = "route: [{destination: {host: a}}]"
	rule := func(text string) string { return "hosts: [a], http: [{" + text + "}]" }
	for _, c := range []struct{ kind, spec, sound, flawed, field string }{
		{"VirtualService", "hosts: ['*'], gateways: [%s], http: [{" + to + "}]", "door", "mesh", "hosts[0]"},
		{"VirtualService", "hosts: [%s], http: [{" + to + "}]", "'*-a.b'", "a.*.b", "hosts[0]"},
		{"VirtualService", "exportTo: [%s], " + rule(to), "., b", "'*', b", "exportTo[0]"},
		{"VirtualService", rule("match: [{uri: {regex: '%s'}}], " + to), "(a)", "(a", "http[0].match[0].uri.regex"},
		{"VirtualService", rule("match: [{uri: {regex: '%s'}}], " + to), strings.Repeat("a", 1024), strings.Repeat("a", 1025), "http[0].match[0].uri.regex"},
		{"VirtualService", rule("match: [{uri: {regex: '%[1]s'}}, {uri: {regex: '%[1]s'}}], " + to), "a{1000}", "(" + strings.Repeat("a", 300) + "){1000}", "http[0].match[1].uri.regex"},
		{"VirtualService", rule("match: [{%s: {x: {regex: '*'}}}], " + to), "withoutHeaders", "headers", "http[0].match[0].headers.x.regex"},
		{"VirtualService", rule("timeout: %s, " + to), "1ms", "0s", "http[0].timeout"},
		{"VirtualService", rule("route: [{destination: {host: a}, weight: %s}, {destination: {host: b}}]"), "1", "0", "http[0].route"},
		{"VirtualService", rule("route: [{%s}]"), "destination: {host: a}", "weight: 1", "http[0].route[0].destination"},
		{"VirtualService", rule("redirect: {uri: /}, %s"), "name: x", to, "http[0]"},
		{"VirtualService", rule(`headers: {request: {set: {x: "%s"}}}, ` + to), "a", `a\nb: c`, "http[0].headers.request.set.x"},
		{"VirtualService", rule("directResponse: {status: %s}"), "200", "101", "http[0].directResponse.status"},
		{"VirtualService", "hosts: [a], tls: [{match: [{%s}], " + to + "}]", "sniHosts: [a]", "port: 1", "tls[0].match[0].sniHosts"},
		{"VirtualService", "hosts: [a], tcp: [{match: [{destinationSubnets: [%s]}], " + to + "}]", "10.0.0.0/8", "10.0.0.0/33", "tcp[0].match[0].destinationSubnets[0]"},
		{"DestinationRule", "host: a, subsets: [{name: %s}]", "v1", "v1.0", "subsets[0].name"},
		{"Gateway", "servers: [{hosts: [a.b], port: {number: 1, name: p, protocol: %s}}]", "HTTP", "HTTPS", "servers[0].tls"},
		{"Gateway", "servers: [{hosts: [a.b], port: {number: %s, name: p, protocol: TCP}}]", "65535", "65536", "servers[0].port.number"},
		{"Sidecar", "egress: [{hosts: [%s]}]", "./a.b", "a.b", "egress[0].hosts[0]"},
		{"ServiceEntry", "hosts: [a], resolution: %s, endpoints: [{address: b.c}]", "DNS", "STATIC", "endpoints[0].address"},
		{"PeerAuthentication", "%s, portLevelMtls: {80: {mode: STRICT}}", "selector: {matchLabels: {a: b}}", "mtls: {}", "portLevelMtls"},
		{"AuthorizationPolicy", "action: %s", "ALLOW", "DENY", "rules"},
		{"AuthorizationPolicy", "rules: [{from: [{source: {%s}}]}]", "namespaces: [a]", "namespaces: []", "rules[0].from[0]"},
		{"AuthorizationPolicy", "rules: [{from: [{source: {notIpBlocks: [%s]}}]}]", "10.0.0.1", "10.0.0", "rules[0].from[0].source.notIpBlocks[0]"},
		{"AuthorizationPolicy", "rules: [{to: [{operation: {paths: ['%s']}}]}]", "/{*}/{**}", "/{**}/{*}", "rules[0].to[0].operation.paths[0]"},
		{"AuthorizationPolicy", "rules: [{when: [{key: %s, values: [a]}]}]", "source.namespace", "source.namespaces", "rules[0].when[0].key"},
	} {
		if flaws := validate.Flaws(only(t, c.kind, fmt.Sprintf(c.spec, c.sound))); len(flaws) > 0 {
			t.Errorf("%s with %.30s: %v", c.spec, c.sound, flaws)
		}
		if got := fields(validate.Flaws(only(t, c.kind, fmt.Sprintf(c.spec, c.flawed)))); got != c.field {
			t.Errorf("%s with %.30s: flaws in %q, want %q", c.spec, c.flawed, got, c.field)
		}
	}
}

func TestWhatClewDoesNotActOnIsNamed(t *testing.T) {
	for _, c := range []struct{ kind, spec, want string }{
		{"VirtualService", "http: [{headers: {request: {set: {a: '100%%', b: '%UPSTREAM_HOST%', c: '%REQ(x)%'}}}}]", "http[0].headers.request.set.b"},
		{"VirtualService", "http: [{headers: {request: {set: {host: '%REQ(x)%'}}}}]", "http[0].headers.request.set.host"},
		{"VirtualService", "http: [{headers: {request: {add: {Connection: close}}}}]", "http[0].headers.request.add.Connection"},
		{"VirtualService", "http: [{headers: {response: {remove: [a, content-length]}}}]", "http[0].headers.response.remove[1]"},
		{"DestinationRule", "trafficPolicy: {tls: {credentialName: 'configmap://a'}}, subsets: [{trafficPolicy: {tls: {mode: SIMPLE}}}]", "trafficPolicy.tls"},
		{"AuthorizationPolicy", "rules: [{when: [{key: 'experimental.envoy.filters.a[b]', values: [b]}, {key: source.ip, values: [1.1.1.1]}]}]", "rules[0].when[0].key"},
		{"GRPCRoute", "rules: [{filters: [{type: RequestHeaderModifier, requestHeaderModifier: {set: [{name: a, value: b}, {name: Connection, value: close}], remove: [host]}}]}]",
			"rules[0].filters[0].requestHeaderModifier.remove[0] rules[0].filters[0].requestHeaderModifier.set[1]"},
		{"EnvoyFilter", "priority: 1", ""},
	} {
		if flaws := validate.Unsupported(only(t, c.kind, c.spec)); fields(flaws) != c.want || len(flaws) == 0 {
			t.Errorf("%s: got %v, want %q", c.spec, flaws, c.want)
		}
	}
}
