package files

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
	"google.golang.org/protobuf/proto"
	networking "istio.io/api/networking/v1alpha3"
	security "istio.io/api/security/v1beta1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/config/validate"
)

// escapeHeads percent-encodes what Istio stores but no head of an HTTP message can hold. Sent as it
// stands, a line break would let one tenant write requests of their own into a shared gateway's connections.
func (d *specDecoder) escapeHeads(message proto.Message, path config.Path) {
	text := func(field string, value *string) { *value = d.escape(*value, fitsValue, path.Field(field)) }
	switch m := message.(type) {
	case *networking.HTTPRedirect:
		text("uri", &m.Uri)
		text("prefixRewrite", &m.PrefixRewrite)
		text("authority", &m.Authority)
	case *networking.HTTPRewrite:
		text("uri", &m.Uri)
		text("authority", &m.Authority)
	case *networking.RegexRewrite:
		text("rewrite", &m.Rewrite)
	case *networking.LoadBalancerSettings_ConsistentHashLB_HTTPCookie:
		text("name", &m.Name)
		text("path", &m.Path)
	case *networking.LoadBalancerSettings_ConsistentHashLB_HTTPCookie_Attribute:
		text("name", &m.Name)
		text("value", &m.Value)
	case *networking.Headers_HeaderOperations:
		d.escapeNames(m.Set, path.Field("set"))
		d.escapeNames(m.Add, path.Field("add"))
	case *security.JWTRule:
		m.OutputPayloadToHeader = d.escape(m.OutputPayloadToHeader, httpguts.IsTokenRune, path.Field("outputPayloadToHeader"))
	}
}

// escapeRoute does the same for Gateway API's routes, whose standard CRDs take any text in these fields.
func (c *complaints) escapeRoute(route config.Object) {
	for path, filter := range validate.Filters(route) {
		c.escapeValues(filter.RequestHeaderModifier, path.Field("requestHeaderModifier"))
		c.escapeValues(filter.ResponseHeaderModifier, path.Field("responseHeaderModifier"))
		if filter.RequestRedirect != nil {
			c.escapePath(filter.RequestRedirect.Path, path.Field("requestRedirect").Field("path"))
		}
		if filter.URLRewrite != nil {
			c.escapePath(filter.URLRewrite.Path, path.Field("urlRewrite").Field("path"))
		}
	}
}

func (c *complaints) escapeValues(edits *gatewayv1.HTTPHeaderFilter, path config.Path) {
	if edits == nil {
		return
	}
	for i, header := range edits.Set {
		edits.Set[i].Value = c.escape(header.Value, fitsValue, path.Field("set").Index(i).Field("value"))
	}
	for i, header := range edits.Add {
		edits.Add[i].Value = c.escape(header.Value, fitsValue, path.Field("add").Index(i).Field("value"))
	}
}

func (c *complaints) escapePath(change *gatewayv1.HTTPPathModifier, path config.Path) {
	if change != nil && change.ReplaceFullPath != nil {
		*change.ReplaceFullPath = c.escape(*change.ReplaceFullPath, fitsValue, path.Field("replaceFullPath"))
	}
	if change != nil && change.ReplacePrefixMatch != nil {
		*change.ReplacePrefixMatch = c.escape(*change.ReplacePrefixMatch, fitsValue, path.Field("replacePrefixMatch"))
	}
}

func fitsValue(r rune) bool { return r >= ' ' && r != '\x7f' || r == '\t' }

func (d *specDecoder) escapeNames(headers map[string]string, path config.Path) {
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		// Validation refuses every pseudo-header but :authority.
		if value := headers[name]; !strings.HasPrefix(name, ":") {
			delete(headers, name)
			headers[d.escape(name, httpguts.IsTokenRune, path.Field(name))] = value
		}
	}
}

func (c *complaints) escape(text string, fits func(rune) bool, path config.Path) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return !fits(r) }) {
		return text
	}
	c.unknown = append(c.unknown, config.Flaw{Field: path, Message: "has characters that HTTP does not allow there, which Clew sends percent-encoded"})
	var escaped []byte
	for _, b := range []byte(text) {
		if fits(rune(b)) {
			escaped = append(escaped, b)
		} else {
			escaped = fmt.Appendf(escaped, "%%%02X", b)
		}
	}
	return string(escaped)
}
