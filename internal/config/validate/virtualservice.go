package validate

import (
	"slices"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/clewmesh/clew/internal/config"
)

const maxDirectResponseBody = 1 << 20

func (c *checker) virtualService(vs *networking.VirtualService) {
	isDelegate := len(vs.Hosts) == 0
	c.require(!isDelegate || len(vs.Gateways)+len(vs.Tcp)+len(vs.Tls) == 0, "spec.hosts", "is required, except in a delegate, which has only http rules")
	c.require(len(vs.Http)+len(vs.Tcp)+len(vs.Tls) > 0, config.Spec, "needs http, tcp or tls rules")
	c.routeCopies(vs)
	forSidecars := IsForSidecars(vs)
	hosts := c.routedHosts(vs, forSidecars)
	c.gatewayNames(vs.Gateways, "spec.gateways")
	c.exportTo(vs.ExportTo, false)
	for i, rule := range vs.Http {
		path := config.Path("spec.http").Index(i)
		for j, match := range rule.Match {
			c.httpMatch(match, forSidecars, path.Field("match").Index(j))
		}
		c.httpRoute(rule, isDelegate, path)
	}
	for i, rule := range vs.Tcp {
		path := config.Path("spec.tcp").Index(i)
		for j, match := range rule.Match {
			at := path.Field("match").Index(j)
			c.caller(match, at)
			c.subnets(match.DestinationSubnets, at.Field("destinationSubnets"))
		}
		destinations(c, rule.Route, path.Field("route"))
	}
	for i, rule := range vs.Tls {
		path := config.Path("spec.tls").Index(i)
		c.require(len(rule.Match) > 0, path.Field("match"), "is required")
		for j, match := range rule.Match {
			at := path.Field("match").Index(j)
			c.caller(match, at)
			c.subnets(match.DestinationSubnets, at.Field("destinationSubnets"))
			c.require(len(match.SniHosts) > 0, at.Field("sniHosts"), "is required")
			for k, host := range match.SniHosts {
				if at := at.Field("sniHosts").Index(k); !isAddress(host) && (isClusterSNI(host) && !slices.Contains(vs.Gateways, "mesh") || c.host(host, at)) {
					c.require(hosts.covering(host) != "", at, "%q is not within any of spec.hosts", host)
				}
			}
		}
		destinations(c, rule.Route, path.Field("route"))
	}
}

// IsForSidecars reports whether a VirtualService applies in the mesh, and not only at gateways.
func IsForSidecars(vs *networking.VirtualService) bool {
	return len(vs.Gateways) == 0 || slices.Contains(vs.Gateways, "mesh")
}

// caller is what all kinds of match say of where a request comes from.
type caller interface {
	GetPort() uint32
	GetSourceLabels() map[string]string
	GetGateways() []string
}

func (c *checker) caller(match caller, path config.Path) {
	c.optionalPort(match.GetPort(), path.Field("port"))
	c.labels(match.GetSourceLabels(), path.Field("sourceLabels"))
	c.gatewayNames(match.GetGateways(), path.Field("gateways"))
}

func (c *checker) httpRoute(rule *networking.HTTPRoute, inDelegate bool, path config.Path) {
	answers := rule.Redirect != nil || rule.DirectResponse != nil
	switch {
	case rule.Delegate != nil:
		c.require(!inDelegate, path.Field("delegate"), "a delegate cannot delegate further")
		c.require(rule.Redirect == nil && len(rule.Route) == 0, path, "cannot have route or redirect beside delegate")
	case answers:
		c.require(len(rule.Route) == 0 && rule.Rewrite == nil && rule.Fault == nil && (rule.Redirect == nil || rule.DirectResponse == nil),
			path, "redirect and directResponse exclude each other, and route, rewrite and fault")
	case c.require(len(rule.Route) > 0, path, "needs route, redirect, directResponse or delegate"):
		destinations(c, rule.Route, path.Field("route"))
	}
	c.forwarding(rule, path)
	c.redirect(rule, path)
	c.authorityEdits(rule, path)
	c.rewrite(rule.Rewrite, path.Field("rewrite"))
	c.headerEdits(rule.Headers, path.Field("headers"))
	for i, destination := range rule.Route {
		c.headerEdits(destination.Headers, path.Field("route").Index(i).Field("headers"))
	}
	if response := rule.DirectResponse; response != nil {
		at := path.Field("directResponse")
		c.require(response.Status >= 200 && response.Status <= 600, at.Field("status"), "%d is not between 200 and 600", response.Status)
		c.require(len(response.Body.GetString_())+len(response.Body.GetBytes()) <= maxDirectResponseBody, at.Field("body"), "is larger than the limit of 1 MiB")
	}
	c.milliseconds(rule.Timeout, path.Field("timeout"))
}

func (c *checker) httpMatch(match *networking.HTTPMatchRequest, forSidecars bool, path config.Path) {
	c.caller(match, path)
	if match.SourceNamespace != "" {
		c.label(match.SourceNamespace, path.Field("sourceNamespace"))
	}
	if _, isRegex := match.Uri.GetMatchType().(*networking.StringMatch_Regex); isRegex {
		c.stringMatch(match.Uri, path.Field("uri"))
	}
	c.stringMatch(match.Scheme, path.Field("scheme"))
	c.stringMatch(match.Method, path.Field("method"))
	c.stringMatch(match.Authority, path.Field("authority"))
	for name, value := range match.Headers {
		at := path.Field("headers").Field(name)
		c.matchedHeader(name, forSidecars, at)
		c.stringMatch(value, at)
	}
	for name, value := range match.WithoutHeaders {
		at := path.Field("withoutHeaders").Field(name)
		c.matchedHeader(name, forSidecars, at)
		if value.GetRegex() != "*" { // an old way to say "present"
			c.stringMatch(value, at)
		}
	}
	for name, value := range match.QueryParams {
		c.stringMatch(value, path.Field("queryParams").Field(name))
	}
}

func (c *checker) stringMatch(match *networking.StringMatch, path config.Path) {
	switch match := match.GetMatchType().(type) {
	case *networking.StringMatch_Prefix:
		c.require(match.Prefix != "", path.Field("prefix"), "must not be empty")
	case *networking.StringMatch_Regex:
		c.regex(match.Regex, path.Field("regex"))
	}
}

type weightedDestination interface {
	GetDestination() *networking.Destination
	GetWeight() int32
}

func (c *checker) destination(destination *networking.Destination, path config.Path) {
	if c.require(destination != nil, path, "is required") {
		c.host(destination.Host, path.Field("host"))
		c.require(destination.Host != "*", path.Field("host"), `cannot be "*"`)
		if destination.Subset != "" {
			c.label(destination.Subset, path.Field("subset"))
		}
		if destination.Port != nil {
			c.port(destination.Port.Number, path.Field("port"))
		}
	}
}

func destinations[D weightedDestination](c *checker, routes []D, path config.Path) {
	var total int64
	for i, route := range routes {
		c.destination(route.GetDestination(), path.Index(i).Field("destination"))
		c.notNegative(route.GetWeight(), path.Index(i).Field("weight"))
		total += int64(route.GetWeight())
	}
	if c.require(len(routes) > 0, path, "is required") {
		c.require(len(routes) == 1 || total != 0, path, "several destinations need weights that add up to more than 0")
	}
}

func (c *checker) redirect(rule *networking.HTTPRoute, rulePath config.Path) {
	if rule.Redirect == nil {
		return
	}
	redirect, path := rule.Redirect, rulePath.Field("redirect")
	c.require(redirect.Uri+redirect.PrefixRewrite+redirect.Authority+redirect.Scheme != "" || redirect.RedirectPort != nil,
		path, "needs uri, prefixRewrite, authority, scheme or a port")
	c.require(redirect.Uri == "" || redirect.PrefixRewrite == "", path, "cannot have both uri and prefixRewrite")
	c.require(redirect.RedirectCode == 0 || redirect.RedirectCode/100 == 3, path.Field("redirectCode"), "%d is not between 300 and 399", redirect.RedirectCode)
	c.require(slices.Contains([]string{"", "http", "https"}, redirect.Scheme), path.Field("scheme"), "must be http or https")
	c.optionalPort(redirect.GetPort(), path.Field("port"))
	for i, match := range rule.Match {
		_, isPrefix := match.Uri.GetMatchType().(*networking.StringMatch_Prefix)
		c.require(redirect.PrefixRewrite == "" || match.Uri == nil || isPrefix, rulePath.Field("match").Index(i).Field("uri"), "must be a prefix, since the redirect has prefixRewrite")
	}
}

func (c *checker) rewrite(rewrite *networking.HTTPRewrite, path config.Path) {
	if rewrite == nil {
		return
	}
	regex := rewrite.UriRegexRewrite
	c.require(rewrite.Uri+rewrite.Authority != "" || regex != nil, path, "needs uri, uriRegexRewrite or authority")
	c.require(rewrite.Uri == "" || regex == nil, path, "cannot have both uri and uriRegexRewrite")
	if regex != nil {
		c.regex(regex.Match, path.Field("uriRegexRewrite").Field("match"))
		c.require(regex.Rewrite != "", path.Field("uriRegexRewrite").Field("rewrite"), "is required")
	}
}
