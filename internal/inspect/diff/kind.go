package diff

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/inspect"
)

// Kind says how much a change matters.
type Kind string

// The kinds.
const (
	NewlyAllowed Kind = "newlyAllowed"
	NewlyRefused Kind = "newlyRefused"
	// Rerouted is for a request that goes elsewhere, or in other shares.
	Rerouted Kind = "rerouted"
	// Altered is for one that goes where it went, with other headers, limits or security, or that is
	// refused in another way.
	Altered Kind = "altered"
)

// Kinds returns all, the gravest first.
func Kinds() []Kind { return []Kind{NewlyAllowed, NewlyRefused, Rerouted, Altered} }

func kindOf(before, after *inspect.Answer, differences []Difference) Kind {
	switch {
	case opens(before, after):
		return NewlyAllowed
	case opens(after, before):
		return NewlyRefused
	case refusedShare(before) == allRefused && refusedShare(after) == allRefused:
	case slices.ContainsFunc(differences, func(d Difference) bool { return d.What == resultFact || d.What == destinationsFact }):
		return Rerouted
	}
	return Altered
}

// opens reports whether one answer lets through what another does not. A shift of weight between a
// workload that refuses and one that does not is neither.
func opens(closed, open *inspect.Answer) bool {
	was, is := refusedShare(closed), refusedShare(open)
	if is < was {
		return true
	}
	if closed == nil || open == nil {
		return false
	}
	for _, d := range closed.Destinations {
		for _, refusing := range d.Workloads {
			admits := func(r inspect.Receiver) bool { return r.Name == refusing.Name && r.Allowed }
			if !refusing.Allowed && slices.ContainsFunc(open.Destinations, func(d inspect.Destination) bool { return slices.ContainsFunc(d.Workloads, admits) }) {
				return true
			}
		}
	}
	return false
}

// refusals is how much of some traffic does not get through.
type refusals int

const (
	noneRefused refusals = iota
	someRefused
	allRefused
)

func refusedShare(a *inspect.Answer) refusals {
	if a == nil || a.Outcome == inspect.Reject || a.Status >= http.StatusBadRequest || a.Fault.AbortsAll() {
		return allRefused
	}
	passes, fails := len(a.Destinations) == 0, a.Fault != nil && a.Fault.AbortPercent > 0
	for _, d := range a.Destinations {
		// A whole service may have no workload only because the files leave it out.
		empty := len(d.Workloads)+len(d.Addresses) == 0
		fails = fails || d.Missing || d.Reason != "" || empty && d.Subset != ""
		passes = passes || d.Reason == "" && (len(d.Addresses) > 0 || empty && !d.Missing && d.Subset == "")
		for _, r := range d.Workloads {
			passes, fails = passes || r.Allowed, fails || !r.Allowed
		}
	}
	switch {
	case !fails:
		return noneRefused
	case passes:
		return someRefused
	}
	return allRefused
}

// unlessStranded returns nil in place of an answer that passes a request through to a Service, or a port
// of one, which is not there.
func unlessStranded(mesh *inspect.Mesh, change *Change, answer *inspect.Answer) *inspect.Answer {
	_, authority, _ := inspect.SplitURL(change.URL)
	host, port := hostname.SplitAuthority(authority)
	if answer == nil || answer.Outcome != inspect.Passthrough || !strings.HasSuffix(host, config.ServiceSuffix) {
		return answer
	}
	service := mesh.Cluster().Service(hostname.Name(host))
	isCalled := func(p config.ServicePort) bool { return fmt.Sprint(":", p.Number) == cmp.Or(port, ":80") }
	if service != nil && (len(service.Spec.Addresses) == 0 || slices.ContainsFunc(service.Spec.Ports, isCalled)) {
		return answer
	}
	return nil
}
