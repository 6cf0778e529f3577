package compile

import (
	"slices"

	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/memo"
)

// covering returns host itself and then the wildcards that cover it, the narrowest first.
func (x *index) covering(r *memo.Reader, host hostname.Name) []hostname.Name {
	var wildcards []hostname.Name
	for ancestor := range host.Ancestors() {
		for _, wildcard := range x.wildcardsUnder.Get(r, ancestor) {
			if wildcard != host && wildcard.Covers(host) {
				wildcards = append(wildcards, wildcard)
			}
		}
	}
	slices.SortFunc(wildcards, func(a, b hostname.Name) int { return len(b) - len(a) })
	return append([]hostname.Name{host}, wildcards...)
}

// covered returns the known hosts that a wildcard covers, or just host if it is none.
func (x *index) covered(r *memo.Reader, host hostname.Name) []hostname.Name {
	if !host.IsWildcard() {
		return []hostname.Name{host}
	}
	return filter(x.hostsBelow.Get(r, host.Parent()), host.Covers)
}

// overlapping returns the hosts that share a name with host.
func (c *Compiler) overlapping(r *memo.Reader, host hostname.Name) []hostname.Name {
	return sortedSet(slices.Concat(c.covering.Get(r, host), c.index.covered(r, host)))
}
