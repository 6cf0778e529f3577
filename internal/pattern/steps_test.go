package pattern

import (
	"errors"
	"regexp/syntax"
	"testing"
)

func TestStepsAreWithinTwiceOfWhatGoCompiles(t *testing.T) {
	for _, expression := range []string{
		`/api/v[0-9]+/(users|orders)/[0-9a-f]{8}(-[0-9a-f]{4}){3}.*`, `(abc){1000}`, `[a-z]{1,255}`, `((ab?){10}c*){50,}`, `(?i)^(.*?;)?(user=jason)(;.*)?$`,
	} {
		parsed, _ := syntax.Parse(expression, syntax.Perl)
		program, _ := syntax.Compile(parsed.Simplify())
		if steps := Steps(parsed); steps < len(program.Inst)/2 || steps > 2*len(program.Inst) {
			t.Errorf("%s: %d steps for %d instructions", expression, steps, len(program.Inst))
		}
	}
}

func TestOnlyWhatIsSlowToParseCountsForIt(t *testing.T) {
	for expression, want := range map[string]int{
		`(?i)[a-z]+`: 0, `[B-\x{1e942}]`: 0, `\pL\P{Greek}`: 400, `(?i)[а-я]`: 68, `(?si:[B-\x{10ffff}])`: 7828, "(?i)[B-\U0001e942]": 7828,
	} {
		if got := ParsingSteps(expression); got != want {
			t.Errorf("%s: got %d, want %d", expression, got, want)
		}
	}
}

func TestSearchesAmongLargeExpressionsGetLessAndLessWork(t *testing.T) {
	finder := Finder{exhausted: 5} // which spares the test the first and longest
	for _, most := range []int{maxWork >> 5, maxWork >> 6, minWork, minWork} {
		_, err := finder.Find([]Pattern{Regex(`.*a(.?[a-m]?[^b]?){900}x{20}`)}, nil)
		if !errors.Is(err, ErrTooHard) || finder.work > most+minWork/2 {
			t.Fatalf("got %v after %d, with %d allowed", err, finder.work, most)
		}
	}
	if found, err := finder.Find([]Pattern{Prefix("/a")}, []Pattern{Exact("/a")}); found != "/aa" {
		t.Errorf("an easy one then gave %q, %v", found, err)
	}
}
