package gatewayapi_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/clewmesh/clew/internal/compile"
	"github.com/clewmesh/clew/internal/compile/gatewayapi"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
	"github.com/clewmesh/clew/internal/virtual"
)

var object = configtest.Object

func gateway(listeners string, more ...string) string {
	return object(string(config.KindAPIGateway), "edge", "gatewayClassName: clew, "+strings.Join(append(more, "listeners: ["+listeners+"]"), ", "))
}

const plain = "{name: http, port: 80, protocol: HTTP}"

// standings compiles documents beside the app web, with each Gateway deployed and ready.
func standings(t *testing.T, documents ...string) map[config.Ref]*gatewayapi.Standing {
	t.Helper()
	objects := virtual.New(configtest.Read(t, append(documents, configtest.App("web"), configtest.App("other/db"))...).Objects).Objects
	c := compile.New()
	c.Replace(objects)
	for ref := range objects {
		c.CheckReferences(ref)
	}
	out, err := c.Commit()
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range c.Findings() {
		if f.Reason == config.InvalidSpec {
			t.Fatal(f)
		}
	}
	return out.Standings
}

// summary lists all that is out of the ordinary, as "Kind/name[part] Type=Reason", and who has routes.
func summary(all map[config.Ref]*gatewayapi.Standing) string {
	var lines []string
	for ref, s := range all {
		if s == nil {
			continue
		}
		name := string(ref.Kind.Written()) + "/" + ref.Name
		tell := func(part string, conditions []gatewayapi.Condition) {
			for _, c := range conditions {
				if string(c.Reason) != string(c.Type) && c.Reason != "NoConflicts" || c.Type == gatewayapi.Accepted && !c.Holds {
					lines = append(lines, fmt.Sprintf("%s%s %s%s=%s", name, part, map[bool]string{false: "!"}[c.Holds], c.Type, c.Reason))
				}
			}
		}
		tell("", s.Conditions)
		for _, l := range s.Listeners {
			if tell("["+string(l.Name)+"]", l.Conditions); l.Routes > 0 {
				lines = append(lines, fmt.Sprintf("%s[%s] routes=%d", name, l.Name, l.Routes))
			}
		}
		for _, p := range s.Parents {
			tell("["+string(p.Parent.Name)+"]", p.Conditions)
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, "; ")
}

type standingCase struct {
	documents []string
	want      string
}

func wantStandings(t *testing.T, cases map[string]standingCase) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			want := strings.Split(c.want, "; ")
			slices.Sort(want)
			if got := summary(standings(t, c.documents...)); got != strings.Join(want, "; ") {
				t.Errorf("got  %s\nwant %s", got, strings.Join(want, "; "))
			}
		})
	}
}

func TestWhichListenersARouteAttachesTo(t *testing.T) {
	route := func(name, parent, more string) string {
		return object("HTTPRoute", name, "parentRefs: [{name: edge, namespace: shop"+parent+"}], "+more+" rules: [{}]")
	}
	named := gateway(plain + ", {name: named, port: 81, protocol: HTTP, hostname: '*.example.com'}")
	from := func(namespaces string) string {
		return gateway("{name: http, port: 80, protocol: HTTP, allowedRoutes: {namespaces: {" + namespaces + "}}}")
	}
	const (
		team       = "apiVersion: v1\nkind: Namespace\nmetadata: {name: other, labels: {team: a}}"
		attached   = "Gateway/edge[http] routes=1"
		notAllowed = "HTTPRoute/r[edge] !Accepted=NotAllowedByListeners"
		noParent   = "HTTPRoute/r[edge] !Accepted=NoMatchingParent"
	)
	wantStandings(t, map[string]standingCase{
		"all that fit":               {[]string{named, route("r", "", "")}, attached + "; Gateway/edge[named] routes=1"},
		"by name":                    {[]string{named, route("r", ", sectionName: http", "")}, attached},
		"by port":                    {[]string{named, route("r", ", port: 80", "")}, attached},
		"a name with another's port": {[]string{named, route("r", ", sectionName: http, port: 81", "")}, noParent},
		"a wildcard needs a label":   {[]string{named, route("r", ", port: 81", "hostnames: [example.com],")}, "HTTPRoute/r[edge] !Accepted=NoMatchingListenerHostname"},
		"a wider wildcard":           {[]string{named, route("r", ", port: 81", "hostnames: ['*.com'],")}, "Gateway/edge[named] routes=1"},
		"another namespace":          {[]string{gateway(plain), route("other/r", "", "")}, notAllowed},
		"any namespace":              {[]string{from("from: All"), route("other/r", "", "")}, attached},
		"a selected namespace":       {[]string{from("from: Selector, selector: {matchLabels: {team: a}}"), team, route("other/r", "", "")}, attached},
		"one that is not selected":   {[]string{from("from: Selector, selector: {matchLabels: {team: b}}"), team, route("other/r", "", "")}, notAllowed},
		"a namespace by its name":    {[]string{from("from: Selector, selector: {matchLabels: {kubernetes.io/metadata.name: other}}"), route("other/r", "", "")}, attached},
		"another protocol":           {[]string{gateway("{name: tcp, port: 80, protocol: TCP}"), route("r", "", "")}, notAllowed},
		"another controller's":       {[]string{object("GatewayClass", "clew", "controllerName: example.com/other"), gateway(plain), route("r", ", port: 1", "")}, ""},
		"a Service's port":           {[]string{object("HTTPRoute", "r", "parentRefs: [{group: '', kind: Service, name: web, port: 80}]")}, ""},
		"a port that it lacks":       {[]string{object("HTTPRoute", "r", "parentRefs: [{group: '', kind: Service, name: web, port: 8080}]")}, "HTTPRoute/r[web] !Accepted=NoMatchingParent"},
	})
}

func TestWhatARouteMayName(t *testing.T) {
	route := func(rules string) string {
		return object("HTTPRoute", "r", "parentRefs: [{name: edge}], rules: ["+rules+"]")
	}
	grant := func(kind, to string) string {
		return object("ReferenceGrant", "other/g", "from: [{group: gateway.networking.k8s.io, kind: "+kind+", namespace: shop}], to: [{group: '', "+to+"}]")
	}
	const (
		foreign, own = "{backendRefs: [{name: db, namespace: other, port: 80}]}", "{backendRefs: [{name: web, port: 80}]}"
		badRegex     = "{matches: [{path: {type: RegularExpression, value: '(?<=a)'}}]}"
	)
	cases := map[string]standingCase{
		"no grant":                   {[]string{route(foreign)}, "!ResolvedRefs=RefNotPermitted"},
		"a grant":                    {[]string{route(foreign), grant("HTTPRoute", "kind: Service")}, ""},
		"a grant by name":            {[]string{route(foreign), grant("HTTPRoute", "kind: Service, name: db")}, ""},
		"a grant of another name":    {[]string{route(foreign), grant("HTTPRoute", "kind: Service, name: web")}, "!ResolvedRefs=RefNotPermitted"},
		"a grant to another kind":    {[]string{route(foreign), grant("GRPCRoute", "kind: Service")}, "!ResolvedRefs=RefNotPermitted"},
		"a grant of another kind":    {[]string{route(foreign), grant("HTTPRoute", "kind: Secret")}, "!ResolvedRefs=RefNotPermitted"},
		"no word of what is missing": {[]string{route("{backendRefs: [{name: gone, namespace: other, port: 80}]}")}, "!ResolvedRefs=RefNotPermitted"},
		"a mirror with no grant":     {[]string{route("{filters: [{type: RequestMirror, requestMirror: {backendRef: {name: db, namespace: other, port: 80}}}]}")}, "!ResolvedRefs=RefNotPermitted"},
		"no such Service":            {[]string{route("{backendRefs: [{name: gone, port: 80}]}")}, "!ResolvedRefs=BackendNotFound"},
		"no such port":               {[]string{route("{backendRefs: [{name: web, port: 8080}]}")}, "!ResolvedRefs=BackendNotFound"},
		"a Service of another group": {[]string{route("{backendRefs: [{group: example.com, kind: Service, name: web, port: 80}]}")}, "!ResolvedRefs=InvalidKind"},
		"an unknown filter":          {[]string{route("{filters: [{type: ExtensionRef, extensionRef: {group: example.com, kind: Login, name: a}}]}")}, "!ResolvedRefs=InvalidKind"},
		"one bad rule":               {[]string{route(own + ", " + badRegex)}, "PartiallyInvalid=UnsupportedValue"},
		"only bad rules":             {[]string{route(badRegex)}, "!Accepted=UnsupportedValue"},
		"a ServiceEntry's host": {[]string{
			route("{backendRefs: [{group: networking.istio.io, kind: Hostname, name: db.example, port: 80}]}"),
			object("ServiceEntry", "db", "hosts: [db.example], resolution: DNS, ports: [{number: 80, name: http, protocol: HTTP}]"),
		}, ""},
	}
	for name, c := range cases {
		want := "Gateway/edge[http] routes=1"
		if c.want != "" {
			want += "; HTTPRoute/r[edge] " + c.want
		}
		cases[name] = standingCase{append(c.documents, gateway(plain)), want}
	}
	cases["no grant in the mesh"] = standingCase{[]string{object("HTTPRoute", "r", "parentRefs: [{group: '', kind: Service, name: web}], rules: ["+foreign+"]")}, ""}
	wantStandings(t, cases)
}

func TestABadListenerHurtsOnlyItself(t *testing.T) {
	conflicted := func(listener, reason string) string {
		return fmt.Sprintf("%[1]s !Accepted=%[2]s; %[1]s Conflicted=%[2]s; %[1]s !Programmed=%[2]s", listener, reason)
	}
	set := func(name, listeners string) string {
		return object("ListenerSet", name, "parentRef: {name: edge, namespace: shop}, listeners: ["+listeners+"]")
	}
	const (
		partly     = "Gateway/edge Accepted=ListenersNotValid; "
		unresolved = "Gateway/edge !ResolvedRefs=ListenersNotResolved; "
		open       = "allowedListeners: {namespaces: {from: Same}}"
		useless    = "ListenerSet/b !Accepted=ListenersNotValid; ListenerSet/b !Programmed=ListenersNotValid; "
		named      = "{name: named, port: 80, protocol: HTTP, hostname: a.example}"
	)
	wantStandings(t, map[string]standingCase{
		"UDP":              {[]string{gateway(plain + ", {name: b, port: 53, protocol: UDP}")}, partly + "Gateway/edge[b] !Accepted=UnsupportedProtocol; Gateway/edge[b] !Programmed=Invalid"},
		"the proxy's port": {[]string{gateway(plain + ", {name: b, port: 15021, protocol: HTTP}")}, partly + "Gateway/edge[b] !Accepted=PortUnavailable; Gateway/edge[b] !Programmed=Invalid"},
		"none is left": {
			[]string{gateway("{name: b, port: 53, protocol: UDP}")},
			"Gateway/edge !Accepted=ListenersNotValid; Gateway/edge !Programmed=Invalid; Gateway/edge[b] !Accepted=UnsupportedProtocol; Gateway/edge[b] !Programmed=Invalid",
		},
		"two protocols, and neither wins": {
			[]string{gateway(plain + ", {name: a, port: 81, protocol: HTTP}, {name: b, port: 81, protocol: TCP}")},
			partly + conflicted("Gateway/edge[a]", "ProtocolConflict") + "; " + conflicted("Gateway/edge[b]", "ProtocolConflict"),
		},
		"a kind that does not fit": {
			[]string{gateway("{name: http, port: 80, protocol: HTTP, allowedRoutes: {kinds: [{kind: TCPRoute}]}}")},
			unresolved + "Gateway/edge[http] !ResolvedRefs=InvalidRouteKinds",
		},
		"no Secret": {
			[]string{gateway(plain + ", {name: b, port: 443, protocol: HTTPS, tls: {certificateRefs: [{name: gone}]}}")},
			unresolved + "Gateway/edge[b] !ResolvedRefs=InvalidCertificateRef; Gateway/edge[b] !Programmed=Invalid",
		},
		"another namespace's Secret": {
			[]string{gateway(plain + ", {name: b, port: 443, protocol: HTTPS, tls: {certificateRefs: [{name: a, namespace: other}]}}")},
			unresolved + "Gateway/edge[b] !ResolvedRefs=RefNotPermitted; Gateway/edge[b] !Programmed=Invalid",
		},
		"a set that is allowed":      {[]string{gateway(plain, open), set("b", named)}, ""},
		"a set that is not":          {[]string{gateway(plain, open), set("other/b", named)}, "ListenerSet/b !Accepted=NotAllowed; ListenerSet/b !Programmed=NotAllowed"},
		"no set unless it says so":   {[]string{gateway(plain), set("b", named)}, "ListenerSet/b !Accepted=NotAllowed; ListenerSet/b !Programmed=NotAllowed"},
		"the Gateway wins over sets": {[]string{gateway(plain, open), set("b", "{name: x, port: 80, protocol: TCP}")}, useless + conflicted("ListenerSet/b[x]", "ProtocolConflict")},
		"a listener that has lost is in no other's way": {
			[]string{gateway(plain, open), set("b", named+", {name: x, port: 80, protocol: TCP}")},
			"ListenerSet/b Accepted=ListenersNotValid; " + conflicted("ListenerSet/b[x]", "ProtocolConflict"),
		},
		"the first set wins": {[]string{gateway(plain, open), set("b", named), set("a", named)}, useless + conflicted("ListenerSet/b[named]", "HostnameConflict")},
	})
}

func TestAGatewayProgramsOnlyTheServicesOfItsNamespace(t *testing.T) {
	const pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: own, labels: {app: own}}\nspec: {containers: [{name: p, args: [proxy, router]}]}\n---\n" +
		"apiVersion: v1\nkind: Service\nmetadata: {name: own}\nspec: {selector: {app: own}, ports: [{port: 80}]}"
	at := func(addresses string) []string { return []string{gateway(plain, "addresses: ["+addresses+"]"), pod} }
	const unusable = "Gateway/edge !Programmed=AddressNotUsable; Gateway/edge[http] !Programmed=Pending"
	wantStandings(t, map[string]standingCase{
		"a full name":         {at("{type: Hostname, value: own.shop.svc.cluster.local}"), ""},
		"a short name":        {at("{type: Hostname, value: own}"), ""},
		"another namespace's": {at("{type: Hostname, value: db.other.svc.cluster.local}"), unusable},
		"no such Service":     {at("{type: Hostname, value: gone}"), unusable},
		"not a gateway's":     {at("{type: Hostname, value: web}"), "Gateway/edge !Programmed=Pending; Gateway/edge[http] !Programmed=Pending"},
		"two IP addresses":    {at("{value: 192.0.2.1}, {value: 192.0.2.2}"), unusable},
		"an unknown type": {
			at("{type: example.com/own, value: a}"),
			"Gateway/edge !Accepted=UnsupportedAddress; Gateway/edge !Programmed=Invalid; Gateway/edge[http] !Programmed=Pending",
		},
	})
}

func TestTheOldestBackendTLSPolicyHasATarget(t *testing.T) {
	policy := func(name, target, authorities string) string {
		return object("BackendTLSPolicy", name, "targetRefs: [{group: '', kind: Service, "+target+"}], validation: {hostname: web.example, "+cmp.Or(authorities, "wellKnownCACertificates: System")+"}")
	}
	routed := gateway(plain) + "\n---\n" + object("HTTPRoute", "r", "parentRefs: [{name: edge}], rules: [{backendRefs: [{name: web, port: 443}]}]")
	wantStandings(t, map[string]standingCase{
		"two for a Service":    {[]string{policy("a", "name: web", ""), policy("b", "name: web", "")}, "BackendTLSPolicy/b[web] !Accepted=Conflicted"},
		"one for a port of it": {[]string{policy("a", "name: web", ""), policy("b", "name: web, sectionName: tls", "")}, ""},
		"no such port":         {[]string{policy("a", "name: web, sectionName: gone", "")}, "BackendTLSPolicy/a[web] !Accepted=TargetNotFound"},
		"no authority, as its Gateway sees it": {
			[]string{policy("a", "name: web", "caCertificateRefs: [{group: '', kind: ConfigMap, name: gone}]"), routed},
			"BackendTLSPolicy/a[edge] !Accepted=NoValidCACertificate; BackendTLSPolicy/a[edge] !ResolvedRefs=InvalidCACertificateRef; Gateway/edge[http] routes=1",
		},
	})
}
