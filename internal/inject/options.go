package inject

import (
	"cmp"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"istio.io/api/annotation"
	corev1 "k8s.io/api/core/v1"

	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/suggest"
)

// sidecarTemplate is the default of inject.istio.io/templates.
const sidecarTemplate = "sidecar"

// options are what a pod's annotations ask for, with the installation's defaults filled in.
type options struct {
	gateway, proxyless, native bool
	image                      string
	logLevel                   slog.Level
	proxyConfig
	capture bootstrap.Capture
	way     captureWay
	// resources are only those that annotations set.
	resources corev1.ResourceRequirements

	rewriteProbes, mergeMetrics bool
	// readiness is nil if the proxy is to have no readiness probe.
	readiness *corev1.Probe
	volumes   []corev1.Volume
	mounts    []corev1.VolumeMount
}

func (o *options) captures() bool { return o.way == inPod || o.way == byNodeAgent }

// annotations hands out a pod's annotations, and notes which were asked for.
type annotations struct {
	*report
	values map[string]string
	asked  map[string]bool
}

// read returns an annotation's parsed value, or fallback if it is not set. A bad one refuses the pod.
func read[T any](a *annotations, which annotation.Instance, parse func(string) (T, error), fallback T) T {
	a.asked[which.Name] = true
	text, set := a.values[which.Name]
	if !set {
		return fallback
	}
	value, err := parse(text)
	if err != nil {
		a.refuseAnnotation(which.Name, text, err)
		return fallback
	}
	return value
}

// heed is for an annotation that the control plane acts on, and for whose mistakes Istio refuses no pod.
func heed[T any](a *annotations, which annotation.Instance, parse func(string) (T, error)) {
	a.asked[which.Name] = true
	if text, set := a.values[which.Name]; set {
		if _, err := parse(text); err != nil {
			a.warnOfAnnotation(which.Name, "has no effect: "+err.Error())
		}
	}
}

// readOptions calls chooseWay only for a pod whose annotations leave capture to the injector.
func readOptions(in Injector, own map[string]string, chooseWay func() captureWay, r *report) options {
	a := &annotations{report: r, values: map[string]string{}, asked: map[string]bool{}}
	maps.Copy(a.values, in.Settings.Defaults)
	maps.Copy(a.values, in.Settings.Annotations)
	maps.Copy(a.values, own)
	merge := in.Mesh.GetEnablePrometheusMerge()
	template := read(a, annotation.InjectTemplates, parseTemplate, sidecarTemplate)
	o := options{
		gateway:       template == config.GatewayTemplate,
		proxyless:     template == config.ProxylessTemplate,
		image:         a.image(in.Settings),
		logLevel:      read(a, annotation.SidecarLogLevel, ParseLogLevel, slog.LevelInfo),
		proxyConfig:   a.proxyConfig(in.Mesh.GetDefaultConfig()),
		resources:     a.resources(),
		rewriteProbes: read(a, annotation.SidecarRewriteAppHTTPProbers, parseBool, true),
		mergeMetrics:  read(a, annotation.PrometheusMergeMetrics, parseBool, merge == nil || merge.GetValue()),
		readiness:     a.readiness(),
		volumes:       read(a, annotation.SidecarUserVolume, parseVolumes, nil),
		mounts:        read(a, annotation.SidecarUserVolumeMount, parseMounts, nil),
		capture:       a.capture(),
	}
	o.native = read(a, annotation.SidecarNativeSidecar, parseBool, in.NativeSidecars) && !o.gateway
	mode := read(a, annotation.SidecarInterceptionMode, parseInterceptionMode, o.interceptionMode)
	if mode == transparentInterception {
		a.warn(annotationPath(annotation.SidecarInterceptionMode.Name), "interceptionMode TPROXY is taken as REDIRECT: the app does not see its callers' addresses")
	}
	if o.proxyless {
		// gRPC reads its bootstrap file once, as the app starts. Nothing stands between the kubelet and the app.
		o.holdApp, o.rewriteProbes = true, false
	}
	if o.way = uncaptured; !o.gateway && !o.proxyless && mode != noInterception {
		o.way = chooseWay()
	}
	if _, set := own[CaptureAnnotation]; set {
		a.warnOfAnnotation(CaptureAnnotation, "has no effect on a pod: it belongs on a RuntimeClass")
	}
	o.capture.DNS = o.captureDNS && o.captures()
	// The control plane acts on it, but a pod has no status in which to be told of a mistake.
	read(a, annotation.Instance{Name: config.RateLimitAnnotation}, config.ParseRateLimit, config.RateLimit{})
	heed(a, annotation.SidecarStatsHistogramBuckets, config.ParseBuckets)
	heed(a, annotation.SidecarStatsEvictionInterval, config.ParseEviction)
	a.warnOfTheRest(own, o.captures())
	return o
}

func (a *annotations) image(settings Settings) string {
	installed := settings.Image
	if read(a, annotation.SidecarProxyImageType, parseIsDebug, false) {
		installed = cmp.Or(settings.DebugImage, installed)
		if settings.DebugImage == "" {
			a.warnOfAnnotation(annotation.SidecarProxyImageType.Name, "has no effect until clew upgrade has stored the name of the debug image")
		}
	}
	image := read(a, annotation.SidecarProxyImage, parseImage, installed)
	switch name := annotation.SidecarProxyImage.Name; {
	case image == installed:
	case isIstioImage(image):
		a.warnOfAnnotation(name, "has no effect: it names Istio's proxy")
	case !strings.Contains(image, "/"):
		a.warnOfAnnotation(name, "has no effect: it must be a whole reference, with its registry")
	default:
		return image
	}
	return installed
}

// parseIsDebug reads the type of the proxy's image. Clew's usual one is what Istio calls distroless.
func parseIsDebug(text string) (bool, error) {
	if !slices.Contains([]string{"", "default", "distroless", "debug"}, text) {
		return false, errors.New("it must be debug, distroless or default")
	}
	return text == "debug", nil
}

// isIstioImage knows Istio's proxy, which could do nothing with Clew's settings, by its name.
func isIstioImage(image string) bool {
	name := image[strings.LastIndexByte(image, '/')+1:]
	return name[:strings.IndexAny(name+":", ":@")] == "proxyv2"
}

func (a *annotations) readiness() *corev1.Probe {
	probe := healthProbe()
	probe.InitialDelaySeconds = read(a, annotation.SidecarStatusReadinessInitialDelaySeconds, parseCount, 0)
	probe.PeriodSeconds = read(a, annotation.SidecarStatusReadinessPeriodSeconds, parseCount, 15)
	probe.FailureThreshold = read(a, annotation.SidecarStatusReadinessFailureThreshold, parseCount, 4)
	switch read(a, annotation.SidecarStatusPort, parsePort, bootstrap.StatusPort) {
	case 0:
		return nil
	case bootstrap.StatusPort:
	default:
		a.warnOfAnnotation(annotation.SidecarStatusPort.Name, "has no effect: the status port is always 15020")
	}
	return probe
}

func (a *annotations) capture() bootstrap.Capture {
	inbound := read(a, annotation.SidecarTrafficIncludeInboundPorts, parsePortsOrAll, portSelection{all: true})
	kubevirt := read(a, annotation.SidecarTrafficKubevirtInterfaces, parseInterfaces, nil)
	return bootstrap.Capture{
		AllInbound:            inbound.all,
		InboundPorts:          inbound.ports,
		ExcludeInboundPorts:   read(a, annotation.SidecarTrafficExcludeInboundPorts, parsePorts, nil),
		OutboundRanges:        read(a, annotation.SidecarTrafficIncludeOutboundIPRanges, parseRangesOrAll, everywhere()),
		OutboundPorts:         read(a, annotation.SidecarTrafficIncludeOutboundPorts, parsePorts, nil),
		ExcludeOutboundRanges: read(a, annotation.SidecarTrafficExcludeOutboundIPRanges, parseRanges, nil),
		ExcludeOutboundPorts:  read(a, annotation.SidecarTrafficExcludeOutboundPorts, parsePorts, nil),
		ExcludeInterfaces:     read(a, annotation.SidecarTrafficExcludeInterfaces, parseInterfaces, nil),
		VirtualInterfaces:     read(a, annotation.IoIstioRerouteVirtualInterfaces, parseInterfaces, kubevirt),
	}
}

// warnOfTheRest names each annotation that is meant for Istio's injector or sidecar and was not read.
func (a *annotations) warnOfTheRest(own map[string]string, captured bool) {
	// These say what to do with the pod, and are read before its options.
	for _, which := range []annotation.Instance{annotation.SidecarInject, annotation.SidecarStatus, annotation.ProxyOverrides} {
		a.asked[which.Name] = true
	}
	understood := slices.Sorted(maps.Keys(a.asked))
	for _, name := range slices.Sorted(maps.Keys(own)) {
		domain, _, _ := strings.Cut(name, "/")
		forProxy := slices.ContainsFunc([]string{"sidecar", "proxy", "inject", "prometheus"}, func(part string) bool {
			return strings.HasSuffix("."+domain, "."+part+".istio.io")
		})
		switch {
		case a.asked[name] && !captured && domain == "traffic.sidecar.istio.io":
			a.warnOfAnnotation(name, "has no effect, since this pod's traffic is not captured")
		case a.asked[name] || !forProxy:
		case name == scrapeTargetsAnnotation || slices.ContainsFunc(annotation.AllResourceAnnotations(), func(known *annotation.Instance) bool { return known.Name == name }):
			a.warnOfAnnotation(name, "has no effect in Clew")
		default:
			a.warnOfAnnotation(name, "is unknown, and has no effect"+suggest.Hint(name, understood))
		}
	}
}
