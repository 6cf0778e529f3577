package replica

import (
	"cmp"
	"maps"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/clewmesh/clew/internal/discovery"
	"github.com/clewmesh/clew/internal/printable"
)

// releases counts the connected proxies by their release.
type releases struct {
	*prometheus.Desc
	server *discovery.Server
}

// A proxy names its own release, so those past these limits count as "other".
const maxReleases, maxReleaseName = 20, 64

func newReleases(server *discovery.Server) releases {
	return releases{prometheus.NewDesc("pilot_xds", "Proxies that are connected to this replica, by their release.", []string{"version"}, nil), server}
}

func (r releases) Describe(out chan<- *prometheus.Desc) { out <- r.Desc }

func (r releases) Collect(out chan<- prometheus.Metric) {
	followers, _ := r.server.Followers()
	counts := map[string]float64{}
	for _, follower := range followers {
		counts[printable.Cut(printable.Line(cmp.Or(follower.Release, "unknown")), maxReleaseName)]++
	}
	commonest := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b)) })
	for _, release := range commonest[min(len(commonest), maxReleases):] {
		count := counts[release]
		delete(counts, release)
		counts["other"] += count
	}
	for release, count := range counts {
		out <- prometheus.MustNewConstMetric(r.Desc, prometheus.GaugeValue, count, release)
	}
}
