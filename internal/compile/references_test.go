package compile

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
	"github.com/clewmesh/clew/internal/meshtest/meshgen"
	"github.com/clewmesh/clew/internal/virtual"
)

// check compiles YAML as a cluster's control plane would, with nothing assumed.
func check(t *testing.T, c *Compiler, objects config.Set) Output {
	t.Helper()
	c.Replace(objects)
	for ref := range objects {
		c.CheckReferences(ref)
	}
	out, err := c.Commit()
	if err != nil {
		t.Fatal(err)
	}
	return out
}

func TestReferences(t *testing.T) {
	object := configtest.Object
	route := func(more, destination string) string {
		return object("VirtualService", "web", fmt.Sprintf("hosts: [web], %s http: [{route: [{destination: {%s}}]}]", more, destination))
	}
	subsets := func(name string) string {
		return object("DestinationRule", name, "host: web.shop.svc.cluster.local, subsets: [{name: stable}]")
	}
	const (
		edge = "apiVersion: v1\nkind: Pod\nmetadata: {name: edge, namespace: edge, labels: {istio: edge}}\nspec: {containers: [{name: p, args: [proxy, router]}]}"
		at   = "spec.http[0].route[0].destination."
	)
	gateway := object("Gateway", "public", "selector: {istio: edge}, servers: [{port: {number: 80, name: http, protocol: HTTP}, hosts: ['*']}]")
	for name, c := range map[string]struct {
		documents []string
		want      string
	}{
		"all is there":      {[]string{route("", "host: web, subset: stable, port: {number: 80}"), subsets("web")}, ""},
		"no such host":      {[]string{route("", "host: wob")}, "HostNotFound " + at + "host: no Service or ServiceEntry defines wob.shop.svc.cluster.local"},
		"half a name":       {[]string{route("", "host: web.shop")}, "a name with a dot is not expanded"},
		"no such port":      {[]string{route("", "host: web, port: {number: 81}")}, "PortNotFound " + at + "port"},
		"a misspelt subset": {[]string{route("", "host: web, subset: stabel"), subsets("web")}, `the subset "stabel"; did you mean "stable"?`},
		"a hidden host": {
			[]string{route("", "host: db.example"), object("ServiceEntry", "other/db", "hosts: [db.example], exportTo: ['.'], ports: [{number: 80, name: http}]")},
			"db.example is not exported to the namespace shop",
		},
		"a subset from an unrelated namespace":  {[]string{route("", "host: web, subset: stable"), subsets("edge/web")}, "SubsetNotFound " + at + "subset"},
		"a subset from the gateway's namespace": {[]string{route("gateways: [public],", "host: web, subset: stable"), subsets("edge/web"), gateway, edge}, ""},
		"no such gateway":                       {[]string{route("gateways: [mesh, edge/public],", "host: web")}, "GatewayNotFound spec.gateways[1]: Gateway edge/public"},
		"a Gateway that selects only a sidecar": {[]string{gateway, configtest.Pod("edge", "istio: edge")}, "WorkloadNotFound spec.selector"},
		"no such delegate":                      {[]string{object("VirtualService", "web", "hosts: [web], http: [{delegate: {name: team}}]")}, "DelegateUnusable spec.http[0].delegate"},
		"a tcp rule":                            {[]string{object("VirtualService", "web", "hosts: [web], tcp: [{route: [{destination: {host: db}}]}]")}, "HostNotFound spec.tcp[0].route[0]"},
		"no such provider":                      {[]string{object("Telemetry", "a", "accessLogging: [{providers: [{name: file}]}]")}, "ProviderNotFound spec.accessLogging[0].providers[0].name"},
		"a rule for no host":                    {[]string{object("DestinationRule", "db", "host: db")}, "HostNotFound spec.host"},
		"a rule for a wildcard":                 {[]string{object("DestinationRule", "all", "host: '*.local'")}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			compiler := New()
			check(t, compiler, configtest.Read(t, append(c.documents, configtest.App("web"))...).Objects)
			var got []string
			for _, f := range compiler.Findings() {
				got = append(got, fmt.Sprintf("%s %s: %s", f.Reason, f.Field, f.Message))
			}
			if len(got) != min(len(c.want), 1) || !strings.Contains(strings.Join(got, ""), c.want) {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestTheFindingsOfEachCommitAddUpToThoseOfCompilingAfresh(t *testing.T) {
	found := 0
	for seed := range uint64(10) {
		mesh, stepwise, replayed := meshgen.OfAnyKind(seed), New(), map[config.Ref][]config.Finding{}
		for step := range 20 {
			objects, afresh := virtual.New(configtest.Read(t, mesh.YAML()).Objects).Objects, New()
			check(t, afresh, objects)
			maps.Copy(replayed, check(t, stepwise, objects).Findings)
			got := slices.Concat(slices.Collect(maps.Values(replayed))...)
			slices.SortFunc(got, config.CompareFindings)
			if diff := cmp.Diff(fmt.Sprint(afresh.Findings()), fmt.Sprint(got)); diff != "" {
				t.Fatalf("seed %d, after %d steps (-afresh +stepwise):\n%s", seed, step, diff)
			}
			found += len(got)
			mesh.Change()
		}
	}
	if found == 0 {
		t.Error("no mesh had a finding")
	}
}
