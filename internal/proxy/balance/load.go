package balance

import (
	"cmp"
	"time"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/message"
)

// A report is an endpoint's own word. These keep sums of weights finite whatever it says.
const minReportedWeight, maxReportedWeight = 1e-6, 1e12

// load is what a host has reported.
type load struct {
	weight float64
	// first and last are the times of its current run of reports.
	first, last time.Time
}

// weightAt returns 0 while the reports do not count.
func (l *load) weightAt(rule *planv1.LoadReports, now time.Time) float64 {
	if l.expired(rule, now) || now.Sub(l.first) < rule.Settling.AsDuration() {
		return 0
	}
	return l.weight
}

func (l *load) expired(rule *planv1.LoadReports, now time.Time) bool {
	return l.last.IsZero() || now.Sub(l.last) >= rule.Expiry.AsDuration()
}

// ReportLoad takes the header of a host's response, which may hold a report of its load.
func (b *Balancer) ReportLoad(h *Host, header message.Header) {
	b.mu.Lock()
	defer b.mu.Unlock()
	rule, now := b.cluster.Policy.GetBalancing().GetLoadReports(), time.Now()
	if rule == nil || now.Sub(h.load.last) < rule.Period.AsDuration() {
		return
	}
	if weight := parseReport(header).weight(rule); weight > 0 {
		if h.load.expired(rule, now) {
			h.load.first = now
		}
		h.load.weight, h.load.last = weight, now
	}
}

// weight returns 0 for a report that lacks a rate or a utilization.
func (r report) weight(rule *planv1.LoadReports) float64 {
	var utilization float64
	for _, name := range rule.Metrics {
		utilization = max(utilization, r[name])
	}
	rate := r["rps_fractional"]
	if utilization = cmp.Or(utilization, r["application_utilization"], r["cpu_utilization"]); rate == 0 || utilization == 0 {
		return 0
	}
	utilization += r["eps"] * rule.ErrorPenalty / rate
	return min(max(rate/utilization, minReportedWeight), maxReportedWeight)
}

// usualWeight is the mean of the reported weights that count, or 1.
func (b *Balancer) usualWeight(rule *planv1.LoadReports, now time.Time) float64 {
	var total, count float64
	for _, h := range b.hosts {
		if weight := h.load.weightAt(rule, now); weight > 0 {
			total, count = total+weight, count+1
		}
	}
	if count == 0 {
		return 1
	}
	return total / count
}
