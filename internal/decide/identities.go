package decide

import (
	"slices"
	"strings"

	"github.com/clewmesh/clew/internal/plan"
)

// Identities lists the names of which a server must prove one. It is comparable, to key pools with.
// An empty list takes any that the roots vouch for.
type Identities string

// List returns the names.
func (i Identities) List() []string { return strings.Fields(string(i)) }

// Allows reports whether a server with the given name will do.
func (i Identities) Allows(name string) bool { return i == "" || slices.Contains(i.List(), name) }

// Under returns the names as they may be spelt where the given trust domains are names of one and the same.
func (i Identities) Under(domains []string) []string {
	names := i.List()
	for _, name := range names {
		principal, isSPIFFE := strings.CutPrefix(name, plan.IdentityScheme)
		if own, path, _ := strings.Cut(principal, "/"); isSPIFFE && slices.Contains(domains, own) {
			for _, domain := range domains {
				names = append(names, plan.IdentityScheme+domain+"/"+path)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// AllowsUnder is like [Identities.Allows] for a SPIFFE ID, but takes any of [Identities.Under].
func (i Identities) AllowsUnder(domains []string, id string) bool {
	return i.Allows(id) || slices.Contains(i.Under(domains), id)
}
