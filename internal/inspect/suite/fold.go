package suite

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/clewmesh/clew/internal/inspect"
	"github.com/clewmesh/clew/internal/inspect/survey"
)

// The keys of a request, in the order in which they are folded and written.
const (
	fromKey = iota
	methodKey
	urlKey
	headersKey
	claimsKey
	clientKey
	requestKeys
)

// draft is a test on its way into a file.
type draft struct {
	// request has the values of each key, as YAML.
	request [requestKeys][]string
	expect  string
	// summary is the expectation in a few words.
	summary string
}

func newDraft(o observation) *draft {
	d := &draft{expect: writeExpectation(o.expect), summary: o.expect.summary()}
	for key, value := range writeRequest(o.question) {
		d.request[key] = []string{value}
	}
	return d
}

func (d *draft) count() int {
	count := 1
	for _, values := range d.request {
		count *= len(values)
	}
	return count
}

// fold makes one test of those that differ only in one key of the request, and so adds no request.
func fold(observations []observation) []*draft {
	drafts := make([]*draft, len(observations))
	for i, o := range observations {
		drafts[i] = newDraft(o)
	}
	for key := range requestKeys {
		drafts = foldBy(key, drafts)
	}
	slices.SortStableFunc(drafts, func(a, b *draft) int { return cmp.Compare(a.targets()[0], b.targets()[0]) })
	return drafts
}

func foldBy(key int, drafts []*draft) (folded []*draft) {
	open := map[string]*draft{}
	for _, d := range drafts {
		others := d.request
		others[key] = nil
		rest := fmt.Sprintf("%q %q", others, d.expect)
		if into := open[rest]; into != nil && into.count()+d.count() <= maxPerTest {
			into.request[key] = append(into.request[key], d.request[key]...)
		} else {
			open[rest], folded = d, append(folded, d)
		}
	}
	bare := func(value string) string { return strings.Trim(value, `"{}`) }
	for _, d := range folded {
		slices.SortFunc(d.request[key], func(a, b string) int { return cmp.Or(cmp.Compare(bare(a), bare(b)), cmp.Compare(a, b)) })
		d.request[key] = slices.Compact(d.request[key])
	}
	return folded
}

// targets returns the hosts that are called, with their ports.
func (d *draft) targets() (targets []string) {
	for _, url := range d.request[urlKey] {
		_, authority, _ := inspect.SplitURL(strings.Trim(url, `"`))
		targets = append(targets, authority)
	}
	slices.Sort(targets)
	return slices.Compact(targets)
}

// name says what is called, and what becomes of it.
func (d *draft) name() string {
	targets := d.targets()
	subject := strings.Replace(targets[0], survey.UnknownHost, "any other host", 1)
	if others := len(targets) - 1; others > 0 {
		subject += fmt.Sprintf(" and %d more", others)
	}
	return subject + " " + d.summary
}

func (e *expectation) summary() string {
	switch {
	case e.allowed != nil && !*e.allowed:
		return "refused"
	case e.route == none:
		return "by the default route"
	case e.destinations == nil:
		return map[inspect.Outcome]string{
			inspect.Passthrough: "passed through", inspect.Redirect: "redirected", inspect.Respond: "answered by the proxy", inspect.Reject: "rejected",
		}[e.outcome]
	}
	var places []string
	for _, d := range e.destinations {
		if d.subset != nil {
			places = append(places, "subset "+*d.subset)
		} else {
			places = append(places, d.host)
		}
	}
	return "to " + strings.Join(places, " and ")
}
