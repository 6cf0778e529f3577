package compile

import (
	"slices"

	"google.golang.org/protobuf/proto"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/plan"
)

// virtualHost merges the routes of one host at a gateway: their rules in turn, with those
// that take every request moved to the end.
type virtualHost struct {
	group               string
	name                hostname.Name
	httpsRedirect       *planv1.Origin
	specific, catchAlls []*planv1.RouteTable
}

func (v *virtualHost) add(origin *planv1.Origin, call plan.Call, specific, catchAll []*planv1.HTTPRule) {
	appendTable := func(tables []*planv1.RouteTable, rules []*planv1.HTTPRule) []*planv1.RouteTable {
		table := &planv1.RouteTable{Origin: origin, Gateway: call.Gateway, HttpPorts: []uint32{call.Port}, Http: rules}
		table.Merged = origin.Kind != string(config.KindVirtualService)
		// A host may have a thousand tables, and the name is much cheaper to compare than the whole.
		isTwin := func(t *planv1.RouteTable) bool { return t.Origin.Name == origin.Name && proto.Equal(t, table) }
		if len(rules) == 0 || slices.ContainsFunc(tables, isTwin) {
			return tables
		}
		return append(tables, table)
	}
	v.specific, v.catchAlls = appendTable(v.specific, specific), appendTable(v.catchAlls, catchAll)
}

func (v *virtualHost) finish() *planv1.VirtualHost {
	return &planv1.VirtualHost{Name: string(v.name), HttpsRedirect: v.httpsRedirect, Tables: slices.Concat(v.specific, v.catchAlls)}
}

// splitCatchAll cuts rules at the first match that takes every request of a call. What lies behind
// that is dead. It reports false if no match is for this call at all.
func splitCatchAll(rules []*planv1.HTTPRule, call plan.Call) (specific, catchAll []*planv1.HTTPRule, applies bool) {
	with := func(rule *planv1.HTTPRule, matches []*planv1.HTTPMatch) *planv1.HTTPRule {
		part := proto.CloneOf(rule)
		part.Matches = matches
		return part
	}
	for i, rule := range rules {
		for j, match := range rule.Matches {
			if !call.Fits(match.Caller) {
				continue
			}
			if applies = true; !takesEverything(match) {
				continue
			}
			if specific = slices.Clone(rules[:i]); j > 0 {
				specific = append(specific, with(rule, rule.Matches[:j]))
			}
			return specific, []*planv1.HTTPRule{with(rule, rule.Matches[j:j+1])}, true
		}
	}
	return rules, nil, applies
}

func takesEverything(match *planv1.HTTPMatch) bool {
	path := match.Path
	anyPath := path == nil || path.Kind == planv1.StringMatch_PREFIX && path.Value == "/" || path.Kind == planv1.StringMatch_REGEX && path.Value == ".*"
	return anyPath && len(match.Headers)+len(match.WithoutHeaders)+len(match.Query) == 0
}
