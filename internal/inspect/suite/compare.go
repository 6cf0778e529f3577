package suite

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/clewmesh/clew/internal/inspect"
)

// Mismatch is one key of an expectation that an answer does not meet. The values are words for people.
type Mismatch struct {
	Key      string `json:"key"`
	At       string `json:"at"`
	Expected string `json:"expected"`
	Actual   string `json:"actual"`
}

// compare returns mismatches with no places. namespace is the caller's.
func (e *expectation) compare(a *inspect.Answer, namespace string) (mismatches []Mismatch) {
	// Each actual value is worded so that it equals the expected one only where that is met.
	check := func(key, expected, actual string) {
		if expected != "" && expected != actual {
			mismatches = append(mismatches, Mismatch{Key: key, Expected: expected, Actual: cmp.Or(actual, "there is none: "+fate(a))})
		}
	}
	check("outcome", string(e.outcome), string(a.Outcome))
	check("protocol", string(e.protocol), string(a.Protocol))
	check("route", e.route, routeOf(a))
	if actual := sharesOf(a); e.destinations != nil && !pairUp(e.destinations, actual, namespace) {
		mismatches = append(mismatches, Mismatch{
			Key: "destinations", Expected: describeAll(e.destinations),
			Actual: cmp.Or(describeAll(detailed(actual, e.destinations)), "there is none: "+fate(a)),
		})
	}
	check("allowed", optional(e.allowed), allowedOf(a))
	check("mtls", optional(e.mtls), mtlsOf(a))
	check("status", number(e.status), statusOf(a))
	check("location", e.location, a.Location)
	check("authority", e.authority, strings.Join(authoritiesOf(a), " and "))
	check("path", e.path, a.Path)
	if e.timeout != nil {
		check("timeout", describeTimeout(*e.timeout), timeoutOf(a))
	}
	if e.retries != nil {
		check("retries", e.retries.String(), retriesOf(a, e.retries))
	}
	check("fault", e.fault, faultOf(a))
	check("headerEdits", e.headerEdits, headerEditsOf(a))
	return mismatches
}

// fate says what becomes of a request, where that is why an answer lacks something.
func fate(a *inspect.Answer) string {
	text := "the outcome is " + string(a.Outcome)
	switch {
	case a.Status != 0:
		return fmt.Sprintf("%s, with %d", text, a.Status)
	case a.Protocol == inspect.TCP:
		return text + ", as TCP"
	}
	return text
}

func optional(value *bool) string {
	if value == nil {
		return ""
	}
	return strconv.FormatBool(*value)
}

func number(n int) string {
	if n == 0 {
		return ""
	}
	return strconv.Itoa(n)
}

func routeOf(a *inspect.Answer) string {
	if a.Route == nil {
		return none
	}
	return a.Route.Namespace + "/" + a.Route.Name
}

func authoritiesOf(a *inspect.Answer) []string {
	all := []string{a.Authority}
	for _, d := range a.Destinations {
		if d.Authority != "" && !slices.Contains(all, d.Authority) {
			all = append(all, d.Authority)
		}
	}
	return all
}

func describeTimeout(timeout time.Duration) string {
	if timeout == 0 {
		return none
	}
	return timeout.String()
}

func timeoutOf(a *inspect.Answer) string {
	if a.Outcome != inspect.Forward {
		return "it is not forwarded: " + fate(a)
	}
	return describeTimeout(a.TimeoutSeconds.Duration())
}

// refusedByGateway reports whether a policy has refused a request before any route.
func refusedByGateway(a *inspect.Answer) bool {
	return a.Outcome == inspect.Reject && a.Route == nil && (a.Status == http.StatusForbidden || a.Status == http.StatusUnauthorized)
}

func allowedOf(a *inspect.Answer) string {
	if refusedByGateway(a) {
		return "false"
	}
	return atEveryReceiver(a, func(r inspect.Receiver) string { return strconv.FormatBool(r.Allowed) })
}

func mtlsOf(a *inspect.Answer) string {
	return atEveryReceiver(a, func(r inspect.Receiver) string { return strconv.FormatBool(r.MTLS) })
}

func statusOf(a *inspect.Answer) string {
	if a.Fault.AbortsAll() {
		return cmp.Or(number(int(a.Fault.AbortStatus)), "a gRPC status, from a fault")
	}
	if a.Outcome != inspect.Forward {
		return number(a.Status)
	}
	return atEveryReceiver(a, func(r inspect.Receiver) string {
		if r.Allowed {
			return "whatever the app answers"
		}
		return cmp.Or(number(r.Status), "a closed connection")
	})
}

// atEveryReceiver returns the value that all receivers have, or else says why there is no such value.
// A share that no workload receives has none, so that nothing holds for want of receivers.
func atEveryReceiver(a *inspect.Answer, of func(inspect.Receiver) string) string {
	if a.Outcome != inspect.Forward {
		return "no workload receives it: " + fate(a)
	}
	if a.Fault.AbortsAll() {
		return "no workload receives it: a fault aborts every request"
	}
	var values, places []string
	for _, d := range a.Destinations {
		if len(d.Workloads) == 0 {
			return "no workload receives what goes to " + destination{host: shortHost(d.Host), port: d.Port, subset: nonEmpty(d.Subset)}.String()
		}
		if len(d.Addresses) > 0 {
			return "some of it goes to " + d.Addresses[0] + ", which is no workload"
		}
		for _, r := range d.Workloads {
			values, places = append(values, of(r)), append(places, of(r)+" at "+string(r.Name))
		}
	}
	if values = slices.Compact(values); len(values) == 1 {
		return values[0]
	}
	return strings.Join(places, ", ")
}

func nonEmpty(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}
