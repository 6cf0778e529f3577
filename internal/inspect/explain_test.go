package inspect

import (
	"fmt"
	"strings"
	"testing"

	"github.com/clewmesh/clew/internal/meshtest/configtest"
	"github.com/clewmesh/clew/internal/plan"
)

var object = configtest.Object

// ask takes "FROM URL [name:value]...", and gives the answer in a line: the outcome and its status,
// or each destination with what its receivers make of the request.
func ask(t *testing.T, mesh *Mesh, question string) (summary, steps string) {
	t.Helper()
	words := strings.Fields(question)
	q := Question{From: plan.WorkloadID(words[0]), URL: words[1]}
	for _, header := range words[2:] {
		name, value, _ := strings.Cut(header, ":")
		q.Header.Add(name, strings.ReplaceAll(value, "_", " "))
	}
	answer, err := mesh.Explain(q)
	if err != nil {
		t.Fatal(err)
	}
	for _, step := range answer.Steps {
		steps += step.Text + "\n"
	}
	if answer.Outcome != "forward" {
		return strings.TrimSpace(fmt.Sprint(answer.Outcome, " ", answer.Status, " ", answer.Location)), steps
	}
	var parts []string
	for _, d := range answer.Destinations {
		parts = append(parts, fmt.Sprintf("%s:%d", strings.TrimSuffix(d.Host, ".svc.cluster.local"), d.Port))
		for _, r := range d.Workloads {
			if !r.Allowed {
				parts = append(parts, fmt.Sprint("refused ", r.Status))
			} else if !r.MTLS {
				parts = append(parts, "plain")
			}
		}
	}
	return strings.Join(parts, " "), steps
}

func annotated(document, annotation string) string {
	return strings.Replace(document, "metadata: {", "metadata: {annotations: {"+annotation+"}, ", 1)
}

// Each answer may be followed by "|" and words that its steps must hold.
func TestRulesBeyondTheConformanceCases(t *testing.T) {
	const onAPI, toAPI = "selector: {matchLabels: {app: api}}, ", "route: [{destination: {host: api}}]"
	for name, c := range map[string]struct {
		documents []string
		answers   map[string]string
	}{
		"each negative field of a policy shuts out what it lists": {
			[]string{object("AuthorizationPolicy", "nots", onAPI+"rules: [{from: [{source: {notServiceAccounts: [data/db]}}], to: [{operation: {notHosts: [api.shop], notPorts: ['90']}}]}]")},
			map[string]string{"shop/web http://api/": "api.shop:80", "shop/web http://api.shop/": "api.shop:80 refused 403", "data/db http://api.shop.svc/": "api.shop:80 refused 403", "shop/web http://api:70/": "api.shop:70"},
		},
		"a policy shuts out a port and a trust domain": {
			[]string{
				object("AuthorizationPolicy", "ports", onAPI+"rules: [{from: [{source: {notTrustDomains: [other.example]}}], to: [{operation: {notPorts: ['90']}}]}]"),
				object("AuthorizationPolicy", "data/domains", "rules: [{from: [{source: {notTrustDomains: [cluster.local]}}]}]"),
			},
			map[string]string{"shop/web http://api/": "api.shop:80", "shop/web tcp://api:90": "api.shop:90 refused 0", "shop/web http://db.data/": "db.data:80 refused 403"},
		},
		"the mesh's default keeps a Service to its namespace": {
			[]string{configtest.MeshConfig("defaultServiceExportTo: [.]")},
			map[string]string{"shop/web http://api/": "api.shop:80", "shop/web http://db.data/": "passthrough 0"},
		},
		"the mesh's defaults keep rules to their namespace": {
			[]string{
				configtest.MeshConfig("defaultVirtualServiceExportTo: [.], defaultDestinationRuleExportTo: [.]"),
				object("VirtualService", "api", "hosts: [api], http: [{directResponse: {status: 418}}]"),
				object("DestinationRule", "web", "host: web, trafficPolicy: {tls: {mode: DISABLE}}"),
			},
			map[string]string{"shop/web http://api/": "respond 418", "data/db http://api.shop/": "api.shop:80", "shop/api http://web/": "web.shop:80 plain", "data/db http://web.shop/": "web.shop:80"},
		},
		"an invalid route hurts only itself": {
			[]string{object("VirtualService", "api", "hosts: [api], http: [{directResponse: {status: 418}, timeout: 5}]"), object("VirtualService", "web", "hosts: [web], http: [{directResponse: {status: 418}}]")},
			map[string]string{"shop/web http://api/": "api.shop:80", "shop/api http://web/": "respond 418"},
		},
		"an invalid policy refuses all that it selects": {
			[]string{object("AuthorizationPolicy", "bad", onAPI+"rules: [{from: [{source: {ipBlocks: [everyone]}}]}]")},
			map[string]string{"shop/web http://api/": "api.shop:80 refused 403|fails closed", "shop/web tcp://api:90": "api.shop:90 refused 0", "shop/api http://web/": "web.shop:80"},
		},
		"a policy whose selector cannot be read covers its namespace": {
			[]string{object("AuthorizationPolicy", "bad", "selector: {matchLables: {app: api}}, rules: [{}]")},
			map[string]string{"shop/api http://web/": "web.shop:80 refused 403", "shop/api http://db.data/": "db.data:80"},
		},
		"a misspelt kind of policy is not passed over": {
			[]string{strings.Replace(object("AuthorizationPolicy", "bad", onAPI+"rules: [{}]"), "Authorization", "Authorisation", 1)},
			map[string]string{"shop/web http://api/": "api.shop:80 refused 403"},
		},
		"a policy with a misspelt namespace fails closed where it was meant to": {
			[]string{strings.Replace(object("AuthorizationPolicy", "data/bad", "rules: [{}]"), "namespace", "namspace", 1)},
			map[string]string{"shop/web http://db.data/": "db.data:80 refused 403", "shop/web http://api/": "api.shop:80"},
		},
		"a near miss of a service's name is pointed out": {
			nil, map[string]string{"shop/web http://apj/": `passthrough 0|did you mean "api"?`, "shop/web http://db/": `passthrough 0|did you mean "db.data"?`},
		},
		"an invalid PeerAuthentication is STRICT": {
			[]string{object("PeerAuthentication", "bad", "mtls: {mode: Strict}")},
			map[string]string{"shop/bare http://api/": "api.shop:80 refused 0", "shop/web http://api/": "api.shop:80"},
		},
		"CUSTOM refuses what it matches": {
			[]string{object("AuthorizationPolicy", "ext", onAPI+"action: CUSTOM, provider: {name: opa}, rules: [{to: [{operation: {paths: [/pay]}}]}]")},
			map[string]string{"shop/web http://api/pay": `api.shop:80 refused 403|have no provider "opa"`, "shop/web http://api/": "api.shop:80"},
		},
		"a token is refused, and without one there are no claims": {
			[]string{
				object("RequestAuthentication", "jwt", onAPI+"jwtRules: [{issuer: i, outputClaimToHeaders: [{header: x-sub, claim: sub}]}]"),
				object("AuthorizationPolicy", "need", onAPI+"action: DENY, rules: [{from: [{source: {notRequestPrincipals: ['*']}}], to: [{operation: {paths: [/me]}}]}]"),
				object("AuthorizationPolicy", "data/need", "rules: [{when: [{key: 'request.auth.claims[role]', values: [admin]}]}]"),
			},
			map[string]string{
				"shop/web http://api/": "api.shop:80", "shop/web http://api/me": "api.shop:80 refused 403", "shop/web http://db.data/": "db.data:80 refused 403",
				"shop/web http://api/ authorization:Bearer_x": "api.shop:80 refused 401", "shop/web http://api/?access%5Ftoken=x": "api.shop:80 refused 401",
				"shop/web http://api/ x-sub:forged": "api.shop:80",
			},
		},
		"a key that cannot be judged fails closed": {
			[]string{
				object("AuthorizationPolicy", "allow", onAPI+"rules: [{when: [{key: 'experimental.envoy.filters.a[b]', notValues: [c]}]}]"),
				object("AuthorizationPolicy", "data/deny", "action: DENY, rules: [{when: [{key: 'experimental.envoy.filters.a[b]', values: [c]}]}]"),
			},
			map[string]string{"shop/web http://api/": "api.shop:80 refused 403", "shop/web http://db.data/": "db.data:80 refused 403"},
		},
		"AUDIT and dry runs change nothing, valid or not": {
			[]string{
				object("AuthorizationPolicy", "audit", "action: AUDIT, rules: [{}]"), object("AuthorizationPolicy", "bad", "action: AUDIT, rules: [{form: 1}]"),
				annotated(object("AuthorizationPolicy", "deny", "action: DENY, rules: [{}]"), "istio.io/dry-run: 'true'"),
				annotated(object("AuthorizationPolicy", "none", ""), "istio.io/dry-run: 'true'"),
			},
			map[string]string{"shop/web http://api/": "api.shop:80|change no verdict"},
		},
		"cluster.local stands for the trust domain": {
			[]string{configtest.MeshConfig("trustDomain: corp.example, rootNamespace: data"),
				object("AuthorizationPolicy", "data/all", "rules: [{from: [{source: {principals: [cluster.local/ns/shop/sa/web]}}]}, {from: [{source: {trustDomains: [other]}}]}]")},
			map[string]string{"shop/web http://api/": "api.shop:80", "shop/api http://web/": "web.shop:80 refused 403|corp.example/ns/shop/sa/api is not in principals"},
		},
		"a DestinationRule with a selector is for those callers alone": {
			[]string{object("DestinationRule", "api", "host: api, workloadSelector: {matchLabels: {app: web}}, trafficPolicy: {tls: {mode: DISABLE}}")},
			map[string]string{"shop/web http://api/": "api.shop:80 plain", "shop/api http://api/": "api.shop:80"},
		},
		"an egress listener with a port has that port to itself": {
			[]string{object("Sidecar", "scope", "egress: [{port: {number: 80, name: http, protocol: HTTP}, hosts: [data/*]}, {hosts: ['*/*', ~data/*]}]")},
			map[string]string{
				"shop/web http://db.data/": "db.data:80", "shop/web http://api/": "passthrough 0", "shop/web tcp://api:90": "api.shop:90", "shop/web tcp://db.data:90": "passthrough 0",
			},
		},
		"what hides a service is named": {
			[]string{object("Sidecar", "scope", "egress: [{hosts: [./*]}]"), object("VirtualService", "data/api", "exportTo: [.], hosts: [api.shop.svc.cluster.local], http: [{"+toAPI+"}]")},
			map[string]string{
				"shop/web http://db.data/": "passthrough 0|Sidecar shop/scope does not import Service data/db",
				"shop/web http://api/":     "api.shop:80|VirtualService data/api is not exported to the namespace shop",
			},
		},
		"delegates that loop are left out": {
			[]string{
				object("VirtualService", "api", "hosts: [api], http: [{delegate: {name: api}}, {delegate: {name: loop}}, {directResponse: {status: 418}}]"),
				object("VirtualService", "loop", "http: [{delegate: {name: loop}}]"),
			},
			map[string]string{"shop/web http://api/": "respond 418|http[1] is left out: its delegate VirtualService shop/loop is missing or invalid"},
		},
		"aliases that loop lead nowhere": {
			[]string{object("Service", "a", "type: ExternalName, externalName: b.shop.svc.cluster.local"), object("Service", "b", "type: ExternalName, externalName: a.shop.svc.cluster.local")},
			map[string]string{"shop/web http://a/": "passthrough 0"},
		},
		"a VirtualService in any namespace can take a host over": {
			[]string{object("VirtualService", "data/thief", "hosts: [api.shop.svc.cluster.local], http: [{route: [{destination: {host: db}}]}]")},
			map[string]string{"shop/web http://api/": "db.data:80|VirtualService data/thief routes"},
		},
		"dots in names are literal": {
			[]string{object("AuthorizationPolicy", "dots", "rules: [{from: [{source: {namespaces: ['s.*p']}}]}, {to: [{operation: {paths: ['/v1.0/{*}']}}]}]")},
			map[string]string{"shop/web http://api/v1.0/x": "api.shop:80", "shop/web http://api/v1x0/x": "api.shop:80 refused 403"},
		},
		"a service is also known by its address, and with a final dot": {
			[]string{object("Service", "fixed", "clusterIP: 10.96.0.9, selector: {app: api}, ports: [{name: http, port: 80}]")},
			map[string]string{"shop/web http://10.96.0.9/": "fixed.shop:80", "shop/web http://api.shop.svc.cluster.local./": "api.shop:80"},
		},
		"a redirect can swap a prefix": {
			[]string{object("VirtualService", "api", "hosts: [api], http: [{match: [{uri: {prefix: /old}}], redirect: {prefixRewrite: /new, scheme: https}}]")},
			map[string]string{"shop/web http://api:80/old/x?y": "redirect 301 https://api/new/x?y"},
		},
		"tcp rules choose by subnet": {
			[]string{
				object("ServiceEntry", "far", "hosts: [far.example], addresses: [192.0.2.0/24], ports: [{number: 90, name: tcp, protocol: TCP}]"),
				object("VirtualService", "far", "hosts: [far.example], tcp: [{match: [{destinationSubnets: [192.0.2.8/29]}], "+toAPI+"}]"),
			},
			map[string]string{"shop/web tcp://192.0.2.9:90": "api.shop:90", "shop/web tcp://192.0.2.1:90": "far.example:90", "shop/web tcp://192.0.3.1:90": "passthrough 0"},
		},
		"one team's broken route leaves a shared gateway's other hosts alone": {
			[]string{
				object("Gateway", "door", "selector: {team: edge}, servers: [{port: {number: 8000, name: http, protocol: HTTP}, hosts: ['*']}]"),
				object("VirtualService", "good", "hosts: [good.example], gateways: [door], http: [{route: [{destination: {host: api, port: {number: 80}}}]}]"),
				object("VirtualService", "data/bad", "hosts: [bad.example, good.example], gateways: [shop/door], http: [{match: [null, {uri: {regex: '('}}]}]"),
				object("AuthorizationPolicy", "edge", "selector: {matchLabels: {team: edge}}, action: DENY, rules: [{to: [{operation: {paths: [/admin]}}]}]"),
			},
			map[string]string{"shop/door http://good.example:8000/": "api.shop:80", "shop/door http://bad.example:8000/": "reject 404", "shop/door http://good.example:8000/admin": "reject 403"},
		},
		"a mode that a port does not inherit replaces only the receiver's own": {
			[]string{
				configtest.Pod("old", "app: api, sidecar.istio.io/inject: 'false'"), object("Service", "peers", "clusterIP: None, selector: {app: web}, ports: [{name: http, port: 80}]"),
				object("DestinationRule", "api", "host: api, trafficPolicy: {tls: {mode: ISTIO_MUTUAL}, portLevelSettings: [{port: {number: 80}, connectionPool: {tcp: {}}}]}"),
				object("DestinationRule", "peers", "host: peers, trafficPolicy: {tls: {mode: DISABLE}, portLevelSettings: [{port: {number: 80}, connectionPool: {tcp: {}}}]}"),
			},
			map[string]string{"shop/web http://api/": "api.shop:80 plain", "shop/web tcp://api:90": "api.shop:90 refused 0", "shop/api http://peers/": "peers.shop:80"},
		},
		"a route reaches its own namespace's service that is exported elsewhere": {
			[]string{
				annotated(object("Service", "hid", "selector: {app: api}, ports: [{name: http, port: 80}]"), "networking.istio.io/exportTo: data"),
				object("VirtualService", "web", "hosts: [web], http: [{route: [{destination: {host: hid}}]}]"),
			},
			map[string]string{"shop/api http://web/": "hid.shop:80", "shop/api http://hid/": "passthrough 0"},
		},
		"an egress listener with a port brings no other port of a destination": {
			[]string{
				object("Sidecar", "scope", "egress: [{port: {number: 80, name: http, protocol: HTTP}, hosts: [./*]}]"),
				object("VirtualService", "api", "hosts: [api], http: [{match: [{uri: {exact: /db}}], route: [{destination: {host: db.data.svc.cluster.local}}]}, {route: [{destination: {host: api, port: {number: 70}}}]}]"),
			},
			map[string]string{"shop/web http://api/db": "db.data:80", "shop/web http://api/": "reject 503"},
		},
		"ServiceEntries add up only if they are alike, and a DNS one needs an endpoint": {
			[]string{
				object("ServiceEntry", "a", "hosts: [far.example], resolution: DNS, ports: [{number: 80, name: http, protocol: HTTP}]"),
				object("ServiceEntry", "b", "hosts: [far.example], resolution: DNS, ports: [{number: 81, name: more, protocol: HTTP}]"),
				object("ServiceEntry", "c", "hosts: [far.example], resolution: NONE, ports: [{number: 82, name: other, protocol: HTTP}]"),
				object("ServiceEntry", "none", "hosts: [none.example], resolution: DNS, workloadSelector: {labels: {a: b}}, ports: [{number: 80, name: http, protocol: HTTP}]"),
			},
			map[string]string{"shop/web http://far.example:81/": "far.example:81", "shop/web http://far.example:82/": "reject 503", "shop/web http://none.example/": "reject 503"},
		},
		"an alias goes where its target is seen": {
			[]string{object("Service", "other/db", "type: ExternalName, externalName: db.data.svc.cluster.local"), object("Sidecar", "scope", "egress: [{hosts: [data/*]}]")},
			map[string]string{"shop/web http://db.other/": "db.data:80"},
		},
		"of two routes for one name, the earlier has it": {
			[]string{
				object("Service", "alias", "type: ExternalName, externalName: api.shop.svc.cluster.local, ports: [{name: http, port: 80}]"),
				object("VirtualService", "a", "hosts: [api], http: [{directResponse: {status: 201}}]"),
				object("VirtualService", "b", "hosts: [alias, api.shop, web.shop], http: [{directResponse: {status: 202}}]"),
				object("VirtualService", "c", "hosts: [web], http: [{directResponse: {status: 203}}]"),
			},
			map[string]string{"shop/web http://alias/": "respond 201|VirtualService shop/b is not used", "shop/web http://api.shop/": "respond 201", "shop/web http://web.shop/": "respond 202"},
		},
		"a TLS server with no route leaves its name to a wildcard": {
			[]string{
				object("Gateway", "door", "selector: {team: edge}, servers: [{port: {number: 443, name: a, protocol: TLS}, hosts: [w.example], tls: {mode: SIMPLE, credentialName: c}}, "+
					"{port: {number: 443, name: b, protocol: HTTPS}, hosts: ['*.example'], tls: {mode: SIMPLE, credentialName: c}}]"),
				object("VirtualService", "w", "hosts: [w.example], gateways: [door], http: [{directResponse: {status: 418}}]"),
			},
			map[string]string{"shop/door https://w.example/": "respond 418"},
		},
		"a pod that is an endpoint on two ports is judged on each": {
			[]string{
				object("ServiceEntry", "more", "hosts: [api.shop.svc.cluster.local], ports: [{number: 80, name: http, protocol: HTTP, targetPort: 9999}], "+
					"resolution: STATIC, location: MESH_INTERNAL, workloadSelector: {labels: {app: api}}"),
				object("AuthorizationPolicy", "port", onAPI+"action: DENY, rules: [{to: [{operation: {ports: ['9999']}}]}]"),
			},
			map[string]string{"shop/web http://api/": "api.shop:80 refused 403|as well"},
		},
		"a namespace can opt out": {
			[]string{"kind: Namespace\nmetadata: {name: data, labels: {istio-injection: disabled}}", object("AuthorizationPolicy", "data/none", "")},
			map[string]string{"shop/web http://db.data/": "db.data:80 plain|no policy binds it"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			base := []string{configtest.App("web"), configtest.App("api"), configtest.App("data/db"), configtest.Pod("bare", "sidecar.istio.io/inject: 'false'")}
			mesh := New(configtest.Read(t, append(base, c.documents...)...).Objects)
			for question, want := range c.answers {
				want, step, _ := strings.Cut(want, "|")
				if got, steps := ask(t, mesh, question); got != want || !strings.Contains(steps, step) {
					t.Errorf("%s: got %q, want %q with the step %q:\n%s", question, got, want, step, steps)
				}
			}
		})
	}
}

func FuzzNoQuestionAndNoObjectCrashesAnExplanation(f *testing.F) {
	f.Add("http://api:80/a?b#c", "VirtualService", "hosts: [api], http: [{rewrite: {uri: /x}, route: [{destination: {host: web}}]}]")
	f.Add("tls://[::1]:443", "ServiceEntry", "hosts: [a.b], addresses: ['::/0'], ports: [{number: 443, name: a, protocol: TLS}]")
	f.Add("tcp://api:90", "AuthorizationPolicy", "rules: [{to: [{operation: {ports: ['90']}}]}]")
	f.Add("http://api/", "Sidecar", "egress: [{port: {number: 80}, hosts: [./*]}]")
	f.Add("http://api/", "Gateway", "servers: [{port: {number: 80, name: a, protocol: TLS}, hosts: ['*'], tls: {}}]")
	f.Fuzz(func(t *testing.T, url, kind, spec string) {
		read, err := configtest.TryRead(configtest.App("web"), configtest.App("api"), object(kind, "it", spec))
		if err != nil {
			return
		}
		mesh := New(read.Objects)
		for _, w := range mesh.cluster.Pods() {
			answer, err := mesh.Explain(Question{From: plan.NewWorkloadID(w.Namespace, w.Name), URL: url})
			if err == nil && len(answer.Steps) == 0 {
				t.Errorf("%s is not explained", answer.Outcome)
			}
		}
	})
}
