package inject

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/clewmesh/clew/internal/bootstrap"
)

// The annotations by which Prometheus' usual set-up finds a pod's metrics.
const (
	scrapeAnnotation     = "prometheus.io/scrape"
	scrapePortAnnotation = "prometheus.io/port"
	scrapePathAnnotation = "prometheus.io/path"
)

// scrapeTargetsAnnotation gives Istio several ports to scrape. Clew's proxy scrapes one.
const scrapeTargetsAnnotation = "prometheus.istio.io/scrape-targets"

// mergedScrape returns the annotations that send Prometheus to the proxy.
func mergedScrape() map[string]string {
	return map[string]string{
		scrapeAnnotation:     "true",
		scrapePortAnnotation: strconv.Itoa(bootstrap.StatusPort),
		scrapePathAnnotation: bootstrap.MetricsPath,
	}
}

// spellings returns the names among annotations that Prometheus takes for this one: it reads every
// other character than letters and digits as an underscore.
func spellings(annotations map[string]string, name string) []string {
	flatten := strings.NewReplacer(".", "_", "/", "_", "-", "_").Replace
	return slices.DeleteFunc(slices.Sorted(maps.Keys(annotations)), func(other string) bool {
		return len(other) != len(name) || flatten(other) != flatten(name)
	})
}

// mergeMetrics sends Prometheus to the proxy, and returns where the app's own metrics are, if it has any.
func (j *injection) mergeMetrics() *bootstrap.Scrape {
	own := func(name string) (spelt, value string) {
		if names := spellings(j.pod.Annotations, name); len(names) > 0 {
			return names[0], j.pod.Annotations[names[0]]
		}
		return name, ""
	}
	_, scrape := own(scrapeAnnotation)
	_, path := own(scrapePathAnnotation)
	portName, portText := own(scrapePortAnnotation)
	if wanted, err := strconv.ParseBool(scrape); !j.options.mergeMetrics || err == nil && !wanted {
		return nil
	}
	port, err := parsePort(cmp.Or(portText, "80"))
	switch {
	case err != nil:
		j.refuseAnnotation(portName, portText, err)
	case port == bootstrap.StatusPort:
		return nil // the author has seen to it
	case slices.Contains([]uint16{0, bootstrap.OutboundPort, bootstrap.InboundPort, bootstrap.HealthPort, bootstrap.MetricsPort}, port):
		j.refuseAnnotation(portName, portText, errors.New("the app cannot listen on this port, and the proxy's own metrics are served anyway"))
	}
	merged := mergedScrape()
	for _, name := range slices.Sorted(maps.Keys(merged)) {
		for _, other := range spellings(j.pod.Annotations, name) {
			if other != name {
				put(&j.record.Replaced, other, j.pod.Annotations[other])
				delete(j.pod.Annotations, other)
			}
		}
		j.annotate(name, merged[name])
	}
	if scrape == "" && path == "" && portText == "" {
		return nil
	}
	return &bootstrap.Scrape{Port: port, Path: "/" + strings.TrimPrefix(cmp.Or(path, "/metrics"), "/")}
}
