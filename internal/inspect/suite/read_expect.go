package suite

import (
	"encoding/json"
	"math"
	"strings"
	"time"

	"github.com/clewmesh/clew/internal/inspect"
)

func readExpectation(f field) (e expectation) {
	if text := string(f.json); text == "{}" || text == "null" {
		f.failf("this test expects nothing; add at least one key, such as allowed or destinations")
		return e
	}
	f.object(keys{
		"outcome": func(f field) {
			e.outcome = choice(f, inspect.Forward, inspect.Passthrough, inspect.Redirect, inspect.Respond, inspect.Reject)
		},
		"protocol":     func(f field) { e.protocol = choice(f, inspect.HTTP, inspect.TCP) },
		"status":       func(f field) { e.status = f.integer(100, 599) },
		"location":     func(f field) { e.location = f.word() },
		"route":        func(f field) { e.route = readRoute(f) },
		"destinations": func(f field) { e.destinations = each(f, readDestination) },
		"authority":    func(f field) { e.authority = f.word() },
		"path":         func(f field) { e.path = f.word() },
		"timeout":      func(f field) { e.timeout = readTimeout(f) },
		"retries":      func(f field) { e.retries = readRetries(f) },
		"fault":        func(f field) { e.fault = readFault(f) },
		"headerEdits":  func(f field) { e.headerEdits = readHeaderEdits(f) },
		"allowed":      func(f field) { e.allowed = f.boolean() },
		"mtls":         func(f field) { e.mtls = f.boolean() },
	})
	return e
}

func (f field) isNone() bool { return string(f.json) == `"`+none+`"` }

func readRoute(f field) string {
	if f.isNone() {
		return none
	}
	return readName(f)
}

func readTimeout(f field) *time.Duration {
	var text string
	_ = json.Unmarshal(f.json, &text) // what is no string is no duration
	timeout, err := time.ParseDuration(text)
	if !f.isNone() && (err != nil || timeout < 0) {
		f.mustBe("a duration with a unit, such as 2s or 500ms, or " + none)
	}
	return &timeout
}

func readDestination(f field) (d destination) {
	f.object(keys{
		"host": func(f field) { d.host = strings.ToLower(f.word()) },
		"port": func(f field) { d.port = uint32(f.integer(1, math.MaxUint16)) },
		"subset": func(f field) {
			subset, _ := f.text()
			d.subset = &subset
		},
		"percent": func(f field) { d.percent = readPercent(f) },
		"missing": func(f field) { d.missing = *f.boolean() },
		"workloads": func(f field) {
			if d.workloads = []workload{}; string(f.json) != "[]" {
				d.workloads = each(f, readWorkload)
			}
		},
	}, "host")
	return d
}

func readPercent(f field) float64 {
	if string(f.json) == "0" {
		f.failf("leave out a destination that gets nothing")
		return 0
	}
	return readShare(f)
}

func readShare(f field) float64 {
	const want = "a number above 0 and up to 100"
	percent, ok := decode[float64](f, want)
	if ok && (percent <= 0 || percent > 100) {
		f.mustBe(want)
	}
	return percent
}

func readWorkload(f field) workload {
	w := workload{at: f.Position(f.path)}
	if !f.isMap() {
		w.name = readWorkloadID(f)
		return w
	}
	f.object(keys{
		"name":    func(f field) { w.name = readWorkloadID(f) },
		"allowed": func(f field) { w.allowed = f.boolean() },
		"mtls":    func(f field) { w.mtls = f.boolean() },
	}, "name")
	return w
}
