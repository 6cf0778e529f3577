package decide

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/plan"
)

// table is a route table whose HTTP rules are ready to run.
type table struct {
	*planv1.RouteTable
	rules []httpRule
	// ways are the matches of all rules, as likely numbers them.
	ways   []way
	likely shortlist[part]
}

// way is one by which a rule may take a request.
type way struct {
	rule  *httpRule
	match *httpMatch
}

func (w way) takes(call plan.Call, r *message.Request) bool {
	return call.Fits(w.match.Caller) && w.match.failing(r) == nil
}

type httpRule struct {
	*planv1.HTTPRule
	// route is the resource that decides the requests which it takes.
	route   *planv1.Origin
	matches []httpMatch
	rewrite *regexp.Regexp
	cors    *corsPolicy

	hasOperators bool
}

func newTable(t *planv1.RouteTable) *table {
	prepared := &table{RouteTable: t}
	for _, r := range t.Http {
		rule := httpRule{HTTPRule: r, route: t.Origin, cors: newCORSPolicy(r.GetForward().GetCors()), hasOperators: hasOperators(r)}
		if t.Merged {
			rule.route = &planv1.Origin{Kind: r.Origin.GetKind(), Namespace: r.Origin.GetNamespace(), Name: r.Origin.GetName()}
		}
		for _, match := range r.Matches {
			rule.matches = append(rule.matches, newHTTPMatch(match))
		}
		if rewrite := r.GetForward().GetRewriteRegex(); rewrite != nil {
			rule.rewrite, _ = regexp.Compile(rewrite.Pattern) // the control plane has validated it
		}
		prepared.rules = append(prepared.rules, rule)
	}
	var demands [][]demand[part]
	for i := range prepared.rules {
		for rule, j := &prepared.rules[i], 0; j < len(rule.matches); j++ {
			prepared.ways, demands = append(prepared.ways, way{rule, &rule.matches[j]}), append(demands, rule.matches[j].demands())
		}
	}
	prepared.likely = newShortlist(demands)
	return prepared
}

// describeRoutes says who routes, up to the verb.
func (t *table) describeRoutes() string {
	others := map[string]bool{}
	for i := range t.rules {
		others[Resource(t.rules[i].route)] = true
	}
	if delete(others, Resource(t.Origin)); len(others) > 0 {
		return fmt.Sprintf("%s and %d more, with their closest matches first, route", Resource(t.Origin), len(others))
	}
	return Resource(t.Origin) + " routes"
}

// hasRuleFor reports whether any rule is left once those for other callers and ports are removed.
func (t *table) hasRuleFor(call plan.Call) bool {
	return slices.ContainsFunc(t.Http, func(rule *planv1.HTTPRule) bool {
		return slices.ContainsFunc(rule.Matches, func(match *planv1.HTTPMatch) bool { return call.Fits(match.Caller) })
	})
}

// find returns the first rule that takes the request, and the match by which it does.
func (t *table) find(call plan.Call, r *message.Request, trace *Trace) (*httpRule, *httpMatch) {
	if trace == nil {
		read := func(p part) (text string) { text, _ = p.read(r); return text }
		if i := t.likely.first(read, func(i int) bool { return t.ways[i].takes(call, r) }); i >= 0 {
			return t.ways[i].rule, t.ways[i].match
		}
		return nil, nil
	}
	for _, w := range t.ways {
		if p := trace.probe(); p != nil && call.Fits(w.match.Caller) {
			p.ask(w.match.predicate(p.atoms(r)))
		} else {
			t.traceMatch(w.rule, w.match, call, r, trace)
		}
		if w.takes(call, r) {
			return w.rule, w.match
		}
	}
	return nil, nil
}

func (t *table) traceMatch(rule *httpRule, match *httpMatch, call plan.Call, r *message.Request, trace *Trace) {
	name, at := partOf(rule.Origin, t.Origin), cmp.Or(match.Origin, rule.Origin)
	if len(rule.matches) > 1 || t.Merged && match.failing(r) != nil { // there, a rule's matches stand apart
		name = partOf(at, t.Origin)
	}
	if rule.Name != "" {
		name += " " + strconv.Quote(rule.Name)
	}
	switch failing := match.failing(r); {
	case !call.Fits(match.Caller):
		trace.Add(at, "%s skipped: %s", name, describeMisfit(match.Caller, call))
	case failing != nil:
		trace.Add(at, "%s skipped: %s", name, failing.describe(r))
	default:
		trace.Add(rule.Origin, "%s wins: %s", name, match.describe(r))
	}
}

// act decides by a rule that has matched.
func (e *Engine) act(d *Decision, rule *httpRule, match *httpMatch, port uint32, r *message.Request, trace *Trace) {
	d.Rule, d.rule, d.StatPrefix = rule.Origin, rule.HTTPRule, match.StatPrefix
	d.path, d.port = match.Path, port
	if p := trace.probe(); p != nil {
		p.askRule(rule, match, r)
	}
	switch action := rule.Action.(type) {
	case *planv1.HTTPRule_Redirect:
		d.Outcome, d.Status, d.Location = Redirect, int(action.Redirect.Status), location(action.Redirect, match, port, r)
	case *planv1.HTTPRule_Respond:
		d.Outcome, d.Status, d.Body = Respond, int(action.Respond.Status), action.Respond.Body
	case *planv1.HTTPRule_Forward:
		forward := action.Forward
		e.forward(d, forward.Targets, port, !e.IsGateway(), trace)
		if forward.Timeout != nil {
			d.Timeout = forward.Timeout.AsDuration()
		}
		if path := r.Path(); rule.rewrite != nil {
			d.rewritten = asTarget(rule.rewrite.ReplaceAllString(path, forward.RewriteRegex.Template) + r.Target[len(path):])
		} else if forward.RewritePrefix != "" {
			d.rewritten = asTarget(replaceMatched(r, match, forward.RewritePrefix))
		}
		if trace != nil && d.rewritten != "" {
			trace.Add(rule.Origin, "the path is rewritten to %s", d.rewritten)
		}
		if len(forward.Mirrors) > 0 {
			var copies Decision
			e.forward(&copies, forward.Mirrors, port, !e.IsGateway(), trace)
			d.Mirrors = copies.Targets
		}
		if rule.cors != nil {
			rule.cors.apply(d, r, trace)
		}
	default:
		d.Refusal = noRoute // an action that a newer control plane added
	}
}

// replaceMatched swaps the part of the path that matched, literally. With no match, that is the "/".
func replaceMatched(r *message.Request, match *httpMatch, replacement string) string {
	length, _ := match.matchedLength(r)
	return match.lead(r, replacement) + r.Target[length:]
}

// lead returns what takes the place of the part that matched. After whole segments, the rest of the path
// brings its own slash.
func (m *httpMatch) lead(r *message.Request, replacement string) string {
	if m.Path.GetKind() == planv1.StringMatch_SEGMENTS && len(r.Path()) > len(m.Path.Value) {
		return strings.TrimSuffix(replacement, "/")
	}
	return replacement
}

// isPrefix reports whether a match of a path leaves its end open. m may be nil.
func isPrefix(m *planv1.StringMatch) bool {
	return m.GetKind() == planv1.StringMatch_PREFIX || m.GetKind() == planv1.StringMatch_SEGMENTS
}

// matchedLength returns how much of the path has matched, and whether that is always all of it.
func (m *httpMatch) matchedLength(r *message.Request) (length int, whole bool) {
	if m.Path == nil || isPrefix(m.Path) {
		return len(cmp.Or(m.Path, &planv1.StringMatch{Value: "/"}).Value), false
	}
	return len(r.Path()), true
}

// asTarget keeps configured text from breaking a request line.
func asTarget(text string) string {
	return "/" + strings.ReplaceAll(strings.ReplaceAll(strings.TrimPrefix(text, "/"), " ", "%20"), "\t", "%09")
}

func location(redirect *planv1.Redirect, match *httpMatch, calledPort uint32, r *message.Request) string {
	scheme, port := cmp.Or(redirect.Scheme, r.Scheme), ""
	number := redirect.Port
	if redirect.CalledPort {
		number = calledPort
	}
	if text := ":" + strconv.Itoa(int(number)); number != 0 && text != defaultPort(scheme) {
		port = text
	}
	host := redirect.Authority
	if host == "" {
		// The request's port stays, unless it is replaced or was only the old scheme's default.
		name, own := hostname.SplitAuthority(r.Authority)
		if host = r.Authority; port != "" || redirect.DropPort || scheme != r.Scheme && own == defaultPort(r.Scheme) {
			host = name
		}
	}
	target := r.Target
	switch {
	case redirect.Prefix != "":
		target = replaceMatched(r, match, redirect.Prefix)
	case strings.Contains(redirect.Path, "?"):
		target = redirect.Path
	case redirect.Path != "":
		target = redirect.Path + r.Target[len(r.Path()):]
	}
	return scheme + "://" + host + port + asTarget(target)
}

func defaultPort(scheme string) string {
	if scheme == "https" {
		return ":443"
	}
	return ":80"
}
