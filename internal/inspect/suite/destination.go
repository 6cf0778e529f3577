package suite

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/inspect"
)

// percentSlack lets a third be written as 33.33.
const percentSlack = 0.01 + 1e-9

// shortHost returns a Service's host as "name.namespace", and any other as it is.
func shortHost(host string) string {
	if short := strings.TrimSuffix(host, config.ServiceSuffix); strings.Count(short, ".") == 1 {
		return short
	}
	return host
}

// sharesOf returns an answer's destinations. One that a rule names twice is one, with both shares.
func sharesOf(a *inspect.Answer) (shares []inspect.Destination) {
	for _, d := range a.Destinations {
		i := slices.IndexFunc(shares, func(s inspect.Destination) bool { return s.Host == d.Host && s.Port == d.Port && s.Subset == d.Subset })
		if i < 0 {
			shares = append(shares, d)
			continue
		}
		// A header edit for one of the two may get it another verdict.
		shares[i].Percent += d.Percent
		for _, r := range d.Workloads {
			if !slices.ContainsFunc(shares[i].Workloads, exactly(r).fits) {
				shares[i].Workloads = append(slices.Clip(shares[i].Workloads), r)
			}
		}
	}
	return shares
}

func exactly(r inspect.Receiver) workload {
	return workload{name: r.Name, verdict: verdict{&r.Allowed, &r.MTLS}}
}

func (w workload) fits(r inspect.Receiver) bool {
	return w.name == r.Name && (w.allowed == nil || *w.allowed == r.Allowed) && (w.mtls == nil || *w.mtls == r.MTLS)
}

// fits takes a short host as a caller in the namespace would.
func (d destination) fits(actual inspect.Destination, namespace string) bool {
	hosts := []string{d.host, d.host + "." + namespace + config.ServiceSuffix, d.host + config.ServiceSuffix, d.host + "." + config.ClusterDomain}
	return slices.Contains(hosts, strings.ToLower(actual.Host)) && d.missing == actual.Missing &&
		(d.port == 0 || d.port == actual.Port) &&
		(d.subset == nil || *d.subset == actual.Subset) &&
		(d.percent == 0 || math.Abs(d.percent-actual.Percent) <= percentSlack) &&
		(d.workloads == nil || canPair(d.workloads, actual.Workloads, workload.fits))
}

func pairUp(expected []destination, actual []inspect.Destination, namespace string) bool {
	return canPair(expected, actual, func(d destination, a inspect.Destination) bool { return d.fits(a, namespace) })
}

// canPair reports whether each of one list can have its own of the other, with none left over. One that
// says little fits several, so an earlier choice may have to give way.
func canPair[E, A any](expected []E, actual []A, fits func(E, A) bool) bool {
	if len(expected) != len(actual) {
		return false
	}
	partners := make([]*E, len(actual))
	var place func(e *E, tried []bool) bool
	place = func(e *E, tried []bool) bool {
		for i, a := range actual {
			if tried[i] || !fits(*e, a) {
				continue
			}
			if tried[i] = true; partners[i] == nil || place(partners[i], tried) {
				partners[i] = e
				return true
			}
		}
		return false
	}
	for i := range expected {
		if !place(&expected[i], make([]bool, len(actual))) {
			return false
		}
	}
	return true
}

// exactDestination returns all that can be expected of a destination, but for its workloads.
func exactDestination(d inspect.Destination) destination {
	return destination{
		host: strings.ToLower(shortHost(d.Host)), port: d.Port, subset: nonEmpty(d.Subset), missing: d.Missing,
		percent: max(math.Round(d.Percent*100), 1) / 100,
	}
}

// detailed returns destinations in as much detail as the expected ones have.
func detailed(actual []inspect.Destination, expected []destination) (described []destination) {
	var names, allowed, mtls bool
	for _, d := range expected {
		names = names || d.workloads != nil
		for _, w := range d.workloads {
			allowed, mtls = allowed || w.allowed != nil, mtls || w.mtls != nil
		}
	}
	for _, a := range actual {
		d := exactDestination(a)
		if names {
			d.workloads = workloadsOf(a, allowed, mtls)
		}
		described = append(described, d)
	}
	return described
}

func workloadsOf(d inspect.Destination, withAllowed, withMTLS bool) []workload {
	workloads := []workload{}
	for _, r := range d.Workloads {
		w := workload{name: r.Name}
		if withAllowed {
			w.allowed = &r.Allowed
		}
		if withMTLS {
			w.mtls = &r.MTLS
		}
		workloads = append(workloads, w)
	}
	return workloads
}

func describeAll[T fmt.Stringer](list []T) string {
	parts := make([]string, len(list))
	for i, item := range list {
		parts[i] = item.String()
	}
	return strings.Join(parts, ", ")
}

func (d destination) String() string {
	text := d.host
	if d.percent != 0 {
		text = fmt.Sprintf("%g%% %s", d.percent, text)
	}
	if d.port != 0 {
		text += fmt.Sprint(":", d.port)
	}
	if d.subset != nil {
		text += " subset " + cmp.Or(*d.subset, `""`)
	}
	if d.missing {
		text += " (missing)"
	}
	if d.workloads != nil {
		text += " [" + describeAll(d.workloads) + "]"
	}
	return text
}

func (w workload) String() string {
	text := string(w.name)
	if w.allowed != nil {
		text += " allowed=" + optional(w.allowed)
	}
	if w.mtls != nil {
		text += " mtls=" + optional(w.mtls)
	}
	return text
}
