package compile

import (
	"cmp"
	"slices"
	"strings"
	"time"

	security "istio.io/api/security/v1beta1"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/jwks"
	"github.com/clewmesh/clew/internal/memo"
)

const (
	defaultKeyTimeout = 5 * time.Second
	// AllowedKeyRanges is the entry of the mesh's defaultConfig.proxyMetadata that lists the loopback
	// and link-local ranges from which keys may be fetched all the same.
	AllowedKeyRanges = "CLEW_JWKS_ALLOWED_RANGES"
)

// KeySource is where an issuer publishes its keys.
type KeySource struct {
	URL string
	// Discovery is set where URL is that of an OpenID configuration, which names the keys' own.
	Discovery bool
}

// Keys is what fetching has come to: a JSON Web Key Set, or why there is none. The zero value is
// for keys that have not been asked for yet.
type Keys struct{ Set, Problem string }

// KeyTerms say how keys are to be fetched.
type KeyTerms struct {
	Timeout time.Duration
	// AllowedRanges is the value of [AllowedKeyRanges].
	AllowedRanges string
}

func keySource(rule *security.JWTRule) (_ KeySource, fetched bool) {
	if rule.JwksUri != "" {
		return KeySource{URL: rule.JwksUri}, true
	}
	return KeySource{strings.TrimSuffix(rule.Issuer, "/") + "/.well-known/openid-configuration", true}, rule.Jwks == ""
}

// KeyEdition changes whenever the result of [Compiler.KeySources] may have.
func (c *Compiler) KeyEdition() int { return c.guards.edition }

// KeySources returns the keys that the configuration needs fetched.
func (c *Compiler) KeySources() map[KeySource]KeyTerms {
	var allowed string
	if mesh, ok := c.objects[config.MeshRef()].indexed.(*config.Mesh); ok {
		allowed = mesh.Spec.GetDefaultConfig().GetProxyMetadata()[AllowedKeyRanges]
	}
	sources := map[KeySource]KeyTerms{}
	for _, policy := range c.guards.authentications {
		for _, rule := range policy.Spec.JwtRules {
			if source, fetched := keySource(rule); fetched {
				sources[source] = KeyTerms{max(sources[source].Timeout, cmp.Or(rule.Timeout.AsDuration(), defaultKeyTimeout)), allowed}
			}
		}
	}
	return sources
}

// SetKeys gives what has been fetched from a source. The zero Keys forgets it.
func (c *Compiler) SetKeys(source KeySource, keys Keys) {
	g := &c.guards
	old, had := g.known[source]
	if old == keys {
		return
	}
	if had {
		g.keys.Count(source, old, -1)
		delete(g.known, source)
	}
	if keys != (Keys{}) {
		g.keys.Count(source, keys, 1)
		g.known[source] = keys
	}
}

// tokenRules is a compiled RequestAuthentication.
type tokenRules struct {
	rules    []*planv1.TokenRule
	findings []config.Finding
}

func (c *Compiler) compileTokenRules(r *memo.Reader, policy *config.RequestAuthentication) (out tokenRules) {
	for i, jwt := range policy.Spec.JwtRules {
		path := config.Path("spec.jwtRules").Index(i)
		rule := tokenRule(jwt, origin(policy.Ref, path))
		var keys Keys
		if source, fetched := keySource(jwt); fetched {
			keys, rule.KeysFrom = c.guards.keys.First(r, source), source.URL
		} else if set, err := jwks.Parse(jwt.Jwks); err != nil {
			keys.Problem = err.Error()
		} else {
			keys.Set = set.String()
		}
		if rule.Keys = keys.Set; keys.Problem != "" {
			out.findings = append(out.findings, config.Finding{
				Severity: config.Warning, Reason: config.KeysUnavailable, Object: policy.Ref, Field: path,
				Message: "this issuer's tokens are refused for want of keys: " + keys.Problem,
			})
		}
		out.rules = append(out.rules, rule)
	}
	return out
}

func tokenRule(jwt *security.JWTRule, at *planv1.Origin) *planv1.TokenRule {
	rule := &planv1.TokenRule{
		Origin:         at,
		Issuer:         jwt.Issuer,
		Audiences:      jwt.Audiences,
		Query:          jwt.FromParams,
		Cookies:        jwt.FromCookies,
		Required:       jwt.Presence == security.JWTRule_REQUIRED,
		Forward:        jwt.ForwardOriginalToken,
		PayloadHeader:  jwt.OutputPayloadToHeader,
		SpaceDelimited: sortedSet(slices.Concat(jwt.SpaceDelimitedClaims, []string{"permission", "scope"})),
	}
	for _, header := range jwt.FromHeaders {
		rule.Headers = append(rule.Headers, &planv1.TokenHeader{Name: header.Name, Prefix: header.Prefix})
	}
	if len(rule.Headers)+len(rule.Query)+len(rule.Cookies) == 0 {
		rule.Headers, rule.Query = []*planv1.TokenHeader{{Name: "authorization", Prefix: "Bearer "}}, []string{"access_token"}
	}
	for _, output := range jwt.OutputClaimToHeaders {
		rule.ClaimHeaders = append(rule.ClaimHeaders, &planv1.ClaimHeader{Header: output.Header, Claim: output.Claim})
	}
	return rule
}
