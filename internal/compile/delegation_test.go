package compile

import (
	"strings"
	"testing"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
)

func TestADelegateThatMultipliesIsLeftOutAlone(t *testing.T) {
	const times = 200
	rules := func(n int) string {
		return "http: [" + strings.Repeat("{route: [{destination: {host: web}}]},", n) + "]"
	}
	compiler := New()
	check(t, compiler, configtest.Read(t, configtest.App("web"),
		configtest.Object("VirtualService", "web", "hosts: [web], http: ["+strings.Repeat("{delegate: {name: many}},", times)+"{delegate: {name: once}}]"),
		configtest.Object("VirtualService", "many", rules(times)),
		configtest.Object("VirtualService", "once", rules(2000)),
	).Objects)
	findings := compiler.Findings()
	if len(findings) != times {
		t.Fatalf("got %d findings, want one for each of %d rules", len(findings), times)
	}
	for _, finding := range findings {
		if finding.Reason != config.DelegateUnusable || !strings.Contains(finding.Message, "shop/many, copied") {
			t.Fatalf("got %s: %s", finding.Reason, finding.Message)
		}
	}
}
