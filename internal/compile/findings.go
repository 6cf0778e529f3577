package compile

import (
	"maps"
	"slices"

	"github.com/clewmesh/clew/internal/config"
)

// findings counts, by object, how many parts of the compiler make each finding. Every pod of a gateway
// makes the same ones.
type findings struct {
	counts  map[config.Ref]map[config.Finding]int
	changed map[config.Ref]bool
}

func newFindings() findings {
	return findings{map[config.Ref]map[config.Finding]int{}, map[config.Ref]bool{}}
}

// replace withdraws what one part found before, and adds what it finds now.
func (f *findings) replace(before, after []config.Finding) {
	for _, finding := range after {
		if f.counts[finding.Object] == nil {
			f.counts[finding.Object] = map[config.Finding]int{}
		}
		if f.counts[finding.Object][finding]++; f.counts[finding.Object][finding] == 1 {
			f.changed[finding.Object] = true
		}
	}
	for _, finding := range before {
		counts := f.counts[finding.Object]
		if counts[finding]--; counts[finding] == 0 {
			delete(counts, finding)
			f.changed[finding.Object] = true
		}
		if len(counts) == 0 {
			delete(f.counts, finding.Object)
		}
	}
}

func (f *findings) takeChanged() map[config.Ref][]config.Finding {
	changed := map[config.Ref][]config.Finding{}
	for ref := range f.changed {
		changed[ref] = slices.SortedFunc(maps.Keys(f.counts[ref]), config.CompareFindings)
	}
	clear(f.changed)
	return changed
}

func (f *findings) all() (all []config.Finding) {
	for _, counts := range f.counts {
		all = slices.AppendSeq(all, maps.Keys(counts))
	}
	slices.SortFunc(all, config.CompareFindings)
	return all
}
