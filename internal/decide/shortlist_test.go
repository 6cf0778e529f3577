package decide

import (
	"math/rand/v2"
	"testing"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/message"
	"github.com/clewmesh/clew/internal/plan"
)

// dice makes rules and requests from so few letters that they often meet.
type dice struct{ *rand.Rand }

func oneOf[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func some[T any](d dice, least, most int, one func() T) (all []T) {
	for range least + d.IntN(most-least+1) {
		all = append(all, one())
	}
	return all
}

func (d dice) word() (text string) {
	for range 1 + d.IntN(3) {
		text += oneOf(d, "a", "A", "b", "/", "ς", "σ")
	}
	return text
}

func (d dice) match() *planv1.StringMatch {
	kind := oneOf(d, planv1.StringMatch_EXACT, planv1.StringMatch_PREFIX, planv1.StringMatch_SUFFIX, planv1.StringMatch_SEGMENTS, planv1.StringMatch_REGEX)
	if kind == planv1.StringMatch_REGEX {
		return &planv1.StringMatch{Kind: kind, Value: oneOf(d, "", "^", "(?i)", "^{0}") + d.word() + oneOf(d, "", "?", ".*", "|b")}
	}
	return &planv1.StringMatch{Kind: kind, Value: d.word(), IgnoreCase: d.IntN(3) == 0}
}

func (d dice) request() *message.Request {
	header := some(d, 0, 2, func() message.Field { return message.Field{Name: "x", Value: d.word()} })
	return &message.Request{Method: d.word(), Authority: d.word(), Target: d.word() + "?x=" + d.word(), Header: header}
}

// agree holds a search by the shortlist against one that tries every rule, as explanations do.
func agree[T comparable](t *testing.T, d dice, newRules func() (search func(*message.Request, *Trace) T)) {
	var none T
	found, missed := 0, 0
	for range 300 {
		search := newRules()
		for range 30 {
			r := d.request()
			got, want := search(r, nil), search(r, new(Trace))
			if got != want {
				t.Fatalf("for %+v: got %v, want %v", r, got, want)
			}
			if want == none {
				missed++
			} else {
				found++
			}
		}
	}
	if found < 1000 || missed < 1000 {
		t.Errorf("%d requests have met a rule, and %d none", found, missed)
	}
}

func TestAShortlistFindsTheRouteThatTryingEachWould(t *testing.T) {
	d := dice{rand.New(rand.NewPCG(3, 4))}
	named := func() *planv1.NamedMatch { return &planv1.NamedMatch{Name: "x", Match: d.match()} }
	match := func() *planv1.HTTPMatch {
		return &planv1.HTTPMatch{Path: d.match(), Headers: some(d, 0, 1, named), WithoutHeaders: some(d, 0, 1, named), Query: some(d, 0, 1, named)}
	}
	agree(t, d, func() func(*message.Request, *Trace) *httpMatch {
		routes := newTable(&planv1.RouteTable{Http: some(d, fewRules, 40, func() *planv1.HTTPRule { return &planv1.HTTPRule{Matches: some(d, 1, 2, match)} })})
		return func(r *message.Request, trace *Trace) *httpMatch {
			_, found := routes.find(plan.Call{}, r, trace)
			return found
		}
	})
}

func TestAShortlistFindsThePolicyRuleThatTryingEachWould(t *testing.T) {
	d := dice{rand.New(rand.NewPCG(5, 6))}
	condition := func() *planv1.Condition {
		attribute := oneOf(d, planv1.Condition_HOST, planv1.Condition_METHOD, planv1.Condition_PATH, planv1.Condition_HEADER)
		return &planv1.Condition{Attribute: attribute, Key: "x", Negated: d.IntN(12) == 0, Strings: some(d, 1, 2, d.match)}
	}
	alternative := func() *planv1.AllOf { return &planv1.AllOf{Conditions: some(d, 1, 3, condition)} }
	group := func() *planv1.AnyOf { return &planv1.AnyOf{Alternatives: some(d, 1, 2, alternative)} }
	rule := func() *planv1.PolicyRule {
		return &planv1.PolicyRule{Origin: new(planv1.Origin), Groups: some(d, 1, 2, group)}
	}
	agree(t, d, func() func(*message.Request, *Trace) *planv1.Origin {
		action := oneOf(d, planv1.Policy_ALLOW, planv1.Policy_DENY)
		list := policyList{all: some(d, 3, 6, func() *policy { return newPolicy(&planv1.Policy{Action: action, Rules: some(d, 3, 5, rule)}) })}
		list.index()
		return func(r *message.Request, trace *Trace) *planv1.Origin {
			_, found := list.firstMatch(evidence{new(Hop), r}, trace)
			return found
		}
	})
}

func TestOfAThousandRulesOnlyThoseThatShareALiteralAreTried(t *testing.T) {
	var demands [][]demand[string]
	for i := range 1000 {
		method := literal[string]{literalKind[string]{"method", planv1.StringMatch_EXACT, false}, "GET"}
		path := literal[string]{literalKind[string]{"path", planv1.StringMatch_PREFIX, false}, "/" + string(rune('一'+i))}
		demands = append(demands, []demand[string]{{method}, {path}})
	}
	list, tried := newShortlist(demands), 0
	request := map[string]string{"method": "GET", "path": "/" + string(rune('一'+999)) + "/more"}
	if got := list.first(func(subject string) string { return request[subject] }, func(int) bool { tried++; return true }); got != 999 || tried != 1 {
		t.Errorf("found rule %d after trying %d", got, tried)
	}
}
