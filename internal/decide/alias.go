package decide

import (
	"slices"
	"strings"
)

// AllowsUnder is like [Identities.Allows] for a SPIFFE ID, but takes the given trust domains for names
// of one and the same.
func (i Identities) AllowsUnder(domains []string, id string) bool {
	own, path, _ := strings.Cut(strings.TrimPrefix(id, "spiffe://"), "/")
	under := func(domain string) bool { return i.Allows("spiffe://" + domain + "/" + path) }
	return i.Allows(id) || slices.Contains(domains, own) && slices.ContainsFunc(domains, under)
}
