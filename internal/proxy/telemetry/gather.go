package telemetry

import "github.com/prometheus/client_golang/prometheus"

// Gatherer gives the metrics to a server that merges them with others.
func (m *Metrics) Gatherer() prometheus.Gatherer { return m.registry }
