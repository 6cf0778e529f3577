package decide

import (
	"math/rand/v2"
	"regexp"
	"testing"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
)

func TestEveryStringMatchAgreesWithItsAnchoredExpression(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	word := func(parts ...string) (text string) {
		for range random.IntN(4) {
			text += parts[random.IntN(len(parts))]
		}
		return text
	}
	matched := map[planv1.StringMatch_Kind]int{}
	for range 20_000 {
		literal, pattern := word("a", "A", "b", "."), word("a", "a*?", "b?", "|", ".", "(ab|a)", "$")
		quoted := regexp.QuoteMeta(literal)
		m := &planv1.StringMatch{Kind: planv1.StringMatch_Kind(1 + random.IntN(4)), Value: literal, IgnoreCase: random.IntN(2) == 0}
		if m.Kind == planv1.StringMatch_REGEX {
			m.Value, m.IgnoreCase = pattern, false
		}
		expression := []string{quoted, quoted + ".*", ".*" + quoted, pattern}[m.Kind-1]
		if m.IgnoreCase {
			expression = "(?i)" + expression
		}
		text, match := word("a", "A", "b", "."), newStringMatch(m)
		want := regexp.MustCompile(`^(?:` + expression + `)$`).MatchString(text)
		if match.matches(text) != want {
			t.Fatalf("%v on %q: want %v", m, text, want)
		}
		if want {
			matched[m.Kind]++
		}
	}
	if len(matched) != 4 {
		t.Errorf("some kinds never matched: %v", matched)
	}
}

func TestAnExpressionThatEndsInsideAQuoteStillCoversTheWholeString(t *testing.T) {
	match := newStringMatch(&planv1.StringMatch{Kind: planv1.StringMatch_REGEX, Value: `/\Qa.b`})
	for text, want := range map[string]bool{"/a.b": true, "/axb": false, "/a.bc": false, "x/a.b": false} {
		if match.matches(text) != want {
			t.Errorf("%s: want %v", text, want)
		}
	}
}
