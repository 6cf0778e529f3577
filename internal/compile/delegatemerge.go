package compile

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/clewmesh/clew/internal/plan"
)

// mergeRules returns a delegate's rule as it applies beneath the root's. It reports false if one of
// the delegate's matches lies outside all of the root's, which drops the whole rule.
func mergeRules(root, leaf httpRule) (httpRule, bool) {
	merged := httpRule{written: leaf.written}
	merged.value = leaf.value.DeepCopy()
	route := merged.value
	route.Name = strings.Join(filter([]string{root.value.Name, route.Name}, func(name string) bool { return name != "" }), "-")
	route.Rewrite = cmp.Or(route.Rewrite, root.value.Rewrite)
	route.DirectResponse = cmp.Or(route.DirectResponse, root.value.DirectResponse)
	route.Timeout = cmp.Or(route.Timeout, root.value.Timeout)
	route.Headers = cmp.Or(route.Headers, root.value.Headers)
	route.Retries = cmp.Or(route.Retries, root.value.Retries)
	route.Fault = cmp.Or(route.Fault, root.value.Fault)
	route.CorsPolicy = cmp.Or(route.CorsPolicy, root.value.CorsPolicy)
	route.Mirror = cmp.Or(route.Mirror, root.value.Mirror)
	route.MirrorPercent = cmp.Or(route.MirrorPercent, root.value.MirrorPercent) //nolint:staticcheck // deprecated, and still obeyed
	route.MirrorPercentage = cmp.Or(route.MirrorPercentage, root.value.MirrorPercentage)
	if len(route.Mirrors) == 0 {
		route.Mirrors = root.value.Mirrors
	}

	if len(root.matches) == 0 || len(leaf.matches) == 0 {
		merged.matches = slices.Concat(root.matches, leaf.matches)
		return merged, true
	}
	for _, inner := range leaf.matches {
		before := len(merged.matches)
		for _, outer := range root.matches {
			if matchWithin(outer.value, inner.value) {
				both := inner
				both.value = mergeMatches(outer.value, inner.value)
				merged.matches = append(merged.matches, both)
			}
		}
		if len(merged.matches) == before {
			return httpRule{}, false
		}
	}
	return merged, true
}

func mergeMatches(outer, inner *networking.HTTPMatchRequest) *networking.HTTPMatchRequest {
	merged := &networking.HTTPMatchRequest{
		Uri:             cmp.Or(inner.Uri, outer.Uri),
		Scheme:          cmp.Or(inner.Scheme, outer.Scheme),
		Method:          cmp.Or(inner.Method, outer.Method),
		Authority:       cmp.Or(inner.Authority, outer.Authority),
		Port:            cmp.Or(inner.Port, outer.Port),
		SourceNamespace: cmp.Or(inner.SourceNamespace, outer.SourceNamespace),
		IgnoreUriCase:   inner.IgnoreUriCase,
		Headers:         union(outer.Headers, inner.Headers),
		WithoutHeaders:  union(outer.WithoutHeaders, inner.WithoutHeaders),
		QueryParams:     union(outer.QueryParams, inner.QueryParams),
		SourceLabels:    union(outer.SourceLabels, inner.SourceLabels),
		Gateways:        inner.Gateways,
	}
	if len(merged.Gateways) == 0 {
		merged.Gateways = outer.Gateways
	}
	return merged
}

// union returns the entries of both. Where they disagree, the second wins.
func union[V any](first, second map[string]V) map[string]V {
	both := make(map[string]V, len(first)+len(second))
	maps.Copy(both, first)
	maps.Copy(both, second)
	return both
}

func matchWithin(outer, inner *networking.HTTPMatchRequest) bool {
	outerLacks := func(gateway string) bool { return !slices.Contains(outer.Gateways, gateway) }
	return stringWithin(outer.Uri, inner.Uri) && stringWithin(outer.Scheme, inner.Scheme) &&
		stringWithin(outer.Method, inner.Method) && stringWithin(outer.Authority, inner.Authority) &&
		stringsWithin(outer.Headers, inner.Headers) && stringsWithin(outer.WithoutHeaders, inner.WithoutHeaders) &&
		stringsWithin(outer.QueryParams, inner.QueryParams) &&
		outer.IgnoreUriCase == inner.IgnoreUriCase &&
		(outer.Port == 0 || inner.Port == 0 || outer.Port == inner.Port) &&
		(outer.SourceNamespace == "" || outer.SourceNamespace == inner.SourceNamespace) &&
		plan.Selects(outer.SourceLabels, union(outer.SourceLabels, inner.SourceLabels)) &&
		(len(outer.Gateways) == 0 || !slices.ContainsFunc(inner.Gateways, outerLacks))
}

func stringsWithin(outer, inner map[string]*networking.StringMatch) bool {
	for name, match := range inner {
		if !stringWithin(outer[name], match) {
			return false
		}
	}
	return true
}

// stringWithin takes only what is plain to see: a regular expression on either side never fits.
func stringWithin(outer, inner *networking.StringMatch) bool {
	switch {
	case outer == nil || inner == nil:
		return true
	case outer.GetExact() != "":
		return inner.GetExact() == outer.GetExact()
	}
	return outer.GetPrefix() != "" && strings.HasPrefix(inner.GetExact()+inner.GetPrefix(), outer.GetPrefix())
}
