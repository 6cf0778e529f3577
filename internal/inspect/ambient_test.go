package inspect

import (
	"net/http"
	"strings"
	"testing"

	"github.com/clewmesh/clew/internal/meshtest/configtest"
)

func TestEachPodOfAHeadlessServiceIsJudgedOnAPortThatItDoesNotDeclare(t *testing.T) {
	for _, c := range []struct{ mode, want, step string }{
		{"ALLOW_ANY", "db:90 plain", "no policy binds it"},
		{"REGISTRY_ONLY", "db:90 refused 0", "sets REGISTRY_ONLY"},
	} {
		mesh := New(configtest.Read(t,
			"apiVersion: v1\nkind: Namespace\nmetadata: {name: shop, labels: {istio.io/dataplane-mode: ambient}}",
			configtest.MeshConfig("outboundTrafficPolicy: {mode: "+c.mode+"}"),
			configtest.Pod("web", ""), configtest.Pod("inside", "app: db"), configtest.Pod("outside", "app: db, istio.io/dataplane-mode: none"),
			object("Service", "db", "clusterIP: None, selector: {app: db}, ports: [{name: http, port: 80}]"),
		).Objects)
		if got, steps := ask(t, mesh, "shop/web tcp://db:90"); got != c.want || !strings.Contains(steps, c.step) {
			t.Errorf("%s: got %q, want %q with the step %q:\n%s", c.mode, got, c.want, c.step, steps)
		}
	}
}

func TestAWaypointRefusesAShareThatHasNoWorkloads(t *testing.T) {
	mesh := New(configtest.Read(t,
		configtest.Waypoint("service"), configtest.App("web"), configtest.App("api"),
		object("ServiceEntry", "far", "hosts: [far.example], ports: [{number: 80, name: http, protocol: HTTP}], resolution: DNS"),
		object("AuthorizationPolicy", "nobody", configtest.AtAPI),
		object("VirtualService", "split", "hosts: [api], http: [{route: [{destination: {host: far.example}, weight: 50}, {destination: {host: api, port: {number: 80}}, weight: 50}]}]"),
	).Objects)
	answer, err := mesh.Explain(Question{From: "shop/web", URL: "http://api/"})
	if err != nil || len(answer.Destinations) != 2 {
		t.Fatalf("%+v, %v", answer, err)
	}
	if refused, other := answer.Destinations[0], answer.Destinations[1]; refused.Status != http.StatusForbidden || refused.Reason == "" || other.Reason != "" {
		t.Errorf("got %+v and %+v", refused, other)
	}
}
