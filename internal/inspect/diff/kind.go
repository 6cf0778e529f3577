package diff

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/decide"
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
	case refusedShare(before) == 1 && refusedShare(after) == 1:
	case slices.ContainsFunc(differences, func(d Difference) bool { return d.What == resultFact || d.What == destinationsFact }):
		return Rerouted
	}
	return Altered
}

// opens reports whether one answer lets through what another does not. A shift of weight between a
// workload that refuses and one that does not is neither.
func opens(closed, open *inspect.Answer) bool {
	was, is := refusedShare(closed), refusedShare(open)
	if was == 1 && is < 1 || was > 0 && is == 0 {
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

// refusedShare returns 0 where all of the traffic gets through, 1 where none does, and otherwise a half.
func refusedShare(a *inspect.Answer) float64 {
	if a == nil || a.Outcome == decide.Reject.String() || a.Status >= http.StatusBadRequest {
		return 1
	}
	aborted := cmp.Or(a.Fault, new(inspect.Fault)).AbortPercent
	if aborted >= 100 {
		return 1
	}
	passes, fails := len(a.Destinations) == 0, aborted > 0
	for _, d := range a.Destinations {
		// A whole service may have no workload only because the files leave it out.
		empty := len(d.Workloads)+len(d.Addresses) == 0
		fails = fails || d.Missing || empty && d.Subset != ""
		passes = passes || len(d.Addresses) > 0 || empty && !d.Missing && d.Subset == ""
		for _, r := range d.Workloads {
			passes, fails = passes || r.Allowed, fails || !r.Allowed
		}
	}
	switch {
	case !fails:
		return 0
	case passes:
		return 0.5
	}
	return 1
}

// unlessStranded returns nil in place of an answer that passes a request through to a Service, or a port
// of one, which is not there.
func unlessStranded(mesh *inspect.Mesh, change *Change, answer *inspect.Answer) *inspect.Answer {
	host, port := hostname.SplitAuthority(authorityOf(change.URL))
	if answer == nil || answer.Outcome != decide.Passthrough.String() || !strings.HasSuffix(host, config.ServiceSuffix) {
		return answer
	}
	service := mesh.Cluster().Service(hostname.Name(host))
	isCalled := func(p config.ServicePort) bool { return fmt.Sprint(":", p.Number) == cmp.Or(port, ":80") }
	if service != nil && (len(service.Spec.Addresses) == 0 || slices.ContainsFunc(service.Spec.Ports, isCalled)) {
		return answer
	}
	return nil
}

func authorityOf(url string) string {
	_, rest, _ := strings.Cut(url, "://")
	authority, _, _ := strings.Cut(rest, "/")
	return authority
}
