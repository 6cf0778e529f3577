package status

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/clewmesh/clew/internal/compile/gatewayapi"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/config/cluster"
)

func apiEntry(kind config.Kind, stored string, standing *gatewayapi.Standing) entry {
	return entry{Resource: &cluster.Resource{Ref: config.Ref{Kind: kind, Name: "a"}, Generation: 2, Status: json.RawMessage(stored)}, standing: standing}
}

// written returns the status that a draft stores, having checked that the next one finds nothing to do.
func written[S any](t *testing.T, e entry) (status S, worse []condition) {
	t.Helper()
	d, err := draftAPI(e, Survey{}.progress(), time.Unix(100, 0))
	if err != nil || json.Unmarshal(d.status, &status) != nil {
		t.Fatalf("got %s, %v", d.status, err)
	}
	e.Status = d.status
	if again, err := draftAPI(e, Survey{}.progress(), time.Unix(200, 0)); err != nil || again.status != nil || again.worse != nil {
		t.Errorf("it would be written again, as %s, %v", again.status, err)
	}
	return status, d.worse
}

func storedParent(name string, controller gatewayv1.GatewayController, of string) string {
	return fmt.Sprintf(`{"parentRef":{"name":%q},"controllerName":%q,"conditions":[{"type":%q,"status":"True","reason":"Accepted","lastTransitionTime":"2020-01-01T00:00:00Z"}]}`, name, controller, of)
}

func TestARoutesStatusKeepsWhatOtherControllersWrote(t *testing.T) {
	stored := `{"parents":[` + strings.Join([]string{
		storedParent("kept", config.IstioController, "Accepted"), storedParent("theirs", "example.com/other", "Accepted"),
		storedParent("left", config.ClewController, "Accepted"), storedParent("mended", config.IstioController, "PartiallyInvalid"),
	}, ",") + `]}`
	parent := func(name gatewayv1.ObjectName, holds bool, reason config.Reason) gatewayapi.ParentStanding {
		return gatewayapi.ParentStanding{
			Parent: gatewayv1.ParentReference{Name: name}, Controller: config.IstioController, Conditions: []gatewayapi.Condition{{Type: gatewayapi.Accepted, Holds: holds, Reason: reason}},
		}
	}
	status, worse := written[gatewayv1.RouteStatus](t, apiEntry(config.KindHTTPRoute, stored, &gatewayapi.Standing{
		Parents: []gatewayapi.ParentStanding{parent("new", false, config.NoMatchingParent), parent("mended", true, "Accepted"), parent("kept", true, "Accepted")},
	}))
	var got []string
	for _, p := range status.Parents {
		for _, c := range p.Conditions {
			got = append(got, fmt.Sprint(p.ParentRef.Name, " ", c.Type, " ", c.ObservedGeneration, " ", c.LastTransitionTime.UTC().Year()))
		}
	}
	if want := "[kept Accepted 2 2020 theirs Accepted 0 2020 mended Accepted 2 1970 new Accepted 2 1970]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
	if len(worse) != 1 || worse[0].Reason != config.NoMatchingParent {
		t.Errorf("the Events would be %v", worse)
	}

	// Once no parent is Clew's, it clears its own and then leaves the route alone.
	if status, _ = written[gatewayv1.RouteStatus](t, apiEntry(config.KindHTTPRoute, stored, nil)); len(status.Parents) != 1 || status.Parents[0].ParentRef.Name != "theirs" {
		t.Errorf("got %v", status.Parents)
	}
}

func TestWhatIsAnothersIsNeverWritten(t *testing.T) {
	for _, kind := range []config.Kind{config.KindAPIGateway, config.KindGatewayClass, config.KindHTTPRoute, config.KindIngress, config.KindReferenceGrant} {
		if d, err := draftAPI(apiEntry(kind, "null", nil), Survey{}.progress(), time.Now()); d.status != nil || err != nil {
			t.Errorf("%s: got %s, %v", kind, d.status, err)
		}
	}
}

func TestAGatewayLosesItsAddressAndTellsOfItsDeployment(t *testing.T) {
	e := apiEntry(config.KindAPIGateway, `{"addresses":[{"value":"192.0.2.1"}]}`, &gatewayapi.Standing{Conditions: []gatewayapi.Condition{
		{Type: gatewayapi.Accepted, Holds: true, Reason: "Accepted"}, {Type: gatewayapi.Programmed, Reason: Pending},
	}})
	e.deployFault = &DeployFault{BadParameters: true, Message: "no such ConfigMap"}
	status, worse := written[map[string]json.RawMessage](t, e)
	if addresses, named := status["addresses"]; !named || string(addresses) != "null" {
		t.Errorf("a merge patch with the addresses %s clears nothing", addresses)
	}
	if len(worse) != 2 || worse[0].Reason != invalidParameters || worse[1].Reason != noResources || worse[0].Message != "no such ConfigMap" {
		t.Errorf("got %v", worse)
	}
}
