package diff

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/inspect"
	"github.com/clewmesh/clew/internal/plan"
)

// Difference is one thing in which two answers differ, in words. A side that lacks it has "none".
type Difference struct {
	What string `json:"what"`
	Old  string `json:"old"`
	New  string `json:"new"`

	subject subject
}

// subject is what a fact is about: the request as a whole, a destination, or a receiver within that.
type subject struct {
	destination string
	receiver    plan.WorkloadID
}

type fact struct {
	subject
	what, value string
}

const (
	resultFact       = "result"
	destinationsFact = "destinations"
	none             = "none"
)

// Differences returns what tells two answers apart, leaving out what merely follows from another
// difference. The route, the steps and the order of destinations do not count. Either may be nil, for a
// gateway that is not there.
func Differences(before, after *inspect.Answer) (differences []Difference) {
	if before == nil && refusedShare(after) == allRefused || after == nil && refusedShare(before) == allRefused {
		return nil
	}
	sides := [2][]fact{factsOf(before), factsOf(after)}
	type key struct {
		subject
		what string
	}
	values, subjects := map[key][2]string{}, map[subject][2]bool{}
	var order []key
	for side, facts := range sides {
		for _, f := range facts {
			k := key{f.subject, f.what}
			pair, known := values[k]
			if !known {
				order = append(order, k)
			}
			there := subjects[f.subject]
			pair[side], there[side] = strings.TrimPrefix(pair[side]+"; "+f.value, "; "), true
			values[k], subjects[f.subject] = pair, there
		}
	}
	results := values[key{what: resultFact}]
	for _, k := range order {
		pair := values[k]
		follows := subjects[k.subject] != [2]bool{true, true} || results[0] != results[1] && k.what != resultFact && (k.what != destinationsFact || pair[1] == "")
		if pair[0] != pair[1] && !follows {
			differences = append(differences, Difference{k.what, cmp.Or(pair[0], none), cmp.Or(pair[1], none), k.subject})
		}
	}
	return differences
}

func factsOf(a *inspect.Answer) []fact {
	if a == nil {
		return []fact{{what: resultFact, value: "no such gateway"}}
	}
	destinations := slices.Clone(a.Destinations)
	slices.SortStableFunc(destinations, func(a, b inspect.Destination) int {
		return cmp.Or(cmp.Compare(nameOf(a), nameOf(b)), cmp.Compare(a.Percent, b.Percent))
	})
	var shares []string
	for _, d := range destinations {
		shares = append(shares, share(d))
	}
	facts := []fact{
		{what: resultFact, value: result(a)},
		{what: destinationsFact, value: strings.Join(shares, ", ")},
		{what: "path", value: a.Path},
		{what: "timeout", value: duration(a.TimeoutSeconds)},
		{what: "authorizer", value: a.Authorizer},
		{what: "client certificate", value: a.ClientCertificate},
		{what: "retries", value: retries(a.Retries)},
		{what: "fault", value: a.Fault.String()},
		{what: "mirrors", value: mirrors(a.Mirrors)},
		{what: "header edits", value: headerEdits(a)},
		{what: "CORS", value: compact(a.CORS)},
		{what: "rate limit", value: compact(a.RateLimit)},
	}
	var hosts []string
	for _, d := range destinations {
		hosts, facts = append(hosts, cmp.Or(d.Authority, a.Authority)), append(facts, destinationFacts(d)...)
	}
	return append(facts, fact{what: "host", value: cmp.Or(strings.Join(slices.Compact(hosts), ", "), a.Authority)})
}

func result(a *inspect.Answer) string {
	text := string(a.Outcome)
	if a.Status != 0 {
		text += fmt.Sprint(" ", a.Status)
	}
	switch {
	case a.Location != "":
		return text + " to " + a.Location
	case a.Body != "":
		return fmt.Sprintf("%s %q", text, a.Body)
	case a.Protocol == inspect.TCP && a.Outcome == inspect.Reject:
		return "connection closed"
	case a.Protocol == inspect.TCP:
		return text + " as TCP"
	}
	return text
}

func nameOf(d inspect.Destination) string { return place(d.Host, d.Port, d.Subset) }

func place(host string, port uint32, subset string) string {
	return strings.TrimSuffix(fmt.Sprintf("%s:%d/%s", host, port, subset), "/")
}

func portion(percent float64, to string, missing bool) string {
	if missing {
		to += " (missing)"
	}
	return fmt.Sprintf("%g%% %s", math.Round(percent*1e6)/1e6, to)
}

func share(d inspect.Destination) string {
	if d.Status != 0 && d.Status != http.StatusServiceUnavailable {
		return portion(d.Percent, fmt.Sprintf("%s (refused %d)", nameOf(d), d.Status), false)
	}
	return portion(d.Percent, nameOf(d), d.Missing)
}

func destinationFacts(d inspect.Destination) (facts []fact) {
	name, members := nameOf(d), slices.Sorted(slices.Values(d.Addresses))
	for _, r := range d.Workloads {
		members = append(members, string(r.Name))
		facts = append(facts, fact{subject{name, r.Name}, "at " + string(r.Name), verdict(r)})
	}
	return append(facts,
		fact{subject{destination: name}, "workloads of " + name, strings.Join(members, ", ")},
		fact{subject{destination: name}, "traffic policy of " + name, trafficPolicy(d.Policy)})
}

// trafficPolicy leaves out a balancer that is the default anyway.
func trafficPolicy(given *inspect.TrafficPolicy) string {
	policy := *cmp.Or(given, new(inspect.TrafficPolicy))
	if policy.Balancer == planv1.Balancing_LEAST_REQUEST.String() {
		policy.Balancer = ""
	}
	return strings.TrimPrefix(compact(policy), "{}")
}

func verdict(r inspect.Receiver) string {
	parts := []string{"allowed", "no mutual TLS"}
	switch {
	case r.Status != 0:
		parts[0] = fmt.Sprint("refused ", r.Status)
	case !r.Allowed:
		parts[0] = "connection closed"
	}
	if r.MTLS {
		parts[1] = "mutual TLS"
	}
	if r.Allowed && r.Protocol != inspect.HTTP {
		parts = append(parts, map[inspect.Protocol]string{inspect.TCP: "as TCP", "": "no sidecar"}[r.Protocol])
	}
	if r.Path != "" {
		parts = append(parts, "path "+r.Path)
	}
	if r.Authorizer != "" {
		parts = append(parts, "if "+r.Authorizer+" agrees")
	}
	return strings.Join(parts, ", ")
}

// compact returns a part of an answer as its JSON has it, or "" for none.
func compact[T any](part T) string {
	text, _ := json.Marshal(part) // an answer always encodes
	return strings.TrimPrefix(string(text), "null")
}
