package telemetry

import (
	"log/slog"
	"strings"
	"testing"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/decide"
)

func TestOnlyAuditsAndDryRunsAreLoggedByDefault(t *testing.T) {
	var out strings.Builder
	log := PolicyLog{slog.New(slog.NewTextHandler(&out, nil))}
	audit := &planv1.Origin{Kind: "AuthorizationPolicy", Namespace: "shop", Name: "watch", Field: "spec.rules[0]"}
	for _, clearance := range []decide.Clearance{{}, {Reason: "Jwt is expired"}, {Audit: audit}} {
		log.Observe(&Record{Hop: &decide.Hop{}, Path: "/a\nb", Clearance: clearance})
	}
	if got := out.String(); strings.Count(got, "\n") != 1 || !strings.Contains(got, "audited by AuthorizationPolicy shop/watch rules[0]") {
		t.Errorf("the log has %q", got)
	}
}
