package grpcxds

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	rbacv3 "github.com/envoyproxy/go-control-plane/envoy/config/rbac/v3"
	filterv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/rbac/v3"
	managerv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/decide"
	"github.com/clewmesh/clew/internal/plan"
)

// guards returns the filters that refuse what a DENY matches and then, if there is any ALLOW, what none does.
func (t *translation) guards(port uint16) (filters []*managerv3.HttpFilter) {
	for _, action := range []rbacv3.RBAC_Action{rbacv3.RBAC_DENY, rbacv3.RBAC_ALLOW} {
		g := guard{port: port, refuses: action == rbacv3.RBAC_DENY}
		rules, applies := &rbacv3.RBAC{Action: action, Policies: map[string]*rbacv3.Policy{}}, false
		for _, policy := range t.engine.Workload().Policies {
			if g.refuses == (policy.Action == planv1.Policy_ALLOW) {
				continue
			}
			applies = true
			for _, rule := range policy.Rules {
				rules.Policies[fmt.Sprint(decide.Resource(rule.Origin), " ", decide.Field(rule.Origin))] = g.rule(rule)
			}
		}
		if applies {
			filters = append(filters, t.filter("envoy.filters.http.rbac."+action.String(), &filterv3.RBAC{Rules: rules}))
		}
	}
	return filters
}

// guard translates the rules of one action, for one port.
type guard struct {
	port    uint16
	refuses bool
}

// rule puts nearly all into the principal, which can speak of the request as well as of its sender. Only
// a permission can speak of the address that was called, which a policy has only in its one list of conditions.
func (g guard) rule(rule *planv1.PolicyRule) *rbacv3.Policy {
	var groups []*rbacv3.Principal
	addresses := []*rbacv3.Permission{{Rule: &rbacv3.Permission_Any{Any: true}}}
	for _, group := range rule.Groups {
		var alternatives []*rbacv3.Principal
		for _, alternative := range group.Alternatives {
			var conditions []*rbacv3.Principal
			for _, c := range alternative.Conditions {
				if c.Attribute == planv1.Condition_DESTINATION_IP && len(group.Alternatives) == 1 {
					addresses = append(addresses, calledAt(c))
				} else if holds := g.condition(c); holds != nil {
					conditions = append(conditions, holds)
				} else if !g.refuses {
					groups = append(groups, constant(false))
				}
			}
			alternatives = append(alternatives, allOf(conditions...))
		}
		groups = append(groups, anyOf(alternatives...))
	}
	return &rbacv3.Policy{
		Principals:  []*rbacv3.Principal{allOf(groups...)},
		Permissions: []*rbacv3.Permission{{Rule: &rbacv3.Permission_AndRules{AndRules: &rbacv3.Permission_Set{Rules: addresses}}}},
	}
}

// condition returns nil for one that gRPC cannot judge.
func (g guard) condition(c *planv1.Condition) *rbacv3.Principal {
	var values []*rbacv3.Principal
	each := func(test func(*planv1.StringMatch) *rbacv3.Principal) {
		for _, match := range c.Strings {
			values = append(values, test(match))
		}
	}
	switch c.Attribute {
	case planv1.Condition_PRINCIPAL, planv1.Condition_NAMESPACE, planv1.Condition_SERVICE_ACCOUNT, planv1.Condition_TRUST_DOMAIN:
		each(func(m *planv1.StringMatch) *rbacv3.Principal {
			return proves(plan.IdentityScheme + identityPattern(c.Attribute, m))
		})
	case planv1.Condition_HOST:
		each(func(m *planv1.StringMatch) *rbacv3.Principal { return hasHeader(":authority", stringMatcher(m)) })
	case planv1.Condition_METHOD:
		each(func(m *planv1.StringMatch) *rbacv3.Principal { return hasHeader(":method", stringMatcher(m)) })
	case planv1.Condition_PATH:
		each(func(m *planv1.StringMatch) *rbacv3.Principal {
			return &rbacv3.Principal{Identifier: &rbacv3.Principal_UrlPath{UrlPath: &matcherv3.PathMatcher{Rule: &matcherv3.PathMatcher_Path{Path: stringMatcher(m)}}}}
		})
	case planv1.Condition_HEADER:
		values = append(values, g.listsHeader(c))
	case planv1.Condition_SOURCE_IP:
		for _, subnet := range ranges(c.Subnets) {
			values = append(values, &rbacv3.Principal{Identifier: &rbacv3.Principal_DirectRemoteIp{DirectRemoteIp: subnet}})
		}
	case planv1.Condition_DESTINATION_PORT:
		values = append(values, constant(slices.Contains(c.Ports, uint32(g.port))))
	default:
		return nil
	}
	if c.Negated {
		return not(anyOf(values...))
	}
	return anyOf(values...)
}

// listsHeader keeps a caller from hiding a value by repeating its header. gRPC joins the values with
// commas, so whatever stands between commas counts as one.
func (g guard) listsHeader(c *planv1.Condition) *rbacv3.Principal {
	name := strings.ToLower(c.Key)
	if name == "host" {
		name = ":authority"
	}
	var whole []*rbacv3.Principal
	var patterns []string
	for _, match := range c.Strings {
		whole, patterns = append(whole, hasHeader(name, stringMatcher(match))), append(patterns, pattern(match, `[^,]*`))
	}
	switch one := `(?:` + strings.Join(patterns, "|") + `)`; {
	case len(whole) == 0 || !g.refuses && !c.Negated:
		return anyOf(whole...)
	case g.refuses && c.Negated:
		return allOf(anyOf(whole...), hasHeader(name, regexMatcher(one+`(?:,`+one+`)*`)))
	default:
		return anyOf(append(whole, hasHeader(name, regexMatcher(`(?s:.*,)?`+one+`(?s:,.*)?`)))...)
	}
}

// identityPattern places a match of a part of a SPIFFE ID within the whole, less its scheme.
func identityPattern(part planv1.Condition_Attribute, m *planv1.StringMatch) string {
	const segment = `[^/]*`
	switch part {
	case planv1.Condition_NAMESPACE:
		return segment + "/ns/" + pattern(m, segment) + "/sa/" + segment
	case planv1.Condition_SERVICE_ACCOUNT:
		namespace, account, _ := strings.Cut(m.Value, "/")
		return segment + "/ns/" + regexp.QuoteMeta(namespace) + "/sa/" + regexp.QuoteMeta(account)
	case planv1.Condition_TRUST_DOMAIN:
		return pattern(m, segment) + `(?:/.*)?`
	default:
		return pattern(m, ".*")
	}
}

func proves(expression string) *rbacv3.Principal {
	return &rbacv3.Principal{Identifier: &rbacv3.Principal_Authenticated_{Authenticated: &rbacv3.Principal_Authenticated{PrincipalName: regexMatcher(expression)}}}
}

func hasHeader(name string, value *matcherv3.StringMatcher) *rbacv3.Principal {
	return &rbacv3.Principal{Identifier: &rbacv3.Principal_Header{Header: headerMatcher(name, value)}}
}

func calledAt(c *planv1.Condition) *rbacv3.Permission {
	negate := func(p *rbacv3.Permission) *rbacv3.Permission {
		return &rbacv3.Permission{Rule: &rbacv3.Permission_NotRule{NotRule: p}}
	}
	subnets := []*rbacv3.Permission{negate(&rbacv3.Permission{Rule: &rbacv3.Permission_Any{Any: true}})}
	for _, subnet := range ranges(c.Subnets) {
		subnets = append(subnets, &rbacv3.Permission{Rule: &rbacv3.Permission_DestinationIp{DestinationIp: subnet}})
	}
	listed := &rbacv3.Permission{Rule: &rbacv3.Permission_OrRules{OrRules: &rbacv3.Permission_Set{Rules: subnets}}}
	if c.Negated {
		return negate(listed)
	}
	return listed
}

func ranges(subnets []string) (out []*core.CidrRange) {
	for _, text := range subnets {
		if subnet, err := netip.ParsePrefix(text); err == nil { // an invalid range holds no address
			out = append(out, &core.CidrRange{AddressPrefix: subnet.Addr().String(), PrefixLen: wrapperspb.UInt32(uint32(subnet.Bits()))})
		}
	}
	return out
}

func constant(holds bool) *rbacv3.Principal {
	if holds {
		return &rbacv3.Principal{Identifier: &rbacv3.Principal_Any{Any: true}}
	}
	return not(constant(true))
}

func not(p *rbacv3.Principal) *rbacv3.Principal {
	return &rbacv3.Principal{Identifier: &rbacv3.Principal_NotId{NotId: p}}
}

// allOf and anyOf make no empty set, which xDS does not allow.
func allOf(parts ...*rbacv3.Principal) *rbacv3.Principal {
	switch len(parts) {
	case 0:
		return constant(true)
	case 1:
		return parts[0]
	}
	return &rbacv3.Principal{Identifier: &rbacv3.Principal_AndIds{AndIds: &rbacv3.Principal_Set{Ids: parts}}}
}

func anyOf(parts ...*rbacv3.Principal) *rbacv3.Principal {
	switch len(parts) {
	case 0:
		return constant(false)
	case 1:
		return parts[0]
	}
	return &rbacv3.Principal{Identifier: &rbacv3.Principal_OrIds{OrIds: &rbacv3.Principal_Set{Ids: parts}}}
}
