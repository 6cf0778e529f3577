package validate

import (
	"testing"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/meshtest/configtest"
)

func TestTokenRulesAndCustomPoliciesAreRefusedAsInIstio(t *testing.T) {
	const custom = "action: CUSTOM, provider: {name: a}"
	for spec, want := range map[string]config.Path{
		"jwtRules: [{issuer: a, jwks: '{\"keys\": []}'}, {jwksUri: 'https://a.example'}]": "",
		"jwtRules: [{audiences: [a]}]":                                                "spec.jwtRules[0]",
		"jwtRules: [{jwksUri: 'file:///keys'}]":                                       "spec.jwtRules[0].jwksUri",
		"jwtRules: [{issuer: a, jwks: keys}]":                                         "spec.jwtRules[0].jwks",
		"jwtRules: [{issuer: a, fromParams: ['']}]":                                   "spec.jwtRules[0].fromParams[0]",
		"jwtRules: [{issuer: a, timeout: 0s}]":                                        "spec.jwtRules[0].timeout",
		"jwtRules: [{issuer: a, outputClaimToHeaders: [{header: 'a: b', claim: c}]}]": "spec.jwtRules[0].outputClaimToHeaders[0].header",

		custom + ", rules: [{from: [{source: {ipBlocks: [10.0.0.1]}}]}]": "",
		custom: "spec.rules",
		custom + ", rules: [{from: [{source: {namespaces: [a]}}]}]":                  "spec.rules[0].from[0].source.namespaces",
		custom + ", rules: [{when: [{key: 'request.auth.claims[a]', values: [b]}]}]": "spec.rules[0].when[0].values",
	} {
		var c checker
		if spec[0] == 'j' {
			c.requestAuthentication(config.All[*config.RequestAuthentication](configtest.Read(t, configtest.Object("RequestAuthentication", "a", spec)).Objects)[0].Spec)
		} else {
			c.authorizationPolicy(config.All[*config.AuthorizationPolicy](configtest.Read(t, configtest.Object("AuthorizationPolicy", "a", spec)).Objects)[0].Spec)
		}
		if want == "" && len(c.flaws) > 0 || want != "" && (len(c.flaws) != 1 || c.flaws[0].Field != want) {
			t.Errorf("%s: got %v, want a flaw at %q", spec, c.flaws, want)
		}
	}
}
