package diff

import (
	"slices"
	"strings"
	"testing"

	"github.com/clewmesh/clew/internal/meshtest/configtest"
)

func atWaypoint(spec string) string {
	return configtest.Object("AuthorizationPolicy", "guard", configtest.AtAPI+", "+spec)
}

func TestAnEditAtAWaypointIsShownByTheRequestsThatPassIt(t *testing.T) {
	denyPath := func(path string) string {
		return atWaypoint("action: DENY, rules: [{to: [{operation: {paths: [" + path + "]}}]}]")
	}
	allow := func(caller string) string {
		return atWaypoint("rules: [{from: [{source: {serviceAccounts: [" + caller + "]}}]}]")
	}
	for name, c := range map[string]struct {
		old, new string
		want     []string
	}{
		"a path":          {denyPath("/a"), denyPath("/b"), []string{"newlyAllowed GET /a from api: at shop/api, for guard", "newlyRefused GET /b from api: at shop/api, for guard"}},
		"the last policy": {denyPath("/a"), "", []string{"newlyAllowed GET /a from api: at shop/api, for guard"}},
		"a caller":        {allow("api"), allow("web"), []string{"newlyAllowed GET / from web: at shop/api, for guard", "newlyRefused GET / from api: at shop/api, for guard"}},
	} {
		var got []string
		for _, change := range compare(t, configtest.Waypoint("service"), c.old, c.new).Changes {
			got = append(got, brief(change))
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAnEditAtAWaypointThatNoRequestCanShowIsAGap(t *testing.T) {
	from := func(source string) string { return "rules: [{from: [{source: {" + source + "}}]}]" }
	toPods := configtest.Object("AuthorizationPolicy", "pods", configtest.AtWaypoint)
	for _, c := range []struct{ traffic, old, new, want string }{
		{"service", atWaypoint(from("namespaces: [shop]")), atWaypoint(from("namespaces: [shop, billing]")), `no workload here is "billing"`},
		{"service", "", atWaypoint(from("namespaces: [shop]")), "does not name may now be refused"},
		{"workload", "", toPods, "a pod's own address"},
		{"workload", toPods, toPods + "\n---\n" + policy("action: DENY, rules: [{}]"), ""},
		// No workload is the waypoint, but requests do come from it.
		{"service", policy(from("serviceAccounts: [web]")), policy(from("serviceAccounts: [waypoint]")), ""},
	} {
		gaps := compare(t, configtest.Waypoint(c.traffic), c.old, c.new).Gaps
		if c.want == "" && len(gaps) > 0 || c.want != "" && !slices.ContainsFunc(gaps, func(g Gap) bool { return strings.Contains(g.Message, c.want) }) {
			t.Errorf("got %v, want %q", gaps, c.want)
		}
	}
}
