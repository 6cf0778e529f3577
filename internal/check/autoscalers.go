package check

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"istio.io/api/annotation"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/compile"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/plan"
)

// slightShare is the sidecar's request, as a part of what the app is measured against, below which a skew is minor.
const slightShare = 0.05

func (c *checker) checkAutoscalers() {
	autoscalers := accepted[*config.Autoscaler](c)
	if len(autoscalers) == 0 {
		return
	}
	// A gateway's proxy is the app, so only sidecars count.
	meshed := map[plan.WorkloadID][]*config.Workload{}
	for _, w := range c.cluster.Pods() {
		if w.Spec.HasSidecar() && w.Spec.Sizing != nil && !w.Spec.Ending {
			meshed[compile.OwnerID(w)] = append(meshed[compile.OwnerID(w)], w)
		}
	}
	for _, autoscaler := range autoscalers {
		target := autoscaler.Spec.Target
		var pods []*corev1.Pod
		for _, w := range meshed[plan.NewWorkloadID(target.Namespace, target.Name)] {
			if pod := c.sizedPod(w); pod != nil && (c.cluster.IsObserved() || w.Ref == target) {
				pods = append(pods, pod)
			}
		}
		for _, metric := range autoscaler.Spec.Metrics {
			c.checkMetric(autoscaler, metric, pods)
		}
	}
}

func (c *checker) checkMetric(autoscaler *config.Autoscaler, metric config.ResourceMetric, pods []*corev1.Pod) {
	var all []measurement
	for _, pod := range pods {
		if r := requestsOf(pod, metric.Name); r.sidecar.container != "" && len(r.apps) > 0 {
			all = append(all, measurement{autoscaler.Spec, metric, r})
		}
	}
	// One pod that lacks a request is enough to blind the autoscaler, and then nothing is left to skew.
	for _, judge := range []func(measurement) (problem, bool){measurement.blindness, measurement.skew} {
		for _, m := range all {
			if p, found := judge(m); found {
				c.report(place{autoscaler.Ref, metric.Path}, p)
				return
			}
		}
	}
}

// measurement is one metric of an autoscaler, taken of one pod.
type measurement struct {
	autoscaler *config.AutoscalerSpec
	metric     config.ResourceMetric
	requests
}

// percent returns the target if it is a utilization. As for the controller, an averageValue wins.
func (m measurement) percent() (int32, bool) {
	if target := m.metric.Target; target.AverageValue == nil && target.AverageUtilization != nil {
		return *target.AverageUtilization, true
	}
	return 0, false
}

func (m measurement) blindness() (problem, bool) {
	name, target := m.metric.Name, m.autoscaler.Target
	percent, relative := m.percent()
	blind := func(who string) problem {
		return problemf(config.AutoscalerBlind, "%s of %s requests no %s, so this metric is <unknown>, and the autoscaler cannot scale by it", who, target, name)
	}
	sizeSidecar := fmt.Sprintf("give the sidecar a request, with the pod's annotation %s", requestAnnotation(name))
	unstated := slices.IndexFunc(m.apps, func(s share) bool { return !s.stated })
	switch {
	case !relative:
	case m.metric.Container != "":
		return blind("the sidecar").mendf("%s", sizeSidecar), m.metric.Container == bootstrap.ProxyContainer && !m.sidecar.stated
	case m.pooled && (m.pod.stated || m.sidecar.stated || total(m.apps) > 0):
	case unstated >= 0:
		return blind("container "+m.apps[unstated].container).mendf("give it a request, and %s", m.use(utilization(percent))), true
	case !m.sidecar.stated:
		return blind("the sidecar").mendf("%s; or %s", m.use(utilization(percent)), sizeSidecar), true
	}
	return problem{}, false
}

func (m measurement) skew() (problem, bool) {
	name, own := m.metric.Name, total(m.apps)
	percent, relative := m.percent()
	part := float64(percent) / 100
	p := problemf(config.AutoscalerSkewed, "counts the %s that the sidecar of %s uses", name, m.autoscaler.Target)
	switch {
	case m.metric.Container != "", !relative && m.metric.Target.AverageValue == nil:
		return problem{}, false
	case !relative:
		own = m.metric.Target.AverageValue.AsApproximateFloat64()
		p.message += fmt.Sprintf(" towards the target of %s", m.format(own))
		p.mend = m.use(m.averageValue(own))
	case m.pod.stated:
		// A container's utilization would be of its own request, if it has one, and not of the pod's.
		own = m.pod.amount
		p.message += fmt.Sprintf(" towards %d%% of the pod's request of %s", percent, m.format(own))
		p.mend = m.use(m.averageValue(own * part))
	case own == 0:
		p.message += fmt.Sprintf(", and measures the whole pod against the sidecar's request of %s, since the app has none", m.format(m.sidecar.amount))
		p.mend = "give the app a request, and " + m.use(utilization(percent))
	default:
		p.message += fmt.Sprintf(", and its request of %s: %d%% is reached when app and sidecar together use %s, not when the app uses %s",
			m.format(m.sidecar.amount), percent, m.format((own+m.sidecar.amount)*part), m.format(own*part))
		p.mend = m.use(utilization(percent))
	}
	return p.minorIf(m.sidecar.amount > 0 && m.sidecar.amount < own*slightShare-1e-9), true
}

// main returns the container that asks for most, and of equals the first. To scale by each would let
// the smallest helper set the number of replicas.
func (m measurement) main() share {
	return slices.MaxFunc(m.apps, func(a, b share) int { return cmp.Compare(a.amount, b.amount) })
}

// use returns the advice to measure the app alone, with a target in YAML.
func (m measurement) use(target string) string {
	advice := fmt.Sprintf("use the metric {type: ContainerResource, containerResource: {name: %s, container: %q, target: %s}}", m.metric.Name, m.main().container, target)
	if m.autoscaler.V1 {
		advice += " in spec.metrics of autoscaling/v2"
	}
	if len(m.apps) > 1 {
		advice += ", and one like it for any other container whose load should count"
	}
	return advice
}

func utilization(percent int32) string {
	return fmt.Sprintf("{type: Utilization, averageUtilization: %d}", percent)
}

// averageValue returns the main container's part, by requests, of a target for all the app's.
func (m measurement) averageValue(whole float64) string {
	if all := total(m.apps); all > 0 {
		whole *= m.main().amount / all
	}
	return fmt.Sprintf("{type: AverageValue, averageValue: %s}", m.format(whole))
}

func (m measurement) format(amount float64) string {
	q := quantity(m.metric.Name, amount)
	return q.String()
}

// quantity rounds an amount as people write it: CPU to a thousandth, and memory to a mebibyte.
func quantity(name corev1.ResourceName, amount float64) resource.Quantity {
	const mebibyte, most = 1 << 20, 1 << 50
	if amount = min(max(amount, 0), most); math.IsNaN(amount) {
		amount = most
	}
	if name == corev1.ResourceMemory {
		return *resource.NewQuantity(int64(math.Round(amount/mebibyte))*mebibyte, resource.BinarySI)
	}
	return *resource.NewMilliQuantity(int64(math.Round(amount*1000)), resource.DecimalSI)
}

func requestAnnotation(name corev1.ResourceName) string {
	if name == corev1.ResourceMemory {
		return annotation.SidecarProxyMemory.Name
	}
	return annotation.SidecarProxyCPU.Name
}
