package suite

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/clewmesh/clew/internal/inspect"
)

const lastGRPCStatus = 16

func readRetries(f field) *retries {
	r := new(retries)
	switch {
	case f.isNone():
	case !f.isMap():
		r.attempts = f.integer(0, math.MaxInt32)
	default:
		f.object(keys{
			"attempts":      func(f field) { r.attempts = f.integer(0, math.MaxInt32) },
			"perTryTimeout": func(f field) { r.perTry = readTimeout(f) },
			"retryOn":       func(f field) { r.on = slices.Concat(each(f, readRetryConditions)...) },
		}, "attempts")
	}
	return r
}

// readRetryConditions takes a status as a number too, and a VirtualService's list with commas.
func readRetryConditions(f field) []string {
	if _, err := strconv.Atoi(string(f.json)); err == nil {
		return []string{number(f.integer(100, 599))}
	}
	return strings.Split(strings.ReplaceAll(f.word(), " ", ""), ",")
}

// readFault returns it in words.
func readFault(f field) string {
	if f.isNone() {
		return none
	}
	var fault inspect.Fault
	var delayed, aborted float64
	f.object(keys{
		"delay":        func(f field) { fault.DelaySeconds = inspect.SecondsOf(*readTimeout(f)) },
		"delayPercent": func(f field) { delayed = readShare(f) },
		"abort":        func(f field) { fault.AbortStatus = uint32(f.integer(100, 599)) },
		"abortGrpc":    func(f field) { fault.AbortGRPCStatus = new(uint32(f.integer(0, lastGRPCStatus))) },
		"abortPercent": func(f field) { aborted = readShare(f) },
	})
	if fault.DelaySeconds > 0 {
		fault.DelayPercent = cmp.Or(delayed, 100)
	}
	if fault.AbortStatus != 0 || fault.AbortGRPCStatus != nil {
		fault.AbortPercent = cmp.Or(aborted, 100)
	}
	switch {
	case len(f.mistakes) > 0:
	case fault.AbortStatus != 0 && fault.AbortGRPCStatus != nil:
		f.failf("give abort or abortGrpc, not both")
	case delayed > fault.DelayPercent || aborted > fault.AbortPercent || fault == (inspect.Fault{}):
		f.failf("must have a delay or an abort, and one for each percentage; for no fault, write %s", none)
	}
	return cmp.Or(fault.String(), none)
}

// readHeaderEdits takes them as a VirtualService has them, and returns them in the words of describeEdits.
func readHeaderEdits(f field) string {
	if f.isNone() {
		return none
	}
	var edits []inspect.HeaderEdit
	side := func(of inspect.Message) func(field) {
		values := func(action inspect.Action) func(field) {
			return func(f field) {
				f.entries(func(name string, f field) {
					value, _ := f.text()
					edits = append(edits, inspect.HeaderEdit{Of: of, Action: action, Name: name, Value: value})
				})
			}
		}
		remove := func(f field) {
			for _, name := range each(f, field.word) {
				edits = append(edits, inspect.HeaderEdit{Of: of, Action: inspect.Remove, Name: name})
			}
		}
		return func(f field) {
			f.object(keys{"set": values(inspect.Set), "add": values(inspect.Add), "remove": remove})
		}
	}
	if f.object(keys{"request": side(inspect.Request), "response": side(inspect.Response)}); len(edits) == 0 && len(f.mistakes) == 0 {
		f.failf("lists no edit; for none, write %s", none)
	}
	return describeEdits(edits)
}
