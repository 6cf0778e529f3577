package balance

import (
	"net/http"
	"slices"
	"time"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
)

// Envoy's constants, which Istio leaves as they are.
const (
	// maxEjection bounds the growth of an ejection. A longer base time stands.
	maxEjection = 5 * time.Minute
	// Failure percentages are judged only in an interval in which this many hosts had this many requests each.
	minJudgedHosts, minJudgedRequests = 5, 50
)

// Outcome is what an attempt has shown of a host: an HTTP status, or one of the constants.
type Outcome int

const (
	// Unknown is for an attempt that ended through no doing of the host.
	Unknown Outcome = -iota
	// Connected is for a connection that is not handled as HTTP.
	Connected
	// Unreachable is for a failure to connect, a reset or a timeout.
	Unreachable
)

type outliers struct {
	ejected int
	// due is when the current interval ends.
	due time.Time
}

type health struct {
	// Failures in a row.
	errors, gatewayErrors, localFailures uint32
	// In the current interval.
	requests, failures uint64
	// ejections multiplies the next ejection's time. It falls by one for each interval in good health.
	ejections int64
	// until is the zero time unless the host is ejected.
	until time.Time
}

func (h *health) isEjected() bool { return !h.until.IsZero() }

// Finish ends an attempt at a host.
func (b *Balancer) Finish(h *Host, outcome Outcome) {
	b.mu.Lock()
	defer b.mu.Unlock()
	h.active--
	b.judge(h, outcome)
}

// Report tells how an attempt is faring that may go on for long.
func (b *Balancer) Report(h *Host, outcome Outcome) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.judge(h, outcome)
}

func (b *Balancer) judge(h *Host, outcome Outcome) {
	rule := b.cluster.Policy.GetOutliers()
	if rule == nil || outcome == Unknown || h.tier == nil {
		return
	}
	if b.review(); !h.health.isEjected() && h.health.count(rule, outcome) {
		b.eject(h, rule, time.Now())
	}
}

// count reports whether an outcome takes the host to a threshold.
func (h *health) count(rule *planv1.Outliers, outcome Outcome) bool {
	if rule.Split {
		if reached := inARow(&h.localFailures, outcome == Unreachable, rule.LocalFailures); outcome < 0 {
			return reached
		}
	}
	failed := outcome >= http.StatusInternalServerError
	if len(rule.Statuses) > 0 {
		failed = outcome > 0 && slices.Contains(rule.Statuses, uint32(outcome))
	}
	atGateway := outcome == Unreachable || failed && outcome >= http.StatusBadGateway && outcome <= http.StatusGatewayTimeout
	if h.requests++; failed || atGateway {
		h.failures++
	}
	byGateway, byAny := inARow(&h.gatewayErrors, atGateway, rule.GatewayErrors), inARow(&h.errors, failed || atGateway, rule.Errors)
	return byGateway || byAny
}

// inARow keeps a count of failures in a row, which starts again once it has reached its threshold.
func inARow(count *uint32, failed bool, threshold uint32) (reached bool) {
	*count++
	if reached = failed && threshold > 0 && *count >= threshold; reached || !failed {
		*count = 0
	}
	return reached
}

func (b *Balancer) eject(h *Host, rule *planv1.Outliers, now time.Time) {
	if 100*(b.outliers.ejected+1) > int(rule.MaxEjectedPercent)*len(b.hosts) {
		return
	}
	base, ejections := rule.BaseEjection.AsDuration(), h.health.ejections
	if ejections == 0 || time.Duration(ejections)*base < maxEjection {
		ejections++
	}
	h.health = health{ejections: ejections, until: now.Add(min(time.Duration(ejections)*base, max(base, maxEjection)))}
	h.tier.ejected++
	b.outliers.ejected++
}

// review does what falls due at the end of each interval, for all that have ended since it last ran.
// A destination that nobody calls therefore needs no timer.
func (b *Balancer) review() {
	if b.cluster == nil || b.cluster.Policy.GetOutliers() == nil {
		return
	}
	rule, now := b.cluster.Policy.Outliers, time.Now()
	interval := max(rule.Interval.AsDuration(), time.Millisecond)
	if b.outliers.due.IsZero() || b.outliers.due.Sub(now) > interval {
		b.outliers.due = now.Add(interval)
	}
	if now.Before(b.outliers.due) {
		return
	}
	b.judgePercentages(rule, b.outliers.due)
	ended := now.Sub(b.outliers.due)/interval + 1
	lastEnd := now.Add(-(now.Sub(b.outliers.due) % interval))
	b.outliers.due = lastEnd.Add(interval)
	for _, h := range b.hosts {
		healthyFor := ended
		if h.health.isEjected() {
			if lastEnd.Before(h.health.until) {
				continue
			}
			healthyFor, h.health.until = lastEnd.Sub(h.health.until)/interval, time.Time{}
			h.tier.ejected--
			b.outliers.ejected--
		}
		h.health.ejections = max(h.health.ejections-int64(healthyFor), 0)
		h.health.requests, h.health.failures = 0, 0
	}
}

func (b *Balancer) judgePercentages(rule *planv1.Outliers, now time.Time) {
	if rule.FailurePercent == 0 {
		return
	}
	judged := slices.DeleteFunc(slices.Clone(b.hosts), func(h *Host) bool { return h.health.requests < minJudgedRequests })
	for _, h := range judged {
		if len(judged) >= minJudgedHosts && 100*h.health.failures >= uint64(rule.FailurePercent)*h.health.requests {
			b.eject(h, rule, now)
		}
	}
}

// desperate reports whether so few hosts are left that ejections are to be disregarded.
func (b *Balancer) desperate() bool {
	return 100*(len(b.hosts)-b.outliers.ejected) < int(b.cluster.Policy.GetOutliers().GetMinHealthyPercent())*len(b.hosts)
}
