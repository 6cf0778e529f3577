package validate_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/config/validate"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
)

func TestEachRuleRefusesACaseAndTakesItsTwin(t *testing.T) {
	for _, file := range []string{"rules.txt", "gatewayapi.txt"} {
		t.Run(file, func(t *testing.T) { tryTwins(t, "testdata/"+file) })
	}
}

func tryTwins(t *testing.T, file string) {
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	twins := regexp.MustCompile(`«(.*?)¦(.*?)»`)
	var kind, frame, prefix string
	for i, line := range strings.Split(string(text), "\n") {
		if heading, ok := strings.CutPrefix(line, "= "); ok {
			parts := strings.SplitN(heading, " ", 3)
			kind, prefix, frame = parts[0], strings.TrimPrefix(parts[1], "spec"), parts[2]
		} else if field, twin, ok := strings.Cut(line, "  "); ok && line[0] != '#' {
			spec := strings.Replace(frame, "…", twin, 1)
			if flaws := validate.Flaws(only(t, kind, twins.ReplaceAllString(spec, "$1"))); len(flaws) > 0 {
				t.Errorf("line %d: the sound twin has %v", i+1, flaws)
			}
			want := strings.TrimSuffix("spec"+prefix+"."+field, "..")
			if flaws := validate.Flaws(only(t, kind, twins.ReplaceAllString(spec, "$2"))); len(flaws) != 1 || string(flaws[0].Field) != want {
				t.Errorf("line %d: got %v, want one flaw at %s", i+1, flaws, want)
			}
		}
	}
}

func TestAFlawNamesItsCause(t *testing.T) {
	route := func(rule string) string {
		return configtest.Object("VirtualService", "a", "hosts: [a], http: [{"+rule+"}]")
	}
	with := func(metadata, kind, spec string) string {
		return strings.Replace(configtest.Object(kind, "a", spec), "name: a", "name: a, "+metadata, 1)
	}
	for want, document := range map[string]string{
		`unknown field; did you mean "timeout"?`:       route("timeuot: 5s"),
		`unknown field; did you mean "corsPolicy"?`:    route("cors_policy: {}"),
		"it belongs one level further out":             route("route: [{destination: {host: a, weight: 1}}]"),
		"it belongs under retries":                     route("attempts: 1"),
		"not the number 1; put it in quotes":           route("name: 1"),
		"take the quotes away":                         route("retries: {attempts: '1'}"),
		"with a unit, such as 5s or 250ms, not the nu": route("timeout: 5"),
		"so write 48h":                                 route("timeout: 2d"),
		"a map with exact, prefix or regex":            route("match: [{uri: /a}]"),
		"write .* for any text":                        route("match: [{uri: {regex: '*a'}}]"),
		"with no port":                                 route("route: [{destination: {host: 'a:80'}}]"),
		`did you mean "tracing"?`:                      configtest.Object("Telemetry", "a", "traceing: []"),
		"must be networking.istio.io/v1alpha3":         "{apiVersion: networking.istio.io/v1, kind: EnvoyFilter, metadata: {name: a}}",
		`Istio has no kind "Policy"`:                   "{apiVersion: security.istio.io/v1, kind: Policy, metadata: {name: a}}",
		"over 65536 bytes in all":                      configtest.Object("Telemetry", "a", "accessLogging: [{filter: {expression: "+strings.Repeat("a", 65<<10)+"}}]"),
		"with no dots":                                 configtest.Object("Gateway", "a.b", ""),
		"is not the value of a label":                  with("labels: {a: 'b c'}", "Telemetry", ""),
		`must be "true" or "false"`:                    with("annotations: {istio.io/dry-run: maybe}", "AuthorizationPolicy", ""),
		"whose action is ALLOW or DENY":                with("annotations: {istio.io/dry-run: 'true'}", "AuthorizationPolicy", "action: AUDIT"),
	} {
		var got string
		for _, object := range configtest.Read(t, document).Objects {
			for _, flaw := range validate.Flaws(object) {
				got += flaw.Message + "\n"
			}
		}
		if !strings.Contains(got, want) {
			t.Errorf("%q is not in %q", want, got)
		}
	}
}

func TestWhatHTTPCannotCarryIsTakenAndEscaped(t *testing.T) {
	object := only(t, "VirtualService", `hosts: [a], http: [{redirect: {uri: "/é\r\nx: y"}, headers: {response: {set: {"a: b": c}}}}]`)
	rule := object.(*config.VirtualService).Spec.Http[0]
	if flaws := validate.Flaws(object); len(flaws) > 0 || rule.Redirect.Uri != "/é%0D%0Ax: y" || rule.Headers.Response.Set["a%3A%20b"] != "c" || len(rule.Headers.Response.Set) != 1 {
		t.Errorf("%v has the flaws %v", rule, flaws)
	}
	if got, want := fields(validate.Unsupported(object)), `http[0].headers.response.set["a: b"] http[0].redirect.uri`; got != want {
		t.Errorf("the warnings are for %s, want %s", got, want)
	}
}
