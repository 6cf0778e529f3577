package compile

import (
	"slices"

	telemetry "istio.io/api/telemetry/v1alpha1"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/memo"
)

// addTelemetry says what a workload's proxy tells of its traffic.
func (c *Compiler) addTelemetry(r *memo.Reader, w *config.Workload, workload *planv1.Workload) (findings []config.Finding) {
	client, server := &planv1.Reporting{}, &planv1.Reporting{}
	workload.Telemetry = &planv1.Telemetry{Client: client, Server: server}
	applied := c.telemetriesOf(r, w)
	mesh := c.index.mesh(r)
	client.Metrics, server.Metrics = metricsFor(mesh, applied, telemetry.WorkloadMode_CLIENT), metricsFor(mesh, applied, telemetry.WorkloadMode_SERVER)
	workload.Telemetry.Keeping, findings = keepingOf(w)
	findings = append(findings, c.addAccessLogs(r, w, workload, applied)...)
	findings = append(findings, c.addTracing(r, w, workload, applied)...)
	return findings
}

// coversMode reports whether an entry's match takes a side, which is CLIENT or SERVER.
func coversMode(match, side telemetry.WorkloadMode) bool {
	return match == telemetry.WorkloadMode_CLIENT_AND_SERVER || match == side
}

// telemetriesOf returns those that apply to a workload, each overriding the ones before it: the oldest with
// no selector of the root namespace and of its own, then all of its own that select it, and
// then those that name its Gateway or a waypoint on the way to it, each oldest first.
func (c *Compiler) telemetriesOf(r *memo.Reader, w *config.Workload) (applied []*config.Telemetry) {
	for _, namespace := range slices.Compact([]string{config.RootNamespace(c.index.mesh(r)), w.Namespace}) {
		if general := c.index.telemetries.selecting(r, namespace, nil); len(general) > 0 {
			applied = append(applied, general[0])
		}
	}
	selecting := filter(c.index.telemetries.selecting(r, w.Namespace, w.Spec.Labels), func(t *config.Telemetry) bool {
		return len(t.Spec.Selector.GetMatchLabels()) > 0
	})
	return slices.Concat(applied, selecting, c.index.telemetries.targeting(r, append(c.targetsOf(r, w), c.waypointsAround(r, w)...)))
}

// Telemetries returns those that apply to the workloads of a namespace with some labels, each overriding
// the ones before it.
func (q *Inquiry) Telemetries(namespace string, workload map[string]string) []*config.Telemetry {
	return q.c.telemetriesOf(q.r, &config.Workload{Meta: config.Meta{Ref: config.Ref{Namespace: namespace}}, Spec: &config.WorkloadSpec{Labels: workload}})
}

// TelemetryRival returns the one that applies to a namespace in place of the given one, which has no
// selector. It may be the zero value.
func (q *Inquiry) TelemetryRival(t *config.Telemetry) config.Related {
	general := q.c.index.telemetries.selecting(q.r, t.Namespace, nil)
	if len(general) == 0 || general[0].Ref == t.Ref {
		return config.Related{}
	}
	return byAge(&general[0].Meta, &t.Meta, config.Spec)
}
