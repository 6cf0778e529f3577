package decide

import (
	"slices"
	"strings"
)

// Identities lists the names of which a server must prove one. It is comparable, to key pools with.
// An empty list takes any that the roots vouch for.
type Identities string

// List returns the names.
func (i Identities) List() []string { return strings.Fields(string(i)) }

// Allows reports whether a server with the given name will do.
func (i Identities) Allows(name string) bool { return i == "" || slices.Contains(i.List(), name) }

// AllowsUnder is like [Identities.Allows] for a SPIFFE ID, but takes the given trust domains for names
// of one and the same.
func (i Identities) AllowsUnder(domains []string, id string) bool {
	own, path, _ := strings.Cut(strings.TrimPrefix(id, "spiffe://"), "/")
	under := func(domain string) bool { return i.Allows("spiffe://" + domain + "/" + path) }
	return i.Allows(id) || slices.Contains(domains, own) && slices.ContainsFunc(domains, under)
}
