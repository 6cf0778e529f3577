package validate

import (
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
	networking "istio.io/api/networking/v1alpha3"

	"github.com/clewmesh/clew/internal/config"
)

const maxDirectResponseBody = 1 << 20

func (c *checker) virtualService(vs *networking.VirtualService) {
	isDelegate := len(vs.Hosts) == 0
	c.require(!isDelegate || len(vs.Gateways)+len(vs.Tcp)+len(vs.Tls) == 0, "spec.hosts", "is required, except in a delegate, which has only http rules")
	c.require(len(vs.Http)+len(vs.Tcp)+len(vs.Tls) > 0, config.Spec, "needs http, tcp or tls rules")
	forSidecars := len(vs.Gateways) == 0 || slices.Contains(vs.Gateways, "mesh")
	for i, host := range vs.Hosts {
		path := config.Path("spec.hosts").Index(i)
		c.host(host, path)
		c.require(host != "*" || !forSidecars, path, `"*" is allowed only for gateways, not for sidecars`)
	}
	c.exportTo(vs.ExportTo, false)
	for i, rule := range vs.Http {
		c.httpRoute(rule, isDelegate, config.Path("spec.http").Index(i))
	}
	for i, rule := range vs.Tcp {
		path := config.Path("spec.tcp").Index(i)
		for j, match := range rule.Match {
			c.streamMatch(match.Port, match.DestinationSubnets, path.Field("match").Index(j))
		}
		destinations(c, rule.Route, path.Field("route"))
	}
	for i, rule := range vs.Tls {
		path := config.Path("spec.tls").Index(i)
		c.require(len(rule.Match) > 0, path.Field("match"), "is required")
		for j, match := range rule.Match {
			at := path.Field("match").Index(j)
			c.streamMatch(match.Port, match.DestinationSubnets, at)
			c.require(len(match.SniHosts) > 0, at.Field("sniHosts"), "is required")
			for k, host := range match.SniHosts {
				c.host(host, at.Field("sniHosts").Index(k))
			}
		}
		destinations(c, rule.Route, path.Field("route"))
	}
}

func (c *checker) streamMatch(port uint32, subnets []string, path config.Path) {
	c.optionalPort(port, path.Field("port"))
	c.subnets(subnets, path.Field("destinationSubnets"))
}

func (c *checker) httpRoute(rule *networking.HTTPRoute, inDelegate bool, path config.Path) {
	for i, match := range rule.Match {
		c.httpMatch(match, path.Field("match").Index(i))
	}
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
	c.redirect(rule.Redirect, path.Field("redirect"))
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
	c.require(rule.Timeout == nil || rule.Timeout.AsDuration() >= time.Millisecond, path.Field("timeout"), "must be at least 1ms")
}

func (c *checker) httpMatch(match *networking.HTTPMatchRequest, path config.Path) {
	c.optionalPort(match.Port, path.Field("port"))
	if _, isRegex := match.Uri.GetMatchType().(*networking.StringMatch_Regex); isRegex {
		c.stringMatch(match.Uri, path.Field("uri"))
	}
	c.stringMatch(match.Scheme, path.Field("scheme"))
	c.stringMatch(match.Method, path.Field("method"))
	c.stringMatch(match.Authority, path.Field("authority"))
	for name, value := range match.Headers {
		c.stringMatch(value, path.Field("headers").Field(name))
	}
	for name, value := range match.WithoutHeaders {
		if value.GetRegex() != "*" { // an old way to say "present"
			c.stringMatch(value, path.Field("withoutHeaders").Field(name))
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
		if destination.Port != nil {
			c.port(destination.Port.Number, path.Field("port"))
		}
	}
}

func destinations[D weightedDestination](c *checker, routes []D, path config.Path) {
	var total int64
	for i, route := range routes {
		c.destination(route.GetDestination(), path.Index(i).Field("destination"))
		c.require(route.GetWeight() >= 0, path.Index(i).Field("weight"), "must not be negative")
		total += int64(route.GetWeight())
	}
	if c.require(len(routes) > 0, path, "is required") {
		c.require(len(routes) == 1 || total != 0, path, "several destinations need weights that add up to more than 0")
	}
}

func (c *checker) redirect(redirect *networking.HTTPRedirect, path config.Path) {
	if redirect == nil {
		return
	}
	c.require(redirect.Uri+redirect.PrefixRewrite+redirect.Authority+redirect.Scheme != "" || redirect.RedirectPort != nil,
		path, "needs uri, prefixRewrite, authority, scheme or a port")
	c.require(redirect.Uri == "" || redirect.PrefixRewrite == "", path, "cannot have both uri and prefixRewrite")
	c.require(redirect.RedirectCode == 0 || redirect.RedirectCode/100 == 3, path.Field("redirectCode"), "%d is not between 300 and 399", redirect.RedirectCode)
	c.require(slices.Contains([]string{"", "http", "https"}, redirect.Scheme), path.Field("scheme"), "must be http or https")
	c.optionalPort(redirect.GetPort(), path.Field("port"))
	c.headerText(redirect.Uri+redirect.PrefixRewrite+redirect.Authority, path)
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
	}
	c.headerText(rewrite.Uri+rewrite.Authority+regex.GetRewrite(), path)
}

func (c *checker) headerEdits(edits *networking.Headers, path config.Path) {
	for side, operations := range map[string]*networking.Headers_HeaderOperations{"request": edits.GetRequest(), "response": edits.GetResponse()} {
		for operation, headers := range map[string]map[string]string{"set": operations.GetSet(), "add": operations.GetAdd()} {
			for name, value := range headers {
				at := path.Field(side).Field(operation).Field(name)
				isAuthority := side == "request" && strings.EqualFold(name, ":authority")
				c.require(isAuthority || httpguts.ValidHeaderFieldName(name), at, "is not the name of a header")
				c.headerText(value, at)
			}
		}
	}
}

// headerText takes what can be written into a message's head without ending a line.
func (c *checker) headerText(text string, path config.Path) {
	c.require(httpguts.ValidHeaderFieldValue(text), path, "must not hold line breaks or other control characters")
}
